"""`dry-run`: show what the selected attempts will cost and how long they will take."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest
from rich import box
from rich.table import Column, Table

from pytest_commitarena.plugin import cap_advice
from pytest_commitarena.plugin.preparation import PreparedRun
from pytest_commitarena.plugin.progress import open_console
from pytest_commitarena.runs.forecast import PUBLIC_BASIS, Forecast
from pytest_commitarena.runs.projection import Range
from pytest_commitarena.util.text import count, duration, printable, usd


class DryRunEstimate:
    """A pytest plugin that prints a dry run's forecast of cost and time under pytest's list of items."""

    def __init__(self, prepared: PreparedRun) -> None:
        self._prepared = prepared
        self._forecast: Forecast | None = None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Compute the forecast for the selected items."""
        self._forecast = cap_advice.forecast_for_items(self._prepared, [item.nodeid for item in session.items])

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        """Print the table of costs, and the paragraphs on prices, ranges, time and the cap."""
        if not (forecast := self._forecast):
            return
        terminalreporter.section("dry run: nothing was spent")
        terminalreporter.flush()
        console, workers = open_console(config), cap_advice.count_workers(config)
        console.print(_table(forecast))
        paragraphs = [
            self._describe_prices(),
            _explain_ranges(forecast),
            _describe_time(forecast, workers),
            self._describe_cap(forecast, workers),
        ]
        for paragraph in filter(None, paragraphs):
            console.print(f"\n{printable(paragraph)}")

    def _describe_prices(self) -> str:
        """Return a paragraph with each model's price for a million tokens."""
        lines = []
        for resolved in self._prepared.contestants:
            if resolved.endpoint:
                price = resolved.endpoint.price
                text = resolved.stored_row.price
                if price.of(1, 1):
                    cached = f"${price.cached * 1e6:g} cached" if price.cached < price.input else "no cached price"
                    text = f"${price.input * 1e6:g} in, ${price.output * 1e6:g} out, {cached} ({price.source})"
                lines.append(f"  {resolved.spec.label}: {text}")
        return "\n".join(["Prices for a million tokens:", *lines]) if lines else ""

    def _describe_cap(self, forecast: Forecast, workers: int) -> str:
        """Return a paragraph on whether the cap covers the forecast."""
        prepared = self._prepared
        if not forecast.paid_attempts:
            return "Nothing here would be paid for."
        if warning := cap_advice.cap_warning(prepared, forecast, workers):
            return warning
        cap = cap_advice.describe_cap(prepared, forecast)
        if forecast.total.high <= forecast.room(prepared.cap):
            return f"{cap} covers the whole range."
        enough = cap_advice.max_cost_for(prepared, forecast, forecast.total.high)
        return f"{cap} covers the typical cost. Set `max-cost` to {enough} to cover the whole range."


def _table(forecast: Forecast) -> Table:
    """Return the table of each contestant's attempts to make and their cost, with a total."""
    figures = [Column(name, justify="right", no_wrap=True) for name in ("to do", "typical", "range")]
    table = Table(
        Column("contestant", overflow="fold"),
        *figures,
        Column("based on", no_wrap=True),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for row in forecast.rows.values():
        table.add_row(printable(row.label), *_cells(len(row.attempts), row.cost), row.basis if row.attempts else "")
    attempts = sum(len(row.attempts) for row in forecast.rows.values())
    table.add_row("total", *_cells(attempts, forecast.total), style="bold")
    return table


def _cells(attempts: int, cost: Range) -> Iterator[str]:
    """Yield a row's number of attempts, typical cost and range of cost."""
    yield f"{attempts:,}"
    yield usd(cost.typical)
    yield f"{usd(cost.low)} to {usd(cost.high)}" if cost.high else ""


def _explain_ranges(forecast: Forecast) -> str:
    """Return a paragraph on what the ranges of cost rest on, and how far to trust them."""
    paid = [row for row in forecast.rows.values() if row.to_pay]
    if not paid:
        return ""
    text = "A range is no ceiling: only the cap is. On public data, ranges held the true cost 8 or 9 times in 10."
    if untested := sorted({row.basis for row in paid if not row.is_measured} - {PUBLIC_BASIS}):
        text += f" Those based on {' or '.join(untested)} were not part of that test."
    if any(row.basis == PUBLIC_BASIS for row in paid):
        text += (
            " The public attempts are those of 24 models with a simple agent on SWE-bench Verified, here at your"
            " prices and limits. If a provider does not grant its cached price, expect about four times the cost."
        )
    if not all(row.is_measured for row in paid):
        text += " For a narrower range, run a few tasks (`-k`), and do this again with the same `out`."
    return text


def _describe_time(forecast: Forecast, workers: int) -> str:
    """Return a paragraph on how long the run will take, or nothing if there is no basis for one."""
    timed = [row.is_timed for row in forecast.rows.values() if row.attempts and row.seconds]
    if not timed:
        return ""
    basis = "That is from this folder's results." if all(timed) else "That is a guess until each model has results."
    return (
        f"Time: about {duration(forecast.seconds(workers))} with {count(workers, 'worker')} (`-n`), "
        f"plus building and scoring. {basis}"
    )
