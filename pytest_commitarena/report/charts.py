"""Where things go in the page's pictures. Positions are percentages, so text keeps its size on a phone."""

from __future__ import annotations

import datetime
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_commitarena.report.leaderboard import Leaderboard, Row
from pytest_commitarena.util.text import usd

Tick = tuple[float, str]


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str
    """The ranks of the contestants that stand here."""
    rows: list[Row]
    on_frontier: bool


@dataclass(frozen=True)
class Scatter:
    points: list[Point]
    frontier: list[Point]
    ticks: list[Tick]
    is_logarithmic: bool


@dataclass(frozen=True)
class Lane:
    row: Row
    cutoff: float | None
    marks: list[tuple[float, float, str]]
    """Each task's position, score and description."""


@dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    ticks: list[Tick]


def scatter(rows: Sequence[Row]) -> Scatter | None:
    """None if there is no cost to weigh."""
    costs = [row.cost_per_attempt for row in rows if row.cost_per_attempt > 0]
    if not costs or len(rows) < 2:
        return None
    is_logarithmic = max(costs) > 20 * min(costs)
    place, ticks = (_logarithmic if is_logarithmic else _linear)(costs, len(costs) < len(rows))
    spots: dict[tuple[int, int], list[Row]] = {}
    for row in rows:
        spots.setdefault((round(place(row.cost_per_attempt) / 2), round((row.overall.rate or 0) * 40)), []).append(row)
    points = [
        Point(
            x=round(place(here[0].cost_per_attempt), 2),
            y=round(100 - 100 * (here[0].overall.rate or 0), 2),
            label=",".join(str(rows.index(row) + 1) for row in here),
            rows=here,
            on_frontier=any(is_on_frontier(row, rows) for row in here),
        )
        for here in spots.values()
    ]
    return Scatter(points, sorted((p for p in points if p.on_frontier), key=lambda p: p.x), ticks, is_logarithmic)


def is_on_frontier(row: Row, rows: Sequence[Row]) -> bool:
    """No other is at least as good and at least as cheap, and ahead in one."""
    own = (row.overall.rate or 0, -row.cost_per_attempt)
    others = [(other.overall.rate or 0, -other.cost_per_attempt) for other in rows]
    return not any(other != own and other[0] >= own[0] and other[1] >= own[1] for other in others)


def timeline(leaderboard: Leaderboard) -> Timeline | None:
    days = {name: task.public_date.date() for name, task in leaderboard.run.tasks.items() if task.public_date}
    days = {name: day for name, day in days.items() if any(name in row.scores for row in leaderboard.models)}
    if not days:
        return None
    margin = max((max(days.values()) - min(days.values())) / 25, datetime.timedelta(days=3))
    first, last = min(days.values()) - margin, max(days.values()) + margin

    def place(day: datetime.date) -> float:
        return round(min(max(100 * (day - first) / (last - first), 0), 100), 2)

    lanes = [
        Lane(
            row,
            place(row.cutoff.date) if row.cutoff.date else None,
            [
                (place(days[task]), float(score), f"{task}, {days[task]}")
                for task, score in row.scores.items()
                if task in days
            ],
        )
        for row in leaderboard.models
    ]
    return Timeline(lanes, [(x, str(first + (last - first) * (x / 100))) for x in (0, 50, 100)])


def _linear(costs: Sequence[float], _: bool) -> tuple[Callable[[float], float], list[Tick]]:
    power = 10 ** math.floor(math.log10(max(costs)))
    top = next(step * power for step in (1, 2, 3, 4, 6, 8, 10, 12) if step * power >= max(costs) * 1.05)
    return lambda cost: 100 * cost / top, [(x, usd(top * x / 100) if x else "free") for x in (0, 50, 100)]


def _logarithmic(costs: Sequence[float], has_free: bool) -> tuple[Callable[[float], float], list[Tick]]:
    low, high, start = math.floor(math.log10(min(costs))), math.ceil(math.log10(max(costs))), 18 * has_free

    def place(cost: float) -> float:
        return start + (100 - start) * (math.log10(cost) - low) / (high - low) if cost else 0

    powers = range(low, high + 1, math.ceil((high - low) / 3))
    ticks = [(place(10**power), f"${10**power:.{max(-power, 0)}f}") for power in powers]
    return place, [(0, "free")] * has_free + ticks
