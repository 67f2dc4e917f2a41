"""Forecast the cost of the selected attempts, and say in words whether the spending cap covers it."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from pytest_commitarena.errors import ArenaError
from pytest_commitarena.plugin.items import NODE_ID_PREFIX
from pytest_commitarena.plugin.preparation import PreparedRun
from pytest_commitarena.runs import order
from pytest_commitarena.runs.forecast import Forecast, round_up
from pytest_commitarena.runs.projection import Range
from pytest_commitarena.runs.spending import Spending
from pytest_commitarena.util.text import count, usd


def forecast_for_items(prepared: PreparedRun, ids: Sequence[str]) -> Forecast:
    """Return the forecast of cost and time for the pytest items with these node ids."""
    attempts = {NODE_ID_PREFIX + attempt.name: attempt for attempt in prepared.plan.attempts}
    selected = [attempts[one] for one in ids if one in attempts]
    try:
        return Forecast(prepared.contestants, prepared.tasks, selected, Spending(prepared.plan.settings.out))
    except ArenaError as error:
        raise pytest.UsageError(str(error)) from None


def count_workers(config: pytest.Config) -> int:
    """Return how many attempts run at once. xdist has turned `-n` into `--tx` by now."""
    repeats = [spec.partition("*")[0] for spec in config.option.tx]
    return max(sum(int(number) if number.isdigit() else 1 for number in repeats), 1)


def cap_warning(prepared: PreparedRun, forecast: Forecast, workers: int) -> str | None:
    """Return what the cap buys and what to set it to, or None if it is more likely than not to cover the run."""
    if not forecast.paid_attempts or forecast.total.typical <= forecast.room(prepared.cap):
        return None
    bought, total = forecast.attempts_within(prepared.cap, workers), forecast.paid_attempts
    buys = f"It buys about {bought:,}" if bought else "It may buy none"
    return (
        f"{describe_cap(prepared, forecast)} is unlikely to cover this run. "
        f"{buys} of the {count(total, 'paid attempt')} to make. "
        f"The run should cost {describe_cost(forecast.total)}, and a call needs {usd(forecast.reservation)} of room "
        f"under the cap. Set `max-cost` to {max_cost_for(prepared, forecast, forecast.total.high)} to cover that "
        "range. With the same `out`, a run that reached the cap goes on from there."
    )


def describe_cap(prepared: PreparedRun, forecast: Forecast) -> str:
    """Return the cap as the subject of a sentence, such as "The cap of $5.00"."""
    text = f"The cap of {usd(prepared.cap)}"
    if prepared.plan.settings.shard:
        text = f"This shard's {usd(prepared.cap)} of the cap"
    return f"{text}, of which {usd(forecast.spent)} is spent," if forecast.spent else text


def max_cost_for(prepared: PreparedRun, forecast: Forecast, cost: float) -> str:
    """Return the value of `max-cost` that leaves room for `cost`. A shard gets only its share of that value."""
    settings = prepared.plan.settings
    share = order.share(len(prepared.tasks) * settings.repeat, settings.shard)
    return f"{round_up(forecast.cap_for(cost) / share):.2f}".removesuffix(".00")


def describe_cost(cost: Range) -> str:
    """Return a range of cost in words, such as "about $2.00 ($1.00 to $4.00)"."""
    return f"about {usd(cost.typical)} ({usd(cost.low)} to {usd(cost.high)})"
