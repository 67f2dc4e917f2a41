"""Decide, for each model, whether it does better on the fixes that it may have seen in training.

The test is how far its rate falls at its cutoff, beyond what the other models' results on the same tasks explain.
Later tasks may be harder, and that does not cost every model the same number of points. So the estimate rests on the
tasks on which two models differ. Its range comes from a seeded Bayesian bootstrap over the tasks.

`benchmarks/memory.py` measures the error rates. A model may also just react more steeply to difficulty than the others,
so where all fall, a drop must be large to be a "yes".
"""

from __future__ import annotations

import datetime
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy
from numpy.typing import NDArray

from pytest_commitarena.models.cutoffs import normalize
from pytest_commitarena.report.analysis import statistics
from pytest_commitarena.report.analysis.attempts import has_long_verbatim_match
from pytest_commitarena.report.analysis.rates import task_scores
from pytest_commitarena.runs.result import Result
from pytest_commitarena.runs.stored import StoredRun

Numbers = NDArray[numpy.floating[Any]]
Flags = NDArray[numpy.bool_]

YES = "yes"
NO = "no"
TOO_FEW_TASKS = "too few tasks"
LIKE_THE_OTHERS = "no more than the others"
"""It drops no more than the other models, but they may remember the same fixes."""
UNKNOWN_CUTOFF = "unknown cutoff"
NO_OTHER_MODEL = "no other model"

DROP_THAT_MATTERS = 0.2
"""The answer is "no" only if the range excludes a drop of this size."""
_STEEP_FALL = 0.5
"""A model whose own rate falls by this much is pointed out for a single verbatim fix."""
_MIN_VERBATIM_TASKS, _MIN_VERBATIM_SHARE = 2, 0.1
"""Otherwise it takes this many verbatim fixes, and this share of the tasks that it fixed."""

_DRAWS = 4000
_MAX_WEIGHTS = 1000
"""Beyond this many tasks, random groups of them share a weight. The range is about the same, and far quicker."""
_PRIOR_TASKS = 0.5
"""In the draws, each of the four counts of `_Counts` gains this many tasks on average."""
_NEARLY_NO_TASKS = 1e-9
"""What the observed counts gain instead, so that nothing is divided by zero."""
_STEEPNESS_SPREAD = 0.75
"""Models differ in how strongly they react to difficulty. That factor is taken to be 1, give or take this."""


@dataclass(frozen=True)
class MemoryAnswer:
    """Whether one model remembers fixes, and the figures behind that. The field names are keys in report.json."""

    contestant: str
    answer: str
    """`YES`, `NO`, `TOO_FEW_TASKS`, `LIKE_THE_OTHERS`, `UNKNOWN_CUTOFF` or `NO_OTHER_MODEL`."""
    drop: float | None
    """Its fall in rate at its cutoff minus the other models' on the same tasks: 0.2 is 20 points. None if untested."""
    low: float | None
    """With `high`, the drop's 95% range."""
    high: float | None
    p_value: float | None
    """Adjusted for the number of models that were tested."""
    tasks_before: int
    """How many of its tasks became public up to its cutoff. It is 0 if that is unknown, as is `tasks_after`."""
    tasks_after: int
    rate_before: float | None
    rate_after: float | None
    verbatim_tasks: int
    """On how many of the tasks that it may have seen its fix has a long verbatim match with the human's."""
    is_pointed_out: bool
    """Whether those matches suggest memory, whatever the test of its drop says."""

    @property
    def is_suspect(self) -> bool:
        """Whether its drop or its verbatim fixes suggest memory."""
        return self.answer == YES or self.is_pointed_out


@dataclass(frozen=True)
class ModelResults:
    """One contestant's results, with an entry in each array for each task of the run."""

    contestant: str
    model: str
    """Equal for all rows of one model."""
    scores: Numbers
    """The share of its attempts that are a fix. NaN where it has none that counts."""
    verbatim: Flags
    """Where it has a fix with a long verbatim match."""
    before: Flags
    """Where the human fix became public up to its cutoff. An undated task is neither `before` nor `after`."""
    after: Flags
    has_cutoff: bool

    @property
    def attempted(self) -> Flags:
        """Where it has a score."""
        return ~numpy.isnan(self.scores)


