"""Keep the controller's memory small in a long run."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Generator
from typing import Any

import pytest

from pytest_commitarena.plugin import internals


class ReportPruner:
    """A pytest plugin that frees the reports of finished items.

    pytest and pytest-html keep three reports for every item. Once they are written out, only the one that the summary
    counts is needed.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._unfinished: dict[str, list[Any]] = defaultdict(list)

    def pytest_sessionstart(self) -> None:
        """Find pytest-html's plugin objects."""
        self._html_plugins = internals.html_report_plugins(self._config)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        """After an item's teardown, drop its reports where possible, and shrink those that stay."""
        yield
        self._unfinished[report.nodeid].append(report)
        if report.when != "teardown":
            return
        for html_plugin in self._html_plugins:
            internals.forget_html_reports(html_plugin, report.nodeid)
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self._config.option.durations is None:
            internals.forget_uncounted_reports(terminal)
        for kept in self._unfinished.pop(report.nodeid):
            kept.keywords, kept.user_properties = {}, []
            if isinstance(kept.longrepr, str):
                kept.longrepr = sys.intern(kept.longrepr)
            kept.__dict__ = {sys.intern(name): value for name, value in vars(kept).items()}
