"""The statistics. The task is the unit: a contestant's score on it is the share of its attempts that passed."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

import numpy
from scipy import special

ALPHA = 0.05
POWER = 0.8
_FINEST_GRID = 120


def interval(scores: Sequence[Fraction]) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval, with one trial for each task however often it was repeated."""
    passes, fails = float(sum(scores)), float(len(scores) - sum(scores))
    low = special.betaincinv(passes, fails + 1, ALPHA / 2) if passes else 0
    high = special.betaincinv(passes + 1, fails, 1 - ALPHA / 2) if fails else 1
    return float(low), float(high)


def chance_of_lead(differences: Sequence[Fraction]) -> float:
    """How likely so large a sum is if each task's difference could as well have had the other sign.

    This is the exact one-sided paired permutation test. Without repeats it is McNemar's exact test.
    """
    grid = min(math.lcm(*(difference.denominator for difference in differences)), _FINEST_GRID)
    steps = [round(difference * grid) for difference in differences]
    chances = numpy.ones(1)
    for size, times in Counter(abs(step) for step in steps if step).items():
        at_most = special.bdtr(numpy.arange(times + 1), times, 0.5)
        spread = numpy.zeros(size * times + 1)
        spread[::size] = numpy.diff(at_most, prepend=0)
        chances = numpy.convolve(chances, spread)
    return min(float(chances[sum(step for step in steps if step > 0) :].sum()), 1.0)


def chance_of_gap(differences: Sequence[Fraction]) -> float:
    """The two-sided p-value."""
    leading = differences if sum(differences) >= 0 else [-difference for difference in differences]
    return min(2 * chance_of_lead(leading), 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them is at most the level."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(numpy.argsort(p_values)):
        highest = max(highest, p_values[index] * (len(p_values) - rank))
        adjusted[index] = min(highest, 1.0)
    return adjusted


def tasks_needed(differences: Sequence[Fraction], gap: float, comparisons: int) -> int:
    """Roughly how many tasks show a true `gap` four times in five, if the pair disagrees as often as here."""
    disagreement = max((float(sum(d * d for d in differences)) + 1) / (len(differences) + 2), gap)
    level, power = special.ndtri(1 - ALPHA / 2 / comparisons), special.ndtri(POWER)
    tasks = (level * math.sqrt(disagreement) + power * math.sqrt(disagreement - gap**2)) ** 2 / gap**2 + 1 / gap
    return math.ceil(float(tasks))


def rounded_up(tasks: int) -> int:
    """Round a number of tasks up to the one or two digits that it can claim."""
    unit = 5 if tasks < 50 else 10 ** int(math.log10(tasks * 2) - 1)
    return math.ceil(tasks / unit) * int(unit)


def pass_at(k: int, counts: Sequence[tuple[int, int]]) -> float:
    """The unbiased chance that one of k attempts passes, from (passes, attempts) for each task."""
    return float(
        numpy.mean([1 - special.comb(n - c, k, exact=True) / special.comb(n, k, exact=True) for c, n in counts])
    )


def percentile(values: Sequence[float], share: float) -> float:
    return float(numpy.quantile(values, share)) if values else 0.0
