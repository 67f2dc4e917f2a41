"""Seeded simulation of the report's statistics: false winners, coverage, width and power.

    python -m benchmarks.simulation [RUNS]

Tasks differ in difficulty, and a model's luck on a task is shared by its repeats, as with real models.
"""

import itertools
import sys
from fractions import Fraction
from types import SimpleNamespace

import numpy
from scipy import special

from pytest_commitarena.report import leaderboard, statistics, summary

# Shares of the variance: the task's difficulty, and one attempt's luck. The rest is a model's fit with the task.
SHARED, LUCK = 0.4, 0.2


def simulate(rates, tasks, repeats, runs, seed=0, shared=SHARED):
    """Model number 0 is the one whose wins are counted."""
    random = numpy.random.default_rng([seed, tasks, repeats, len(rates)])
    thresholds = special.ndtri(numpy.array(rates))[:, None, None]
    named = covered = width = beats = 0
    for _ in range(runs):
        parts = [
            (shared, (1, tasks, 1)),
            (1 - shared - LUCK, (len(rates), tasks, 1)),
            (LUCK, (len(rates), tasks, repeats)),
        ]
        passes = (sum(share**0.5 * random.standard_normal(size) for share, size in parts) < thresholds).sum(axis=2)
        rows = [
            SimpleNamespace(contestant=model, scores={task: Fraction(int(n), repeats) for task, n in enumerate(row)})
            for model, row in enumerate(passes)
        ]
        for row, rate in zip(rows, rates, strict=True):
            low, high = statistics.interval(list(row.scores.values()))
            covered, width = covered + (low <= rate <= high), width + high - low
        rows.sort(key=lambda row: -passes[row.contestant].sum())
        comparisons = leaderboard.compare(rows)
        named += summary.winner(rows, comparisons) is not None
        beats += any(one.is_clear and (one.first, one.second) == (0, 1) for one in comparisons)
    intervals = runs * len(rates)
    return SimpleNamespace(
        named=named / runs, coverage=covered / intervals, width=width / intervals, power=beats / runs
    )


def main(runs):
    print("| Tasks | Contestants | Repeats | False winner | Coverage | Width | 70% beats 40% | 60% beats 40% |")
    print("|---:" * 8 + "|")
    for tasks, models, repeats in itertools.product((10, 30, 100), (2, 6), (1, 3)):
        equal = [simulate([rate] * models, tasks, repeats, runs) for rate in (0.1, 0.3, 0.5)]
        gaps = [simulate([best, *[0.4] * (models - 1)], tasks, repeats, runs).power for best in (0.7, 0.6)]
        worst = (max(one.named for one in equal), min(one.coverage for one in equal), max(one.width for one in equal))
        print(
            f"| {tasks} | {models} | {repeats} | {worst[0]:.1%} | {worst[1]:.1%} | {100 * worst[2]:.0f} | "
            f"{gaps[0]:.0%} | {gaps[1]:.0%} |"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
