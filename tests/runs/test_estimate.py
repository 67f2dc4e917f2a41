"""The estimate of a run's cost and time: its maths, and what it takes from a run folder."""

import dataclasses
import itertools
import math
import random

import pytest

from pytest_commitarena.contestants.agent import Agent
from pytest_commitarena.models.prices import Price
from pytest_commitarena.plugin.items import ordered_attempts
from pytest_commitarena.runs import resolution
from pytest_commitarena.runs.estimate import PUBLIC, Estimate, Range, RunEstimate, Sample, Workload
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.manifest import Manifest
from pytest_commitarena.runs.result import Attempt, bare_result
from pytest_commitarena.settings import Settings
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.results import make_task

TASKS = [make_task(number) for number in range(40)]
CACHED, UNCACHED = Price.given((3, 15, 0.3)), Price.given((3, 15))
START = Estimate.without_results(0.5)


def resolved(name="m", price=(3, 15), max_calls=None, **settings):
    entry = ContestantConfig(f"openai/{name}", price=price, api_base="http://127.0.0.1:1/v1", max_calls=max_calls)
    return resolution.resolve_contestant(
        entry, Settings(**{"max_steps": 150} | settings), lambda _: Agent(), connect=False
    )


def record(out, one, tasks, verdict="fail", **fields):
    folder = RunFolder(out)
    folder.open(Manifest(contestants=[one.stored_row]), TASKS)
    fields = {"cost_usd": 0.045, "steps": 5, "tokens_in": 10_000, "tokens_out": 1000, "wall_time_s": 60} | fields
    for task in tasks:
        attempt = Attempt(task.id, one.spec.label, 1, one.spec.harness_hash)
        folder.record(dataclasses.replace(bare_result(attempt, one.spec, verdict), **fields))
    folder.close()


def estimate(out, *contestants):
    attempts = list(ordered_attempts([task.id for task in TASKS], [one.spec for one in contestants], 1, None))
    if not (out and out.exists()):
        return RunEstimate(contestants, TASKS, attempts, {}, [])
    folder = RunFolder(out)
    folder.refresh()
    return RunEstimate(contestants, TASKS, attempts, folder.summaries, folder.manifest().contestants)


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


def test_stopped_attempts_alone_never_lower_the_estimate():
    early, late = (START.given(Sample([], [cost] * 8)) for cost in (0.001, 40))
    assert (early.mean, early.variance) == pytest.approx((START.mean, START.variance), rel=0.1)
    assert 40 < late.mean < 4000


def test_other_models_move_the_estimate_less_than_its_own_results():
    sample = Sample([0.25] * 10)
    borrowed, own = START.given(sample, PUBLIC.model_variance), START.given(sample)
    assert own.mean < borrowed.mean < START.mean
    assert own.variance < PUBLIC.model_variance < borrowed.variance < START.variance


def test_repeats_do_not_narrow_the_range():
    once, thrice = START.total(10, 10), START.total(30, 10)
    assert dataclasses.astuple(thrice) == pytest.approx([3 * end for end in dataclasses.astuple(once)])
    assert START.total(0, 0) == Range()


def test_a_pilot_prices_and_times_the_rest(tmp_path):
    record(tmp_path, resolved(), TASKS[:10])
    found = estimate(tmp_path, resolved())
    assert (found.paid_attempts, found.rows["openai/m"].basis) == (30, "10 tasks of its own")
    assert found.total.typical == pytest.approx(30 * 0.045, rel=0.15)
    assert found.seconds(workers=3) == pytest.approx(10 * 60, rel=0.2)
    assert found.seconds(workers=100) == found.rows["openai/m"].seconds
    assert estimate(tmp_path, resolved(max_calls=1)).seconds(workers=3) == pytest.approx(3 * found.seconds(workers=3))


def test_a_later_skip_does_not_hide_what_a_stopped_attempt_cost(tmp_path):
    record(tmp_path, resolved(), TASKS[:5])
    before = estimate(tmp_path, resolved()).total
    record(tmp_path, resolved(), TASKS[5:8], "skipped", cost_usd=0.5, stop_reason="budget")
    record(tmp_path, resolved(), TASKS[5:], "skipped", cost_usd=0, steps=0, stop_reason="budget")
    assert estimate(tmp_path, resolved()).total.typical > 3 * before.typical