def model_results(
    run: StoredRun, name: str, counted: Sequence[Result], cutoff: datetime.date | None, tasks: Sequence[str]
) -> ModelResults:
    """Return a contestant's `counted` results as arrays over `tasks`, which are ids."""
    scores = task_scores(counted)
    verbatim = {result.task_id for result in counted if result.is_fix and has_long_verbatim_match(result)}
    dates = [run.tasks[task].public_date for task in tasks]
    return ModelResults(
        contestant=name,
        model=normalize(run.contestants[name].model),
        scores=numpy.array([float(scores.get(task, math.nan)) for task in tasks]),
        verbatim=numpy.array([task in verbatim for task in tasks]),
        before=numpy.array([bool(cutoff and date and date.date() <= cutoff) for date in dates]),
        after=numpy.array([bool(cutoff and date and date.date() > cutoff) for date in dates]),
        has_cutoff=cutoff is not None,
    )


def decide(models: Sequence[ModelResults]) -> list[MemoryAnswer]:
    """Return an answer for each of `models`. The 5% level of a "yes" is shared among them."""
    drops = _test_drops(models)
    return [_build_answer(own, _other_models(own, models), drops.get(own.contestant)) for own in models]


def _test_drops(models: Sequence[ModelResults]) -> dict[str, Drop]:
    """Return each contestant's drop, where it has one, with its p-value adjusted for the number of contestants.

    A model that remembers makes the others look better after its cutoff. So once some are found, the rest are tested
    again without them.
    """
    drops = {own.contestant: drop for own in models if (drop := _drop_against(own, _other_models(own, models)))}
    p_values = statistics.holm({name: drop.p_value for name, drop in drops.items()})
    adjusted = {name: replace(drop, p_value=p_values[name]) for name, drop in drops.items()}
    rest = [own for own in models if p_values.get(own.contestant, 1) >= statistics.ALPHA]
    return adjusted if len(rest) == len(models) else adjusted | _test_drops(rest)


def _other_models(own: ModelResults, models: Sequence[ModelResults]) -> list[ModelResults]:
    """Return the rows of other models. Another row of the same model remembers the same fixes, so it is no control."""
    return [other for other in models if other.model != own.model]


def _build_answer(own: ModelResults, others: Sequence[ModelResults], drop: Drop | None) -> MemoryAnswer:
    verbatim = _suspect_matches(own, others)
    is_pointed_out = _suggests_memory(own, verbatim)
    if drop and drop.p_value < statistics.ALPHA:
        answer = YES
    elif drop is None:
        answer = _answer_without_test(own, others)
    elif is_pointed_out or drop.low > 0 or drop.high >= DROP_THAT_MATTERS:
        answer = TOO_FEW_TASKS
    else:
        unhidden = _drop_that_others_cannot_hide(own, others)
        answer = NO if unhidden and unhidden.high < DROP_THAT_MATTERS else LIKE_THE_OTHERS
    return MemoryAnswer(
        contestant=own.contestant,
        answer=answer,
        drop=drop.size if drop else None,
        low=drop.low if drop else None,
        high=drop.high if drop else None,
        p_value=drop.p_value if drop else None,
        tasks_before=int((own.before & own.attempted).sum()),
        tasks_after=int((own.after & own.attempted).sum()),
        rate_before=_rate(own, own.before),
        rate_after=_rate(own, own.after),
        verbatim_tasks=int(verbatim.sum()),
        is_pointed_out=is_pointed_out,
    )


def _answer_without_test(own: ModelResults, others: Sequence[ModelResults]) -> str:
    if not own.has_cutoff:
        return UNKNOWN_CUTOFF
    if own.after[own.attempted].all():
        return NO
    has_both_periods = (own.before & own.attempted).any() and (own.after & own.attempted).any()
    return NO_OTHER_MODEL if has_both_periods and not others else TOO_FEW_TASKS


def _drop_against(own: ModelResults, others: Sequence[ModelResults]) -> Drop | None:
    """Return the drop against the other models on all shared tasks. Their own memory can only make it smaller."""
    if not others:
        return None
    return estimate_drop(own.scores, numpy.array([other.scores for other in others]), own.before, own.after)


