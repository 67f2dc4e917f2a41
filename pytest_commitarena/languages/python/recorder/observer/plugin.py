"""Take over pytest's run loop for the observer. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import json
import os
from collections.abc import Generator
from typing import Any

import pytest
from _pytest import runner

from ..options import OptionsAndSelection
from .runs import Observer


class PytestObserver(Observer):
    """The observer as a pytest plugin."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        self.observe(session.items)

    def run_once(self, item: Any) -> None:
        # Formatting a traceback takes longer than most tests.
        item.repr_failure = item._repr_failure_py = lambda *_, **__: "failed"
        # With its parent as the next item, only the test's own fixtures are torn down.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)

    def leave(self, item: Any, following: Any) -> None:
        runner.pytest_runtest_teardown(item, following)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        with self.calling():
            yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.when == "call":
            self._current["seconds"] = report.duration
        if report.failed and call.excinfo:
            self.note("failed", call.excinfo.value)
        elif report.when == "call":
            self.note("passed" if report.passed else "skipped")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> Generator[None, Any, None]:
    """Register the observer before any conftest is loaded. A pytest that the tests start is left alone."""
    path = os.environ.pop("COMMITARENA_OBSERVER", None)
    if path:
        others = [name for name in os.environ.pop("PYTEST_PLUGINS", "").split(",") if name not in ("", __name__)]
        if others:
            os.environ["PYTEST_PLUGINS"] = ",".join(others)
        with open(path) as file:
            job = json.load(file)
        early_config.pluginmanager.register(PytestObserver(job))
        OptionsAndSelection(job["only"], job["ignore"], keeps_options=False).register(early_config)
    yield
