"""Compute the share of tasks fixed and mean costs. A pass with a counterexample is no fix."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import fmean

from pytest_commitarena.report.analysis import statistics
from pytest_commitarena.report.analysis.statistics import Score
from pytest_commitarena.runs.result import Result

ByTask = Mapping[str, Score] | Mapping[str, float]


@dataclass(frozen=True)
class Rate:
    """The share of tasks fixed, with its 95% interval and the counts behind it. As text it is "passes/attempts"."""

    passes: int = 0
    """Only those with no counterexample."""
    attempts: int = 0
    tasks: int = 0
    rate: float | None = None
    """The mean of the tasks' scores. With uneven repeats it differs from passes / attempts."""
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        return f"{self.passes}/{self.attempts}" if self.attempts else "-"


def fix_rate(results: Sequence[Result], *, stopped_early: bool = False) -> Rate:
    """Return the rate of `results`, with its interval. Each task weighs the same, however often it was tried."""
    scores = list(task_scores(results).values())
    if not scores:
        return Rate()
    low, high = statistics.interval(scores, stopped_early=stopped_early)
    fixes = sum(result.is_fix for result in results)
    return Rate(fixes, len(results), len(scores), float(sum(scores) / len(scores)), low, high)


def as_gated(results: Iterable[Result], gate_rate: str) -> list[Result]:
    """Return the results as a gate counts them. With `gate-rate=pass`, it overlooks counterexamples."""
    return [replace(result, confirmed=None) if gate_rate == "pass" else result for result in results]


def task_scores(results: Iterable[Result]) -> dict[str, Score]:
    """Return, for each task, the share of its attempts that are a fix."""
    counts = counts_by_task(results).items()
    return {task: Fraction(fixes, attempts) if attempts > 1 else fixes for task, (fixes, attempts) in counts}


def counts_by_task(results: Iterable[Result]) -> dict[str, tuple[int, int]]:
    """Return the number of fixes and of attempts for each task."""
    counts: dict[str, tuple[int, int]] = {}
    for result in results:
        fixes, attempts = counts.get(result.task_id, (0, 0))
        counts[result.task_id] = fixes + result.is_fix, attempts + 1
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
