"""Passes with a counterexample: in the rate, in each format and in the gates.

In the outcomes, "c" is a confirmed pass, "d" has a counterexample, and "+" was not checked.
"""

import re
import xml.etree.ElementTree as ET

import pytest
from rich.cells import cell_len

from pytest_commitarena.report.text import summary
from pytest_commitarena.report.text.warnings import all_warnings
from tests.support import sample
from tests.support.reports import csv_records, finding, render, report_json, terminal_text
from tests.support.results import COUNTEREXAMPLE

SIZES = {"changed_lines": 6, "human_changed_lines": 4}


def test_it_counts_as_a_failure(board):
    (row,) = board({"a": "cd+-e,dd"}, cutoff="2025-01-10").rows
    (same,) = board({"a": "+-+-e,--"}, cutoff="2025-01-10").rows
    assert (row.overall, row.scores, row.before, row.cost_per_fix) == (
        same.overall,
        same.scores,
        same.before,
        same.cost_per_fix,
    )
    assert (str(row.overall), row.doubted_passes, row.unchecked_passes) == ("2/6", 3, 1)


def test_the_model_with_more_passes_and_fewer_fixes_comes_second(board):
    content = report_json(board({"a": "d" * 18 + "cc", "b": "c" * 12 + "-" * 8}))
    assert content["winner"] == content["leaderboard"][0]["contestant"] == content["recommendation"]["best"] == "b"


@pytest.mark.parametrize(("other", "has_caveat"), [("d" * 10 + "cc", True), ("d" + "-" * 11, False)])
def test_unchecked_passes_are_a_caveat_if_they_could_change_the_pick(board, other, has_caveat):
    text = finding(board({"new": other, "old": "+" * 12}))
    assert text.startswith("Uneven checks may have decided this order: 10 passes of old") == has_caveat
    assert ("commitarena verify RUN" in text) == has_caveat


def test_tasks_that_can_be_checked_for_nobody_are_counted_without_a_warning(board):
    found = board({"a": "c++", "b": "d+-", "c": "---"})
    assert all_warnings(found) == []
    assert "3 passes not checked" in summary.notes(found)[0]


def test_a_counterexample_to_the_human_fix_is_a_warning(board):
    assert "builtin/gold went wrong on 1 attempt" in all_warnings(board({"builtin/gold": "cd"}))[0]


def test_every_format_has_the_rate_the_counts_and_the_size(board):
    found = board({"a": "ccd+-"}, text="\n```\n<b>", **SIZES)
    shown = render(found)
    for output in ("terminal", "report.md", "report.html"):
        assert all(text in shown[output] for text in ("60%", "(3/5)", "1 pass with an input", "1 pass not checked"))
    assert "| 1.50x |" in shown["report.md"]
    block = shown["report.md"].split("\n````\n")[1]
    assert re.search(rf"(?s){re.escape(COUNTEREXAMPLE)}.*6 lines changed, against 4 .*\+x = 3\n```\n<b>", block)

    (row,) = csv_records(shown["report.csv"])
    names = ("rate", "doubted_passes", "unchecked_passes", "size_ratio")
    assert [row[name] for name in names] == ["0.6", "1", "1", "1.5"]
    attempts = csv_records(shown["attempts.csv"])
    assert [one["confirmed"] for one in attempts] == ["True", "True", "False", "", ""]
    assert attempts[2]["counterexamples"].startswith(COUNTEREXAMPLE)
    content = report_json(found)
    assert content["leaderboard"][0]["overall"]["passes"] == 3
    assert [(one["task_id"], one["changed_lines"]) for one in content["counterexamples"]] == [("demo-00000002", 6)]


def test_large_figures_and_long_names_fit_80_columns(board):
    found = board({"provider/" + "m" * 40: ",".join(["c" * 9 + "d"] * 10), "b": "c"}, cutoff="2026-01-01", cost_usd=1e4)
    shown = terminal_text(found)
    assert max(map(cell_len, shown.splitlines())) <= 80
    assert all(text in shown for text in ("$10,000.00", "provider/" + "m" * 40, "90/100"))


def test_pytest_shows_each_counterexample_and_the_gate_sets_the_status(runs, server):
    special = "sed -i 's|return min(value, high)|return 0 if value < 0 else min(value, high)|' gauge/limits.py"
    server.scripts |= {"right": [sample.FIX], "special": [special]}
    runs.confirms = True
    done = runs(["right", "special"], "--junitxml=junit.xml", min_pass_rate=0.9)
    assert (done.status, "2 passed" in done.output, done.output.count("Gate FAILS")) == (1, True, 1), done.output
    assert re.search(r"(?s)\[openai/special\] _.*clamp\(.*\+    return 0 if value", done.output)
    cases = [
        {one.get("name"): one.get("value") for one in case.iter("property")}
        for case in ET.parse(runs.cwd / "junit.xml").iter("testcase")
    ]
    assert [case["confirmation"] for case in cases] == ["confirmed", "counterexample"]
    assert ("clamp(" in cases[1]["counterexample"], cases[1]["changed_lines"]) == (True, "2")
