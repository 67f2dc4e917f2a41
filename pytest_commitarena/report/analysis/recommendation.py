"""Choose the contestant to use and the best buy, with each one's chance of being as good as the best."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import fsum, inf
from statistics import fmean

import numpy

from pytest_commitarena.contestants.controls import CONTROL
from pytest_commitarena.errors import InputError
from pytest_commitarena.report.analysis.posterior import Array, Posterior
from pytest_commitarena.report.analysis.rates import (
    comparable_costs,
    means_by_task,
    task_scores,
    with_most_shared_tasks,
)
from pytest_commitarena.report.analysis.statistics import Score, ratio_range
from pytest_commitarena.runs.result import Result

MARGIN = 0.05
AVOID_BELOW = 0.05
"""A contestant with a lower chance is one to avoid."""
_CLOSE_SHARE = 0.5
"""The results cannot tell a contestant from the best if its chance is at least this share of the best's."""
_ENOUGH_TASKS, _ENOUGH_SHARE = 10, 1 / 3
"""To be judged, a contestant needs this many, or this share, of the tasks of the one that shares the most."""


@dataclass(frozen=True)
class Recommendation:
    """Which contestant to use, and how sure that is. The field names are keys in report.json.

    A pass with a counterexample is no fix. Each mapping and list has the highest chance first.
    """

    chances: dict[str, float]
    """For each contestant, the chance that its true rate is within `margin` of the best one's.

    That of a `best_buy` other than `best` is lowered for its having been picked as the cheapest.
    """
    best: str
    """The contestant with the highest chance. A tie goes to the higher rate, and then to the lower cost."""
    best_buy: str
    """The cheapest of `best` and `close`, leaving out any that fixed nothing or has no known cost."""
    close: list[str]
    """The others that the results cannot tell from `best`."""
    avoid: list[str]
    not_judged: list[str]
    """Those with too few tasks in common with the others. They have no chance, as it would only reflect the prior."""
    margin: float
    chances_of_first: dict[str, float]
    """For each contestant, the chance that no other is better at all."""
    rates: dict[str, float]
    """The share of its finished tasks that each fixed. The chances rest on the tasks that they share."""
    costs: dict[str, float]
    """In USD, for one attempt at one task. It is adjusted for how expensive the tasks are that one did not finish."""
    tasks: dict[str, int]
    """How many tasks each finished."""
    unpriced: list[str]
    """The contestants whose cost is unknown, as for patches from a file."""
    cost_ratios: dict[str, tuple[float, float]]
    """For each priced contestant but `best`, the 95% range of its cost for a task over that of `best`.

    It is paired by task. There is none without two shared tasks, or if `best` is free.
    """
    time_ratios: dict[str, tuple[float, float]]
    """The same for the time of an attempt."""

    def advice_on(self, name: str) -> str:
        """Return what is said of a contestant: "use", "best buy", "close", "behind" or "avoid"."""
        if name == self.best:
            return "use"
        if name in self.close:
            return "best buy" if name == self.best_buy else "close"
        return "avoid" if name in self.avoid else "behind"


