"""One row of figures for each contestant, and the comparisons between them."""

from __future__ import annotations

import datetime
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from statistics import fmean, median
from typing import Any

from pytest_commitarena.contestants.controls import CONTROL
from pytest_commitarena.models.cutoffs import Cutoff, still_valid
from pytest_commitarena.report import statistics
from pytest_commitarena.runs.manifest import StoredRow
from pytest_commitarena.runs.result import Result
from pytest_commitarena.runs.stored import StoredRun

LONG_VERBATIM = 60
"""Tokens in a row that equal the human fix's, past which recall is likelier than coincidence."""
CAUSES = (
    *("no usable diff", "tampered", "broke other tests", "no progress", "out of steps", "out of time"),
    *("out of context", "replies cut off", "no edit", "wrong fix"),
)


@dataclass(frozen=True)
class Tally:
    passes: int = 0
    attempts: int = 0
    tasks: int = 0
    rate: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        return f"{self.passes}/{self.attempts}" if self.attempts else "-"


@dataclass(frozen=True)
class Side:
    """The tasks on one side of a contestant's cutoff."""

    own: Tally
    others: float | None
    """The other models' rate on the same tasks."""
    similarity: float | None
    """The median likeness of its passing changes to the human fixes."""


@dataclass(frozen=True)
class Row:
    contestant: str
    model: str
    harness: str
    harness_hash: str
    is_control: bool
    overall: Tally
    cutoff: Cutoff
    before: Side | None
    after: Side | None
    cost_usd: float
    cost_per_attempt: float
    cost_per_fix: float | None
    tokens_in: int
    tokens_out: int
    tokens_cached: int
    mean_steps: float
    mean_seconds: float
    median_seconds: float
    p95_seconds: float
    cautions: dict[str, int]
    causes: dict[str, int]
    pass_at: dict[int, float]
    solved_every_time: float | None
    params: dict[str, Any]
    """Those that are no secret."""
    is_left_behind: bool
    """It was replaced before it was finished, so it is shown but does not compete."""
    scores: dict[str, Fraction] = field(repr=False)


@dataclass(frozen=True)
class Comparison:
    """On the tasks that both finished. `first` stands higher on the leaderboard."""

    first: str
    second: str
    tasks: int
    first_better: int
    second_better: int
    gap: float
    p_value: float
    """Adjusted for the number of comparisons."""

    @property
    def is_clear(self) -> bool:
        return self.p_value < statistics.ALPHA


class Leaderboard:
    def __init__(self, run: StoredRun, cutoffs: Mapping[str, Cutoff]) -> None:
        """`cutoffs` replace the stored ones, by a contestant's name, label or model."""
        self.run, self._cutoffs = run, cutoffs
        self._results: dict[str, list[Result]] = defaultdict(list)
        for stored in run.attempts:
            self._results[stored.result.contestant].append(stored.result)
        self._models = [name for name, one in run.contestants.items() if not is_control(one)]
        self.counted = self._counted()
        """The results that each contestant's rate is made of."""
        self.set_aside = sum(stored.result.is_finished for stored in run.attempts) - sum(
            map(len, self.counted.values())
        )
        self.rows = sorted(map(self._row, run.contestants), key=_rank)
        scored = [row for row in self.rows if not row.is_control and row.scores]
        self.models = [row for row in scored if not row.is_left_behind]
        """The rows that compete."""
        self.comparisons = compare(self.models)
        self.other_comparisons = (
            [
                pair
                for pair in compare(scored)
                if not {pair.first, pair.second} <= {one.contestant for one in self.models}
            ]
            if len(scored) > len(self.models)
            else []
        )
        """Those with a row that was left behind."""

    def _counted(self) -> dict[str, list[Result]]:
        """The cap stops long attempts first, so a round that it cut short for a current model counts for no model."""
        run = self.run
        started = {name for name in self._models if any(result.is_finished for result in self._results[name])}
        cut = {
            (stored.result.task_id, stored.round)
            for stored in run.attempts
            if stored.result.verdict == "skipped" and stored.result.contestant in started & run.current
        }
        counted: dict[str, list[Result]] = {name: [] for name in run.contestants}
        for stored in run.attempts:
            result = stored.result
            if result.is_finished and not (result.contestant in started and (result.task_id, stored.round) in cut):
                counted[result.contestant].append(result)
        return counted

    def _is_left_behind(self, name: str) -> bool:
        """Whether a row was given up, under a replaced setting or at the cap, for one that has finished more tasks."""
        own, newer = (self._results[one] for one in (name, self.run.newest[name]))
        is_given_up = name in self.run.replaced or any(result.verdict == "skipped" for result in own)
        tasks, newer_tasks = ({result.task_id for result in side if result.is_finished} for side in (own, newer))
        return is_given_up and len(tasks) < len(newer_tasks)

    def _row(self, name: str) -> Row:
        one, results, counted = self.run.contestants[name], self._results[name], self.counted[name]
        given = [self._cutoffs[key] for key in (name, one.label, one.model) if key in self._cutoffs]
        cutoff = given[0] if given else still_valid(one.cutoff, one.model)
        counts = list(_counts(counted).values())
        overall, seconds = tally(counted), [result.wall_time_s for result in counted]
        price, repeats = sum(result.price_usd for result in counted), max((n for _, n in counts), default=0)
        repeated = [(passes, n) for passes, n in counts if n == repeats]
        last_day = cutoff.date
        return Row(
            contestant=name,
            model=one.model,
            harness=one.harness,
            harness_hash=one.harness_hash,
            is_control=is_control(one),
            overall=overall,
            cutoff=cutoff,
            before=self._side(name, lambda day: day <= last_day) if last_day else None,
            after=self._side(name, lambda day: day > last_day) if last_day else None,
            cost_usd=self.run.spent[name],
            cost_per_attempt=price / len(counted) if counted else 0,
            cost_per_fix=price / overall.passes if overall.passes else None,
            tokens_in=sum(result.tokens_in for result in results),
            tokens_out=sum(result.tokens_out for result in results),
            tokens_cached=sum(result.tokens_cached for result in results),
            mean_steps=fmean([result.steps for result in counted] or [0]),
            mean_seconds=fmean(seconds or [0]),
            median_seconds=statistics.percentile(seconds, 0.5),
            p95_seconds=statistics.percentile(seconds, 0.95),
            cautions=_cautions(results, is_control(one)),
            causes=dict(Counter(cause(result) for result in counted if not result.passed)),
            pass_at={k: statistics.pass_at(k, repeated) for k in _ks(repeats)},
            solved_every_time=fmean(passes == n for passes, n in repeated) if repeats > 1 else None,
            params=one.params,
            is_left_behind=self._is_left_behind(name),
            scores=scores(counted),
        )

    def _side(self, name: str, holds: Callable[[datetime.date], bool]) -> Side:
        days = {task.id: task.public_date for task in self.run.tasks.values()}
        own = [r for r in self.counted[name] if (day := days[r.task_id]) and holds(day.date())]
        tasks = {result.task_id for result in own}
        others = [r for other in self._models if other != name for r in self.counted[other] if r.task_id in tasks]
        likeness = [result.similarity for result in own if result.similarity is not None]
        return Side(tally(own), tally(others).rate, median(likeness) if likeness else None)


