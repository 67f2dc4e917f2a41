"""A line for each attempt as it ends and, on a terminal, a live one with the spend and the time left."""

from __future__ import annotations

import logging
import os
import sys
import time
from collections.abc import Collection, Generator, Sequence
from contextlib import suppress
from typing import Any

import pytest
from rich.console import Console
from rich.live import Live
from rich.text import Text

from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.plugin.items import PREFIX
from pytest_commitarena.util import terminal
from pytest_commitarena.util.text import duration, printable, usd

_STYLES = {"pass": "green", "skipped": "yellow", "error": "yellow", "rerun": "yellow"}


def open_console(config: pytest.Config) -> Console:
    """On a copy of standard output, which pytest's capturing of an item leaves alone."""
    file = sys.stdout
    with suppress(OSError, ValueError, AttributeError):
        file = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=sys.stdout.encoding, errors="replace")
        config.add_cleanup(file.close)
    return terminal.console(file, color={"yes": True, "no": False}.get(getattr(config.option, "color", "")))


class _Notices(logging.Handler):
    """Prints what the controller has to say while attempts run, such as that a call has stalled."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(Text(printable(record.getMessage()), "yellow"), soft_wrap=True)


class Progress:
    """With -q or -v, pytest's own progress is shown instead."""

    def __init__(self, config: pytest.Config, ledger: Ledger, replayed: Collection[str]) -> None:
        self._config, self._ledger = config, ledger
        self._is_on = config.get_verbosity() == 0
        self._console = open_console(config)
        self._replayed = {PREFIX + name for name in replayed}
        self._total = self._fresh = self._done = self._done_fresh = 0
        self._started = time.monotonic()
        self._errors_shown: dict[str, str] = {}

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._expect([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._expect(ids)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        reporter: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        self._is_on = self._is_on and reporter is not None
        if self._is_on:
            reporter.showfspath, reporter._show_progress_info = False, False
        self._live = Live(
            console=self._console,
            get_renderable=self._status,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=1,
        )
        notices, handler = logging.getLogger("pytest_commitarena.notices"), _Notices(self._console)
        notices.addHandler(handler)
        try:
            return (yield)
        finally:
            notices.removeHandler(handler)
            self._live.stop()

    def pytest_runtest_logstart(self) -> None:
        if self._is_on and self._console.is_terminal:
            self._live.start(refresh=True)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> Generator[None, Any, Any]:
        category, letter, word = yield
        if report.outcome == "rerun":
            category, letter, word = "rerun", "R", "RERUN"
        return category, "" if self._is_on else letter, word

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "teardown" or (report.when == "setup" and report.passed):
            return
        facts: dict[str, Any] = dict(report.user_properties)
        verdict = str(facts.get("verdict", "error" if report.failed else report.outcome))
        if verdict == "error":
            first = self._errors_shown.setdefault(str(report.longrepr), report.nodeid)
            if first != report.nodeid and not getattr(self._config.option, "xmlpath", None):
                report.longrepr = f"error: as for {first.removeprefix(PREFIX)}"
        self._done += verdict != "rerun"
        if report.nodeid in self._replayed:
            return
        self._done_fresh += verdict != "rerun"
        if self._is_on:
            line = Text.assemble(
                f"[{self._done:>{len(str(self._total))}}/{self._total}] ",
                (f"{verdict:<5} ", _STYLES.get(verdict, "red")),
            )
            line.append(printable(report.nodeid.removeprefix(PREFIX)))
            if facts.get("steps"):
                line.append(f"  {usd(facts['cost_usd'])}, {duration(facts['wall_time_s'])}", "dim")
            if not self._console.is_terminal:
                line.append(f"  ({self._status().plain})")
            sys.stdout.flush()
            self._console.print(line, soft_wrap=True)

    def _expect(self, ids: Sequence[str]) -> None:
        self._total, self._fresh = len(ids), len(set(ids) - self._replayed)

    def _status(self) -> Text:
        left = self._fresh - self._done_fresh
        parts = [f"{self._done} of {self._total} done"] * self._console.is_terminal
        parts.append(f"{usd(self._ledger.spent)} of {usd(self._ledger.cap)} spent")
        if self._done_fresh and left > 0:
            parts.append(f"about {duration((time.monotonic() - self._started) / self._done_fresh * left)} left")
        return Text(", ".join(parts), "bold")
