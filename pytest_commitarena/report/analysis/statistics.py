"""Compute the report's intervals, and the exact tests between pairs of contestants.

The task is the unit: a contestant's score on it is the share of its attempts that are a fix.

With `stopped_early`, the number of tasks depended on the results. The intervals and tests are then "always valid":
they keep their error rate however often the results were looked at, and are less sharp for it.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

import numpy
from scipy import special

ALPHA = 0.05
_FINEST_GRID = 120
"""Scores are rounded to multiples of one over this, if their denominators would need a finer grid."""
_WIDEST_LOG_RANGE = 10
_LEANINGS, _TINY = 100, 1e-12
_Key = TypeVar("_Key")
Score = Fraction | int
"""Exact, for the tests. Whole numbers are many times quicker than fractions."""
Scores = Mapping[str, Score]
"""One contestant's score on each task."""


def interval(scores: Sequence[Score], *, stopped_early: bool = False) -> tuple[float, float]:
    """Return the 95% Clopper-Pearson interval of the mean score. A task is one trial, however often it was repeated."""
    passes, fails = float(sum(scores)), float(len(scores) - sum(scores))
    if stopped_early:
        return _always_valid_low(passes, fails), 1 - _always_valid_low(fails, passes)
    low = special.betaincinv(passes, fails + 1, ALPHA / 2) if passes else 0
    high = special.betaincinv(passes + 1, fails, 1 - ALPHA / 2) if fails else 1
    return float(low), float(high)


def _always_valid_low(passes: float, fails: float) -> float:
    """Return the lower end of Robbins's confidence sequence for a rate, with a uniform mixture."""
    from scipy import optimize  # Slow to import, and most runs do not stop early.

    def excess(rate: float) -> float:
        likelihood = special.xlogy(passes, rate) + special.xlog1py(fails, -rate)
        return float(special.betaln(passes + 1, fails + 1) - likelihood + math.log(ALPHA))

    return float(optimize.brentq(excess, _TINY, passes / (passes + fails))) if excess(_TINY) > 0 else 0


def one_sided_p_value(differences: Sequence[Score], *, stopped_early: bool = False) -> float:
    """Return the p-value of the exact one-sided paired permutation test that the differences are positive.

    That is the chance of so large a sum if each task's difference could as well have had the other sign. Without
    repeats it is McNemar's exact test.
    """
    if stopped_early:
        return _always_valid_p_value(differences)
    grid = min(math.lcm(*(difference.denominator for difference in differences)), _FINEST_GRID)
    steps = [round(difference * grid) for difference in differences]
    chances = numpy.ones(1)  # chances[n]: that the steps which get a plus sign add up to n.
    for size, times in Counter(abs(step) for step in steps if step).items():
        at_most = special.bdtr(numpy.arange(times + 1), times, 0.5)
        spread = numpy.zeros(size * times + 1)
        spread[::size] = numpy.diff(at_most, prepend=0)
        chances = numpy.convolve(chances, spread)
    return min(float(chances[sum(step for step in steps if step > 0) :].sum()), 1.0)


def _always_valid_p_value(differences: Sequence[Score]) -> float:
    """Return one over the likelihood ratio that the differences lean to the positive, averaged over how far."""
    leanings = (numpy.arange(_LEANINGS) + 0.5) / _LEANINGS
    log_ratios = numpy.log1p(numpy.outer(leanings, numpy.array(differences, dtype=float))).sum(axis=1)
    return math.exp(min(math.log(_LEANINGS) - special.logsumexp(log_ratios), 0))


def two_sided_p_value(differences: Sequence[Score], *, stopped_early: bool = False) -> float:
    """Return the p-value of the exact paired permutation test that the differences lean either way."""
    leading = differences if sum(differences) >= 0 else [-difference for difference in differences]
    return min(2 * one_sided_p_value(leading, stopped_early=stopped_early), 1.0)