def test_a_change_that_awaits_scoring_costs_nothing_more(tmp_path):
    record(tmp_path, resolved(), TASKS, "error", changes_file="changes/a.diff")
    found = estimate(tmp_path, resolved())
    assert (len(found.rows["openai/m"].attempts), found.paid_attempts, found.total.high) == (40, 0, 0)


def test_a_cost_carried_from_an_earlier_line_counts(tmp_path):
    record(tmp_path, resolved(), TASKS[:10], cost_usd=0, carried_usd=2)
    assert estimate(tmp_path, resolved()).total.typical == pytest.approx(60, rel=0.15)


def test_results_that_were_counted_as_free_are_priced_by_their_tokens(tmp_path):
    record(tmp_path, resolved(price=None), TASKS[:10], cost_usd=0)
    assert estimate(tmp_path, resolved(price=None)).total.high == 0
    assert estimate(tmp_path, resolved()).total.typical == pytest.approx(30 * 0.045, rel=0.15)


def test_a_higher_step_limit_costs_more_only_if_the_old_one_was_reached(tmp_path):
    record(tmp_path / "short", resolved(max_steps=30), TASKS[:20], steps=5)
    record(tmp_path / "cut", resolved(max_steps=30), TASKS[:20], steps=30)
    short, cut = (estimate(tmp_path / name, resolved()).rows["openai/m"] for name in ("short", "cut"))
    assert (short.basis, len(short.to_pay)) == ("its earlier row", 40)
    assert short.cost().typical == pytest.approx(40 * 0.045, rel=0.1)
    assert cut.cost().typical > 2 * short.cost().typical


def test_a_new_model_borrows_tokens_and_keeps_its_own_price(tmp_path):
    record(tmp_path, resolved(), TASKS[:10])
    cheap, expensive = (estimate(tmp_path, resolved("new", price)).total for price in ((3, 15), (30, 150)))
    assert cheap.typical < estimate(None, resolved("new")).total.typical / 2
    assert expensive.typical == pytest.approx(10 * cheap.typical)


def test_other_models_that_disagree_count_alike_in_any_order(tmp_path):
    tokens = {"a": 10_000, "b": 1_000_000}
    for order in ("a", "b", "ab", "ba"):
        for name in order:
            record(tmp_path / order, resolved(name), TASKS[:5], tokens_in=tokens[name])
    a, b, ab, ba = (estimate(tmp_path / order, resolved("new")).total.typical for order in ("a", "b", "ab", "ba"))
    assert 2 * a < ab == pytest.approx(ba)
    assert ab < b / 2


@pytest.mark.parametrize(("other", "cost"), [({"harness": "diff"}, 0.045), ({"prompt": "issue"}, 0.045), ({}, 0)])
def test_nothing_is_borrowed_from_another_harness_or_prompt_or_from_a_free_model(tmp_path, other, cost):
    record(tmp_path, resolved(**other), TASKS[:10], cost_usd=cost)
    assert estimate(tmp_path, resolved("new")).total == estimate(tmp_path / "absent", resolved("new")).total


def test_a_diff_is_one_call_whose_reply_max_tokens_limits():
    long, short = (estimate(None, resolved(harness="diff", max_tokens=limit)).total for limit in (8000, 100))
    assert short.typical < long.typical < estimate(None, resolved()).total.typical / 5


def test_a_call_needs_room_and_attempts_in_progress_at_the_cap_are_lost(tmp_path):
    one = resolved(max_tokens=20_000)
    record(tmp_path, one, TASKS[:10])
    found = estimate(tmp_path, one)
    assert found.reservation > 20_000 * 15e-6
    assert [found.attempts_within(found.total.typical * 0.51, workers) for workers in (1, 9)] == [15, 11]
    assert found.attempts_within(-1, 1) == 0


def test_a_higher_cap_needs_room_for_the_longer_reply_that_it_allows():
    lowered, full = (estimate(None, resolved(price=(1, 100), max_cost=cap)) for cap in (1, 100))
    assert lowered.reservation < 1 < full.reservation
    assert lowered.full_reservation == pytest.approx(full.reservation)


def test_an_outside_agent_sends_more():
    ours = resolved()
    theirs = dataclasses.replace(ours, spec=dataclasses.replace(ours.spec, harness="claude-code"))
    assert estimate(None, theirs).total.typical > 1.5 * estimate(None, ours).total.typical
