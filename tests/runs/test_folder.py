"""A resume reads its folder as seldom as it can, and yet knows all that the folder holds once it has the lock."""

import dataclasses
from collections import Counter

import pytest

from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.manifest import Manifest
from pytest_commitarena.runs.result import Attempt, bare_result
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.model import Issue
from pytest_commitarena.util.records import Journal
from tests.support.results import make_task

TASKS = [make_task(number) for number in range(3)]
ATTEMPTS = [Attempt(task.id, "m", 1, "hash") for task in TASKS]


def finish(path, number, folder=None):
    """Run one task to its end, as a run of its own."""
    folder = folder or RunFolder(path)
    folder.open(Manifest(), [TASKS[number]])
    folder.record(bare_result(ATTEMPTS[number], ContestantSpec("m", "m"), "pass"))
    folder.close()


def test_a_resume_parses_the_results_once_and_the_tasks_once_on_each_side_of_the_lock(tmp_path, monkeypatch):
    finish(tmp_path, 0)
    reads, read_journal, read_tasks = Counter(), Journal.read, tasks_file.read
    monkeypatch.setattr(Journal, "read", lambda *args, **more: reads.update(["results"]) or read_journal(*args, **more))
    monkeypatch.setattr(tasks_file, "read", lambda path: reads.update(["tasks"]) or read_tasks(path))
    folder = RunFolder(tmp_path)
    folder.refresh()
    assert (folder.environment_changes(TASKS), folder.is_finished(ATTEMPTS[0])) == ({}, True)
    folder.open(Manifest(), TASKS)
    folder.close()
    assert reads == {"results": 1, "tasks": 2}


def test_what_another_run_added_before_the_lock_was_taken_counts(tmp_path):
    finish(tmp_path, 0)
    folder = RunFolder(tmp_path)
    folder.refresh()
    folder.environment_changes(TASKS)
    finish(tmp_path, 1)
    folder.open(Manifest(), TASKS[2:])
    assert [folder.is_finished(attempt) for attempt in ATTEMPTS] == [True, True, False]
    assert [task.id for task in folder.tasks()] == [task.id for task in TASKS]
    folder.close()


@pytest.mark.parametrize(("lost_bytes", "kept"), [(1, [0, 1, 2]), (20, [0, 2])])
def test_a_torn_last_line_is_repaired_even_if_it_was_indexed_before(tmp_path, lost_bytes, kept):
    finish(tmp_path, 0)
    finish(tmp_path, 1)
    results = tmp_path / "results.jsonl"
    results.write_bytes(results.read_bytes()[:-lost_bytes])
    folder = RunFolder(tmp_path)
    folder.refresh()
    finish(tmp_path, 2, folder)
    assert [result.key for result, _ in RunFolder(tmp_path).read_results()] == [ATTEMPTS[number] for number in kept]


def test_a_stored_issue_keeps_its_labels_through_a_run_without_issues(tmp_path):
    described = dataclasses.replace(TASKS[0], issue=Issue("a", "b", "c"), labels=["issue_hidden_name"])
    folder = RunFolder(tmp_path)
    folder.open(Manifest(), [described])
    folder.close()
    finish(tmp_path, 0)
    assert RunFolder(tmp_path).tasks() == [described]
