"""Compute one row of figures for each contestant, and collect what is concluded from the rows.

The field names of the dataclasses here are keys in report.json.
"""

from __future__ import annotations

import datetime
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

import natsort

from pytest_commitarena.contestants.controls import CONTROL
from pytest_commitarena.models.cutoffs import Cutoff
from pytest_commitarena.report.analysis import setups, statistics, task_groups
from pytest_commitarena.report.analysis.attempts import count_cautions, is_doubted, is_unchecked
from pytest_commitarena.report.analysis.memory import MemoryAnswer, decide, model_results
from pytest_commitarena.report.analysis.next_steps import Cascade, MoreTasks, estimate_more_tasks, find_cascade
from pytest_commitarena.report.analysis.provenance import PromptWriters, Provenance, periods_of_attempts
from pytest_commitarena.report.analysis.rates import Rate, counts_by_task, fix_rate, task_scores
from pytest_commitarena.report.analysis.recommendation import Outcomes
from pytest_commitarena.report.analysis.statistics import Comparison, Score, compare
from pytest_commitarena.runs.result import Result
from pytest_commitarena.runs.stored import StoredRun

_natural_parts = natsort.natsort_keygen(alg=natsort.ns.IGNORECASE)
_EASY_RATE, _MIN_EASY_TASKS = 0.9, 5
"""From this rate on, a gap has little room to show. Fewer tasks say little of their difficulty."""


@dataclass(frozen=True)
class PeriodResults:
    """A contestant's results on the tasks from one period: before its training cutoff, or after it."""

    own: Rate
    similarity: float | None
    """The median similarity of its passing changes to the human fixes."""


@dataclass(frozen=True)
class PeriodOfAttempts:
    """A contestant's results from the attempts of one week or month."""

    own: Rate
    cost_per_attempt: float


@dataclass(frozen=True)
class Row:
    """One row of the leaderboard: all the figures for one contestant."""

    contestant: str
    model: str
    harness: str
    harness_hash: str
    is_control: bool
    overall: Rate
    cutoff: Cutoff
    before: PeriodResults | None
    """None if the cutoff is unknown, as is `after`."""
    after: PeriodResults | None
    cost_usd: float
    """All that was spent. Like the tokens, it includes attempts that count in no rate."""
    cost_per_attempt: float
    """As in `Recommendation.costs`."""
    cost_per_fix: float | None
    tokens_in: int
    tokens_out: int
    tokens_cached: int
    mean_steps: float
    mean_seconds: float
    median_seconds: float
    p95_seconds: float
    cautions: dict[str, int]
    """How often each of `attempts.CAUTIONS` occurred."""
    causes: dict[str, int]
    """The number of attempts that are no fix, for each key of `result.CAUSES`."""
    pass_at: dict[int, float]
    """pass@k by k. Empty without repeats."""
    solved_every_time: float | None
    """The share of the tasks that every repeat fixed. None without repeats."""
    params: dict[str, Any]
    """The model's parameters, without secrets."""
    is_left_behind: bool
    """It was replaced before it was finished, so it is shown but does not compete."""
    repositories: dict[str, Rate]
    """The parts that `overall` pools, by the repository's name. Empty if the run has only one."""
    groups: dict[str, Rate]
    """Its rates by the size of the fix and by who wrote the tests, under the names of `Leaderboard.groups`."""
    scores: dict[str, Score] = field(repr=False)
    """For each task, the share of its attempts that are a fix."""
    doubted_passes: int
    """How many passes have a counterexample, and so are no fix."""
    unchecked_passes: int
    """How many passes were not checked. They count as fixes."""
    size_ratio: float | None
    """The median, over its passes, of the lines that it changed divided by those that the human changed."""
    chance: float | None
    """That it is within the recommendation's margin of the best. None if it does not compete, or has no rival."""
    advice: str | None
    """See `Recommendation.advice_on`. None where `chance` is."""
    is_stopped_early: bool
    """`stop-early` left out some of its attempts, so its intervals and tests are the always-valid ones."""
    is_priced: bool
    """Whether its cost is known."""
    parts: dict[str, setups.PartUse]
    """How each part of its `agent-files` was used."""
    history: dict[str, PeriodOfAttempts]
    """Its results by the week or month in which the attempts were made. Empty if the run has only one."""


