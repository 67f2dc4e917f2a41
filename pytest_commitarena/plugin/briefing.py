"""Tell the user, before anything is spent, what will be paid for again and whether the cap is too low."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pytest

from pytest_commitarena.errors import ArenaError
from pytest_commitarena.plugin.items import PREFIX
from pytest_commitarena.plugin.preparation import Preparation
from pytest_commitarena.plugin.progress import open_console
from pytest_commitarena.runs import order
from pytest_commitarena.runs.forecast import Forecast, round_up
from pytest_commitarena.runs.projection import Range
from pytest_commitarena.runs.spending import Spending
from pytest_commitarena.util.text import count, printable, usd


class Briefing:
    """Prints once, when collection has shown which attempts are selected. It does so with `-q` too."""

    def __init__(self, config: pytest.Config, prepared: Preparation) -> None:
        self._config, self._prepared = config, prepared
        self._console = open_console(config)
        self._is_done = False

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._print([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._print(ids)

    def _print(self, ids: Sequence[str]) -> None:
        if self._is_done:
            return
        self._is_done = True
        paragraphs = [*self._prepared.remarks, *self._about_money(ids)]
        if not paragraphs:
            return
        reporter: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        if reporter:
            reporter.flush()
        self._console.print("".join(f"\n{printable(paragraph)}\n" for paragraph in paragraphs))

    def _about_money(self, ids: Sequence[str]) -> Iterator[str]:
        prepared = self._prepared
        is_paid = any(resolved.endpoint and resolved.endpoint.price.of(1, 1) for resolved in prepared.contestants)
        checks_cap = is_paid and not prepared.plan.settings.dry_run  # A dry run does that under its table.
        if not (checks_cap or prepared.replaced):
            return
        forecast = forecast_of(prepared, ids)
        for old in prepared.replaced:
            row = forecast.rows[old.contestant]
            if not row.attempts:
                continue
            repeats = [one for one in row.attempts if (one.task_id, one.number) in old.finished]
            text = f"{old.contestant} starts a new row, as its settings changed: {'; '.join(old.changes)}. "
            if not repeats:
                yield text + "That repeats no finished attempt."
                continue
            cost = row.cost_of(repeats)
            price = f"for {in_words(cost)}" if cost.high else "at no cost"
            yield text + f"That repeats {count(len(repeats), 'finished attempt')}, {price}."
        if checks_cap and (warning := cap_warning(prepared, forecast, workers(self._config))):
            yield warning


def forecast_of(prepared: Preparation, ids: Sequence[str]) -> Forecast:
    """Return the forecast for the items with these node ids."""
    attempts = {PREFIX + attempt.name: attempt for attempt in prepared.plan.attempts}
    selected = [attempts[one] for one in ids if one in attempts]
    try:
        return Forecast(prepared.contestants, prepared.tasks, selected, Spending(prepared.plan.settings.out))
    except ArenaError as error:
        raise pytest.UsageError(str(error)) from None


def workers(config: pytest.Config) -> int:
    """Return how many attempts run at once. xdist has turned `-n` into `--tx` by now."""
    repeats = [spec.partition("*")[0] for spec in config.option.tx]
    return max(sum(int(number) if number.isdigit() else 1 for number in repeats), 1)


def cap_warning(prepared: Preparation, forecast: Forecast, workers: int) -> str | None:
    """Return what the cap buys and what to set it to, or None if it is more likely than not to cover the run."""
    if not forecast.paid_attempts or forecast.total.typical <= forecast.room(prepared.cap):
        return None
    bought, total = forecast.attempts_within(prepared.cap, workers), forecast.paid_attempts
    buys = f"It buys about {bought:,}" if bought else "It may buy none"
    return (
        f"{describe_cap(prepared, forecast)} is unlikely to cover this run. "
        f"{buys} of the {count(total, 'paid attempt')} to make. "
        f"The run should cost {in_words(forecast.total)}, and a call needs {usd(forecast.reservation)} of room "
        f"under the cap. Set `max-cost` to {max_cost_for(prepared, forecast, forecast.total.high)} to cover that "
        "range. With the same `out`, a run that reached the cap goes on from there."
    )


def describe_cap(prepared: Preparation, forecast: Forecast) -> str:
    """Return the subject of a sentence about the cap."""
    text = f"The cap of {usd(prepared.cap)}"
    if prepared.plan.settings.shard:
        text = f"This shard's {usd(prepared.cap)} of the cap"
    return f"{text}, of which {usd(forecast.spent)} is spent," if forecast.spent else text


def max_cost_for(prepared: Preparation, forecast: Forecast, cost: float) -> str:
    """Return the value of `max-cost` that leaves room for `cost`. A shard gets only its share of that value."""
    settings = prepared.plan.settings
    share = order.share(len(prepared.tasks) * settings.repeat, settings.shard)
    return f"{round_up(forecast.cap_for(cost) / share):.2f}".removesuffix(".00")


def in_words(cost: Range) -> str:
    return f"about {usd(cost.typical)} ({usd(cost.low)} to {usd(cost.high)})"
