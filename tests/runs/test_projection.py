"""The maths of projections."""

import dataclasses
import itertools
import math
import random

import pytest

from pytest_commitarena.models.prices import Price
from pytest_commitarena.runs.projection import PUBLIC, Projection, Range, Sample, Workload

CACHED, UNCACHED = Price.given((3, 15, 0.3)), Price.given((3, 15))
START = Projection.without_results(0.5)


def test_the_cost_of_steps_is_that_of_a_growing_conversation():
    calibration = dataclasses.replace(PUBLIC, step_tokens=300)
    workload = Workload(Price.given((1, 10, 0.1)), 150, first_prompt=1000, calibration=calibration)
    # Prompts of 1,000, 1,300 and 1,600 tokens, nine tenths of each earlier one cached, and replies of 100.
    cached = 0.9 * (1000 + 1300)
    assert workload.cost(3) == pytest.approx((3900 - cached + 0.1 * cached + 10 * 300) / 1e6)


@pytest.mark.parametrize("less", [{"price": CACHED}, {"max_steps": 30}, {"max_reply": 50}, {"max_prompt": 8000}])
def test_caching_and_each_limit_lower_the_cost(less):
    workload = Workload(UNCACHED, 150)
    assert dataclasses.replace(workload, **less).mean_cost() < 0.9 * workload.mean_cost()


def test_a_new_step_limit_changes_only_the_attempts_that_it_touches():
    workload = Workload(CACHED, 60)
    assert workload.limit_factor(12, old_limit=30) == 1
    assert workload.limit_factor(30, old_limit=30) > 1.5
    assert workload.limit_factor(120, old_limit=150) < 0.5


def test_each_result_narrows_the_range_and_moves_it_further():
    ranges = [START.given(Sample([0.1] * size)).total(100, 100) for size in (0, 1, 3, 10, 100)]
    for fewer, more in itertools.pairwise(ranges):
        assert 10 <= more.typical < fewer.typical
        assert more.high / more.low < fewer.high / fewer.low
    assert ranges[-1].typical == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("cost", [0.0001, 50])
@pytest.mark.parametrize("size", [1, 3, 10])
def test_results_far_from_the_public_figure_overrule_it(cost, size):
    found = START.given(Sample([cost] * size)).total(100, 100)
    assert found.low < 100 * cost < found.high


def test_ten_tasks_hold_the_total_with_a_narrow_range():
    generator, held = random.Random(0), 0
    for _ in range(300):
        scale = math.exp(generator.gauss(-1.2, 0.8))
        costs = [scale * generator.lognormvariate(0, 0.9) for _ in range(210)]
        found = START.given(Sample(costs[:10])).total(200, 200)
        held += found.low <= sum(costs[10:]) <= found.high
        assert found.high <= 4 * found.low
    assert held >= 0.85 * 300


def test_attempts_stopped_at_the_cap_count_as_long_ones():
    generator = random.Random(0)
    costs = [0.1 * generator.lognormvariate(0, 1) for _ in range(19)]
    short = [cost for cost in costs if cost < 0.15]
    stopped = [0.15] * (len(costs) - len(short))
    assert START.given(Sample(short, stopped)).mean > 1.2 * START.given(Sample(short + stopped)).mean


def test_stopped_attempts_alone_never_lower_the_projection():
    early, late = (START.given(Sample([], [cost] * 8)) for cost in (0.001, 40))
    assert (early.mean, early.variance) == pytest.approx((START.mean, START.variance), rel=0.1)
    assert 40 < late.mean < 4000


def test_other_models_move_the_projection_less_than_its_own_results():
    sample = Sample([0.25] * 10)
    borrowed, own = START.given_other_models([sample]), START.given(sample)
    assert own.mean < borrowed.mean < START.mean
    assert own.variance < PUBLIC.model_variance < borrowed.variance < START.variance


def test_repeats_do_not_narrow_the_range():
    once, thrice = START.total(10, 10), START.total(30, 10)
    assert dataclasses.astuple(thrice) == pytest.approx([3 * end for end in dataclasses.astuple(once)])
    assert START.total(0, 0) == Range()
