"""Find what, other than the models' skill, may have decided the order: limits, checks, environments or faulty tasks."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable

from pytest_commitarena.report.analysis.attempts import is_unchecked
from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.analysis.rates import shared_means, task_scores
from pytest_commitarena.runs.manifest import StoredRow
from pytest_commitarena.runs.result import Result


def decisive_limits(leaderboard: Leaderboard, row: Row) -> Counter[str]:
    """Count, by setting, the row's attempts that a limit ended, if they are enough to change its rank.

    They are if the model would have reached one above it, or broken a tie, had they all been fixes.
    """
    limits: Counter[str] = Counter()
    best_case = []
    for result in leaderboard.counted[row.contestant]:
        if setting := _limit_that_ended(result, leaderboard.run.contestants[row.contestant]):
            limits[setting] += 1
        best_case.append(dataclasses.replace(result, passed=True) if setting else result)
    if limits:
        best_scores = task_scores(best_case)
        for other in leaderboard.models:
            now, at_best = shared_means(row.scores, other.scores), shared_means(best_scores, other.scores)
            if other is not row and now and at_best and now[0] <= now[1] <= at_best[0]:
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
    """Count, for each model that has any, its unchecked passes on tasks where another pass has a counterexample."""
    counted = {row.contestant: leaderboard.counted[row.contestant] for row in leaderboard.models}
    doubted = {result.task_id for own in counted.values() for result in own if result.cause == "only_passes"}
    counts = {name: sum(is_unchecked(one) and one.task_id in doubted for one in own) for name, own in counted.items()}
    return {name: times for name, times in counts.items() if times}


def tasks_failed_alike(leaderboard: Leaderboard) -> dict[str, str]:
    """Return the tasks that two or more models, and all that tried, failed by one cause and on the same tests.

    Each comes with its cause. A limit or a crash says nothing about the task.
    """
    ways, models = defaultdict(set), defaultdict(set)
    for row in leaderboard.models:
        for result in leaderboard.counted[row.contestant]:
            ways[result.task_id].add((result.cause, tuple(result.still_failing), tuple(result.broken)))
            models[result.task_id].add(row.model)
    found = {}
    for task, ((cause, _, _), *other_ways) in sorted(ways.items()):
        if cause and cause not in ("limit", "agent_failed") and not other_ways and len(models[task]) > 1:
            found[task] = cause
    return found
