"""The test process's end of the socket to the supervisor. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import functools
import json
import os
import signal
import socket
import sys
import traceback
from typing import Any

from .watch import TamperingDetector

_MAX_DETAIL = 4000


class TestTimedOut(BaseException):
    """Raised inside a test that has passed its time limit, so that the traceback shows where it was."""

    __test__ = False


class Reporter:
    """Gets the job from the supervisor, and sends it events. Each has a method `on_EVENT` in its `Session`."""

    def __init__(self, address: str) -> None:
        # Tests may replace any of these.
        self._write, self._getpid, self._encode = os.write, os.getpid, json.JSONEncoder().encode
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address)
        with connection.makefile("rb") as reader:
            self.job: dict[str, Any] = json.loads(reader.readline())
        self._channel, self._pid = connection.detach(), os.getpid()
        self._nonce = self.job.pop("nonce")
        self.numbered_ids: dict[str, str] = {}
        """For a running test whose id others have too, its own id, as `scoring/outcomes.py` gives it."""
        self.detector = TamperingDetector(self.job, self.send)
        self.send("hello", self._pid)
        signal.signal(signal.SIGXCPU, _raise_timeout)
        sys.excepthook = self._report_uncaught

    def send(self, *event: object) -> None:
        """Write one event to the supervisor as a line of JSON. A process that a test forks sends nothing."""
        line = self._encode([self._nonce, *event]).encode() + b"\n"
        while line and self._getpid() == self._pid:
            line = line[self._write(self._channel, line) :]

    def report(self, test: str, outcome: str, error: str = "", detail: str = "") -> None:
        for name in filter(None, [test, self.numbered_ids.get(test)]):
            self.send("report", name, outcome, error[:1000], shortened(detail))

    def send_from_this_process(self) -> None:
        self._pid = self._getpid()

    def _report_uncaught(self, *error: Any) -> None:
        self.send("error", shortened("".join(traceback.format_exception(*error))))
        sys.__excepthook__(*error)


@functools.lru_cache(maxsize=None)
def connect() -> Reporter | None:
    """Return this process's one reporter, or None if no supervisor listens."""
    # Taken out of the environment, so that a process which the tests start does not report too.
    address = os.environ.pop("COMMITARENA_RECORDER", None)
    return Reporter(address) if address else None


def shortened(text: str) -> str:
    return text if len(text) <= _MAX_DETAIL else f"{text[: _MAX_DETAIL // 2]}\n[...]\n{text[-_MAX_DETAIL // 2 :]}"


def _raise_timeout(*_: object) -> None:
    """Raise `TestTimedOut` in the running test. This handles the supervisor's signal."""
    __tracebackhide__ = True
    raise TestTimedOut("the test passed its time limit here")
