"""The report says who wrote the prompts, and warns if that model competes."""

import dataclasses

import pytest

from pytest_commitarena.report import gates
from pytest_commitarena.report.text import summary
from pytest_commitarena.report.text.warnings import all_warnings
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.tasks.model import WRITTEN_BY, Issue
from tests.support.reports import csv_records, leaderboard_of, render, report_json
from tests.support.results import make_task, write_run

WRITER = "anthropic/claude-x-4-5"


def write(path, model, prompt="issue", writer=WRITER):
    """Write a run of three tasks: `writer` described two, and the third has an issue from a tracker."""
    sources = [WRITTEN_BY + writer, WRITTEN_BY + writer, "https://h.test/issues/1"]
    tasks = [dataclasses.replace(make_task(n), issue=Issue(source, "It fails", "")) for n, source in enumerate(sources)]
    return write_run(path, {model: "---"}, tasks=tasks, row={"identity": {"prompt": prompt}})


def test_every_format_names_the_writer(tmp_path):
    found = leaderboard_of(write(tmp_path, "anthropic/claude-x-4"))
    shown = render(found)
    for output in ("terminal", "report.html", "report.md"):
        assert f"issues, 2 written by the model {WRITER}." in " ".join(shown[output].split())
    assert [one["prompt_writer"] for one in csv_records(shown["attempts.csv"])] == [WRITER, WRITER, ""]
    tasks = [make_task(0).id, make_task(1).id]
    assert report_json(found)["prompt_writers"] == [{"model": WRITER, "tasks": tasks, "competes_as": []}]
    assert all_warnings(found) == []


@pytest.mark.parametrize(
    "model", [WRITER, "openrouter/anthropic/claude-x-4.5", "bedrock/us.anthropic.claude-x-4-5-20250929-v1:0"]
)
def test_a_writer_that_competes_under_any_name_is_a_warning(tmp_path, model):
    (warning,) = all_warnings(leaderboard_of(write(tmp_path, model)))
    assert warning.startswith(f"{WRITER} wrote the prompts of 2 tasks and also competes")
    assert model in warning


def test_a_writer_is_found_under_an_alias(tmp_path):
    path = write(tmp_path, "mine")
    for name in ("run.json", "results.jsonl"):
        text = (path / name).read_text().replace('"model": "mine"', '"model":"mine"')
        (path / name).write_text(text.replace('"model":"mine"', f'"model":"{WRITER}"'))
    assert "also competes, as mine." in all_warnings(leaderboard_of(path))[0]


def test_a_row_that_was_shown_the_tests_has_no_writer(tmp_path):
    found = leaderboard_of(write(tmp_path, WRITER, prompt="tests"))
    assert (summary.notes(found), all_warnings(found), report_json(found)["prompt_writers"]) == ([], [], [])


def test_each_merged_folder_has_its_own_writer(tmp_path):
    found = leaderboard_of(
        write(tmp_path / "one", "a", prompt="tests"), write(tmp_path / "two", "b", writer="openai/other")
    )
    assert summary.notes(found) == [
        "The prompts of b were bug reports: 1 from the project's issues, 2 written by the model openai/other."
    ]


@pytest.mark.parametrize(
    ("title", "prompt", "differs"), [("Other", "issue", True), ("It fails", "issue", False), ("Other", "tests", False)]
)
def test_runs_with_different_reports_for_a_task_say_so(tmp_path, title, prompt, differs):
    one = write(tmp_path / "one", "a")
    first, *rest = StoredRun([one]).tasks.values()
    tasks = [dataclasses.replace(first, issue=dataclasses.replace(first.issue, title=title)), *rest]
    two = write_run(tmp_path / "two", {"b": "---"}, tasks=tasks, row={"identity": {"prompt": prompt}})
    (gate,) = gates.check(leaderboard_of(two), None, StoredRun([one]))
    assert (f"The bug report differs in 1 task ({first.id})" in gate.text) == differs
    assert (
        f"different bug reports for 1 task ({first.id})" in " ".join(all_warnings(leaderboard_of(one, two)))
    ) == differs