def _drop_that_others_cannot_hide(own: ModelResults, others: Sequence[ModelResults]) -> Drop | None:
    """Return the drop against each other model on tasks that all lie on one side of that model's own cutoff."""
    scores = []
    for other in others:
        has_later_cutoff = (other.before & own.after).any()
        scores.append(numpy.where(other.before if has_later_cutoff else other.after, other.scores, math.nan))
    return estimate_drop(own.scores, numpy.array(scores), own.before, own.after)


def _suspect_matches(own: ModelResults, others: Sequence[ModelResults]) -> Flags:
    """Return where the model repeats a human fix that it may have seen.

    If a model that cannot have seen the fix repeats it too, the task leaves no choice of words, and does not count.
    """
    suspect = own.verbatim & ~own.after
    for other in others:
        suspect &= ~(other.verbatim & other.after)
    return suspect


def _suggests_memory(own: ModelResults, suspect: Flags) -> bool:
    """Return whether the `suspect` matches are many or come with a steep fall, and are rarer after the cutoff."""
    if not suspect.any():
        return False
    fixed = own.scores > 0
    share = suspect.sum() / (fixed & ~own.after).sum()
    later_share = (own.verbatim & own.after).sum() / max((fixed & own.after).sum(), 1)
    if share <= 2 * later_share:
        return False
    earlier_rate, later_rate = _rate(own, own.before), _rate(own, own.after)
    if earlier_rate is not None and later_rate is not None and earlier_rate - later_rate >= _STEEP_FALL:
        return True
    return bool(suspect.sum() >= _MIN_VERBATIM_TASKS and share >= _MIN_VERBATIM_SHARE)


def _rate(own: ModelResults, period: Flags) -> float | None:
    """Return the model's mean score on the tasks of a period, or None if it attempted none."""
    scores = own.scores[period & own.attempted]
    return float(scores.mean()) if scores.size else None


@dataclass(frozen=True)
class Drop:
    """The part of a model's earlier rate that its later results do not explain, with its 95% range, as shares of 1."""

    size: float
    low: float
    high: float
    p_value: float
    """Twice the one-sided p-value, to agree with the range. It is not adjusted for the number of models."""


@dataclass(frozen=True)
class _Counts:
    """How many of one period's tasks the model and another one fixed, by other model and by draw."""

    both: Numbers
    own_only: Numbers
    other_only: Numbers
    neither: Numbers

    @property
    def tasks(self) -> Numbers:
        """The number of tasks that the two share."""
        return self.both + self.own_only + self.other_only + self.neither

    def mean_rates(self, shares: Numbers) -> tuple[Numbers, Numbers]:
        """Return the model's rate and the others' in each draw, averaged over the other models by their `shares`."""
        tasks = self.tasks
        return shares @ ((self.both + self.own_only) / tasks), shares @ ((self.both + self.other_only) / tasks)


@dataclass(frozen=True)
class _Draws:
    """The random numbers of a Bayesian bootstrap, with the draw as the last axis. The first draw changes nothing."""

    task_weights: Numbers
    prior_before: Numbers
    prior_after: Numbers
    steepness: Numbers


def estimate_drop(own: Numbers, others: Numbers, before: Flags, after: Flags) -> Drop | None:
    """Return the model's drop between two sets of tasks, or None if no other model shares a task of each with it.

    `own` has a score for each task, and `others` a row of scores for each other model. A missing score is NaN.
    """
    order = numpy.lexsort([*others, own, before, after])  # So that the draws do not depend on the tasks' names.
    if len(own) > _MAX_WEIGHTS:
        numpy.random.default_rng(0).shuffle(order)
    own, others, before, after = own[order], others[:, order], before[order], after[order]
    shared = ~numpy.isnan(own) & ~numpy.isnan(others)
    tasks_before, tasks_after = (shared & before).sum(axis=1), (shared & after).sum(axis=1)
    # Another model weighs the same in both periods, so it cannot cause a drop by missing more tasks in one.
    precision = tasks_before * tasks_after / numpy.maximum(tasks_before + tasks_after, 1)
    usable = precision > 0
    if not usable.any():
        return None
    draws = _draws(min(len(own), _MAX_WEIGHTS))
    earlier = _count(own, others[usable], before, draws.task_weights, draws.prior_before)
    later = _count(own, others[usable], after, draws.task_weights, draws.prior_after)
    drops = _drops(earlier, later, precision[usable] / precision.sum(), draws.steepness).round(6)
    size, drawn = float(drops[0]), drops[1:]
    low, high = numpy.quantile(drawn, [statistics.ALPHA / 2, 1 - statistics.ALPHA / 2])
    p_value = min(2 * (int((drawn <= 0).sum()) + 1) / (len(drawn) + 1), 1.0)
    return Drop(size=size, low=min(float(low), size), high=max(float(high), size), p_value=p_value)


