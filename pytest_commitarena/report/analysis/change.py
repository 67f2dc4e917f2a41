"""Decide whether a changed set-up is better or worse than its base, from their attempts at the same tasks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_commitarena.report.analysis.recommendation import MARGIN, Outcomes
from pytest_commitarena.report.analysis.statistics import ratio_range
from pytest_commitarena.runs.result import Result

Verdict = Literal["better", "worse", "as good and cheaper", "not enough evidence"]
MIN_TASKS = 10
AS_GOOD_FROM = 0.75
"""From this chance of being within `MARGIN` of the other, a set-up is called as good."""


@dataclass(frozen=True)
class Change:
    """How a set-up differs from its base, on the tasks that both finished."""

    verdict: Verdict
    tasks: int
    rates: tuple[float, float]
    """The base's share of those tasks fixed, and its own. `costs` has their costs of a task likewise."""
    costs: tuple[float, float]
    gap: tuple[float, float]
    """The 95% range of its rate minus the base's."""
    cost_ratio: tuple[float, float] | None
    """The 95% range of its cost over the base's. None if the base is free."""


def measure(base: Sequence[Result], changed: Sequence[Result]) -> Change | None:
    """Return the change, or None if no task has a verdict for both.

    A gap in fixes decides first. Without one, the cheaper wins if it is probably as good, so that a set-up which only
    costs more is worse.
    """
    sides = {"base": [one for one in base if one.is_finished], "changed": [one for one in changed if one.is_finished]}
    shared = {one.task_id for one in sides["base"]} & {one.task_id for one in sides["changed"]}
    if not shared:
        return None
    outcomes = Outcomes({name: [one for one in own if one.task_id in shared] for name, own in sides.items()})
    old, new = outcomes.names.index("base"), outcomes.names.index("changed")
    low, high = outcomes.posterior.gap_range(new, old)
    (chances,) = outcomes.posterior.chances_within([MARGIN])
    ratio = ratio_range(outcomes.costs["changed"], outcomes.costs["base"])
    rates = [float(sum(outcomes.fixes[name].values()) / len(shared)) for name in sides]
    costs = [sum(outcomes.costs[name].values()) / len(shared) for name in sides]
    verdict: Verdict = "not enough evidence"
    if len(shared) >= MIN_TASKS and any(rates):
        if low > 0:
            verdict = "better"
        elif high < 0:
            verdict = "worse"
        elif ratio and ratio[1] < 1 and chances[new] >= AS_GOOD_FROM:
            verdict = "as good and cheaper"
        elif ratio and ratio[0] > 1 and chances[old] >= AS_GOOD_FROM:
            verdict = "worse"
    return Change(verdict, len(shared), (rates[0], rates[1]), (costs[0], costs[1]), (low, high), ratio)
