"""Put the recommendation into the lines that every format of the report starts with."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.analysis.recommendation import AVOID_BELOW, Recommendation
from pytest_commitarena.report.text import memory
from pytest_commitarena.report.text.values import chance_text, percent, points
from pytest_commitarena.util.text import count, joined, usd

_WEAK_BELOW, _FEW_TASKS = 0.8, 10
"""A pick with a lower chance, or from fewer tasks, is called uncertain."""


@dataclass(frozen=True)
class Line:
    """One line of the recommendation."""

    heading: str
    text: str

    def __str__(self) -> str:
        return f"{self.heading}: {self.text}"


def lines(leaderboard: Leaderboard) -> list[Line]:
    """Return the lines on which model to use, and last the one on whether the models remember the fixes."""
    found = _lines_on_choice(leaderboard)
    if sentences := memory.sentences(leaderboard.memory):
        found.append(Line("Memory", " ".join(sentences)))
    return found


def _lines_on_choice(leaderboard: Leaderboard) -> list[Line]:
    """Return the recommendation's lines. No model is picked unless two share a task and something was fixed."""
    choice = leaderboard.recommendation
    if choice is None or not leaderboard.has_choice:
        return [Line("Not judged", _describe_not_judged(choice))] if choice and choice.not_judged else []
    suspects = {one.contestant for one in leaderboard.memory if one.is_suspect}

    def with_doubt(name: str, text: str) -> str:
        return f"{text} It may remember fixes, and do worse on new bugs." if text and name in suspects else text

    behind = [name for name in choice.chances if choice.advice_on(name) == "behind"]
    texts = {
        "Use": with_doubt(choice.best, _describe_pick(choice)),
        "Close": choice.close and f"These results cannot tell it from {_with_chances(choice, choice.close)}.",
        "Best buy": choice.close and with_doubt(choice.best_buy, _describe_best_buy(choice)),
        "Behind": behind and f"Less likely to be as good: {_with_chances(choice, behind)}.",
        "Avoid": choice.avoid and _describe_avoid(choice),
        "Not judged": choice.not_judged and _describe_not_judged(choice),
        "Cheap first": _describe_cascade(leaderboard, suspects),
        "More tasks": _describe_more_tasks(leaderboard, choice),
    }
    return [Line(heading, text) for heading, text in texts.items() if isinstance(text, str) and text]


def _describe_pick(choice: Recommendation) -> str:
    best, chance = choice.best, choice.chances[choice.best]
    tasks, most = choice.tasks[best], max(choice.tasks.values())
    start = f"{best}, but this is uncertain." if chance < _WEAK_BELOW or tasks < _FEW_TASKS else f"{best}."
    basis = count(tasks, "task") if tasks == most else f"the tasks, estimated from {tasks:,} of {most:,}"
    return (
        f"{start} The chance that it is the best, or within {_points(choice.margin)} of it, is {chance_text(chance)}. "
        f"It fixed {percent(choice.rates[best])} of {basis}{_at_cost(choice, best)}."
    )


def _describe_best_buy(choice: Recommendation) -> str:
    best, buy = choice.best, choice.best_buy
    if best in choice.unpriced or not choice.costs[best]:
        return ""
    if buy == best:
        if any(choice.costs[name] < choice.costs[best] for name in choice.close):
            return f"{best}. The cheaper ones fixed nothing, or have no known cost."
        return f"{best}, which is also the cheapest of these.{_describe_next_cheapest(choice)}"
    saving = percent(1 - choice.costs[buy] / choice.costs[best]) + " less"
    if buy in choice.cost_ratios:
        saving = _describe_cost_ratio(*choice.cost_ratios[buy])
    return (
        f"{buy} costs {saving}. It fixed {percent(choice.rates[buy])}{_at_cost(choice, buy)}, "
        f"and its chance of being as good is {chance_text(choice.chances[buy])}."
    )


def _describe_next_cheapest(choice: Recommendation) -> str:
    name = min(
        (name for name in choice.close if name in choice.cost_ratios), key=choice.costs.__getitem__, default=None
    )
    return f" {name} costs {_describe_cost_ratio(*choice.cost_ratios[name])}." if name else ""


