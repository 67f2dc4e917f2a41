"""Lay out the page's charts: the models' rates against their costs, and their fixes over time.

Positions are percentages, so text keeps its size on a phone.
"""

from __future__ import annotations

import datetime
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.analysis.statistics import Score
from pytest_commitarena.report.text.values import percent
from pytest_commitarena.util.text import count, usd

# In pixels. Labels are placed so that they do not overlap in the cost chart of a narrow phone.
PLOT_HEIGHT, _NARROW_PLOT_WIDTH = 220, 280
_CHARACTER_WIDTH, _LINE_HEIGHT, _DOT_RADIUS, _PLOT_MARGIN = 7, 13, 7, 10

_MAX_SINGLE_TASKS = 40
"""With more tasks than this, a bar for each period replaces a mark for each task."""
_TASKS_PER_PERIOD, _MIN_PERIODS, _MAX_PERIODS = 20, 6, 20
FEW_TASKS = 5
"""A bar of fewer tasks than this is drawn pale."""


class Tick(NamedTuple):
    """A labelled position on an axis."""

    position: float
    label: str


@dataclass(frozen=True)
class Axis:
    """An axis: a function from a value to its position, and the ticks."""

    position: Callable[[float], float]
    ticks: list[Tick]


class Label(NamedTuple):
    """A dot's label, with its offset from the dot in pixels."""

    text: str
    dx: int
    dy: int
    anchor: str


class Dot(NamedTuple):
    """One model in the cost chart."""

    row: Row
    x: float
    y: float


@dataclass(frozen=True)
class CostChart:
    """The layout of the chart of the share of tasks fixed against the cost per task."""

    dots: list[tuple[Dot, Label]]
    frontier: list[Dot]
    """From left to right, the dots of the models that no other beats in both."""
    cost_ticks: list[Tick]
    rate_ticks: list[Tick]
    is_logarithmic: bool
    is_numbered: bool
    """Whether the labels are the models' places in the table, because their names do not fit."""


class _Box(NamedTuple):
    """The pixels that a dot or a label covers."""

    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: _Box) -> bool:
        is_level = self.top < other.bottom and other.top < self.bottom
        return is_level and self.left < other.right and other.left < self.right


def cost_chart(leaderboard: Leaderboard) -> CostChart | None:
    """Lay out the judged models whose cost is known. Return None if there are fewer than two, or if all were free."""
    priced = [row for row in leaderboard.models if row.chance is not None and row.is_priced]
    costs = [row.cost_per_attempt for row in priced if row.cost_per_attempt > 0]
    if not costs or len(priced) < 2:
        return None
    is_logarithmic = max(costs) > 20 * min(costs)
    across = _logarithmic_axis(costs, has_free=len(costs) < len(priced)) if is_logarithmic else _linear_axis(costs)
    down = _rate_axis([row.overall.rate or 0 for row in priced])
    dots = [Dot(row, across.position(row.cost_per_attempt), down.position(row.overall.rate or 0)) for row in priced]
    labels, names_fit = _place_labels([(dot, dot.row.contestant) for dot in dots])
    if not names_fit:
        labels, _ = _place_labels([(dot, str(leaderboard.rows.index(dot.row) + 1)) for dot in dots])
    frontier = sorted((dot for dot in dots if _is_on_frontier(dot, dots)), key=lambda dot: dot.x)
    return CostChart(labels, frontier, across.ticks, down.ticks, is_logarithmic, is_numbered=not names_fit)


def _is_on_frontier(dot: Dot, dots: Sequence[Dot]) -> bool:
    """Return whether a model is Pareto-optimal: no other's dot is both as high and as far to the left."""
    return not any(other.x <= dot.x and other.y <= dot.y for other in dots if (other.x, other.y) != (dot.x, dot.y))


