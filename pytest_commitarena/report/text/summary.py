"""Write the sentences around the answer: what the report is about, and the notes under its table."""

from __future__ import annotations

from collections import defaultdict

from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.analysis.provenance import uses_issues
from pytest_commitarena.report.text import memory
from pytest_commitarena.report.text.values import count_passes, describe_use, percent
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.util.text import count, some, usd

_MAX_REPOSITORIES_NAMED, _MAX_PARTS_NAMED = 8, 6


def notice(run: StoredRun) -> str:
    """Return what a report of `run` leaves out: attempts, or code and names. Empty for a whole report."""
    parts = []
    if run.selection:
        total = count(run.selection.all_attempts, "attempt")
        parts.append(f"This is a selection: {run.selection} keeps {len(run.attempts):,} of {total}.")
    if run.is_anonymous:
        parts.append("This report is anonymous: it has no source code, titles or addresses.")
    return " ".join(parts)


def subject(leaderboard: Leaderboard) -> str:
    """Return the line with the repositories and the dates. Empty if the run has no attempt."""
    found = leaderboard.provenance
    if not found.repositories:
        return ""
    total = len(found.repository_of)
    run = len({stored.result.task_id for stored in leaderboard.run.attempts if not stored.result.is_left_out})
    tasks = count(total, "task") if run == total else f"{run:,} of {count(total, 'task')}"
    text = f"{tasks} from {some(map(str, found.repositories), _MAX_REPOSITORIES_NAMED)}"
    if found.task_dates:
        text += f", dated {found.task_dates}"
    if found.attempt_dates:
        text += f". Run {found.attempt_dates}"
    return f"{text}."


def notes(leaderboard: Leaderboard) -> list[str]:
    """Return the notes that go under the table."""
    found = [
        *memory.sentences(leaderboard.memory),
        _describe_cascade(leaderboard),
        *map(_describe_set_up, leaderboard.rows),
        _describe_uneven_tasks(leaderboard),
        _describe_checks(leaderboard),
        _describe_prompt_writers(leaderboard),
    ]
    return list(filter(None, found))


def _describe_cascade(leaderboard: Leaderboard) -> str | None:
    cascade = leaderboard.cascade
    if cascade is None:
        return None
    return (
        f"Where a bug has a failing test, you can try {cascade.first} first and pay {cascade.then} only for its "
        f"failures. Together they fixed {percent(cascade.rate)} of {count(cascade.tasks, 'task')}, and saved at least "
        f"{usd(cascade.least_saving)} a task."
    )


def _describe_set_up(row: Row) -> str | None:
    by_use = defaultdict(list)
    for title, use in row.parts.items():
        by_use[describe_use(title, use, row.overall.attempts)].append(title)
    parts = [f"{some(titles, _MAX_PARTS_NAMED)}: {text}." for text, titles in by_use.items()]
    return f"The set-up of {row.contestant}. {' '.join(parts)}" if parts and row.scores else None


def _describe_uneven_tasks(leaderboard: Leaderboard) -> str | None:
    parts = []
    if left_out := sum(stored.result.is_left_out for stored in leaderboard.run.attempts):
        parts.append(f"stop-early left out {count(left_out, 'attempt')}; resume without it to run them.")
    if leaderboard.choice and len({frozenset(row.scores) for row in leaderboard.models}) > 1:
        parts.append("Each rate is of the row's own tasks. The order, chances and costs rest on those that rows share.")
    return " ".join(parts) or None


def _describe_checks(leaderboard: Leaderboard) -> str | None:
    rows = leaderboard.models
    doubted, unchecked = sum(row.doubted_passes for row in rows), sum(row.unchecked_passes for row in rows)
    parts = []
    if doubted:
        parts.append(f"Not counted as fixed: {count_passes(doubted)} with an input on which the human fix differs.")
    if unchecked:
        parts.append(f"Counted on the tests alone: {count_passes(unchecked)} not checked against the human fix.")
    return " ".join(parts) or None


def _describe_prompt_writers(leaderboard: Leaderboard) -> str | None:
    parts = []
    for writer, tasks in sorted(leaderboard.prompt_writers.tasks.items(), key=lambda item: item[0] or ""):
        source = f"written by the model {writer}" if writer else "from the project's issues"
        parts.append(f"{len(tasks):,} {source}")
    if not parts:
        return None
    rows = leaderboard.run.contestants
    is_mixed = any(row.identity and not uses_issues(row) for row in rows.values())
    whose = f" of {some(name for name, row in rows.items() if uses_issues(row))}" if is_mixed else ""
    return f"The prompts{whose} were bug reports: {', '.join(parts)}."
