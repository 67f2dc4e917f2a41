"""Project what attempts will cost, from public attempts at first and from a run's own results as they come in.

Costs are skewed, so an uncertainty here is a variance of the cost's logarithm, and a range is a factor either way.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, variance

from pytest_commitarena.models.prices import Price

COVERAGE = 0.9
"""The share of runs whose cost a range is meant to hold."""
_NORMAL = NormalDist()
_Z = _NORMAL.inv_cdf((1 + COVERAGE) / 2)

# These are judgement. The public attempts have one harness and one kind of task, so they cannot measure them.
_PROJECT_VARIANCE = 0.5**2
"""How far a project's tasks and harness move the cost of all models alike."""
_SETTINGS_VARIANCE = 0.3**2
"""How far a change of limits moves one model's cost, beyond what its steps explain."""
_CACHE_HITS = 0.9
_AFTER_ELIDING = 0.6
_TOKENS_PER_SECOND, _SECONDS_PER_STEP = 50, 3

_TASKS_FOR_SPREAD = 20
"""Fewer tasks often miss the rare long attempt, and so understate how much costs vary."""
_ROUNDS = 50


@dataclass(frozen=True)
class Calibration:
    """The typical lengths of attempts and the spread of their costs, as fitted to public attempts.

    `python -m benchmarks.public_attempts` fits and prints them. The defaults are drawn from the SWE-bench team's
    results for 24 models on SWE-bench Verified (CC BY-NC 4.0).
    """

    steps: tuple[int, ...] = (5, 9, 11, 13, 15, 17, 20, 23, 25, 28, 31, 35, 38, 43, 48, 54, 62, 72, 92, 174)
    """The lengths of attempts, each as likely as the others."""
    step_tokens: float = 434
    """What a step adds to the conversation: the reply, and the output of its command."""
    model_variance: float = 0.37
    """Between models, of their mean cost once their prices are allowed for."""
    task_spread: float = 1.69
    """The variance of one model's costs between tasks, over the square of their mean."""


PUBLIC = Calibration()


@dataclass(frozen=True)
class Range:
    """An estimate with its uncertainty: a low, a typical and a high value."""

    low: float = 0
    typical: float = 0
    """As likely to be too high as too low."""
    high: float = 0

    def __add__(self, other: Range) -> Range:
        """Add two ranges. The ends are added too, as models tend to be cheap or expensive on the same tasks."""
        return Range(self.low + other.low, self.typical + other.typical, self.high + other.high)


@dataclass(frozen=True)
class Tokens:
    """The tokens that an attempt sends and receives, over all its calls."""

    sent: float = 0
    cached: float = 0
    """The part of `sent` that a provider's cache would hold."""
    received: float = 0
    last_prompt: float = 0


