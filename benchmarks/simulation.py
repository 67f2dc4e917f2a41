"""Measure the report's statistics on seeded, simulated runs: false winners, coverage, width and power.

    python -m benchmarks.simulation [RUNS]

Tasks differ in difficulty, and a model's luck on a task is shared by its repeats, as with real models. False
winners, coverage and width are for equal models, and are the worst at true rates of 10%, 30% and 50%. The power is how
often the better model is found clearly ahead of a given worse one.
"""

import itertools
import sys
from dataclasses import dataclass
from fractions import Fraction

import numpy
from scipy import special

from pytest_commitarena.report.analysis import statistics
from pytest_commitarena.report.analysis.statistics import compare, winner

# Shares of the variance: the task's difficulty, and one attempt's luck. The rest is a model's fit with the task.
SHARED, LUCK = 0.4, 0.2


@dataclass(frozen=True)
class Outcome:
    """How the report's statistics did over many simulated runs."""

    winner_rate: float
    """The share of the runs that had a clear winner."""
    coverage: float
    """The share of the intervals that held the true rate."""
    width: float
    """The intervals' mean width."""
    power: float
    """The share of the runs in which the first model was significantly better than the second."""


def simulate(rates, tasks, repeats, runs, seed=0, shared=SHARED):
    """Simulate `runs` runs of models with the true pass rates `rates`, and return the `Outcome`."""
    random = numpy.random.default_rng([seed, tasks, repeats, len(rates)])
    thresholds = special.ndtri(numpy.array(rates))[:, None, None]
    winners = covered = width = beats = 0
    for _ in range(runs):
        parts = [
            (shared, (1, tasks, 1)),
            (1 - shared - LUCK, (len(rates), tasks, 1)),
            (LUCK, (len(rates), tasks, repeats)),
        ]
        passes = (sum(share**0.5 * random.standard_normal(size) for share, size in parts) < thresholds).sum(axis=2)
        scores = [{task: Fraction(int(n), repeats) for task, n in enumerate(row)} for row in passes]
        for own, rate in zip(scores, rates, strict=True):
            low, high = statistics.interval(list(own.values()))
            covered, width = covered + (low <= rate <= high), width + high - low
        ranked = sorted(range(len(rates)), key=lambda model: -passes[model].sum())
        comparisons = compare({model: scores[model] for model in ranked})
        winners += winner(ranked, comparisons) is not None
        beats += any(one.is_clear and (one.first, one.second) == (0, 1) for one in comparisons)
    intervals = runs * len(rates)
    return Outcome(
        winner_rate=winners / runs, coverage=covered / intervals, width=width / intervals, power=beats / runs
    )


def main(runs):
    """Print a Markdown table of the error rates and the power, for several sizes of run."""
    print("| Tasks | Contestants | Repeats | False winner | Coverage | Width | 70% beats 40% | 60% beats 40% |")
    print("|---:" * 8 + "|")
    for tasks, models, repeats in itertools.product((10, 30, 100), (2, 6), (1, 3)):
        equal = [simulate([rate] * models, tasks, repeats, runs) for rate in (0.1, 0.3, 0.5)]
        power_70, power_60 = (
            simulate([best, *[0.4] * (models - 1)], tasks, repeats, runs).power for best in (0.7, 0.6)
        )
        false_winners = max(one.winner_rate for one in equal)
        coverage = min(one.coverage for one in equal)
        width = max(one.width for one in equal)
        print(
            f"| {tasks} | {models} | {repeats} | {false_winners:.1%} | {coverage:.1%} | {100 * width:.0f} | "
            f"{power_70:.0%} | {power_60:.0%} |"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
