"""Find what, other than the models' skill, may have decided the order: limits, checks, environments or easy tasks."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable

from pytest_commitarena.report.analysis.attempts import is_unchecked
from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.analysis.rates import checked_tasks, pass_rate
from pytest_commitarena.report.analysis.statistics import beaten_by, winner
from pytest_commitarena.runs.manifest import StoredRow
from pytest_commitarena.runs.result import Result

GAP_THAT_MATTERS = 0.1
EASY_RATE = 1 - GAP_THAT_MATTERS
"""Above this pass rate, no gap that matters has room to show."""
_MIN_EASY_TASKS = 5
"""Fewer tasks than this say little of their difficulty."""


def decisive_limits(leaderboard: Leaderboard, row: Row) -> Counter[str]:
    """Count, by setting, the row's attempts that a limit ended, if they are enough to change its rank.

    They are if the model would have reached one above it, or broken a tie, had they all passed.
    """
    limits: Counter[str] = Counter()
    best_case = []
    for result in leaderboard.counted[row.contestant]:
        if setting := _limit_that_ended(result, leaderboard.run.contestants[row.contestant]):
            limits[setting] += 1
        best_case.append(dataclasses.replace(result, passed=True) if setting else result)
    rate = row.comparable_rate or 0
    best_rate = (pass_rate(best_case).rate or 0) + (rate - (row.overall.rate or 0))
    if any(rate <= (other.comparable_rate or 0) <= best_rate for other in leaderboard.models if other is not row):
        return limits
    return Counter()


def _limit_that_ended(result: Result, row: StoredRow) -> str | None:
    """Return the setting whose limit ended a failed attempt, or None. A model's own context window is no setting."""
    has_set_window = "context_window" in row.identity or row.model.startswith("ollama")
    if result.cause != "limit" or (result.limit == "context_window" and not has_set_window):
        return None
    return result.limit


def tasks_in_several_environments(results: Iterable[Result]) -> list[str]:
    """Return the ids of the tasks that `results` scored in more than one environment."""
    declared, resolved = defaultdict(set), defaultdict(set)
    for result in results:
        declared[result.task_id].add(result.environment_hash)
        if result.pins_hash:
            resolved[result.task_id].add(result.pins_hash)
    return sorted(task for task in declared if len(declared[task]) > 1 or len(resolved[task]) > 1)


def missed_checks(leaderboard: Leaderboard) -> dict[str, int]:
    """Count, for each model that has any, the passes that went unchecked although others like them were checked.

    Those are its unchecked passes on tasks where a model's pass was checked, or all if it has no confirmed rate.
    """
    checked = checked_tasks(result for row in leaderboard.models for result in leaderboard.counted[row.contestant])
    if not checked:
        return {}
    counts = {
        row.contestant: sum(
            is_unchecked(result) and (result.task_id in checked or not row.confirmed)
            for result in leaderboard.counted[row.contestant]
        )
        for row in leaderboard.models
    }
    return {name: times for name, times in counts.items() if times}


def orders_differ(leaderboard: Leaderboard) -> bool:
    """Return whether the confirmed rate puts any model above one that the leaderboard ranks higher."""
    return leaderboard.confirmed_order != [row for row in leaderboard.models if row.confirmed]


def confirmed_winner(leaderboard: Leaderboard) -> str | None:
    """Return the model whose confirmed rate is significantly higher than every other's, or None.

    A model that was checked less than the others cannot win, since its unchecked passes count for it.
    """
    if len(leaderboard.confirmed_order) < len(leaderboard.models):
        return None
    best = winner([row.contestant for row in leaderboard.confirmed_order], leaderboard.confirmed_comparisons)
    return best if best not in missed_checks(leaderboard) else None


def too_easy_for(leaderboard: Leaderboard) -> list[Row]:
    """Return the leading models if they pass so many tasks that the pass rate cannot separate them, or else none."""
    if not leaderboard.models:
        return []
    leader = leaderboard.models[0]
    beaten = beaten_by(leader.contestant, leaderboard.comparisons)
    rows = [
        row
        for row in leaderboard.models
        if row.contestant not in beaten
        and (row.overall.rate or 0) >= EASY_RATE
        and len(row.scores.keys() & leader.scores.keys()) >= _MIN_EASY_TASKS
    ]
    return rows if len(rows) > 1 else []
