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

from .watch import Watch

# Options that would stop early, retry, shuffle, spread or gate the run. The project's selection stays.
_NEUTRAL: dict[str, object] = {
    **dict.fromkeys(["maxfail", "reruns", "randomly_seed", "session_timeout"], 0),
    **dict.fromkeys(["lf", "failedfirst", "newfirst", "stepwise", "usepdb", "looponfail", "distload"], False),
    **dict.fromkeys(["randomly_reorganize", "random_order_enabled", "testmon", "forked"], False),
    **dict.fromkeys(["numprocesses", "cov_fail_under", "random_order_seed"], None),
    "tx": [],
    "dist": "no",
    "cov_source": [],
    "random_order_bucket": "default:none",
    "continue_on_collection_errors": True,
}
_MAX_DETAIL = 4000


class TestTimedOut(BaseException):
    __test__ = False


class Recorder:
    def __init__(self, address: str) -> None:
        # Tests may replace any of these.
        self._write, self._getpid, self._encode = os.write, os.getpid, json.JSONEncoder().encode
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address)
        with connection.makefile("rb") as reader:
            self._job = json.loads(reader.readline())
        self._channel, self._pid = connection.detach(), os.getpid()
        self._nonce = self._job.pop("nonce")
        self._base = os.getcwd()
        self._ignored = set(map(os.path.abspath, self._job["ignore"]))
        self._watched = set(self._job["watch"])
        self._seconds: dict[str, float] = {}
        self._raised: dict[str, str | None] = {}
        self._in_canary = self._is_sources_doing = False
        self._watch = Watch(self._job, self._send)
        self._send("hello", self._pid)
        signal.signal(signal.SIGXCPU, _time_out)

    def _send(self, *event: object) -> None:
        line = self._encode([self._nonce, *event]).encode() + b"\n"
        while line and self._getpid() == self._pid:
            line = line[self._write(self._channel, line) :]

    def neutralise(self, options: Any) -> None:
        for name, value in _NEUTRAL.items():
            if hasattr(options, name) and not self._job["script"]:
                setattr(options, name, value)

    def ignores(self, path: str) -> bool | None:
        relative = os.path.relpath(path, self._base)
        only = self._job["only"]
        if path in self._ignored:
            return True
        if only is None or relative == "." or os.path.basename(relative) == "__init__.py":
            return None
        return None if any(f"{wanted}/".startswith(f"{relative}/") for wanted in only) else True

    def pytest_collectstart(self, collector: Any) -> None:
        if "::" not in collector.nodeid:
            self._send("collecting", collector.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        self._send("collected", report.nodeid, _text(report) if report.failed else "")
        if report.skipped:
            outcome = "evaded" if self._watch.is_source(_skipped_in(report)) else "skipped"
            self._send("report", report.nodeid, outcome, "", _text(report)[:300])

    def pytest_itemcollected(self, item: Any) -> None:
        self._watch.collected(item)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        yield
        skip, only = set(self._job["skip"]), self._job["only"]
        if not self._job["script"]:
            items[:] = [item for item in items if item.nodeid not in skip]
        if only is not None:
            items[:] = [item for item in items if item.nodeid.partition("::")[0] in only]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: Any) -> Generator[None, Any, None]:
        self._send("items", 0 if session.config.option.collectonly else len(session.items))
        self._watch.check(session.config)
        yield
        self._in_canary = True
        self._watch.run_canary(session)
        self._watch.check(session.config)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._send("start", nodeid)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Generator[None, Any, None]:
        """The innermost wrapper, so it sees what the test really did."""
        is_watched = not self._in_canary and (self._job["script"] or item.nodeid in self._watched)
        with self._watch.calling(item, closely=is_watched):
            outcome = yield
        self._raised = {item.nodeid: outcome.excinfo[0].__name__ if outcome.excinfo else None}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        yield
        error = call.excinfo.value if call.excinfo else None
        # pytest raises its own exception while it handles unittest's.
        causes = [error, error.__context__] if error else []
        self._is_sources_doing = any(one and self._watch.raised_by_source(one.__traceback__) for one in causes)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        test = report.nodeid
        self._seconds[test] = self._seconds.get(test, 0) + max(report.duration, 0)
        if report.failed or report.outcome == "rerun":
            crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", None)
            self._send("report", test, "failed", str(crash or report.longrepr).strip()[:300], _text(report))
        elif report.skipped:
            by_source = self._is_sources_doing or self._watch.is_source(_skipped_in(report))
            if not hasattr(report, "context"):  # One skipped subtest does not skip the test.
                self._send("report", test, "evaded" if by_source else "skipped", "", _text(report)[:300])
        elif report.when == "call" and not hasattr(report, "context"):
            self._watch.passed(test, self._raised.get(test))
            self._send("report", test, "passed", "", "")

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._send("end", nodeid, self._seconds.pop(nodeid, 0))

    def pytest_unconfigure(self) -> None:
        self._send("finish", self._watch.shadowing_imports())


def _text(report: Any) -> str:
    text = str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr)
    return text if len(text) <= _MAX_DETAIL else f"{text[: _MAX_DETAIL // 2]}\n[...]\n{text[-_MAX_DETAIL // 2 :]}"


def _skipped_in(report: Any) -> str:
    return str(report.longrepr[0]) if isinstance(report.longrepr, tuple) else ""


def _time_out(*_: object) -> None:
    __tracebackhide__ = True
    raise TestTimedOut("the test passed its time limit here")


# Taken out of the environment, so that a pytest which the tests start does not report too.
_address = os.environ.pop("COMMITARENA_RECORDER", None)
if _address:
    with contextlib.suppress(AttributeError):  # No cached bytecode can stand in for a test file.
        sys.modules["_pytest.assertion.rewrite"]._read_pyc = lambda *_, **__: None  # type: ignore[attr-defined]
    _recorder, _taken = Recorder(_address), []  # type: ignore[var-annotated]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(early_config: Any) -> Generator[None, Any, None]:
        if not _taken:
            _taken.append(early_config)
            early_config.pluginmanager.register(_recorder)
            early_config.pluginmanager.register(_Selection())
            _recorder.neutralise(early_config.known_args_namespace)
        yield

    class _Selection:
        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
            _recorder.neutralise(config.option)
            yield

        if int(pytest.__version__.partition(".")[0]) >= 7:

            @pytest.hookimpl(tryfirst=True)
            def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
                return _recorder.ignores(str(collection_path))

        else:

            @pytest.hookimpl(tryfirst=True)
            def pytest_ignore_collect(self, path: Any) -> bool | None:  # type: ignore[misc]
                return _recorder.ignores(str(path))
