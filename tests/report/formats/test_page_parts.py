"""The parts of the page that need no browser."""

import json

import pytest

from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.formats.page import charts, details
from pytest_commitarena.report.formats.page.charts import Choice
from pytest_commitarena.report.text.attempt import Failure, first_failure
from pytest_commitarena.runs.stored import StoredRun
from tests.support.pages import FAILURE
from tests.support.results import write_run

ASSERTION = "assert boxes(10) == 3\nassert 2 == 3\n +  where 2 = boxes(10)"


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("t.py:2: in f\n    f(0)\n    ^^^^\nE   KeyError: 0\n\nDuring it:\nE   Other", "f(0)\nKeyError: 0"),
        ("=== RUN   TestBoxes\n    boxes_test.go:9: got 2, want 3", "boxes_test.go:9: got 2, want 3"),
        ("Error: toBe\n\nExpected: 3\nReceived: 2", "Error: toBe\nExpected: 3\nReceived: 2"),
        ("two boxes are missing\n```\nExpect no network.", "two boxes are missing"),
        ("E   many\n" * 50, "\n".join(["many"] * 6)),
        ("", ""),
    ],
)
def test_the_assertion_is_found_in_any_runners_output(text, lines):
    assert first_failure(f"___ t[a: b]: failed\n{text}\n___ next: failed\nE   no") == Failure("t[a: b]", lines)


def test_output_with_no_test_has_no_failure():
    assert first_failure("Error: the provider failed") is None


@pytest.mark.parametrize("source", ["prompt", "no change", "nowhere"])
def test_a_task_shows_its_bug_as_it_was_before_any_change(tmp_path, source):
    fields = {"patch": "", "output": FAILURE} if source == "no change" else {"output": "___ later: failed\nE   x"}
    write_run(tmp_path, {"a": "-"}, **fields)
    if source == "prompt":
        (tmp_path / "t.json").write_text(
            json.dumps({"messages": [{"role": "user", "content": f"```\n{FAILURE}\n```"}]})
        )
    (task,) = json.loads(details.as_json(StoredRun([tmp_path])))["tasks"].values()
    assert task["failure"] == (
        ["t::a", ""] if source == "nowhere" else ["tests/test_boxes.py::test_last_box", ASSERTION]
    )


def test_long_attempts_are_shortened_to_share_the_size_limit(tmp_path, monkeypatch):
    limit = details.MAX_BYTES // 100  # As much for each of 60 attempts as each of 6,000 gets.
    monkeypatch.setattr(details, "MAX_BYTES", limit)
    write_run(tmp_path, {f"model-{n}": "-+-+-" for n in range(12)}, patch="+ <é>\n" * 200, output=FAILURE)
    embedded = details.as_json(StoredRun([tmp_path]))
    assert len(embedded) == pytest.approx(limit, rel=0.01)  # The commas between attempts are not counted.
    for attempt in json.loads(embedded)["attempts"]:
        assert (attempt["failure"][1], "characters cut" in attempt["patch"]) == (ASSERTION, True)


def test_no_bar_of_the_timeline_spans_the_cutoff_or_counts_a_doubted_pass(tmp_path):
    write_run(tmp_path, {"a": "+" * 23 + "-d" * 13 + "-"}, cutoff="2025-06-04")  # The day of the 23rd task.
    (strip,) = charts.timeline(Leaderboard(StoredRun([tmp_path]), {})).strips
    assert {(bar.x < strip.cutoff, bar.rate) for bar in strip.bars} == {(True, 1), (False, 0)}
    assert sum(bar.tasks for bar in strip.bars) == 50


def choice(name, rate, cost):
    return Choice(name, "close", chance=0.5, rate=rate, cost=cost, is_estimated=False)


@pytest.mark.parametrize("rates", [(0, 0), (1, 1), (0, 1), (0.55, 0.56), (0.99, 0.2)])
def test_every_dot_is_inside_the_cost_chart(rates):
    chart = charts.cost_chart([choice("a", rates[0], 0), choice("b", rates[1], 3), choice("c", rates[1], 0.01)])
    assert all(0 <= dot.x <= 100 and 0 <= dot.y <= 100 for dot, _ in chart.dots)


@pytest.mark.parametrize(("name", "labels"), [("b", ["b", "c"]), ("b" * 60, ["2", "3"])])
def test_the_cost_chart_has_names_if_they_fit_and_leaves_out_an_unknown_cost(name, labels):
    chart = charts.cost_chart([choice("a", 0.9, None), choice(name, 0.8, 2), choice("c", 0.5, 1)])
    assert [label.text for _, label in chart.dots] == labels
