"""Forecasts from a run folder."""

import dataclasses

import pytest

from pytest_commitarena.contestants.agent import Agent
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.runs import order, resolution
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.forecast import Forecast, round_up
from pytest_commitarena.runs.manifest import Manifest
from pytest_commitarena.runs.result import Attempt, bare_result
from pytest_commitarena.runs.spending import Spending
from pytest_commitarena.settings import Settings
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.results import make_task

TASKS = [make_task(number) for number in range(40)]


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


def forecast(out, *contestants):
    attempts = order.attempts([task.id for task in TASKS], [one.spec for one in contestants], 1, None)
    return Forecast(contestants, TASKS, list(attempts), Spending(out))


def test_a_pilot_prices_and_times_the_rest(tmp_path):
    record(tmp_path, resolved(), TASKS[:10])
    found = forecast(tmp_path, resolved())
    assert (found.paid_attempts, found.rows["openai/m"].basis) == (30, "10 tasks of its own")
    assert found.total.typical == pytest.approx(30 * 0.045, rel=0.15)
    assert found.seconds(workers=3) == pytest.approx(10 * 60, rel=0.2)
    assert found.seconds(workers=100) == found.rows["openai/m"].seconds
    assert forecast(tmp_path, resolved(max_calls=1)).seconds(workers=3) == pytest.approx(3 * found.seconds(workers=3))


def test_a_later_skip_does_not_hide_what_a_stopped_attempt_cost(tmp_path):
    record(tmp_path, resolved(), TASKS[:5])
    before = forecast(tmp_path, resolved()).total
    record(tmp_path, resolved(), TASKS[5:8], "skipped", cost_usd=0.5, stop_reason="budget")
    record(tmp_path, resolved(), TASKS[5:], "skipped", cost_usd=0, steps=0, stop_reason="budget")
    assert forecast(tmp_path, resolved()).total.typical > 3 * before.typical


def test_a_change_that_awaits_scoring_costs_nothing_more(tmp_path):
    record(tmp_path, resolved(), TASKS, "error", changes_file="changes/a.diff")
    found = forecast(tmp_path, resolved())
    assert (len(found.rows["openai/m"].attempts), found.paid_attempts, found.total.high) == (40, 0, 0)


def test_a_cost_carried_from_an_earlier_line_counts(tmp_path):
    record(tmp_path, resolved(), TASKS[:10], cost_usd=0, carried_usd=2)
    assert forecast(tmp_path, resolved()).total.typical == pytest.approx(60, rel=0.15)


def test_results_that_were_counted_as_free_are_priced_by_their_tokens(tmp_path):
    record(tmp_path, resolved(price=None), TASKS[:10], cost_usd=0)
    assert forecast(tmp_path, resolved(price=None)).total.high == 0
    assert forecast(tmp_path, resolved()).total.typical == pytest.approx(30 * 0.045, rel=0.15)


def test_a_higher_step_limit_costs_more_only_if_the_old_one_was_reached(tmp_path):
    record(tmp_path / "short", resolved(max_steps=30), TASKS[:20], steps=5)
    record(tmp_path / "cut", resolved(max_steps=30), TASKS[:20], steps=30)
    short, cut = (forecast(tmp_path / name, resolved()).rows["openai/m"] for name in ("short", "cut"))
    assert (short.basis, len(short.to_pay)) == ("its earlier row", 40)
    assert short.cost.typical == pytest.approx(40 * 0.045, rel=0.1)
    assert cut.cost.typical > 2 * short.cost.typical


def test_a_new_model_borrows_tokens_and_keeps_its_own_price(tmp_path):
    record(tmp_path, resolved(), TASKS[:10])
    cheap, expensive = (forecast(tmp_path, resolved("new", price)).total for price in ((3, 15), (30, 150)))
    assert cheap.typical < forecast(None, resolved("new")).total.typical / 2
    assert expensive.typical == pytest.approx(10 * cheap.typical)


@pytest.mark.parametrize(("other", "cost"), [({"harness": "diff"}, 0.045), ({"prompt": "issue"}, 0.045), ({}, 0)])
def test_nothing_is_borrowed_from_another_harness_or_prompt_or_from_a_free_model(tmp_path, other, cost):
    record(tmp_path, resolved(**other), TASKS[:10], cost_usd=cost)
    assert forecast(tmp_path, resolved("new")).total == forecast(tmp_path / "absent", resolved("new")).total


def test_a_diff_is_one_call_whose_reply_max_tokens_limits():
    long, short = (forecast(None, resolved(harness="diff", max_tokens=limit)).total for limit in (8000, 100))
    assert short.typical < long.typical < forecast(None, resolved()).total.typical / 5


def test_the_cap_must_hold_what_is_spent_and_one_worst_case(tmp_path):
    one = resolved(max_tokens=20_000)
    record(tmp_path, one, TASKS[:10])
    Ledger(10, tmp_path / "ledger.jsonl").reserve(2)
    found = forecast(tmp_path, one)
    assert found.reservation > 20_000 * 15e-6
    assert found.cap_for(1) == pytest.approx(3 + found.reservation)
    cap = found.cap_for(found.total.typical * 0.51)
    assert [found.attempts_within(cap, workers) for workers in (1, 9)] == [15, 11]
    assert found.attempts_within(2, 1) == 0


def test_a_suggested_cap_has_room_for_the_longer_reply_that_it_allows():
    lowered, full = (forecast(None, resolved(price=(1, 100), max_cost=cap)) for cap in (1, 100))
    assert lowered.reservation < 1 < full.reservation
    assert lowered.cap_for(5) == pytest.approx(full.cap_for(5))


def test_an_outside_agent_sends_more():
    ours = resolved()
    theirs = dataclasses.replace(ours, spec=dataclasses.replace(ours.spec, harness="claude-code"))
    assert forecast(None, theirs).total.typical > 1.5 * forecast(None, ours).total.typical


def test_a_suggested_cap_is_rounded_up():
    assert [round_up(usd) for usd in (0.001, 0.234, 1.1, 9.91, 12.01, 1234)] == [0.01, 0.24, 1.1, 10, 13, 1300]