def ratio_range(own: Mapping[str, float], other: Mapping[str, float]) -> tuple[float, float] | None:
    """Return the 95% range of the mean of `own` over that of `other`, on the tasks that both have.

    It is None unless two such tasks or more show it. The spread is the jackknife's, on the
    logarithm, as a few long attempts make up much of a bill.
    """
    tasks = sorted(own.keys() & other.keys())
    first, second = (numpy.array([values[task] for task in tasks]) for values in (own, other))
    if len(tasks) > 1 and second.any() and not first.any():
        return 0.0, 0.0
    if min(numpy.count_nonzero(first), numpy.count_nonzero(second)) < 2:
        return None
    without_each = numpy.log((first.sum() - first) / (second.sum() - second))
    spread = without_each.std() * math.sqrt(len(tasks) - 1)
    factor = math.exp(min(special.stdtrit(len(tasks) - 1, 1 - ALPHA / 2) * spread, _WIDEST_LOG_RANGE))
    ratio = float(first.sum() / second.sum())
    return round(ratio / factor, 6), round(ratio * factor, 6)


def holm(p_values: Mapping[_Key, float]) -> dict[_Key, float]:
    """Return the p-values with Holm's correction, which limits the chance of any false finding among them."""
    adjusted, highest = {}, 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, p_values[key] * (len(p_values) - rank))
        adjusted[key] = min(highest, 1.0)
    return adjusted


def pass_at(k: int, counts: Sequence[tuple[int, int]]) -> float:
    """Return the unbiased estimate of the chance that one of k attempts passes, from each task's (passes, attempts)."""
    chances = [
        1 - special.comb(attempts - passes, k, exact=True) / special.comb(attempts, k, exact=True)
        for passes, attempts in counts
    ]
    return float(numpy.mean(chances))


def percentile(values: Sequence[float], share: float) -> float:
    """Return the value below which `share` of the values lie, or 0 if there are none."""
    return float(numpy.quantile(values, share)) if values else 0.0


@dataclass(frozen=True)
class Comparison:
    """A paired comparison of two contestants. `first` is the higher ranked. The field names are keys in report.json."""

    first: str
    second: str
    tasks: int
    first_better: int
    second_better: int
    gap: float
    """The mean score of `first` minus that of `second`."""
    p_value: float
    """Adjusted for the number of comparisons, and for early stopping."""

    @property
    def is_clear(self) -> bool:
        """Whether the gap is statistically significant."""
        return self.p_value < ALPHA


def score_differences(first: Scores, second: Scores) -> list[Score]:
    """Return the first score minus the second, for each task that has both."""
    return [first[task] - second[task] for task in first if task in second]


def compare(ranked: Mapping[str, Scores], stopped_early: Collection[str] = ()) -> list[Comparison]:
    """Compare each pair that has a task in common. The p-values are adjusted for the number of pairs."""
    gaps_by_pair = {
        (first, second): gaps
        for first, second in itertools.combinations(ranked, 2)
        if (gaps := score_differences(ranked[first], ranked[second]))
    }
    p_values = holm(
        {
            pair: two_sided_p_value(gaps, stopped_early=any(name in stopped_early for name in pair))
            for pair, gaps in gaps_by_pair.items()
        }
    )
    return [
        Comparison(
            first=first,
            second=second,
            tasks=len(gaps),
            first_better=sum(gap > 0 for gap in gaps),
            second_better=sum(gap < 0 for gap in gaps),
            gap=float(sum(gaps) / len(gaps)),
            p_value=p_values[first, second],
        )
        for (first, second), gaps in gaps_by_pair.items()
    ]


def winner(ranked: Sequence[str], comparisons: Sequence[Comparison]) -> str | None:
    """Return the first of the ranked contestants if it is significantly better than every other, or else None."""
    beaten = [pair for pair in comparisons if pair.first == ranked[0] and pair.is_clear and pair.gap > 0]
    return ranked[0] if beaten and len(beaten) == len(ranked) - 1 else None
