"""Lay out the page's matrix of tasks and contestants, with what its search and its filters need."""

from __future__ import annotations

import datetime
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_commitarena.report.analysis import attempts
from pytest_commitarena.report.analysis.leaderboard import Leaderboard, is_control, natural_key
from pytest_commitarena.runs.result import Result
from pytest_commitarena.tasks.model import LABELS, Task

_MAX_SEARCHED_NAMES = 5
"""The search covers this many of a task's failing tests, and of the files that its human fix changes."""


class Mark(NamedTuple):
    """What the matrix shows for one kind of attempt."""

    symbol: str
    label: str
    style: str
    """Its classes in matrix.css."""


_VERDICT_MARKS = {
    "pass": Mark("✓", "pass", "pass"),
    "fail": Mark("✗", "fail", "fail"),
    "patch_failed": Mark("±", "unusable diff", "patch_failed"),
    "tampered": Mark("⚑", "tampered", "tampered"),
    "error": Mark("!", "error", "error"),
    "skipped": Mark("…", "skipped", "skipped"),
}
_PASS_MARKS = {
    attempts.CONFIRMED: Mark("✓", "pass, confirmed", "pass"),
    attempts.UNCHECKED: Mark("✓?", "pass, not checked", "pass unchecked"),
    attempts.DOUBTED: Mark("≠", "pass with a counterexample", "pass doubted"),
}
"""These replace the mark of a pass, in a run in which any pass was checked."""
_LEFT_OUT = Mark("·", "left out by stop-early", "left-out")
_STARRED = (attempts.WORTH_A_LOOK, attempts.VERBATIM)
"""A model's attempt with one of these gets a star."""


class Entry(NamedTuple):
    """One attempt in a cell of the matrix."""

    position: int
    """Its place among its task's attempts in the page's embedded details."""
    cause: str | None
    """None for a fix, and for an attempt that counts in no rate."""
    number: int
    mark: Mark
    is_starred: bool


@dataclass(frozen=True)
class TaskRow:
    """One task's row of the matrix."""

    task: Task
    cells: dict[str, list[Entry]]
    """By contestant."""


class Matrix:
    """Every attempt of a run, by task and contestant. The newest task comes first."""

    first_rows = 250
    """The others are shown on request, as a browser takes seconds to lay out thousands. The search covers all."""

    def __init__(self, leaderboard: Leaderboard) -> None:
        self._leaderboard, run = leaderboard, leaderboard.run
        results = [stored.result for stored in run.attempts]
        has_checks = any(result.confirmed is not None for result in results)
        cells: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        entries = []
        counted = {id(result) for own in leaderboard.counted.values() for result in own}
        for result in results:
            position = sum(map(len, cells[result.task_id].values()))
            cause = result.cause if id(result) in counted else None
            entries.append(Entry(position, cause, result.attempt, _mark_of(result, has_checks), _is_starred(result)))
            cells[result.task_id][result.contestant].append(entries[-1])

        tasks = sorted((run.tasks[name] for name in cells), key=_task_order)
        self.rows = [TaskRow(task, cells[task.id]) for task in tasks]
        used = {entry.mark for entry in entries}
        self.marks = [mark for mark in (*_PASS_MARKS.values(), *_VERDICT_MARKS.values(), _LEFT_OUT) if mark in used]
        """The marks that occur, for the legend."""
        self.has_stars = any(entry.is_starred for entry in entries)
        self.has_repeats = any(entry.number > 1 for entry in entries)
        self.has_errors = _VERDICT_MARKS["error"] in used
        self.labels = {name: text for name, text in LABELS.items() if any(name in task.labels for task in tasks)}
        """The labels that occur, with their meanings."""

    def filter_data(self) -> dict[str, Any]:
        """Return what filters.js works on: the contestants in the order of the columns, and each row's task.

        A task's scores are those of the table of pairs, so that a count there equals the rows that it leads to.
        """
        leaderboard = self._leaderboard
        scores = [row.scores for row in leaderboard.rows]
        repository_of = {task: one.name for one in leaderboard.repositories for task in one.tasks}
        return {
            "firstRows": self.first_rows,
            "contestants": [{"name": row.contestant, "isControl": row.is_control} for row in leaderboard.rows],
            "tasks": [
                {
                    "id": task.id,
                    "text": _searched_text(task, repository_of.get(task.id, "")),
                    "repository": repository_of.get(task.id),
                    "labels": task.labels,
                    "fixes": [float(one[task.id]) if task.id in one else None for one in scores],
                }
                for task in (row.task for row in self.rows)
            ],
        }


def _mark_of(result: Result, has_checks: bool) -> Mark:
    if result.is_left_out:
        return _LEFT_OUT
    if has_checks and result.passed:
        return _PASS_MARKS[attempts.check_status(result)]
    return _VERDICT_MARKS[result.verdict]


def _is_starred(result: Result) -> bool:
    return not is_control(result.model) and any(caution.count(result) for caution in _STARRED)


def _task_order(task: Task) -> tuple[Any, ...]:
    """Return the key that puts the newest task first, and those with no date last, by their ids."""
    day = task.public_date.date() if task.public_date else datetime.date.min
    return -day.toordinal(), natural_key(task.id)


def _searched_text(task: Task, repository: str) -> str:
    files = [edit.path for edit in task.fix[:_MAX_SEARCHED_NAMES]]
    tests = [test[:200] for test in task.fail_to_pass[:_MAX_SEARCHED_NAMES]]
    day = str(task.public_date.date()) if task.public_date else ""
    return " ".join([task.title or "", task.id, repository, day, *task.labels, *files, *tests])
