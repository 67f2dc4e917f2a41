"""Estimate how the contestants' true rates differ, and how sure that is, from their scores on the same tasks.

A score is a task's effect plus a contestant's effect plus noise. The contestants' effects get a normal posterior:
its centre is the least-squares fit, and its spread comes from the residuals of whole tasks. So models that solve the
same tasks are compared more sharply, a missing attempt costs only its own information, and repeats are no new tasks.

The chances assume that future bugs are like these tasks, and that no attempt is missing because of how it would have
ended. The prior was chosen with `benchmarks/decision.py`, so that it overstates no chance where models differ most.
Where they are alike, it understates them: a few tasks cannot tell the two cases apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy
from numpy.typing import NDArray

Array: TypeAlias = NDArray[numpy.float64]

PRIOR_TASKS = 2
"""The prior weighs as much as this many tasks on which the contestants were level on average."""
_PRIOR_VARIANCE = 0.2
"""Of a score on those tasks, around the task's mean. Two models then disagree on 40% of the tasks."""
_SPREAD_PRIOR_TASKS = 10
"""The weight of that variance against the residuals, as models that agree on a few tasks may do so by luck."""
_DRAWS, _FUTURES = 8192, 256


@dataclass(frozen=True)
class Posterior:
    """A normal distribution of the contestants' effects. Only the differences between effects have a meaning."""

    mean: Array
    covariance: Array
    tasks: int
    """How many tasks at least two contestants finished."""

    @classmethod
    def fit(cls, scores: Array) -> Posterior:
        """Fit a table with a row for each task and a column for each contestant. NaN stands for no result."""
        scores = scores[(~numpy.isnan(scores)).sum(axis=1) > 1]
        present = (~numpy.isnan(scores)).astype(float)
        shares = present / present.sum(axis=1, keepdims=True)
        scores = numpy.nan_to_num(scores)

        def around_task_mean(values: Array) -> Array:
            centred: Array = present * (values - (shares * values).sum(axis=1, keepdims=True))
            return centred

        identity = numpy.eye(scores.shape[1])
        information = numpy.diag(present.sum(axis=0)) - shares.T @ present
        inverse = numpy.linalg.inv(information + PRIOR_TASKS * identity)
        mean = inverse @ around_task_mean(scores).sum(axis=0)
        residuals = around_task_mean(scores - mean)
        trust = len(scores) / (len(scores) + _SPREAD_PRIOR_TASKS)
        spread = trust * residuals.T @ residuals + (1 - trust) * _PRIOR_VARIANCE * information
        spread += PRIOR_TASKS * (_PRIOR_VARIANCE * identity + numpy.outer(mean, mean))
        return cls(mean, inverse @ spread @ inverse, len(scores))

    def chances_within(self, margins: Sequence[float]) -> list[Array]:
        """Return, for each margin, each contestant's chance of being at most that far behind the best."""
        effects = self.mean[:, None] + self._noise(_DRAWS, seed=0)
        behind = effects.max(axis=0) - effects
        return [(behind <= margin).mean(axis=1) for margin in margins]

    def gap_range(self, first: int, second: int) -> tuple[float, float]:
        """Return the 95% range of one contestant's rate minus another's. Each is given by its column."""
        gap, cells = float(self.mean[first] - self.mean[second]), self.covariance
        reach = 1.96 * float(cells[first, first] + cells[second, second] - 2 * cells[first, second]) ** 0.5
        return max(gap - reach, -1), min(gap + reach, 1)

    def future_chances(self, more_tasks: int, margin: float) -> Array:
        """Return the chances that `more_tasks` further tasks may lead to, with one column for each possible outcome."""
        learned = more_tasks / (self.tasks + PRIOR_TASKS + more_tasks)
        means = self.mean[:, None] + learned**0.5 * self._noise(_FUTURES, seed=1)
        effects = means[:, :, None] + (1 - learned) ** 0.5 * self._noise(_FUTURES, seed=2)[:, None, :]
        chances: Array = (effects.max(axis=0) - effects <= margin).mean(axis=2)
        return chances

    def _noise(self, draws: int, seed: int) -> Array:
        """Return seeded draws around the mean, one in each column. Each comes with its opposite."""
        half = numpy.random.default_rng(seed).standard_normal((len(self.mean), draws // 2))
        noise: Array = numpy.linalg.cholesky(self.covariance) @ numpy.hstack([half, -half])
        return noise
