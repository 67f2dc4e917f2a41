"""The confirmed rate: its figures, the sentences about it, each format and the gates.

In the outcomes, "c" is a confirmed pass, "d" has a counterexample, and "+" was not checked.
"""

import re
import xml.etree.ElementTree as ET

import pytest
from rich.cells import cell_len

from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.text import summary
from pytest_commitarena.report.text.warnings import all_warnings
from pytest_commitarena.runs.stored import StoredRun
from tests.support import driving
from tests.support.reports import csv_records, render, report_json, terminal_text
from tests.support.results import COUNTEREXAMPLE, write_run

SIZES = {"changed_lines": 6, "human_changed_lines": 4}


@pytest.fixture
def board(tmp_path):
    def make(outcomes, **more):
        path = tmp_path / str(len(list(tmp_path.iterdir())))
        return Leaderboard(StoredRun([write_run(path, outcomes, **more)]), {})

    return make


def finding(found):
    return " ".join(summary.evidence(found))


def test_it_is_the_pass_rate_with_counterexamples_as_failures(board):
    (row,) = board({"a": "cd+-e,dd"}, cutoff="2025-01-10").rows
    (same,) = board({"a": "+-+-e,--"}, cutoff="2025-01-10").rows
    assert (row.confirmed, row.confirmed_scores) == (same.overall, same.scores)
    assert (row.before.confirmed, row.after.confirmed) == (same.before.own, None)
    assert (str(row.overall), row.doubted_passes, row.unchecked_passes) == ("5/6", 3, 1)
    assert row.cost_per_fix == same.cost_per_fix


def test_a_run_with_no_check_shows_no_confirmed_rate(board):
    found = board({"a": "++-", "b": "---"})
    assert [row.confirmed for row in found.rows] == [None, None]
    shown = render(found)
    for output in ("terminal", "report.html", "report.md"):
        assert "No confirmed rate: 2 passes, and none was checked" in shown[output]
        assert shown[output].count("firmed") == 1 or output == "report.html"
    assert "Confirmed rate" not in shown["report.html"]
    first = csv_records(shown["report.csv"])[0]
    assert (first["confirmed_rate"], first["unchecked_passes"], all_warnings(found)) == ("", "2", [])


def test_a_winner_on_the_pass_rate_is_not_named_without_the_other_order(board):
    found = board({"a": "d" * 18 + "cc", "b": "c" * 12 + "-" * 8})
    assert finding(found).startswith(
        "a is the clear winner by the exact test on the pass rate: a passed 20 of 20 tasks (100%) and b 60%. "
        "18 passes have a counterexample, and the confirmed rate gives another order: b 60%, a 10%. "
        "On that rate, b is the clear winner."
    )
    content = report_json(found)
    assert (content["winner"], content["confirmed_winner"]) == ("a", "b")
    assert (content["confirmed_order"], content["orders_differ"]) == (["b", "a"], True)


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ({"a": "cccd", "b": "c---"}, "keeps the order: a 75%, b 25%. On that rate, there is no clear winner."),
        ({"a": "cd--", "b": "c---"}, "changes which are level: a 25%, b 25%."),
        ({"a": "cd--"}, "1 pass has a counterexample, so the confirmed rate of a is 25%."),
    ],
)
def test_the_summary_gives_the_confirmed_rates(board, outcomes, expected):
    found = board(outcomes)
    assert expected in finding(found)
    assert not report_json(found)["orders_differ"]


@pytest.mark.parametrize(("old", "rate"), [("+" * 12, None), ("+" * 11 + "c", 1)])
def test_a_row_that_was_checked_less_does_not_win(board, old, rate):
    found = board({"new": "d" * 10 + "cc", "old": old})
    assert {row.contestant: row.confirmed_rate for row in found.rows}["old"] == rate
    assert report_json(found)["confirmed_winner"] is None
    assert "Not all passes of old were checked" in finding(found)
    (warning,) = all_warnings(found)
    assert f"not {old.count('+')} passes of old" in warning
    assert "commitarena verify RUN" in warning


def test_tasks_that_can_be_checked_for_nobody_are_counted_without_a_warning(board):
    found = board({"a": "c++", "b": "d+-", "c": "---"})
    assert (all_warnings(found), found.rows[-1].confirmed_rate) == ([], 0)
    assert "3 passes of 5" in summary.notes(found)[0]