def _describe_cost_ratio(low: float, high: float) -> str:
    """Return words such as "38% less (25% to 49%)". The estimate is the geometric middle of the range."""

    def change(ratio: float) -> str:
        return f"{percent(abs(ratio - 1))} {'less' if ratio < 1 else 'more'}"

    middle = math.sqrt(low * high)
    if change(low) == change(high):
        return change(middle)
    if low < 1 < high:
        return f"{change(middle)}, but that may be chance ({change(low)} to {change(high)})"
    ends = sorted([abs(low - 1), abs(high - 1)])
    return f"{change(middle)} ({percent(ends[0])} to {percent(ends[1])})"


def _describe_avoid(choice: Recommendation) -> str:
    gaps = [f"{name} ({_points(choice.rates[choice.best] - choice.rates[name])} behind)" for name in choice.avoid]
    whose = "Its chance" if len(gaps) == 1 else "For each, the chance"
    return f"{joined(gaps)}. {whose} of being as good is under {percent(AVOID_BELOW)}."


def _describe_not_judged(choice: Recommendation) -> str:
    names = joined([f"{name} ({count(choice.tasks[name], 'task')})" for name in choice.not_judged])
    return f"{names}, with too few tasks in common with the others."


def _describe_cascade(leaderboard: Leaderboard, suspects: Collection[str]) -> str:
    """Say what trying a cheap model first would give, or return "" if that does not pay. `suspects` may remember."""
    cascade = leaderboard.cascade
    if cascade is None:
        return ""
    doubt = f" {cascade.first} may remember fixes, and save less on new bugs." if cascade.first in suspects else ""
    return (
        f"Trying {cascade.first}, and then {cascade.then} on its failures, would have fixed {percent(cascade.rate)} at "
        f"{usd(cascade.cost)} a task, against {percent(cascade.rate_alone)} at {usd(cascade.cost_alone)} "
        f"({count(cascade.tasks, 'task')}). Allowing for luck, it saves at least {usd(cascade.least_saving)} a task. "
        f"It needs a failing test for each bug, to tell when the first try did not work.{doubt}"
    )


def _describe_more_tasks(leaderboard: Leaderboard, choice: Recommendation) -> str:
    more, most = leaderboard.more_tasks, max(choice.tasks.values())
    lagging = [
        name
        for name, tasks in choice.tasks.items()
        if 2 * tasks < most and name not in {*choice.avoid, *leaderboard.stopped_early}
    ]
    if lagging:
        return f"First run {joined(lagging)} on the tasks that the others finished."
    if more is None and choice.tasks[choice.best] < _FEW_TASKS:
        return f"Run at least {_FEW_TASKS} before you rely on this."
    if more is None:
        return "They are unlikely to change this choice."
    cost = f", for about {usd(more.cost)}," if more.cost else ""
    start = f"About {more.tasks:,} more{cost} should"
    if more.settles:
        price = "" if more.settles == choice.best_buy else f", at {usd(choice.costs[more.settles])} a task,"
        right = chance_text(more.chance)
        return f"{start} show whether {more.settles}{price} is as good, and be right {right} of the time."
    return f"{start} give a pick whose chance is {chance_text(more.chance)}."


def _with_chances(choice: Recommendation, names: Sequence[str]) -> str:
    """List contestants, each with its chance, and with its number of tasks if that is under half of the pick's."""
    parts = []
    for name in names:
        tasks = choice.tasks[name]
        note = f", from only {count(tasks, 'task')}" if 2 * tasks < choice.tasks[choice.best] else ""
        parts.append(f"{name} ({chance_text(choice.chances[name])} chance{note})")
    return joined(parts)


def _at_cost(choice: Recommendation, name: str) -> str:
    if name in choice.unpriced:
        return ""
    return f", at {usd(choice.costs[name])} a task" if choice.costs[name] else ", at no cost"


def _points(gap: float) -> str:
    return count(int(points(abs(gap))), "point")
