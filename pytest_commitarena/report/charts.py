"""Lay out the HTML page's charts. Positions are percentages, so that text keeps its size on a phone."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytest_commitarena.report.leaderboard import Leaderboard, Row
from pytest_commitarena.util.text import usd


class Tick(NamedTuple):
    """A labelled position on a chart's horizontal axis."""

    x: float
    label: str


@dataclass(frozen=True)
class _CostAxis:
    """The scatter chart's horizontal axis: a function from a cost to its position, and the ticks."""

    position: Callable[[float], float]
    ticks: list[Tick]


@dataclass(frozen=True)
class Point:
    """A dot in the scatter chart. Contestants whose dots would overlap share one."""

    x: float
    y: float
    label: str
    """The ranks of the contestants that stand here."""
    rows: list[Row]
    on_frontier: bool


@dataclass(frozen=True)
class Scatter:
    """The layout of the chart of pass rate against cost per attempt."""

    points: list[Point]
    frontier: list[Point]
    ticks: list[Tick]
    is_logarithmic: bool


class TaskMark(NamedTuple):
    """The mark for one task on the timeline: its position, the model's score on it, and a tooltip."""

    x: float
    score: float
    tooltip: str


@dataclass(frozen=True)
class TimelineRow:
    """One model's strip of the timeline, with the position of its cutoff and a mark for each task."""

    row: Row
    cutoff: float | None
    marks: list[TaskMark]


@dataclass(frozen=True)
class Timeline:
    """The layout of the chart that shows each model's results by the day each fix became public."""

    strips: list[TimelineRow]
    ticks: list[Tick]


def scatter(rows: Sequence[Row]) -> Scatter | None:
    """Lay out the chart of pass rate against cost. Return None if there is only one model, or all were free."""
    costs = [row.cost_per_attempt for row in rows if row.cost_per_attempt > 0]
    if not costs or len(rows) < 2:
        return None
    is_logarithmic = max(costs) > 20 * min(costs)
    axis = _logarithmic_axis(costs, has_free=len(costs) < len(rows)) if is_logarithmic else _linear_axis(costs)
    spots: dict[tuple[int, int], list[Row]] = {}
    for row in rows:
        grid_cell = round(axis.position(row.cost_per_attempt) / 2), round((row.overall.rate or 0) * 40)
        spots.setdefault(grid_cell, []).append(row)
    points = [
        Point(
            x=round(axis.position(here[0].cost_per_attempt), 2),
            y=round(100 - 100 * (here[0].overall.rate or 0), 2),
            label=",".join(str(rows.index(row) + 1) for row in here),
            rows=here,
            on_frontier=any(is_on_frontier(row, rows) for row in here),
        )
        for here in spots.values()
    ]
    frontier = sorted((point for point in points if point.on_frontier), key=lambda point: point.x)
    return Scatter(points, frontier, axis.ticks, is_logarithmic)


def is_on_frontier(row: Row, rows: Sequence[Row]) -> bool:
    """Return whether `row` is Pareto-optimal: no other row is better or cheaper without being worse in the other."""
    own = (row.overall.rate or 0, -row.cost_per_attempt)
    others = [(other.overall.rate or 0, -other.cost_per_attempt) for other in rows]
    return not any(other != own and other[0] >= own[0] and other[1] >= own[1] for other in others)


def timeline(leaderboard: Leaderboard) -> Timeline | None:
    """Lay out the chart of each model's results by the date of the fix. Return None if no scored task has a date."""
    days = {name: task.public_date.date() for name, task in leaderboard.run.tasks.items() if task.public_date}
    days = {name: day for name, day in days.items() if any(name in row.scores for row in leaderboard.models)}
    if not days:
        return None
    margin = max((max(days.values()) - min(days.values())) / 25, datetime.timedelta(days=3))
    first, last = min(days.values()) - margin, max(days.values()) + margin

    def position(day: datetime.date) -> float:
        return round(min(max(100 * (day - first) / (last - first), 0), 100), 2)

    strips = []
    for row in leaderboard.models:
        marks = [
            TaskMark(position(days[task]), float(score), f"{task}, {days[task]}")
            for task, score in row.scores.items()
            if task in days
        ]
        strips.append(TimelineRow(row, position(row.cutoff.date) if row.cutoff.date else None, marks))
    return Timeline(strips, [Tick(x, str(first + (last - first) * (x / 100))) for x in (0, 50, 100)])


def _linear_axis(costs: Sequence[float]) -> _CostAxis:
    """Return a linear axis from "free" to a round amount just above the highest cost."""
    power = 10 ** math.floor(math.log10(max(costs)))
    top = next(step * power for step in (1, 2, 3, 4, 6, 8, 10, 12) if step * power >= max(costs) * 1.05)
    ticks = [Tick(0, "free"), *(Tick(x, usd(top * x / 100)) for x in (50, 100))]
    return _CostAxis(lambda cost: 100 * cost / top, ticks)


def _logarithmic_axis(costs: Sequence[float], *, has_free: bool) -> _CostAxis:
    """Return a logarithmic axis for the costs. With `has_free`, its left end is set aside for models that are free."""
    low, high = math.floor(math.log10(min(costs))), math.ceil(math.log10(max(costs)))
    start = 18 if has_free else 0

    def position(cost: float) -> float:
        return start + (100 - start) * (math.log10(cost) - low) / (high - low) if cost else 0

    powers = range(low, high + 1, math.ceil((high - low) / 3))
    ticks = [Tick(position(10**power), f"${10**power:.{max(-power, 0)}f}") for power in powers]
    if has_free:
        ticks.insert(0, Tick(0, "free"))
    return _CostAxis(position, ticks)