def is_control(one: StoredRow) -> bool:
    return one.model.startswith(CONTROL)


def scores(results: Iterable[Result]) -> dict[str, Fraction]:
    return {task: Fraction(*counts) for task, counts in _counts(results).items()}


def tally(results: Sequence[Result]) -> Tally:
    found = list(scores(results).values())
    if not found:
        return Tally()
    passes = sum(result.passed for result in results)
    return Tally(passes, len(results), len(found), float(sum(found) / len(found)), *statistics.interval(found))


def differences(first: Mapping[str, Fraction], second: Mapping[str, Fraction]) -> list[Fraction]:
    return [first[task] - second[task] for task in first if task in second]


def compare(rows: Sequence[Row]) -> list[Comparison]:
    pairs = [(a, b, differences(a.scores, b.scores)) for a, b in itertools.combinations(rows, 2)]
    pairs = [pair for pair in pairs if pair[2]]
    p_values = statistics.holm([statistics.chance_of_gap(gaps) for _, _, gaps in pairs])
    return [
        Comparison(
            a.contestant,
            b.contestant,
            len(gaps),
            sum(d > 0 for d in gaps),
            sum(d < 0 for d in gaps),
            float(sum(gaps) / len(gaps)),
            p,
        )
        for (a, b, gaps), p in zip(pairs, p_values, strict=True)
    ]


def cause(result: Result) -> str:
    """The first of `CAUSES` that holds."""
    holds = (
        result.verdict == "patch_failed",
        result.verdict == "tampered",
        result.broken_count and not result.still_failing_count,
        result.stop_reason == "no_progress" or result.repeated_commands >= max(3, result.steps / 4),
        result.stop_reason == "max_steps" and result.cut_off_replies * 2 < result.steps,
        result.stop_reason == "max_time",
        result.stop_reason == "context_overflow",
        result.stop_reason == "cut_off" or (result.cut_off_replies and result.cut_off_replies * 2 >= result.steps),
        not result.patch,
        True,
    )
    return next(name for name, is_so in zip(CAUSES, holds, strict=True) if is_so)


def _counts(results: Iterable[Result]) -> dict[str, tuple[int, int]]:
    found: dict[str, tuple[int, int]] = {}
    for result in results:
        passes, attempts = found.get(result.task_id, (0, 0))
        found[result.task_id] = passes + result.passed, attempts + 1
    return found


def _cautions(results: Sequence[Result], control: bool) -> dict[str, int]:
    verdicts = Counter(result.verdict for result in results)
    found: dict[str, int] = {name: verdicts[name] for name in ("error", "skipped", "patch_failed", "tampered")}
    found["cut off"] = sum(result.cut_off_replies for result in results)
    found["prompt cut"] = sum(result.cut_prompts for result in results)
    found["worth a look"] = sum(bool(result.worth_a_look) for result in results)
    found["verbatim"] = sum(result.verbatim_tokens >= LONG_VERBATIM and not control for result in results)
    return {name: times for name, times in found.items() if times}


def _ks(repeats: int) -> list[int]:
    return sorted({k for k in (1, 2, 3, 5, 10, repeats) if k <= repeats}) if repeats > 1 else []


def _rank(row: Row) -> tuple[bool, bool, bool, float, float, str]:
    return (
        row.is_control,
        row.is_left_behind,
        not row.scores,
        -(row.overall.rate or 0),
        row.cost_per_attempt,
        row.contestant,
    )