def _place_labels(texts: Sequence[tuple[Dot, str]]) -> tuple[list[tuple[Dot, Label]], bool]:
    """Give each dot's label the first free place around it. Also return whether there was one for every label."""
    taken = []
    for dot, _ in texts:
        x, y = _in_pixels(dot)
        taken.append(_Box(x - _DOT_RADIUS, y - _DOT_RADIUS, x + _DOT_RADIUS, y + _DOT_RADIUS))
    placed, all_fit = [], True
    for dot, text in texts:
        boxes = {label: _label_box(dot, label) for label in _possible_labels(text)}
        free = [label for label, box in boxes.items() if _is_in_plot(box) and not any(map(box.overlaps, taken))]
        label = next(iter(free or boxes))
        all_fit = all_fit and bool(free)
        taken.append(boxes[label])
        placed.append((dot, label))
    return placed, all_fit


def _possible_labels(text: str) -> list[Label]:
    """Return the places for a label, best first: beside its dot, and then above or below it."""
    beside = [Label(text, 10, 4, "start"), Label(text, -10, 4, "end")]
    return beside + [Label(text, 0, dy, anchor) for anchor in ("middle", "start", "end") for dy in (-11, 19)]


def _label_box(dot: Dot, label: Label) -> _Box:
    x, y = _in_pixels(dot)
    width = _CHARACTER_WIDTH * len(label.text)
    left = x + label.dx - width * {"start": 0, "middle": 0.5, "end": 1}[label.anchor]
    bottom = y + label.dy + 2
    return _Box(left, bottom - _LINE_HEIGHT, left + width, bottom)


def _is_in_plot(box: _Box) -> bool:
    """Return whether a label is inside the plot's margin, and clear of the ticks at its left and below it."""
    return (
        box.left >= -_PLOT_MARGIN and box.right <= _NARROW_PLOT_WIDTH + _PLOT_MARGIN and box.bottom <= PLOT_HEIGHT + 8
    )


def _in_pixels(dot: Dot) -> tuple[float, float]:
    """Return where a dot is on a narrow phone."""
    return dot.x * _NARROW_PLOT_WIDTH / 100, dot.y * PLOT_HEIGHT / 100


def _rate_axis(rates: Sequence[float]) -> Axis:
    """Return a vertical axis that spans the rates, and at least 20 points, in whole tens or twenties."""
    step = 20 if max(rates) - min(rates) > 0.4 else 10
    low = min(max(math.floor((100 * min(rates) - 2) / step) * step, 0), 80)
    high = max(min(math.ceil((100 * max(rates) + 2) / step) * step, 100), low + 20)

    def position(rate: float) -> float:
        return 100 * (high - 100 * rate) / (high - low)

    return Axis(position, [Tick(position(tick / 100), f"{tick}%") for tick in range(low, high + 1, step)])


def _linear_axis(costs: Sequence[float]) -> Axis:
    """Return a linear axis from "free" to a round amount just above the highest cost."""
    power = 10 ** math.floor(math.log10(max(costs)))
    top = next(step * power for step in (1, 2, 3, 4, 6, 8, 10, 12) if step * power >= max(costs) * 1.05)
    ticks = [Tick(0, "free"), *(Tick(x, usd(top * x / 100)) for x in (50, 100))]
    return Axis(lambda cost: 100 * cost / top, ticks)


def _logarithmic_axis(costs: Sequence[float], *, has_free: bool) -> Axis:
    """Return a logarithmic axis for the costs. With `has_free`, its left end is set aside for models that are free."""
    low, high = math.floor(math.log10(min(costs))), math.ceil(math.log10(max(costs)))
    start = 18 if has_free else 0

    def position(cost: float) -> float:
        return start + (100 - start) * (math.log10(cost) - low) / (high - low) if cost else 0

    powers = range(low, high + 1, math.ceil((high - low) / 3))
    ticks = [Tick(position(10**power), f"${10**power:.{max(-power, 0)}f}") for power in powers]
    if has_free:
        ticks.insert(0, Tick(0, "free"))
    return Axis(position, ticks)