def _count(own: Numbers, others: Numbers, period: Flags, task_weights: Numbers, prior: Numbers) -> _Counts:
    """Count one period's shared tasks. With repeats, a task is divided among the counts, and still weighs one."""
    outcomes = numpy.stack([own * others, own * (1 - others), (1 - own) * others, (1 - own) * (1 - others)])
    starts = numpy.arange(len(task_weights)) * len(own) // len(task_weights)
    groups = numpy.add.reduceat(numpy.nan_to_num(outcomes) * period, starts, axis=-1)
    counts = numpy.tensordot(groups, task_weights, axes=1)
    return _Counts(*(counts + prior))


def _drops(earlier: _Counts, later: _Counts, shares: Numbers, steepness: Numbers) -> Numbers:
    """Return the drop in each draw: the model's earlier rate minus the one that it would have without memory."""
    own_earlier, others_earlier = earlier.mean_rates(shares)
    own_later, others_later = later.mean_rates(shares)
    fall_by_odds = own_earlier - own_later - (1 - own_earlier) * _remembered_per_failure(earlier, later)

    # The odds say little where the models seldom differ, so two extremes bound them: that a change in difficulty
    # multiplies every model's fixes by one factor, and that it multiplies their failures.
    slopes = numpy.stack([own_later / others_later, (1 - own_later) / (1 - others_later)])
    extremes = slopes * (others_earlier - others_later)
    fall_from_difficulty = steepness * numpy.clip(fall_by_odds, extremes.min(axis=0), extremes.max(axis=0))
    return own_earlier - numpy.clip(own_later + fall_from_difficulty, 0, 1)


def _remembered_per_failure(earlier: _Counts, later: _Counts) -> Numbers:
    """Return how many of the model's earlier fixes are remembered for each of its earlier failures, in each draw.

    Without memory, `own_only / other_only` is the same in both periods, however hard their tasks are. Memory moves
    tasks from `neither` to `own_only`, and from `other_only` to `both`. This solves for the share to move back that
    makes the Mantel-Haenszel odds ratio over the other models equal to 1.
    """
    weights = 1 / (earlier.own_only + earlier.other_only + later.own_only + later.other_only)
    excess = earlier.own_only * later.other_only - earlier.other_only * later.own_only
    movable = earlier.neither * later.other_only + earlier.other_only * later.own_only
    ratio: Numbers = (weights * excess).sum(axis=0) / (weights * movable).sum(axis=0)
    return ratio


@functools.lru_cache(maxsize=1)
def _draws(tasks: int) -> _Draws:
    """Return the bootstrap's random numbers. They are seeded, so the same results always get the same answer."""
    random = numpy.random.default_rng(0)
    prior_before, prior_after = _NEARLY_NO_TASKS + random.gamma(_PRIOR_TASKS, size=(2, 4, 1, _DRAWS + 1))
    steepness = random.uniform(1 - _STEEPNESS_SPREAD, 1 + _STEEPNESS_SPREAD, size=_DRAWS + 1)
    task_weights = random.exponential(size=(tasks, _DRAWS + 1))
    prior_before[..., 0] = prior_after[..., 0] = _NEARLY_NO_TASKS
    task_weights[:, 0] = steepness[0] = 1
    return _Draws(task_weights, prior_before, prior_after, steepness)
