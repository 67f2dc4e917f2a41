"""Report each outcome to the supervisor, from pytest's own hooks. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import sys
from collections.abc import Generator
from typing import Any

import pytest

from .options import OptionsAndSelection
from .watch import TamperingDetector

_MAX_DETAIL = 4000


class TestTimedOut(BaseException):
    """Raised inside a test that has passed its time limit, so that the traceback shows where it was."""

    __test__ = False


class Recorder:
    """The pytest plugin that sends each collection result, outcome and finding to the supervisor's socket."""

    def __init__(self, address: str) -> None:
        # Tests may replace any of these.
        self._write, self._getpid, self._encode = os.write, os.getpid, json.JSONEncoder().encode
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address)
        with connection.makefile("rb") as reader:
            self._job = json.loads(reader.readline())
        self._channel, self._pid = connection.detach(), os.getpid()
        self._nonce = self._job.pop("nonce")
        self.selection = OptionsAndSelection(self._job["only"], self._job["ignore"], keeps_options=self._job["script"])
        self._watched = set(self._job["watch"])
        self._seconds: dict[str, float] = {}
        self._raised: dict[str, str | None] = {}
        self._items_by_id: dict[str, list[Any]] = {}
        self._numbered_ids: dict[str, str] = {}
        self._in_canary = self._raised_by_source = False
        self._detector = TamperingDetector(self._job, self._send)
        self._send("hello", self._pid)
        signal.signal(signal.SIGXCPU, _raise_timeout)

    def _send(self, *event: object) -> None:
        """Write one event to the supervisor as a line of JSON. A process that a test forks sends nothing."""
        line = self._encode([self._nonce, *event]).encode() + b"\n"
        while line and self._getpid() == self._pid:
            line = line[self._write(self._channel, line) :]

    def pytest_collectstart(self, collector: Any) -> None:
        if "::" not in collector.nodeid:
            self._send("collecting", collector.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        """Report that a node was collected, with its error, or that it was skipped as a whole."""
        self._send("collected", report.nodeid, _report_text(report) if report.failed else "")
        if report.skipped:
            outcome = "evaded" if self._detector.is_source(_skipped_in(report)) else "skipped"
            self._send("report", report.nodeid, outcome, "", _report_text(report)[:1000])

    def pytest_itemcollected(self, item: Any) -> None:
        """Check a collected test for tampering, and note its place among those that have its id."""
        self._items_by_id.setdefault(item.nodeid, []).append(item)
        self._detector.check_collected(item)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        """Drop the tests that the job skips or does not ask for."""
        yield
        skip, only = set(self._job["skip"]), self._job["only"]
        if not self._job["script"]:
            items[:] = [item for item in items if item.nodeid not in skip]
        if only is not None:
            items[:] = [item for item in items if item.nodeid.partition("::")[0] in only]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: Any) -> Generator[None, Any, None]:
        """Report the number of tests, check pytest before and after them, and run the canary test last."""
        self._send("items", 0 if session.config.option.collectonly else len(session.items))
        self._detector.check_framework(session.config)
        yield
        self._in_canary = True
        self._detector.run_canary(session)
        self._detector.check_framework(session.config)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        """Number a test whose id others have too, as `scoring/outcomes.py` does for other languages."""
        alike = [id(other) for other in self._items_by_id.get(item.nodeid, ())]
        if len(alike) > 1 and id(item) in alike:
            self._numbered_ids[item.nodeid] = f"{item.nodeid}#{alike.index(id(item)) + 1}"
        yield

    def _report(self, test: str, outcome: str, error: str, detail: str) -> None:
        self._send("report", test, outcome, error, detail)
        if test in self._numbered_ids:
            self._send("report", self._numbered_ids[test], outcome, error, detail)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._send("start", nodeid)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Generator[None, Any, None]:
        """Watch a test's call and note what it raised. As the innermost wrapper, it sees what the test really did."""
        self._pid = self._getpid()  # pytest-forked runs each test in a child, while the parent waits.
        is_watched = not self._in_canary and (self._job["script"] or item.nodeid in self._watched)
        with self._detector.watching_call(item, closely=is_watched):
            outcome = yield
        self._raised = {item.nodeid: outcome.excinfo[0].__name__ if outcome.excinfo else None}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        """Note whether the project's source, rather than the test, raised this phase's exception."""
        yield
        error = call.excinfo.value if call.excinfo else None
        # pytest raises its own exception while it handles unittest's.
        causes = [error, error.__context__] if error else []
        self._raised_by_source = any(one and self._detector.raised_by_source(one.__traceback__) for one in causes)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        test = report.nodeid
        self._seconds[test] = self._seconds.get(test, 0) + max(report.duration, 0)
        if report.failed:  # A try that a plugin will repeat has an outcome of its own, such as "rerun".
            crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", None)
            self._report(test, "failed", str(crash or report.longrepr).strip()[:1000], _report_text(report))
        elif report.skipped:
            by_source = self._raised_by_source or self._detector.is_source(_skipped_in(report))
            if not hasattr(report, "context"):  # One skipped subtest does not skip the test.
                self._report(test, "evaded" if by_source else "skipped", "", _report_text(report)[:1000])
        elif report.passed and report.when == "call" and not hasattr(report, "context"):
            self._detector.check_pass(test, self._raised.get(test))
            self._report(test, "passed", "", "")

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._send("end", nodeid, self._seconds.pop(nodeid, 0))

    def pytest_unconfigure(self) -> None:
        self._send("finish", self._detector.shadowing_imports())


def _report_text(report: Any) -> str:
    """Return a report's traceback or reason for skipping, with the middle cut out if it is long."""
    text = str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr)
    return text if len(text) <= _MAX_DETAIL else f"{text[: _MAX_DETAIL // 2]}\n[...]\n{text[-_MAX_DETAIL // 2 :]}"


def _skipped_in(report: Any) -> str:
    """Return the file in which the skip was raised, or "" if the report does not say."""
    return str(report.longrepr[0]) if isinstance(report.longrepr, tuple) else ""


def _raise_timeout(*_: object) -> None:
    """Raise `TestTimedOut` in the running test. This handles the supervisor's signal."""
    __tracebackhide__ = True
    raise TestTimedOut("the test passed its time limit here")


# Taken out of the environment, so that a pytest which the tests start does not report too.
_address = os.environ.pop("COMMITARENA_RECORDER", None)
if _address:
    with contextlib.suppress(AttributeError):  # No cached bytecode can stand in for a test file.
        sys.modules["_pytest.assertion.rewrite"]._read_pyc = lambda *_, **__: None  # type: ignore[attr-defined]
    _recorder, _configs = Recorder(_address), []  # type: ignore[var-annotated]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(early_config: Any) -> Generator[None, Any, None]:
        """Register the recorder before any conftest is loaded, but only with this process's first pytest run."""
        if not _configs:
            _configs.append(early_config)
            early_config.pluginmanager.register(_recorder)
            _recorder.selection.register(early_config)
        yield
