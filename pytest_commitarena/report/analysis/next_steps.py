"""Estimate what two next steps would gain: trying a cheap model before the recommended one, and running more tasks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy
from scipy import special

from pytest_commitarena.report.analysis.posterior import Array
from pytest_commitarena.report.analysis.rates import means_by_task
from pytest_commitarena.report.analysis.recommendation import Outcomes, Recommendation
from pytest_commitarena.report.analysis.statistics import ALPHA

_MIN_CASCADE_TASKS = 20
_MIN_SAVING = 0.1
"""The share of the recommended model's cost that must be saved."""
_SIZES = (10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 1000)
_SURE_PICK, _SURE_BEST_BUY = 0.95, 0.85
"""From these chances on, more tasks are not worth proposing."""
_POSSIBLE_BEST_BUY, _CLEARLY_CHEAPER = 0.1, 0.9
_GOALS = (0.9, 0.95, 0.98)
_LEAST_GAIN = 0.03


@dataclass(frozen=True)
class Cascade:
    """What two models in a row give on the tasks that both finished. The field names are keys in report.json."""

    first: str
    then: str
    tasks: int
    rate: float
    """The share of the tasks fixed. A pass of `first` ends the task, even if it has a counterexample."""
    cost: float
    rate_alone: float
    """The same for `then` by itself, as is `cost_alone`."""
    cost_alone: float
    least_saving: float
    """A lower bound on the saving for one task, in USD. It allows for the number of models that were considered."""


def find_cascade(outcomes: Outcomes, choice: Recommendation) -> Cascade | None:
    """Return the cascade with the surest saving, or None if none is shown to save money and to fix about as much.

    The best-looking of several pairs is partly luck, so the bounds are corrected for the number of cheaper models.
    """
    cheaper = [
        name
        for name in choice.chances
        if choice.costs[name] < choice.costs[choice.best] and name not in choice.unpriced
    ]
    found = [_cascade_from(outcomes, choice, name, ALPHA / len(cheaper)) for name in cheaper]
    return max(filter(None, found), key=lambda cascade: cascade.least_saving, default=None)


def _cascade_from(outcomes: Outcomes, choice: Recommendation, first: str, risk: float) -> Cascade | None:
    """Return the cascade that starts with `first`, if it pays. `risk` is the accepted chance that it only seems to."""
    then, fixes, costs = choice.best, outcomes.fixes, outcomes.costs
    tasks = sorted(fixes[first].keys() & fixes[then].keys())
    if len(tasks) < _MIN_CASCADE_TASKS:
        return None
    passes = means_by_task(outcomes.results[first], lambda result: result.passed)
    gains = [float(fixes[first][task] - passes[task] * fixes[then][task]) for task in tasks]
    savings = [passes[task] * costs[then][task] - costs[first][task] for task in tasks]
    rate_alone, cost_alone = fmean(fixes[then][task] for task in tasks), fmean(costs[then][task] for task in tasks)
    least_saving = _lower_bound(savings, risk)
    saves = least_saving > 0 and fmean(savings) >= _MIN_SAVING * cost_alone
    if not saves or fmean(gains) < 0 or _lower_bound(gains, risk) < -choice.margin:
        return None
    return Cascade(
        first=first,
        then=then,
        tasks=len(tasks),
        rate=rate_alone + fmean(gains),
        cost=cost_alone - fmean(savings),
        rate_alone=rate_alone,
        cost_alone=cost_alone,
        least_saving=least_saving,
    )


def _lower_bound(values: Sequence[float], risk: float) -> float:
    """Return the one-sided lower confidence bound of the mean, from Student's t."""
    return fmean(values) + float(special.stdtrit(len(values) - 1, risk) * stdev(values) / len(values) ** 0.5)


@dataclass(frozen=True)
class MoreTasks:
    """A number of further tasks with its expected effect. The field names are keys in report.json."""

    tasks: int
    contestants: list[str]
    """Those that are worth running on them."""
    cost: float
    """In USD, for one attempt by each of them at each task."""
    chance: float
    """The expected chance that the pick is then within the margin, or else that `settles` is judged rightly."""
    settles: str | None
    """A cheaper model, if the pick is sure already and the open question is whether that one is as good."""


def estimate_more_tasks(outcomes: Outcomes, choice: Recommendation) -> MoreTasks | None:
    """Return the fewest further tasks that would make the choice clearly surer, or None if it is sure enough."""
    if len(choice.chances) < 2 or not outcomes.posterior.tasks:
        return None
    if (now := choice.chances[choice.best]) < _SURE_PICK:
        goal = next(goal for goal in _GOALS if goal >= now + _LEAST_GAIN)
        return _fewest_tasks(outcomes, choice, goal, lambda chances: chances.max(axis=0), settles=None)
    if cheap := possible_best_buy(choice):
        index = outcomes.names.index(cheap)
        return _fewest_tasks(
            outcomes,
            choice,
            _GOALS[0],
            lambda chances: numpy.maximum(chances[index], 1 - chances[index]),
            settles=cheap,
        )
    return None


def possible_best_buy(choice: Recommendation) -> str | None:
    """Return the best buy if it is in doubt, or else the cheapest model that may yet be a clearly better buy."""
    if choice.chances[choice.best_buy] < _SURE_BEST_BUY:
        return choice.best_buy
    possible = [
        name
        for name, chance in choice.chances.items()
        if chance >= _POSSIBLE_BEST_BUY
        and name not in choice.unpriced
        and choice.costs[name] < _CLEARLY_CHEAPER * choice.costs[choice.best_buy]
    ]
    return min(possible, key=choice.costs.__getitem__, default=None)


def _fewest_tasks(
    outcomes: Outcomes, choice: Recommendation, goal: float, sureness: Callable[[Array], Array], settles: str | None
) -> MoreTasks:
    """Return the smallest of `_SIZES` whose expected `sureness` reaches `goal`, or else the largest."""
    for tasks in _SIZES:
        chance = float(sureness(outcomes.posterior.future_chances(tasks, choice.margin)).mean())
        if chance >= goal:
            break
    contestants = [name for name in choice.chances if name not in choice.avoid]
    return MoreTasks(tasks, contestants, tasks * sum(choice.costs[name] for name in contestants), chance, settles)
