"""The answer: what it says in each kind of run, and that every format agrees with it."""

import html
import json
import random
import re

import pytest

from pytest_commitarena.report.text.values import chance_text, percent
from pytest_commitarena.util.text import usd
from tests.support.reports import csv_records, finding, leaderboard_of, render, report_json, terminal_text
from tests.support.results import write_run


def letters(passes, tasks):
    return ("+" * passes).ljust(tasks, "-")


def answer(tmp_path, outcomes):
    return finding(leaderboard_of(write_run(tmp_path, outcomes)))


def test_between_two_that_fix_everything_the_cost_decides(tmp_path):
    text = answer(tmp_path, {"dear": "+" * 16, "cheap": "+" * 16})
    assert text.startswith("Use cheap. It fixed 100% of 16 tasks, at $0.10 a task.")
    assert "dear is close, but cheap is 75% cheaper." in text
    assert ("choose on cost" in text, "more tasks" in text) == (True, False)


def test_a_cheaper_model_that_is_close_is_the_best_buy(tmp_path):
    text = answer(tmp_path, {"a": letters(60, 80), "b": letters(59, 80), "c": letters(20, 80)})
    assert re.match(r"Use a\. It fixed 75% of 80 tasks, at \$0\.40 a task\. .* The best buy is b: 75% cheaper, ", text)


@pytest.mark.parametrize(
    ("outcomes", "names"),
    [
        ({"a": "+" * 20, "b": letters(19, 20), "c": letters(1, 20)}, ["a", "b"]),
        ({"a": "+" * 10, "b": letters(7, 10)}, []),
        ({"a": "+" * 100, "b": letters(90, 100)}, []),
        ({"a": "++", "b": "++"}, []),
        ({"a": "+" * 10, "builtin/gold": "+" * 10}, []),
    ],
)
def test_tasks_are_too_easy_if_the_leaders_fix_nearly_all(tmp_path, outcomes, names):
    assert report_json(leaderboard_of(write_run(tmp_path, outcomes)))["too_easy_for"] == names


@pytest.mark.parametrize(
    ("outcomes", "step"),
    [
        ({"a": "+" * 5, "b": "-" * 5}, "run at least 10 tasks"),
        ({"a": letters(30, 40), "b": letters(10, 40), "c": "+" * 9 + "e" * 31}, "even out the tasks of c"),
        ({"old": "+-+", "new": "+-++-"}, "even out the tasks of old"),
        ({"a": letters(90, 100), "b": letters(70, 100)[::-1][10:] + "+" * 10}, "to see whether b is as good"),
        ({"a": letters(30, 40), "b": letters(5, 40)}, "nothing."),
        ({"a": "+-"}, "run a second model"),
        ({"a": "--", "b": "d-"}, "read a few attempts"),
        ({"a": "++  ", "b": "  +-"}, "run them on the same tasks"),
    ],
)
def test_the_next_step_fits_what_is_in_doubt(tmp_path, outcomes, step):
    assert step in answer(tmp_path, outcomes).partition("Next: ")[2]


@pytest.mark.parametrize(("gold", "noop", "is_well"), [("++", "--", True), ("+-", "--", False), ("++", "-e", False)])
def test_a_run_of_the_controls_ends_by_saying_whether_all_is_well(tmp_path, gold, noop, is_well):
    shown = terminal_text(leaderboard_of(write_run(tmp_path, {"builtin/gold": gold, "builtin/noop": noop})))
    assert shown.split("\n\n")[-1].lstrip().startswith("All is well") == is_well


def random_outcomes(chance):
    """Return models with uneven tasks, repeats, errors, counterexamples, and attempts that were stopped."""
    tasks, repeats = chance.choice([3, 8, 25, 60]), chance.choice([1, 1, 2])
    outcomes = {}
    for number in range(chance.randint(2, 6)):
        weights = [chance.choice([2, 10, 60]), chance.choice([0, 3]), chance.choice([0, 2]), 4, chance.choice([0, 1])]
        made = chance.choice([tasks, tasks, tasks, chance.randint(1, tasks)])
        rounds = ["".join(chance.choices("c+d-e", weights, k=made)) for _ in range(repeats)]
        outcomes[f"m{number}"] = ",".join(one.ljust(tasks, chance.choice("ls ")) for one in rounds)
    return outcomes


def main_tables(shown):
    """Return each format's main table, as lines of plain text that start with a model's name."""
    table = re.search(r'(?s)id="leaderboard".*?<tbody>(.*?)</tbody>', shown["report.html"])[1]
    table = re.sub(r'<span class="key">\d+</span>', "", table)
    page = [html.unescape(re.sub("<.*?>", " ", row)) for row in table.split("</tr>")[:-1]]
    markdown = re.findall(r"(?m)^\| (m\d.*)", shown["report.md"].partition("### Details")[0].replace("\\", ""))
    return [re.findall(r"(?m)^m\d .*", shown["terminal"].split("\n\n")[1]), markdown, page]


@pytest.mark.parametrize("seed", range(60))
def test_every_format_has_one_rate_one_order_and_no_statement_against_them(tmp_path, seed):
    found = leaderboard_of(write_run(tmp_path, random_outcomes(random.Random(seed))))
    shown = render(found)
    content = json.loads(shown["report.json"])
    rows, choice, text = content["leaderboard"], content["recommendation"], " ".join(content["finding"])
    names = [row["contestant"] for row in rows]
    rates = {row["contestant"]: row["overall"]["rate"] for row in rows}

    for table in main_tables(shown):
        assert [line.split()[0] for line in table] == names
        for line, row in zip(table, rows, strict=True):
            figures = re.findall(r"(?:under |over )?\d+%", line)
            rate = [percent(row["overall"]["rate"])] if row["scores"] else []
            assert figures == rate + ([] if row["chance"] is None else [chance_text(row["chance"])])
            assert not row["scores"] or usd(row["cost_per_attempt"]) in line
    for line, name in zip(csv_records(shown["report.csv"]), names, strict=True):
        assert (line["contestant"], float(line["rate"] or 0)) == (name, pytest.approx(rates[name] or 0, abs=1e-6))
    for name, rate in re.findall(r"<title>(m\d): (\d+%)", shown["report.html"]):
        assert rate == percent(rates[name])
    for output in ("terminal", "report.md", "report.html"):
        plain = " ".join(html.unescape(re.sub(r"<.*?>|[\\*`]", "", shown[output])).split())
        assert all(sentence.replace("`", "") in plain for sentence in content["finding"])
    assert len(text.split()) <= 90
    assert text.count("Next:") <= 1

    if not found.choice:
        assert "Use " not in text
        return
    best, buy, more = choice["best"], choice["best_buy"], content["more_tasks"]
    assert list(choice["chances"]) == names[: len(choice["chances"])]
    assert sorted(choice["chances"].values(), reverse=True) == list(choice["chances"].values())
    assert choice["rates"] == {name: rates[name] for name in choice["rates"]}
    assert re.search(rf"Use {best}( for now)?\. It fixed {percent(rates[best])} ", text)
    assert best == names[0]
    assert content["winner"] in (None, best)
    assert choice["costs"][buy] <= choice["costs"][best]
    assert ("best buy is" in text) == (buy != best)
    assert not {best, buy, *content["too_easy_for"], *(more["contestants"] if more else ())} & set(choice["avoid"])
    assert re.findall(r"about (\d+) more", text) in ([], [str(more and more["tasks"])])
    assert not (more and (content["too_easy_for"] or "Next: nothing" in text))
    assert not ("for now" in text and "Next: nothing" in text)