def test_a_counterexample_to_the_human_fix_is_a_warning(board):
    assert "builtin/gold went wrong on 1 attempt" in all_warnings(board({"builtin/gold": "cd"}))[0]


@pytest.mark.parametrize(
    ("outcomes", "names"),
    [
        ({"a": "+" * 10, "b": "+" * 9 + "-", "c": "+" + "-" * 9}, ["a", "b"]),
        ({"a": "+" * 10, "b": "+" * 7 + "---"}, []),
        ({"a": "+" * 100, "b": "+" * 90 + "-" * 10}, []),
        ({"a": "++", "b": "++"}, []),
        ({"a": "+" * 10, "builtin/gold": "+" * 10}, []),
    ],
)
def test_tasks_are_too_easy_if_the_leaders_pass_nearly_all(board, outcomes, names):
    found = board(outcomes)
    assert report_json(found)["too_easy_for"] == names
    assert ("too easy to separate a and b" in finding(found)) == bool(names)


def test_every_format_has_both_rates_the_counts_and_the_size(board):
    found = board({"a": "ccd+-"}, text="\n```\n<b>", **SIZES)
    shown = render(found)
    assert re.search(r"\na +4/5 +80% 28-99 +60% ", shown["terminal"])
    assert re.search(r"\na +3/5 +60% 15-95 +1 +1 +1.5x\n", shown["terminal"])
    assert "| 60% (15% to 95%), 1 with a counterexample, 1 not checked | 1.5x |" in shown["report.md"]
    assert re.search(r"(?s)80%</b>.*60%</b>.*1 with a counterexample.*1 not checked.*1.5x", shown["report.html"])
    block = shown["report.md"].split("\n````\n")[1]
    assert re.search(rf"(?s){re.escape(COUNTEREXAMPLE)}.*6 lines changed, against 4 .*\+x = 3\n```\n<b>", block)

    (row,) = csv_records(shown["report.csv"])
    names = ("confirmed_rate", "doubted_passes", "unchecked_passes", "size_ratio")
    assert [row[name] for name in names] == ["0.6", "1", "1", "1.5"]
    attempts = csv_records(shown["attempts.csv"])
    assert [one["confirmed"] for one in attempts] == ["True", "True", "False", "", ""]
    assert attempts[2]["counterexamples"].startswith(COUNTEREXAMPLE)
    content = report_json(found)
    assert content["leaderboard"][0]["confirmed"]["passes"] == 3
    assert [(one["task_id"], one["changed_lines"]) for one in content["counterexamples"]] == [("demo-00000002", 6)]


def test_large_figures_and_long_names_fit_80_columns(board):
    found = board({"provider/" + "m" * 40: ",".join(["c" * 9 + "d"] * 10), "b": "c"}, cutoff="2026-01-01", cost_usd=1e4)
    shown = terminal_text(found)
    assert max(map(cell_len, shown.splitlines())) <= 80
    assert all(text in shown for text in ("$1,000,000.00", "steps", "90/100"))


def test_pytest_shows_each_counterexample_and_the_gate_sets_the_status(tmp_path):
    write_run(tmp_path / "run", {"a": "cd+"}, **SIZES)
    settings = {"replay": "run", "out": "run", "min_pass_rate": 0.9, "gate_rate": "confirmed"}
    done = driving.run("pytest", *driving.flags(settings, "--commitarena-"), "--junitxml=junit.xml", cwd=tmp_path)
    assert (done.status, "3 passed" in done.output, "Gate FAILS" in done.output) == (1, True, True), done.output
    assert re.search(rf"(?s)demo-00000001\[a\] _.*{re.escape(COUNTEREXAMPLE)}.*\+x = 3", done.output)
    cases = [
        {one.get("name"): one.get("value") for one in case.iter("property")}
        for case in ET.parse(tmp_path / "junit.xml").iter("testcase")
    ]
    assert [case["confirmation"] for case in cases] == ["confirmed", "counterexample", "not checked"]
    assert (cases[1]["counterexample"], cases[1]["changed_lines"]) == (COUNTEREXAMPLE, "6")
