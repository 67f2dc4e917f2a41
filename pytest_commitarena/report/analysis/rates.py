"""Compute rates and mean costs, and make them comparable between contestants that did not finish the same tasks.

The pass rate and the confirmed rate differ only in which attempts succeed.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import fmean

from pytest_commitarena.report.analysis import statistics
from pytest_commitarena.report.analysis.attempts import is_unchecked
from pytest_commitarena.runs.result import Result

IsSuccess = Callable[[Result], bool]
ByTask = Mapping[str, Fraction] | Mapping[str, float]


@dataclass(frozen=True)
class PassRate:
    """A rate with its 95% interval and the counts behind it. As text it is "passes/attempts"."""

    passes: int = 0
    """In a confirmed rate, only those with no counterexample."""
    attempts: int = 0
    tasks: int = 0
    rate: float | None = None
    """The mean of the tasks' scores. With uneven repeats it differs from passes / attempts."""
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        return f"{self.passes}/{self.attempts}" if self.attempts else "-"


def is_pass(result: Result) -> bool:
    return result.passed


def is_fix(result: Result) -> bool:
    return result.is_fix


def pass_rate(results: Sequence[Result], is_success: IsSuccess = is_pass, *, stopped_early: bool = False) -> PassRate:
    """Return the rate of `results`, with its interval. Each task weighs the same, however often it was tried."""
    scores = list(task_scores(results, is_success).values())
    if not scores:
        return PassRate()
    low, high = statistics.interval(scores, stopped_early=stopped_early)
    return PassRate(
        passes=sum(map(is_success, results)),
        attempts=len(results),
        tasks=len(scores),
        rate=float(sum(scores) / len(scores)),
        low=low,
        high=high,
    )


def confirmed_rate(results: Sequence[Result], *, stopped_early: bool = False) -> PassRate | None:
    """Return the rate of the passes with no counterexample.

    Return None if there are no results, or if there are passes and none was checked: that would copy the pass rate.
    """
    passes = [result for result in results if result.passed]
    if not results or (passes and all(map(is_unchecked, passes))):
        return None
    return pass_rate(results, is_fix, stopped_early=stopped_early)


def checked_tasks(results: Iterable[Result]) -> set[str]:
    """Return the ids of the tasks of which at least one pass was checked against the human fix."""
    return {result.task_id for result in results if result.passed and not is_unchecked(result)}


def task_scores(results: Iterable[Result], is_success: IsSuccess = is_pass) -> dict[str, Fraction]:
    """Return, for each task, the share of its attempts that succeeded."""
    counts = counts_by_task(results, is_success)
    return {task: Fraction(successes, attempts) for task, (successes, attempts) in counts.items()}


def counts_by_task(results: Iterable[Result], is_success: IsSuccess = is_pass) -> dict[str, tuple[int, int]]:
    """Return the number of successes and of attempts for each task."""
    counts: dict[str, tuple[int, int]] = {}
    for result in results:
        successes, attempts = counts.get(result.task_id, (0, 0))
        counts[result.task_id] = successes + is_success(result), attempts + 1
    return counts


def means_by_task(results: Iterable[Result], measure: Callable[[Result], float]) -> dict[str, float]:
    """Return, for each task, the mean of a `measure` of its attempts, such as their cost."""
    values = defaultdict(list)
    for result in results:
        values[result.task_id].append(measure(result))
    return {task: fmean(own) for task, own in values.items()}


def shared_means(first: ByTask, second: ByTask) -> tuple[float, float] | None:
    """Return the mean of each over the tasks that both have, or None if there is no such task."""
    shared = first.keys() & second.keys()
    if not shared:
        return None
    return fmean(first[task] for task in shared), fmean(second[task] for task in shared)


def with_most_shared_tasks(values: Mapping[str, ByTask]) -> str:
    """Return the contestant with the most tasks that another has too. A tie goes to more tasks, then to the name."""
    times = Counter(task for own in values.values() for task in own)
    return min(values, key=lambda name: (-sum(times[task] > 1 for task in values[name]), -len(values[name]), name))


def comparable_rates(scores: Mapping[str, ByTask]) -> dict[str, float]:
    """Return each contestant's rate, as estimated for the tasks of the one that finished the most.

    That is the latter's rate plus the gap between the two on the tasks that they share. With the same tasks, or with
    none in common, it is the plain rate.
    """
    reference = scores[with_most_shared_tasks(scores)]
    rates = {}
    for name, own in scores.items():
        means = shared_means(own, reference)
        if means is None or own.keys() == reference.keys():
            rates[name] = float(sum(own.values()) / len(own))
        else:
            rates[name] = min(max(fmean(reference.values()) + means[0] - means[1], 0), 1)
    return rates


def comparable_costs(costs: Mapping[str, ByTask]) -> dict[str, float]:
    """Return each contestant's cost of a task, scaled by how expensive its tasks were for the one with the most."""
    paid = {name: own for name, own in costs.items() if any(own.values())} or costs
    reference = paid[with_most_shared_tasks(paid)]
    scaled = {}
    for name, own in costs.items():
        means = shared_means(own, reference)
        if means is None or not means[1] or own.keys() == reference.keys():
            scaled[name] = fmean(own.values())
        else:
            scaled[name] = means[0] * fmean(reference.values()) / means[1]
    return scaled
