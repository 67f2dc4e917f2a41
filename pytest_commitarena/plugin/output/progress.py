"""Show a run's progress: a line for each attempt and, on a terminal, a live one with spending and time left."""

from __future__ import annotations

import logging
import os
import sys
import time
from collections.abc import Collection, Generator
from contextlib import suppress
from typing import Any

import pytest
from rich.console import Console
from rich.live import Live
from rich.text import Text

from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.plugin import internals
from pytest_commitarena.plugin.items import NODE_ID_PREFIX, counterexamples_of, is_left_out
from pytest_commitarena.report.analysis.attempts import DOUBTED
from pytest_commitarena.runs.result import Attempt
from pytest_commitarena.util import terminal
from pytest_commitarena.util.text import duration, printable, usd

_STYLES = {"pass": "green", "skipped": "yellow", "error": "yellow", "rerun": "yellow"}


def open_console(config: pytest.Config) -> Console:
    """Return a console on a copy of standard output, which pytest does not capture while an item runs."""
    file = sys.stdout
    with suppress(OSError, ValueError, AttributeError):
        file = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding=sys.stdout.encoding, errors="replace")
        config.add_cleanup(file.close)
    return terminal.console(file, color={"yes": True, "no": False}.get(getattr(config.option, "color", "")))


class _NoticePrinter(logging.Handler):
    """A logging handler that prints the controller's notices while attempts run, such as that a call has stalled."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(Text(printable(record.getMessage()), "yellow"), soft_wrap=True)


class RunProgress:
    """A pytest plugin that prints a line for each attempt as it ends, and a live status line.

    With -q or -v, pytest's own progress is shown instead.
    """

    def __init__(self, config: pytest.Config, console: Console, ledger: Ledger) -> None:
        self._config, self._console, self._ledger = config, console, ledger
        self._is_on = config.get_verbosity() == 0
        self._replayed: set[str] = set()
        self._total = self._done = 0
        self._total_new = self._done_new = 0  # Without those that are only replayed.
        self._started = time.monotonic()
        self._errors_shown: dict[str, str] = {}

    def expect(self, total: int, replayed: Collection[Attempt]) -> None:
        """Set how many attempts are selected, and which of them are only replayed."""
        self._replayed = {NODE_ID_PREFIX + attempt.name for attempt in replayed}
        self._total, self._total_new = total, total - len(replayed)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """While attempts run, hide pytest's own progress and print the controller's notices."""
        reporter: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        self._is_on = self._is_on and reporter is not None
        if self._is_on:
            internals.hide_progress(reporter)
        self._live = Live(
            console=self._console,
            get_renderable=self._status,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=1,
        )
        notices, handler = logging.getLogger("pytest_commitarena.notices"), _NoticePrinter(self._console)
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
        """Hide pytest's letter for each item. Name a pass with a counterexample, and a move to another worker."""
        category, letter, word = yield
        if report.outcome == "rerun":
            category, letter, word = "rerun", "R", "RERUN"
        elif category == "passed" and counterexamples_of(report):
            word = f"PASSED ({DOUBTED})"
        return category, "" if self._is_on else letter, word

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Count an attempt that has ended, and print its line unless it was only replayed or left out."""
        if report.when == "teardown" or (report.when == "setup" and report.passed):
            return
        properties: dict[str, Any] = dict(report.user_properties)
        verdict = str(properties.get("verdict", "error" if report.failed else report.outcome))
        if verdict == "error":
            self._shorten_repeated_error(report)
        is_new = report.nodeid not in self._replayed
        if is_left_out(report):
            is_new, self._total_new = False, self._total_new - 1
        if verdict != "rerun":
            self._done += 1
            if is_new:
                self._done_new += 1
        if is_new and self._is_on:
            self._print_line(report.nodeid, verdict, properties)

    def _shorten_repeated_error(self, report: pytest.TestReport) -> None:
        """Replace an error's text by a pointer to the first attempt that had it, unless JUnit XML is written."""
        first = self._errors_shown.setdefault(str(report.longrepr), report.nodeid)
        if first != report.nodeid and not getattr(self._config.option, "xmlpath", None):
            report.longrepr = f"error: as for {first.removeprefix(NODE_ID_PREFIX)}"

    def _print_line(self, nodeid: str, verdict: str, properties: dict[str, Any]) -> None:
        line = Text.assemble(
            f"[{self._done:>{len(str(self._total))}}/{self._total}] ",
            (f"{verdict:<5} ", _STYLES.get(verdict, "red")),
        )
        line.append(printable(nodeid.removeprefix(NODE_ID_PREFIX)))
        if status := properties.get("confirmation"):
            line.append(f"  {status}", "yellow" if status == DOUBTED else "dim")
        if properties.get("steps"):
            line.append(f"  {usd(properties['cost_usd'])}, {duration(properties['wall_time_s'])}", "dim")
        if not self._console.is_terminal:
            line.append(f"  ({self._status().plain})")
        sys.stdout.flush()
        self._console.print(line, soft_wrap=True)

    def _status(self) -> Text:
        left = self._total_new - self._done_new
        parts = []
        if self._console.is_terminal:
            parts.append(f"{self._done} of {self._total} done")
        parts.append(f"{usd(self._ledger.spent)} of {usd(self._ledger.cap)} spent")
        if self._done_new and left > 0:
            parts.append(f"about {duration((time.monotonic() - self._started) / self._done_new * left)} left")
        return Text(", ".join(parts), "bold")