class Leaderboard:
    """A run's ranked rows and the comparisons between them. Every format of the report is made from it."""

    def __init__(self, run: StoredRun, cutoffs: Mapping[str, Cutoff]) -> None:
        """Compute the figures. `cutoffs` replace the stored ones, by a contestant's name, label or model."""
        self.run, self._cutoffs = run, cutoffs
        self._results: dict[str, list[Result]] = defaultdict(list)
        for stored in run.attempts:
            self._results[stored.result.contestant].append(stored.result)
        self._model_names = [name for name, one in run.contestants.items() if not is_control(one.model)]

        self.counted = self._counted_results()
        """For each contestant, the results that its rate is made of."""
        finished = sum(stored.result.is_finished for stored in run.attempts)
        self.uncounted_attempts = finished - sum(map(len, self.counted.values()))
        """How many finished attempts count in no rate, because the cap stopped another model's attempt at the task."""

        self.provenance = Provenance(run)
        self.prompt_writers = PromptWriters(run)
        self.repositories = self.provenance.repositories if len(self.provenance.repositories) > 1 else []
        """Those that get rates of their own. Empty if there is only one."""
        self.groups = [*task_groups.by_size(run), *task_groups.by_test_writer(run)]

        self.stopped_early = {stored.result.contestant for stored in run.attempts if stored.was_left_out}
        """The contestants of which `stop-early` left out an attempt that is still unfinished."""
        competing = {
            name: self.counted[name]
            for name in self._model_names
            if self.counted[name] and not self._is_left_behind(name)
        }
        self.never_loaded = setups.never_loaded(run.contestants, competing)
        """The rows that do not compete, as what sets them apart never reached the model, each with those parts."""
        competing = {name: own for name, own in competing.items() if name not in self.never_loaded}
        self.periods = periods_of_attempts([result for own in self.counted.values() for result in own])
        self._outcomes = Outcomes(competing) if competing else None
        self.recommendation = self._outcomes.recommend() if self._outcomes else None
        """None if no model has a result that counts."""
        self.choice = self.recommendation if self._outcomes and self._outcomes.has_choice else None
        """The recommendation, if it says anything: two models share a task, and something was fixed."""

        self.rows = sorted(map(self._build_row, run.contestants), key=self._rank)
        self.models = [row for row in self.rows if row.contestant in competing]
        """The rows that compete, in the recommendation's order."""

    @functools.cached_property
    def comparisons(self) -> list[Comparison]:
        """The exact test of each pair of models, with those that were left behind."""
        scores = {row.contestant: row.scores for row in self.rows if not row.is_control}
        return compare(scores, self.stopped_early)

    @functools.cached_property
    def cascade(self) -> Cascade | None:
        """The cheap model to try before the recommended one, or None if that does not pay."""
        return find_cascade(self._outcomes, self.choice) if self._outcomes and self.choice else None

    @functools.cached_property
    def too_easy_for(self) -> list[str]:
        """The pick and the models close to it, if they fix so many tasks that more of the kind would not part them."""
        if not (choice := self.choice):
            return []
        names = [
            name
            for name in (choice.best, *choice.close)
            if choice.rates[name] >= _EASY_RATE and choice.tasks[name] >= _MIN_EASY_TASKS
        ]
        return names if len(names) > 1 and choice.best in names else []

    @functools.cached_property
    def more_tasks(self) -> MoreTasks | None:
        """What further tasks would buy. None if the choice is sure enough, or if they are too easy."""
        if self._outcomes and self.choice and not self.too_easy_for:
            return estimate_more_tasks(self._outcomes, self.choice)
        return None

    @functools.cached_property
    def memory(self) -> list[MemoryAnswer]:
        """Whether each competing model remembers fixes, in the order of `models`."""
        tasks = sorted({task for row in self.models for task in row.scores})
        return decide(
            [
                model_results(self.run, row.contestant, self.counted[row.contestant], row.cutoff.date, tasks)
                for row in self.models
            ]
        )

    def _rank(self, row: Row) -> tuple[object, ...]:
        """Return the key of the recommendation's order. Rows with no place in it follow, by rate and then by cost."""
        order = list(self.choice.chances) if self.choice else []
        return (
            order.index(row.contestant) if row.contestant in order else len(order),
            row.is_control,
            row.is_left_behind or row.contestant in self.never_loaded,
            not row.scores,
            -(row.overall.rate or 0),
            row.cost_per_attempt,
            natural_key(row.contestant),
        )

    def _counted_results(self) -> dict[str, list[Result]]:
        """Return, for each contestant, the finished results that count in its rate.

        The cap stops long attempts first. So where it stopped a current model's attempt, that repeat of that task
        counts for no model.
        """
        run = self.run
        started = {name for name in self._model_names if any(result.is_finished for result in self._results[name])}
        stopped = {
            (stored.result.task_id, stored.round)
            for stored in run.attempts
            if stored.result.is_capped and stored.result.contestant in started & run.current
        }
        counted: dict[str, list[Result]] = {name: [] for name in run.contestants}
        for stored in run.attempts:
            result = stored.result
            is_uncounted = result.contestant in started and (result.task_id, stored.round) in stopped
            if result.is_finished and not is_uncounted:
                counted[result.contestant].append(result)
        return counted

    def _is_left_behind(self, name: str) -> bool:
        """Return whether a row was abandoned for a newer one of the same label that has finished more tasks.

        It was abandoned if one of its settings was replaced, or if the cap stopped it.
        """
        own, newer = self._results[name], self._results[self.run.newest[name]]
        is_abandoned = name in self.run.replaced or any(result.is_capped for result in own)
        return is_abandoned and _count_finished_tasks(own) < _count_finished_tasks(newer)

    def _cutoff_of(self, name: str) -> Cutoff:
        stored = self.run.contestants[name]
        for key in (name, stored.label, stored.model):
            if key in self._cutoffs:
                return self._cutoffs[key]
        return stored.cutoff

    def _build_row(self, name: str) -> Row:
        stored, results, counted = self.run.contestants[name], self._results[name], self.counted[name]
        cutoff = self._cutoff_of(name)
        last_day = cutoff.date
        stopped = name in self.stopped_early
        seconds = [result.wall_time_s for result in counted]
        price = sum(result.price_usd for result in counted)
        overall = fix_rate(counted, stopped_early=stopped)
        counts = counts_by_task(counted).values()
        repeats = max((attempts for _, attempts in counts), default=0)
        fully_repeated = [(passes, attempts) for passes, attempts in counts if attempts == repeats]
        costs = self.recommendation.costs if self.recommendation else {}
        choice = self.choice if self.choice and name in self.choice.chances else None

        def rate_on(tasks: Iterable[str]) -> Rate:
            return fix_rate(_within(counted, tasks), stopped_early=stopped)

        return Row(
            contestant=name,
            model=stored.model,
            harness=stored.harness,
            harness_hash=stored.harness_hash,
            is_control=is_control(stored.model),
            overall=overall,
            cutoff=cutoff,
            before=self._period_results(name, lambda day: day <= last_day) if last_day else None,
            after=self._period_results(name, lambda day: day > last_day) if last_day else None,
            cost_usd=self.run.spent[name],
            cost_per_attempt=costs.get(name, price / len(counted) if counted else 0),
            cost_per_fix=price / overall.passes if overall.passes else None,
            tokens_in=sum(result.tokens_in for result in results),
            tokens_out=sum(result.tokens_out for result in results),
            tokens_cached=sum(result.tokens_cached for result in results),
            mean_steps=fmean([result.steps for result in counted] or [0]),
            mean_seconds=fmean(seconds or [0]),
            median_seconds=statistics.percentile(seconds, 0.5),
            p95_seconds=statistics.percentile(seconds, 0.95),
            cautions=count_cautions(results, is_control=is_control(stored.model)),
            causes=dict(Counter(result.cause for result in counted if result.cause)),
            pass_at={k: statistics.pass_at(k, fully_repeated) for k in _k_values(repeats)},
            solved_every_time=fmean(passes == repeats for passes, _ in fully_repeated) if repeats > 1 else None,
            params=stored.params,
            is_left_behind=self._is_left_behind(name),
            repositories={one.name: rate_on(one.tasks) for one in self.repositories},
            groups={one.name: rate_on(one.tasks) for one in self.groups},
            scores=task_scores(counted),
            doubted_passes=sum(map(is_doubted, counted)),
            unchecked_passes=sum(map(is_unchecked, counted)),
            size_ratio=_median_size_ratio(counted),
            chance=choice.chances[name] if choice else None,
            advice=choice.advice_on(name) if choice else None,
            is_stopped_early=stopped,
            is_priced=all(result.is_priced for result in counted),
            parts=setups.use_of_parts(stored.parts, counted),
            history=self._history(name),
        )

    def _history(self, name: str) -> dict[str, PeriodOfAttempts]:
        found = {}
        for period, results in self.periods.items():
            if own := [result for result in results if result.contestant == name]:
                found[period] = PeriodOfAttempts(fix_rate(own), fmean(result.price_usd for result in own))
        return found

    def _period_results(self, name: str, is_in_period: Callable[[datetime.date], bool]) -> PeriodResults:
        """Return a contestant's results on the tasks whose fix became public in a period. Undated tasks are in none."""
        in_period = {
            task.id for task in self.run.tasks.values() if task.public_date and is_in_period(task.public_date.date())
        }
        own = _within(self.counted[name], in_period)
        similarities = [result.similarity for result in own if result.similarity is not None]
        return PeriodResults(
            own=fix_rate(own, stopped_early=name in self.stopped_early),
            similarity=median(similarities) if similarities else None,
        )


def is_control(model: str) -> bool:
    """Return whether a model name is that of a control, which calls no model and does not compete."""
    return model.startswith(CONTROL)


def _within(results: Iterable[Result], tasks: Iterable[str]) -> list[Result]:
    wanted = set(tasks)
    return [result for result in results if result.task_id in wanted]


def _count_finished_tasks(results: Iterable[Result]) -> int:
    return len({result.task_id for result in results if result.is_finished})


def _median_size_ratio(results: Iterable[Result]) -> float | None:
    ratios = []
    for result in results:
        if result.passed and result.changed_lines is not None and result.human_changed_lines:
            ratios.append(result.changed_lines / result.human_changed_lines)
    return median(ratios) if ratios else None


def _k_values(repeats: int) -> list[int]:
    return sorted({k for k in (1, 2, 3, 5, 10, repeats) if k <= repeats}) if repeats > 1 else []


def natural_key(name: str) -> tuple[Any, ...]:
    """Return a key that sorts names as people do: "m-2" before "m-10", whatever their case."""
    return _natural_parts(name), name
