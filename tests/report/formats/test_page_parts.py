"""The parts of the page that need no browser."""

import json

import pytest

from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.formats.page import charts, details
from pytest_commitarena.report.text.attempt import Failure, first_failure
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.tasks import diffs
from pytest_commitarena.util.trees import File
from tests.support.pages import FAILURE
from tests.support.reports import leaderboard_of, unpack
from tests.support.results import write_run

ASSERTION = "assert boxes(10) == 3\nassert 2 == 3\n +  where 2 = boxes(10)"


def details_of(folder):
    return [json.loads(unpack(part)) for part in details.packed(StoredRun([folder])).values()]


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
    (task,) = details_of(tmp_path)
    assert task["failure"] == (
        ["t::a", ""] if source == "nowhere" else ["tests/test_boxes.py::test_last_box", ASSERTION]
    )


@pytest.mark.parametrize(("room", "has_outputs"), [(40_000, True), (600, False)])
def test_a_large_run_keeps_every_command_and_the_assertion(tmp_path, monkeypatch, room, has_outputs):
    monkeypatch.setattr(details, "MAX_CHARACTERS", 10 * room)
    write_run(tmp_path, dict.fromkeys("ab", "-----"), steps=100, patch="+ <é>\n" * 9000, output=FAILURE)
    for attempt in (attempt for task in details_of(tmp_path) for attempt in task["attempts"]):
        assert [text for kind, text in attempt["steps"] if kind == "command"] == ["cat lib.py"] * 100
        assert (["tool", "x = 1"] in attempt["steps"], attempt["hasOnlyCommands"]) == (has_outputs, not has_outputs)
        assert (attempt["failure"][1], "characters cut" in attempt["patch"]) == (ASSERTION, True)


def test_an_ignored_edit_has_its_diff_unless_it_holds_credentials(tmp_path):
    paths = ["lib.py", "tests/tést a.py", "tests/.env"]
    write_run(tmp_path, {"a": "-"}, ignored_test_edits=paths[1:], changes_file="c.diff")
    changes = {path: File(f"new in {path}\n".encode()) for path in paths}
    (tmp_path / "c.diff").write_bytes(diffs.to_diff({}, changes))
    (task,) = details_of(tmp_path)
    assert [path for path in paths if f"+new in {path}" in task["attempts"][0]["ignored"]] == [paths[1]]


def test_no_bar_of_the_timeline_spans_the_cutoff_or_counts_a_doubted_pass(tmp_path):
    write_run(tmp_path, {"a": "+" * 23 + "-d" * 13 + "-"}, cutoff="2025-06-04")  # The day of the 23rd task.
    (strip,) = charts.timeline(Leaderboard(StoredRun([tmp_path]), {})).strips
    assert {(bar.x < strip.cutoff, bar.rate) for bar in strip.bars} == {(True, 1), (False, 0)}
    assert sum(bar.tasks for bar in strip.bars) == 50


def cost_chart(tmp_path, *rows):
    """Return the chart for rows of a name, a number of passes out of 100, and a cost. None is an unknown cost."""
    for name, passes, cost in rows:
        fields = {"cost_usd": cost} if cost is not None else {"is_cost_known": False}
        write_run(tmp_path / name[:9], {name: ("+" * passes).ljust(100, "-")}, **fields)
    return charts.cost_chart(leaderboard_of(*tmp_path.iterdir()))


@pytest.mark.parametrize("passes", [(0, 1), (100, 100), (0, 100), (55, 56), (99, 20)])
def test_every_dot_is_inside_the_cost_chart(tmp_path, passes):
    chart = cost_chart(tmp_path, ("a", passes[0], 0), ("b", passes[1], 3), ("c", passes[1], 0.01))
    assert all(0 <= dot.x <= 100 and 0 <= dot.y <= 100 for dot, _ in chart.dots)


@pytest.mark.parametrize(("name", "labels"), [("b", ["b", "c"]), ("b" * 60, ["2", "3"])])
def test_the_cost_chart_has_names_if_they_fit_and_leaves_out_an_unknown_cost(tmp_path, name, labels):
    chart = cost_chart(tmp_path, ("a", 90, None), (name, 85, 2), ("c", 80, 1))
    assert [label.text for _, label in chart.dots] == labels