class Outcomes:
    """The finished attempts of the competing contestants, by contestant and task, with the posterior of their rates."""

    def __init__(self, results: Mapping[str, Sequence[Result]]) -> None:
        """`results` has at least one finished result for each contestant."""
        self.results = results
        self.fixes = {name: task_scores(own) for name, own in results.items()}
        self.costs = {name: means_by_task(own, lambda result: result.price_usd) for name, own in results.items()}
        most = self.fixes[with_most_shared_tasks(self.fixes)].keys()
        enough = min(_ENOUGH_TASKS, _ENOUGH_SHARE * len(most))
        self.names = sorted(
            (name for name, own in self.fixes.items() if len(own.keys() & most) >= enough),
            key=lambda name: (sum(self.fixes[name].values()), fsum(self.costs[name].values()), name),
        )
        """The contestants that are judged, in the posterior's order. That does not depend on the results' order."""
        tasks = sorted({task for own in self.fixes.values() for task in own})
        table = [[self.fixes[name].get(task, numpy.nan) for name in self.names] for task in tasks]
        self.posterior = Posterior.fit(numpy.array(table, dtype=float))

    @property
    def has_choice(self) -> bool:
        """Whether a recommendation says anything: two models share a task, and something was fixed."""
        return bool(self.posterior.tasks) and any(any(self.fixes[name].values()) for name in self.names)

    @classmethod
    def of(cls, results: Iterable[Result]) -> Outcomes | None:
        """Return the outcomes of the results that count, or None if no model has any.

        The controls do not compete. The cap stops long attempts first, so where it stopped one model's attempt,
        that repeat of that task counts for none.
        """
        of_models = [result for result in results if not result.model.startswith(CONTROL)]
        started = {result.contestant for result in of_models if result.is_finished}
        capped = {(one.task_id, one.attempt) for one in of_models if one.is_capped and one.contestant in started}
        counted = defaultdict(list)
        for result in of_models:
            if result.is_finished and (result.task_id, result.attempt) not in capped:
                counted[result.contestant].append(result)
        return cls(counted) if counted else None

    def recommend(self, margin: float = MARGIN) -> Recommendation:
        """Return the recommendation that follows from these outcomes."""
        chances, chances_of_first = map(self._by_name, self.posterior.chances_within([margin, 0]))
        rates = {name: float(sum(own.values()) / len(own)) for name, own in self.fixes.items()}
        costs = comparable_costs(self.costs)
        order = sorted(
            self.names, key=lambda name: (-chances[name], -rates[name], self._cost_if_known(name, costs), name)
        )
        best, *others = order
        close = [name for name in others if chances[name] >= _CLOSE_SHARE * chances[best]]
        everyone = [*order, *sorted(self.results.keys() - set(order))]
        unpriced = [name for name in everyone if self._cost_if_known(name, costs) == inf]
        offers = [name for name in (best, *close) if name not in unpriced and any(self.fixes[name].values())]
        best_buy = min(offers, key=costs.__getitem__, default=best)
        if best_buy != best:
            # It stays ahead of those that are not close.
            floor = max((chances[name] for name in others if name not in close), default=0)
            chances[best_buy] = max(_as_the_cheapest(chances[best_buy], len(offers)), floor)
            order.sort(key=lambda name: -chances[name])
            close.sort(key=order.index)
        seconds = {name: means_by_task(self.results[name], lambda result: result.wall_time_s) for name in everyone}
        priced = [name for name in everyone if name not in unpriced]
        return Recommendation(
            chances={name: chances[name] for name in order},
            best=best,
            best_buy=best_buy,
            close=close,
            avoid=[name for name in others if chances[name] < AVOID_BELOW and name not in close],
            not_judged=everyone[len(order) :],
            margin=margin,
            chances_of_first={name: chances_of_first[name] for name in order},
            rates={name: rates[name] for name in everyone},
            costs={name: costs[name] for name in everyone},
            tasks={name: len(self.fixes[name]) for name in everyone},
            unpriced=unpriced,
            cost_ratios=_ratios_to(best, {name: self.costs[name] for name in priced}),
            time_ratios=_ratios_to(best, {name: seconds[name] for name in priced}),
        )

    def _cost_if_known(self, name: str, costs: Mapping[str, float]) -> float:
        """Return a contestant's cost, or infinity if that is unknown."""
        return costs[name] if all(result.is_priced for result in self.results[name]) else inf

    def _by_name(self, chances: Array) -> dict[str, float]:
        """Name the posterior's chances. Contestants with equal scores on every task get their mean, to be level."""
        alike: dict[frozenset[tuple[str, Score]], list[int]] = defaultdict(list)
        for index, name in enumerate(self.names):
            alike[frozenset(self.fixes[name].items())].append(index)
        return {self.names[index]: round(fmean(chances[group]), 4) for group in alike.values() for index in group}


def _as_the_cheapest(chance: float, offers: int) -> float:
    """Return the chance of a model that was picked from several `offers` for its price: its odds are divided by them.

    The posterior knows nothing of prices, and a cheap model that seems as good has more often been lucky.
    """
    return round(chance / (chance + offers * (1 - chance)), 4)


def _ratios_to(best: str, values: Mapping[str, Mapping[str, float]]) -> dict[str, tuple[float, float]]:
    found = {}
    for name, own in values.items():
        if name != best and (ratios := ratio_range(own, values.get(best, {}))):
            found[name] = ratios
    return found


def recommend(results: Iterable[Result], margin: float = MARGIN) -> Recommendation:
    """Return which contestant to use, from results such as those of `load_run`.

    `margin` is the gap in the rate of fixes that does not matter: 0.05 is five points. The same results always give
    the same answer. Raises `ArenaError` if no model has a finished attempt.
    """
    if isinstance(margin, bool) or not (isinstance(margin, int | float) and 0 <= margin < 1):
        raise InputError(f"`margin` is a share from 0 to below 1, such as 0.05 for five points, not {margin!r}.")
    results = list(results)
    _require_one_row_for_each_name(results)
    outcomes = Outcomes.of(results)
    if outcomes is None:
        raise InputError("No model has a result that counts, so none can be recommended. The controls do not compete.")
    return outcomes.recommend(margin)


def _require_one_row_for_each_name(results: Sequence[object]) -> None:
    """Refuse anything but results, and results that have one contestant's name but different settings."""
    rows: dict[str, tuple[str, str]] = {}
    for result in results:
        if not isinstance(result, Result):
            raise InputError("`recommend` takes results, as in recommend(load_run(FOLDER)).")
        row = result.model, result.harness_hash
        if rows.setdefault(result.contestant, row) != row:
            raise InputError(
                f"The results of {result.contestant} were made with different settings, and cannot be pooled. "
                "Load the folders with one call, load_run(A, B), which gives each row its own name."
            )
