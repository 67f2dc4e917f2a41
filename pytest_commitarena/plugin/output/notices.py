"""Tell the user, before anything is spent, what a run will cost, what it repeats and whether its cap will do."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pytest
from rich import box
from rich.console import Console
from rich.table import Column, Table

from pytest_commitarena.errors import ArenaError
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.plugin import options
from pytest_commitarena.plugin.prepare import PreparedRun
from pytest_commitarena.runs.estimate import PUBLIC_BASIS, Range, RunEstimate
from pytest_commitarena.runs.resolution import stored_cap
from pytest_commitarena.runs.result import Attempt
from pytest_commitarena.util.text import count, duration, printable, some, usd


def print_notices(
    config: pytest.Config, console: Console, run: PreparedRun, selected: Sequence[Attempt], spent: float
) -> None:
    """Print what the user should know before the `selected` attempts of a real run. It does so with `-q` too."""
    estimate = run.estimate(selected)
    paragraphs = list(_notices(config, run, estimate))
    if not _fits(run, estimate, spent, estimate.total.typical):
        paragraphs.append(_describe_cap(run, estimate, spent, options.count_workers(config)))
    _print(config, console, paragraphs)


class DryRun:
    """A pytest plugin that prints the notices, and the estimate of cost and time, under pytest's list of items."""

    def __init__(self, console: Console, run: PreparedRun) -> None:
        self._console, self._run = console, run
        self._estimate: RunEstimate | None = None
        self._spent = 0.0

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        run = self._run
        estimate = run.estimate(run.spec.attempts_of([item.nodeid for item in session.items]))
        if run.folder and estimate.paid_attempts:  # The ledger is the folder's longest file.
            try:
                self._spent = Ledger(0, run.folder.ledger_path, repair=False).spent
            except ArenaError as error:
                raise pytest.UsageError(str(error)) from None
        self._estimate = estimate
        _print(session.config, self._console, list(_notices(session.config, run, estimate)))

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if not (estimate := self._estimate):
            return
        terminalreporter.section("dry run: nothing was spent")
        terminalreporter.flush()
        self._console.print(_table(estimate))
        workers = options.count_workers(config)
        paragraphs = [
            _describe_prices(self._run),
            _explain_ranges(estimate),
            _describe_time(estimate, workers),
            _describe_cap(self._run, estimate, self._spent, workers),
        ]
        for paragraph in filter(None, paragraphs):
            self._console.print(f"\n{printable(paragraph)}")


def _print(config: pytest.Config, console: Console, paragraphs: Sequence[str]) -> None:
    if paragraphs:
        reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
        if reporter:
            reporter.flush()
        console.print("".join(f"\n{printable(paragraph)}\n" for paragraph in paragraphs))


def _notices(config: pytest.Config, run: PreparedRun, estimate: RunEstimate) -> Iterator[str]:
    """Yield a paragraph for each way in which the run differs from what the user may expect."""
    settings = run.settings
    if (cap := stored_cap(run.earlier)) is not None:
        if "max_cost" not in settings.given:
            yield f"The run folder keeps its cap of {usd(cap)}. Set `max-cost` to change it."
        elif settings.max_cost != cap:
            source = "`max-cost` in the settings file"
            if config.option.commitarena_max_cost:
                source = f"{options.flag_prefix(config)}max-cost"
            yield f"{source} replaces the run folder's cap of {usd(cap)} with {usd(settings.max_cost)}."
    yield from run.notes
    if changes := run.environment_changes:
        fields = sorted({name for names in changes.values() for name in names})
        yield (
            f"The environment of {count(len(changes), 'task')} ({some(changes)}) differs in {some(fields)} from the "
            "one that this folder's results were scored in. Those results stay. For a fair comparison, use a new `out`."
        )
    if settings.stop_early and settings.baseline:
        yield "`stop-early` has no effect with `baseline`, as stopping a model that got worse would hide the drop."
    elif settings.stop_early:
        from pytest_commitarena.plugin.early_stopping import MIN_TASKS

        if len(run.models) < 2 or len(run.tasks) < MIN_TASKS:
            yield f"`stop-early` has no effect here: it needs at least two models and {MIN_TASKS} tasks."
    kept = defaultdict(list)
    for resolved in run.contestants:
        if resolved.stored_row.note:
            yield resolved.stored_row.note
        if resolved.kept_limits:
            kept[", ".join(resolved.kept_limits)].append(resolved.spec.label)
    for limits, labels in kept.items():
        yield f"The run folder keeps its limits for {some(labels)}: {limits}. Setting another starts a new row."
    yield from _new_rows(run, estimate)


