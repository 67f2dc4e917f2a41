"""The statistics, against textbook values and a simulation."""

from fractions import Fraction

import numpy
import pytest
from scipy import stats

from benchmarks.simulation import simulate
from pytest_commitarena.report.analysis import statistics


def test_without_repeats_the_methods_are_the_textbook_ones():
    low, high = stats.binomtest(8, 11).proportion_ci()
    assert statistics.interval([Fraction(1)] * 8 + [Fraction(0)] * 3) == pytest.approx((low, high))
    differences = [Fraction(1)] * 9 + [Fraction(-1)] * 2 + [Fraction(0)] * 20
    assert statistics.two_sided_p_value(differences) == pytest.approx(stats.binomtest(9, 11).pvalue)


def test_with_repeats_the_comparison_is_the_exact_permutation_test():
    thirds = [3, 1, -1, 2, 0, 2, -2, 1, 3]
    exact = stats.permutation_test([thirds], numpy.sum, permutation_type="samples").pvalue
    assert statistics.two_sided_p_value([Fraction(n, 3) for n in thirds]) == pytest.approx(exact)


def test_holm_and_pass_at_k_give_known_values():
    assert statistics.holm({"a": 0.04, "b": 0.01, "c": 0.03}) == pytest.approx({"a": 0.06, "b": 0.03, "c": 0.06})
    assert statistics.pass_at(2, [(1, 4), (0, 4), (4, 4)]) == pytest.approx((0.5 + 0 + 1) / 3)


@pytest.mark.parametrize(("tasks", "models", "repeats", "runs"), [(10, 2, 3, 200), (30, 2, 1, 200), (30, 6, 3, 30)])
def test_equal_models_rarely_have_a_winner_and_the_intervals_cover(tasks, models, repeats, runs):
    """A small sample of `benchmarks.simulation`."""
    found = simulate([0.5] * models, tasks, repeats, runs)
    assert found.winner_rate <= 0.05
    assert found.coverage >= 0.93
    assert tasks != 30 or found.width < 0.4


def test_a_real_gap_is_seen():
    assert simulate([0.7, 0.4, 0.4], 100, 1, runs=30).power >= 0.8