@dataclass(frozen=True)
class Workload:
    """A contestant's prices and limits, from which the use of a typical attempt follows."""

    price: Price
    max_steps: int
    first_prompt: int = 2000
    max_reply: int | None = None
    max_prompt: int | None = None
    reply: int | None = None
    """Tokens in a typical reply, where that is not an agent's step."""
    calibration: Calibration = PUBLIC

    def tokens(self, steps: int) -> Tokens:
        """Return what an attempt of that many steps uses. Its whole conversation is sent again at each step."""
        return _simulate_tokens(self, steps)

    def cost(self, steps: int) -> float:
        """Return the cost of an attempt of that many steps, in USD."""
        used = self.tokens(steps)
        return self.price.of(round(used.sent), round(used.received), round(used.cached))

    def mean_cost(self, at_least: int = 0) -> float:
        """Return the mean cost of an attempt, among those that take `at_least` so many steps."""
        return fmean(self.cost(steps) for steps in self._lengths(at_least))

    def mean_seconds(self) -> float:
        """Return the mean time of an attempt's calls and commands."""
        return fmean(
            steps * _SECONDS_PER_STEP + self.tokens(steps).received / _TOKENS_PER_SECOND for steps in self._lengths()
        )

    def long_prompt(self) -> int:
        """Return the tokens in the last prompt of a long attempt: nine in ten are shorter."""
        lengths = self._lengths()
        return round(self.tokens(lengths[len(lengths) * 9 // 10]).last_prompt)

    def cost_of_tokens(self, steps: int, sent: int, received: int) -> float:
        """Return what another model's attempt would have cost at these prices."""
        usual = self.tokens(steps)
        return self.price.of(sent, received, round(sent * usual.cached / usual.sent))

    def limit_factor(self, steps: int, old_limit: int) -> float:
        """Return the factor by which `max_steps` changes the cost of an attempt that took `steps` under `old_limit`."""
        if old_limit <= steps < self.max_steps:
            return self.mean_cost(at_least=steps) / self.cost(steps)
        return self.cost(min(steps, self.max_steps)) / self.cost(steps)

    def _lengths(self, at_least: int = 0) -> list[int]:
        """Return the typical step counts of attempts from `at_least` up, each cut at `max_steps`."""
        longer = [steps for steps in self.calibration.steps if steps >= at_least] or [at_least]
        return [min(steps, self.max_steps) for steps in longer]


@functools.lru_cache(maxsize=4096)
def _simulate_tokens(workload: Workload, steps: int) -> Tokens:
    """Add up the tokens of a conversation that grows for `steps` steps, with caching and the window's limit."""
    step = workload.calibration.step_tokens
    output = step * 2 / 3
    reply = min(workload.reply or step - output, workload.max_reply or math.inf)
    room = workload.max_prompt or math.inf
    prompt = min(workload.first_prompt, room)
    sent = cached = unchanged = last = 0.0
    for _ in range(steps):
        sent, cached, last = sent + prompt, cached + unchanged * _CACHE_HITS, prompt
        unchanged, prompt = prompt, prompt + reply + output
        if prompt > room:  # Old output is left out, so the cache no longer matches.
            unchanged, prompt = 0, room * _AFTER_ELIDING
    return Tokens(sent, cached, steps * reply, last)


@dataclass(frozen=True)
class Sample:
    """What one row's attempts cost, with one figure for each task. All figures are above zero."""

    finished: Sequence[float] = ()
    stopped: Sequence[float] = ()
    """Spent on attempts that were stopped, as at the cap. These would have cost more, and tend to be the long ones."""

    def __bool__(self) -> bool:
        return bool(self.finished or self.stopped)


@dataclass(frozen=True)
class Projection:
    """An estimate of the mean cost of a row's attempts, with its uncertainty."""

    mean: float
    variance: float
    """Of the logarithm of `mean`: how unsure it is."""
    task_spread: float

    @classmethod
    def without_results(cls, mean: float, calibration: Calibration = PUBLIC) -> Projection:
        """Return the projection to start from: `mean`, as uncertain as models and projects differ."""
        return cls(mean, calibration.model_variance + _PROJECT_VARIANCE, calibration.task_spread)

    def given(self, sample: Sample) -> Projection:
        """Return this projection combined with a row's own results, each weighed by how sure it is.

        A stopped attempt counts as the mean of attempts that cost at least as much, which depends on the answer.
        So the answer is found by iteration.
        """
        if not sample:
            return self
        spread = self._spread(sample.finished)
        size, spent = len(sample.finished) + len(sample.stopped), sum(sample.finished)
        mean, weight = self.mean, 1.0
        for _ in range(_ROUNDS if sample.stopped else 1):
            completed = sum(_mean_above(cost, mean, spread) for cost in sample.stopped)
            noise = _variance_of_mean(spread, size)
            # The mean of a few skewed costs is more often under the true one than over it.
            gap = math.log((spent + completed) / size / self.mean) + noise / 2 * len(sample.finished) / size
            prior_variance = _widened_variance(self.variance, gap, noise)
            weight = prior_variance / (prior_variance + noise)
            mean = self.mean * math.exp(weight * gap)
        # An attempt that was stopped early says little.
        known = len(sample.finished) + sum(_NORMAL.cdf(_standard_score(cost, mean, spread)) for cost in sample.stopped)
        return Projection(mean, 1 / (1 / prior_variance + 1 / _variance_of_mean(spread, max(known, 1e-6))), spread)

    def given_other_models(self, samples: Iterable[Sample], calibration: Calibration = PUBLIC) -> Projection:
        """Return this projection moved towards other models' use on the same project, priced as this model's.

        They tell how hard the project's tasks are. How this model differs from them stays unknown.
        """
        gaps = [
            (
                math.log(Projection(self.mean, 100, self.task_spread).given(sample).mean / self.mean),
                calibration.model_variance + _variance_of_mean(self.task_spread, len(sample.finished)),
            )
            for sample in samples
            if sample.finished
        ]
        if not gaps:
            return self
        noise = 1 / sum(1 / own for _, own in gaps)
        gap = noise * sum(one / own for one, own in gaps)
        prior_variance = _widened_variance(_PROJECT_VARIANCE, gap, noise)
        weight = prior_variance / (prior_variance + noise)
        return Projection(
            self.mean * math.exp(weight * gap), calibration.model_variance + weight * noise, self.task_spread
        )

    def under_other_settings(self) -> Projection:
        """Return this projection with more uncertainty, for the same model under other limits."""
        return Projection(self.mean, self.variance + _SETTINGS_VARIANCE, self.task_spread)

    def total(self, attempts: int, tasks: int) -> Range:
        """Return the cost of `attempts` on `tasks` different tasks. Repeats of a task are taken to cost alike."""
        if not attempts:
            return Range()
        sampling_variance = _variance_of_mean(self.task_spread, tasks)
        typical = attempts * self.mean * math.exp(-sampling_variance / 2)
        factor = math.exp(_Z * math.sqrt(self.variance + sampling_variance))
        return Range(typical / factor, typical, typical * factor)

    def _spread(self, costs: Sequence[float]) -> float:
        """Return the spread between tasks: the usual one, averaged with the row's own once it has enough tasks."""
        if len(costs) < _TASKS_FOR_SPREAD:
            return self.task_spread
        own = variance(costs) / fmean(costs) ** 2
        return (own * len(costs) + self.task_spread * _TASKS_FOR_SPREAD) / (len(costs) + _TASKS_FOR_SPREAD)


def _variance_of_mean(spread: float, size: float) -> float:
    """Return the variance of the logarithm of the mean cost of `size` tasks."""
    return math.log1p(spread / size)


def _widened_variance(prior_variance: float, gap: float, noise: float) -> float:
    """Return an expectation's variance, raised where results are further from it than chance explains."""
    return max(prior_variance, gap**2 - noise)


def _standard_score(cost: float, mean: float, spread: float) -> float:
    """Return the standard score of `cost` in a log-normal distribution."""
    deviation = math.sqrt(math.log1p(spread))
    return math.log(cost / mean) / deviation + deviation / 2


def _mean_above(cost: float, mean: float, spread: float) -> float:
    """Return the mean of the part of a log-normal distribution that lies above `cost`."""
    score, deviation = _standard_score(cost, mean, spread), math.sqrt(math.log1p(spread))
    if score > 5:  # Too far out to compute, and there the mean is close to the bound.
        return cost * (1 + deviation / score)
    return mean * _NORMAL.cdf(deviation - score) / _NORMAL.cdf(-score)