class TaskMark(NamedTuple):
    """The mark for one task: its position, the model's score on it, and a tooltip."""

    x: float
    score: float
    tooltip: str


class Bar(NamedTuple):
    """The share of one period's tasks that a model fixed."""

    x: float
    width: float
    rate: float
    tasks: int
    tooltip: str


@dataclass(frozen=True)
class Strip:
    """One model's part of the timeline. It has either marks or bars."""

    row: Row
    cutoff: float | None
    marks: list[TaskMark]
    bars: list[Bar]


@dataclass(frozen=True)
class Timeline:
    """The layout of the chart of each model's fixes by the day on which each fix became public."""

    strips: list[Strip]
    ticks: list[Tick]
    has_bars: bool

    @property
    def has_pale_bars(self) -> bool:
        return any(bar.tasks < FEW_TASKS for strip in self.strips for bar in strip.bars)


@dataclass(frozen=True)
class _DateAxis:
    first: datetime.date
    last: datetime.date

    def position(self, day: datetime.date, *, at_its_end: bool = False) -> float:
        """Return the position of a day's start or end. A day beyond the axis is at its edge."""
        days = (day - self.first).days + at_its_end
        return min(max(100 * days / (self.last - self.first).days, 0), 100)

    def ticks(self) -> list[Tick]:
        return [Tick(x, str(self.first + (self.last - self.first) * (x / 100))) for x in (0, 50, 100)]


def timeline(leaderboard: Leaderboard) -> Timeline | None:
    """Lay out the timeline. Return None if no scored task has a date."""
    days = {name: task.public_date.date() for name, task in leaderboard.run.tasks.items() if task.public_date}
    days = {name: day for name, day in days.items() if any(name in row.scores for row in leaderboard.models)}
    if not days:
        return None
    first, last = min(days.values()), max(days.values())
    has_bars = len(days) > _MAX_SINGLE_TASKS
    if has_bars:
        axis = _DateAxis(first, last + datetime.timedelta(days=1))
    else:
        margin = max((last - first) / 25, datetime.timedelta(days=3))
        axis = _DateAxis(first - margin, last + margin)
    strips = []
    for row in leaderboard.models:
        cutoff = axis.position(row.cutoff.date, at_its_end=True) if row.cutoff.date else None
        if has_bars:
            strips.append(Strip(row, cutoff, marks=[], bars=_bars(row.scores, days, axis, cutoff)))
        else:
            strips.append(Strip(row, cutoff, marks=_marks(row.scores, days, axis), bars=[]))
    return Timeline(strips, axis.ticks(), has_bars)


def _marks(scores: Mapping[str, Score], days: Mapping[str, datetime.date], axis: _DateAxis) -> list[TaskMark]:
    return [
        TaskMark(axis.position(days[task]), float(score), f"{task}, {days[task]}")
        for task, score in scores.items()
        if task in days
    ]


def _bars(
    scores: Mapping[str, Score], days: Mapping[str, datetime.date], axis: _DateAxis, cutoff: float | None
) -> list[Bar]:
    """Return a bar for each period in which a model has tasks. The period that holds its cutoff is split there."""
    periods = min(max(len(days) // _TASKS_PER_PERIOD, _MIN_PERIODS), _MAX_PERIODS)
    edges = {100 * number / periods for number in range(periods + 1)} | {cutoff or 0}
    tasks_from: dict[float, list[str]] = defaultdict(list)
    for task in scores.keys() & days.keys():
        position = axis.position(days[task])
        tasks_from[max(edge for edge in edges if edge <= position)].append(task)
    bars = []
    for start, tasks in sorted(tasks_from.items()):
        end = min(edge for edge in edges if edge > start)
        rate, dates = fmean(scores[task] for task in tasks), [days[task] for task in tasks]
        tooltip = f"{percent(rate)} of {count(len(tasks), 'task')}, {min(dates)} to {max(dates)}"
        bars.append(Bar(start, end - start, rate, len(tasks), tooltip))
    return bars
