"""Tell the user, before anything is spent, what will be paid for again and whether the cap is too low."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import pytest

from pytest_commitarena.plugin.cap_advice import cap_warning, count_workers, describe_cost, forecast_for_items
from pytest_commitarena.plugin.preparation import PreparedRun
from pytest_commitarena.plugin.progress import open_console
from pytest_commitarena.util.text import count, printable


class StartNotices:
    """A pytest plugin that prints what the user should know before anything is spent.

    It prints once, when collection has shown which attempts are selected. It does so with `-q` too.
    """

    def __init__(self, config: pytest.Config, prepared: PreparedRun) -> None:
        self._config, self._prepared = config, prepared
        self._console = open_console(config)
        self._is_done = False

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Print the notices in a run without workers."""
        self._print_once([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        """Print the notices when the first worker has collected its items."""
        self._print_once(ids)

    def _print_once(self, ids: Sequence[str]) -> None:
        """Print the notices for the items with these node ids, unless they have been printed."""
        if self._is_done:
            return
        self._is_done = True
        paragraphs = [*self._prepared.notices, *self._cost_notices(ids)]
        if not paragraphs:
            return
        reporter: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        if reporter:
            reporter.flush()
        self._console.print("".join(f"\n{printable(paragraph)}\n" for paragraph in paragraphs))

    def _cost_notices(self, ids: Sequence[str]) -> Iterator[str]:
        """Yield a paragraph for each contestant that starts a new row, and one if the cap is too low."""
        prepared = self._prepared
        is_paid = any(resolved.endpoint and resolved.endpoint.price.of(1, 1) for resolved in prepared.contestants)
        checks_cap = is_paid and not prepared.plan.settings.dry_run  # A dry run does that under its table.
        if not (checks_cap or prepared.replaced_rows):
            return
        forecast = forecast_for_items(prepared, ids)
        for old in prepared.replaced_rows:
            row = forecast.rows[old.contestant]
            if not row.attempts:
                continue
            repeats = [one for one in row.attempts if (one.task_id, one.number) in old.finished]
            text = f"{old.contestant} starts a new row, as its settings changed: {'; '.join(old.changes)}. "
            if not repeats:
                yield text + "That repeats no finished attempt."
                continue
            cost = row.cost_of(repeats)
            price = f"for {describe_cost(cost)}" if cost.high else "at no cost"
            yield text + f"That repeats {count(len(repeats), 'finished attempt')}, {price}."
        if checks_cap and (warning := cap_warning(prepared, forecast, count_workers(self._config))):
            yield warning
