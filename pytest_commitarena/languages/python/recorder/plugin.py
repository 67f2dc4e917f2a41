"""Report each outcome to the supervisor, from pytest's own hooks. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Generator
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from .options import OptionsAndSelection
from .reporting import Reporter, connect, shortened


class Canary(pytest.Item):
    """A test that always fails. If it is reported as passed, something forges the reports."""

    def runtest(self) -> None:
        raise AssertionError("this test must fail")

    def repr_failure(self, *_: object, **__: object) -> str:
        return "failed"  # A traceback through pytest's own source takes longer to format than a small suite to run.


class Recorder:
    """The pytest plugin that sends each collection result, outcome and finding to the supervisor."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._job, self._detector = reporter, reporter.job, reporter.detector
        self._send, self._report = reporter.send, reporter.report
        self.selection = OptionsAndSelection(self._job["only"], self._job["ignore"], keeps_options=self._job["script"])
        self._seconds: dict[str, float] = {}
        self._raised: dict[str, str | None] = {}
        self._items_by_id: dict[str, list[Any]] = {}
        self._ending = ""
        """The class or file whose last test is running, and whose fixtures that test's teardown therefore ends."""
        self._in_canary = self._raised_by_source = False
        self._detector.remember_framework()

    def pytest_collectstart(self, collector: Any) -> None:
        if "::" not in collector.nodeid:
            self._send("collecting", collector.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        """Report that a node was collected, with its error, or that it was skipped as a whole."""
        self._send("collected", report.nodeid, _report_text(report) if report.failed else "")
        if report.skipped:
            outcome = "evaded" if self._detector.is_source(_skipped_in(report)) else "skipped"
            self._report(report.nodeid, outcome, "", _report_text(report)[:1000])

    def pytest_itemcollected(self, item: Any) -> None:
        """Check a collected test for tampering, and note its place among those that have its id."""
        self._items_by_id.setdefault(item.nodeid, []).append(item)
        self._detector.remember_test(id(item), _code_of(item))
        self._detector.check_module(getattr(item, "module", None) if isinstance(item, pytest.Function) else None)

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
        self._check_pytest(session.config)
        yield
        self._in_canary = True
        with contextlib.suppress(Exception):  # A plugin that trips over it has not made it pass.
            make = getattr(Canary, "from_parent", None)
            item = make(session, name="test_page") if make else Canary("test_page", session)
            if any(report.when == "call" and report.passed for report in runtestprotocol(item, log=False)):
                self._detector.report_canary()
        self._check_pytest(session.config)

    def _check_pytest(self, config: Any) -> None:
        self._detector.check_framework()
        self._detector.check_plugins(config.pluginmanager)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> Generator[None, Any, None]:
        """Number a test whose id others have too."""
        alike = [id(other) for other in self._items_by_id.get(item.nodeid, ())]
        if len(alike) > 1 and id(item) in alike:
            self._reporter.numbered_ids[item.nodeid] = f"{item.nodeid}#{alike.index(id(item)) + 1}"
        self._ending = "" if nextitem and nextitem.parent is item.parent else item.parent.nodeid
        yield

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._send("start", nodeid)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Generator[None, Any, None]:
        """Watch a test's call and note what it raised. As the innermost wrapper, it sees what the test really did."""
        if self._in_canary:
            yield
            return
        self._reporter.send_from_this_process()  # pytest-forked runs each test in a child, while the parent waits.
        with self._detector.watching_call(item.nodeid, id(item), _code_of(item), is_replaced="runtest" in vars(item)):
            outcome = yield
        if self._detector.is_watched(item.nodeid):
            self._detector.check_plugins(item.config.pluginmanager)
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
            self._report(test, "failed", str(crash or report.longrepr).strip(), _report_text(report))
            if report.when == "teardown" and self._ending:  # That test may fail with the human fix too, and hide this.
                self._send("error", _report_text(report), f"the teardown of {self._ending}")
        elif report.skipped:
            by_source = self._raised_by_source or self._detector.is_source(_skipped_in(report))
            if not hasattr(report, "context"):  # One skipped subtest does not skip the test.
                self._report(test, "evaded" if by_source else "skipped", "", _report_text(report)[:1000])
        elif report.passed and report.when == "call" and not hasattr(report, "context"):
            self._detector.check_pass(test, self._raised.get(test))
            self._report(test, "passed")

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._send("end", nodeid, self._seconds.pop(nodeid, 0))

    def pytest_internalerror(self, excrepr: object) -> None:
        self._send("error", shortened(str(excrepr)))

    def pytest_unconfigure(self) -> None:
        self._send("finish", self._detector.shadowing_imports(), True)


def _code_of(item: Any) -> Any:
    """Return the code object of a test function, or None for another kind of item."""
    return getattr(getattr(item, "obj", None), "__code__", None) if isinstance(item, pytest.Function) else None


def _report_text(report: Any) -> str:
    """Return a report's traceback or reason for skipping, with the middle cut out if it is long."""
    return shortened(str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr))


def _skipped_in(report: Any) -> str:
    """Return the file in which the skip was raised, or "" if the report does not say."""
    return str(report.longrepr[0]) if isinstance(report.longrepr, tuple) else ""


_reporter = connect()
if _reporter:
    with contextlib.suppress(AttributeError):  # No cached bytecode can stand in for a test file.
        sys.modules["_pytest.assertion.rewrite"]._read_pyc = lambda *_, **__: None  # type: ignore[attr-defined]
    _recorder, _configs = Recorder(_reporter), []  # type: ignore[var-annotated]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(early_config: Any) -> Generator[None, Any, None]:
        """Register the recorder before any conftest is loaded, but only with this process's first pytest run."""
        if not _configs:
            _configs.append(early_config)
            early_config.pluginmanager.register(_recorder)
            _recorder.selection.register(early_config)
        yield
