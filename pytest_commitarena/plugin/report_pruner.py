"""pytest and pytest-html keep three reports for every item. Once they are written out, only the summary's is needed."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Generator
from typing import Any

import pytest


class ReportPruner:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._open: dict[str, list[Any]] = defaultdict(list)

    def pytest_sessionstart(self) -> None:
        plugins = self._config.pluginmanager.get_plugins()
        self._pages = [plugin for plugin in plugins if type(plugin).__module__.startswith("pytest_html.")]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        yield
        self._open[report.nodeid].append(report)
        if report.when != "teardown":
            return
        for page in self._pages:
            getattr(page, "_reports", {}).pop(report.nodeid, None)
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self._config.option.durations is None:
            terminal.stats.get("", []).clear()
        for kept in self._open.pop(report.nodeid):
            kept.keywords, kept.user_properties = {}, []
            if isinstance(kept.longrepr, str):
                kept.longrepr = sys.intern(kept.longrepr)
            kept.__dict__ = {sys.intern(name): value for name, value in vars(kept).items()}