def _new_rows(run: PreparedRun, estimate: RunEstimate) -> Iterator[str]:
    """Yield a paragraph for each contestant whose settings or alias differ from those of its latest stored row."""
    if not (run.folder and run.earlier):
        return
    latest = run.earlier.latest_rows()
    absent = {row.model: row for label, row in latest.items() if label not in estimate.rows}
    for resolved in run.contestants:
        label, changes = resolved.spec.label, resolved.changes
        old, row = latest.get(label), estimate.rows[label]
        if old is None and resolved.endpoint and (old := absent.get(resolved.spec.model)):
            changes = [f"alias from {old.label} to {label}"]
        if not (old and changes and row.attempts):
            continue
        repeats = [
            one
            for one in row.attempts
            if run.folder.is_finished(dataclasses.replace(one, contestant=old.label, harness_hash=old.harness_hash))
        ]
        text = f"{label} starts a new row, as its settings changed: {'; '.join(changes)}. "
        if repeats:
            cost = row.cost(repeats)
            price = f"for {_describe_cost(cost)}" if cost.high else "at no cost"
            yield text + f"That repeats {count(len(repeats), 'finished attempt')}, {price}."
        else:
            yield text + "That repeats no finished attempt."


def _describe_cap(run: PreparedRun, estimate: RunEstimate, spent: float, workers: int) -> str:
    """Return a paragraph on whether the cap covers the estimate, and what to set it to if it does not."""
    if not estimate.paid_attempts:
        return "Nothing here would be paid for."
    cap = f"This shard's {usd(run.cap)} of the cap" if run.settings.shard else f"The cap of {usd(run.cap)}"
    if spent:
        cap += f", of which {usd(spent)} is spent,"
    if _fits(run, estimate, spent, estimate.total.high):
        return f"{cap} covers the whole range."
    enough = round_up((spent + estimate.total.high + estimate.full_reservation) / run.share)
    advice = f"Set `max-cost` to {enough:.2f}".removesuffix(".00")
    if _fits(run, estimate, spent, estimate.total.typical):
        return f"{cap} covers the typical cost. {advice} to cover the whole range."
    bought = estimate.attempts_within(run.cap - spent - estimate.reservation, workers)
    buys = f"It buys about {bought:,}" if bought else "It may buy none"
    return (
        f"{cap} is unlikely to cover this run. {buys} of the {count(estimate.paid_attempts, 'paid attempt')} to make. "
        f"The run should cost {_describe_cost(estimate.total)}, and a call needs {usd(estimate.reservation)} of room "
        f"under the cap. {advice} to cover that range. "
        "With the same `out`, a run that reached the cap goes on from there."
    )


def round_up(amount: float) -> float:
    """Round up to two significant digits, and to whole cents."""
    unit = 10.0 ** max(math.floor(math.log10(max(amount, 0.01))) - 1, -2)
    return round(math.ceil(round(amount / unit, 6)) * unit, 2)


def _fits(run: PreparedRun, estimate: RunEstimate, spent: float, cost: float) -> bool:
    return not estimate.paid_attempts or spent + cost + estimate.reservation <= run.cap


def _describe_cost(cost: Range) -> str:
    return f"about {usd(cost.typical)} ({usd(cost.low)} to {usd(cost.high)})"


def _table(estimate: RunEstimate) -> Table:
    figures = [Column(name, justify="right", no_wrap=True) for name in ("to do", "typical", "range")]
    columns = [Column("contestant", overflow="fold"), *figures, Column("based on", no_wrap=True)]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for label, row in estimate.rows.items():
        table.add_row(printable(label), *_cells(len(row.attempts), row.cost()), row.basis if row.attempts else "")
    attempts = sum(len(row.attempts) for row in estimate.rows.values())
    table.add_row("total", *_cells(attempts, estimate.total), style="bold")
    return table


def _cells(attempts: int, cost: Range) -> list[str]:
    return [f"{attempts:,}", usd(cost.typical), f"{usd(cost.low)} to {usd(cost.high)}" if cost.high else ""]


def _describe_prices(run: PreparedRun) -> str:
    lines = []
    for resolved in run.contestants:
        if resolved.endpoint:
            price, text = resolved.endpoint.price, resolved.stored_row.price
            if price.of(1, 1):
                cached = f"${price.cached * 1e6:g} cached" if price.cached < price.input else "no cached price"
                text = f"${price.input * 1e6:g} in, ${price.output * 1e6:g} out, {cached} ({price.source})"
            lines.append(f"  {resolved.spec.label}: {text}")
    return "\n".join(["Prices for a million tokens:", *lines]) if lines else ""


def _explain_ranges(estimate: RunEstimate) -> str:
    paid = estimate.paid_rows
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


def _describe_time(estimate: RunEstimate, workers: int) -> str:
    timed = [row.is_timed for row in estimate.rows.values() if row.attempts and row.seconds]
    if not timed:
        return ""
    basis = "That is from this folder's results." if all(timed) else "That is a guess until each model has results."
    return (
        f"Time: about {duration(estimate.seconds(workers))} with {count(workers, 'worker')} (`-n`), "
        f"plus building and scoring. {basis}"
    )
