"""The supervisor for Python: run the suite, outlive whatever it does, and print the outcomes as one JSON document.

A test that hangs or takes its process down is marked, and the command is started again for the rest. So it is if
a plugin ends the session early.
"""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import signal
import socket
import sys
import tempfile
import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_commitarena.scoring.supervisor import process, tampering
else:  # This file is run as a script, by an isolated interpreter that has only the standard library on its path.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    from commitarena_recorder import process, tampering

_BEST_TO_WORST = ["passed", "skipped", "evaded", "failed", "crashed", "timeout"]
_BATCH_S = 0.02  # Waking for each event would take processor time from the tests.
_BACKLOG_BYTES = 1 << 13  # A read larger than this means that more is waiting, so there is no pause after it.
_SHORTEST_START_S = 120.0
_PASSED_FAILED_OR_EMPTY = (0, 1, 5)
_RUNNER = "the test runner"
"""The key of an error outside any test, file or step."""
_MAX_DETAILS, _MAX_LINE = 200, 8 << 20


class Record:
    """The results of the suite so far, over all test processes. Its public fields are those of `SuiteRun`."""

    def __init__(self, job: dict[str, Any]) -> None:
        self._watched = set(job["watch"])
        self.outcomes: dict[str, str] = {}
        self.details: dict[str, str] = {}
        self.errors: dict[str, str] = {}
        self.seconds: dict[str, float] = {}
        self.broken: dict[str, str] = {}
        self.tampering: dict[str, str] = {}
        self.possible_tampering: dict[str, str] = {}
        self.shadowing_imports: list[str] = []
        self.ended = "complete"

    def note(self, test: str, outcome: str, error: str = "", detail: str = "") -> None:
        """Record an outcome for `test`. If it is reported more than once, the worst outcome wins."""
        self.outcomes[test] = max(outcome, self.outcomes.get(test, "passed"), key=_BEST_TO_WORST.index)
        if error:
            self.errors.setdefault(test, error)
        if detail and (len(self.details) < _MAX_DETAILS or test in self._watched):
            self.details.setdefault(test, detail)


class Session:
    """The state of one test process, kept up to date from the events that it sends."""

    def __init__(self, record: Record, job: dict[str, Any]) -> None:
        self._record, self._limit = record, job["test_timeout"]
        self._is_own_command: bool = job["own_command"]
        self.nonce = os.urandom(16).hex()
        self._splitter = process.LineSplitter(_MAX_LINE)
        self._since = time.monotonic()
        self._passed = self._is_leaving = False
        self._tests_left = 0
        self.test: str | None = None
        self.collecting: list[str] = []
        self.started = self.finished = self.interrupted = False
        self.pid = 0

    @property
    def importing(self) -> str | None:
        return self.collecting[-1] if self.collecting and self.collecting[-1].endswith(".py") else None

    @property
    def left_between_tests(self) -> bool:
        """Whether pytest ended in good order, with no test running."""
        return self._is_leaving and self.started and self.test is None

    @property
    def deadline(self) -> float:
        """The time, on the monotonic clock, by which the next event is due."""
        if self._is_leaving:  # A thread that never ends keeps the process alive.
            return self._since + 10 * process.GRACE_S
        if self._is_own_command and not (self.started or self.importing):  # It may be migrating a database.
            return math.inf
        if self.test is None:
            return float(self._since + max(3 * self._limit, 10 if self.importing else _SHORTEST_START_S))
        return float(self._since + self._limit + (process.GRACE_S if self.interrupted else 0))

    def feed(self, data: bytes) -> None:
        """Parse the events in `data`, and call the `on_` method of each. A line without our nonce is a finding."""
        for line in self._splitter.feed(data):
            try:
                nonce, event, *arguments = json.loads(line)
                if nonce != self.nonce:
                    raise ValueError
                getattr(self, "on_" + event)(*arguments)
            except (ValueError, TypeError, AttributeError, IndexError, RecursionError):
                self._record.possible_tampering[tampering.CHANNEL] = "something else wrote to the recorder's channel"

    def on_hello(self, pid: int) -> None:
        self.pid = pid

    def on_collecting(self, node: str) -> None:
        self.collecting.append(node)
        self._since = time.monotonic()

    def on_collected(self, node: str, error: str) -> None:
        self.collecting = [other for other in self.collecting if other != node]
        if error:
            self._record.broken[node] = error

    def on_error(self, text: str, key: str = _RUNNER) -> None:
        self._record.broken.setdefault(key, text)

    def on_items(self, count: int) -> None:
        self.started, self.finished, self.collecting = True, False, []
        self._since = time.monotonic()
        self._tests_left = count

    def on_start(self, test: str) -> None:
        self.test, self._since = test, time.monotonic()
        self.interrupted = self._passed = False

    def on_report(self, test: str, outcome: str, error: str, detail: str) -> None:
        """Record the outcome of a test's set-up, call or teardown. A pass is held back until the test ends."""
        if outcome == "passed" and test == self.test:
            self._passed = True  # It counts once the teardown has passed too.
        else:
            self._record.note(test, outcome, error, detail)

    def on_end(self, test: str, seconds: float) -> None:
        if self._passed and test == self.test:
            self._record.note(test, "passed")
        self._record.seconds[test] = round(seconds, 3)
        self.test, self._since = None, time.monotonic()
        self._tests_left -= 1

    def on_finding(self, key: str, evidence: str, certain: bool) -> None:
        (self._record.tampering if certain else self._record.possible_tampering).setdefault(key, evidence)

    def on_finish(self, shadowing_imports: list[str], is_leaving: bool) -> None:
        self._record.shadowing_imports = shadowing_imports
        self.finished = self.test is None and self.started and self._tests_left <= 0
        self._since = time.monotonic()
        self._is_leaving = is_leaving


class PythonSupervisor(process.Supervisor):
    """Runs the command until every test has an outcome, and starts it again after a test that hangs or crashes."""

    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__(job["suite_timeout"], job["protected"])
        self._job = job
        self._record = Record(job)
        self._sessions: list[Session] = []
        """The processes of the current command that report. A plain pytest has only one."""
        self._stops = 0
        """How many hangs and crashes there have been."""

    def run(self) -> dict[str, Any]:
        """Run the suite, and return the fields of a `SuiteRun`."""
        record, job = self._record, self._job
        while True:
            known = len(record.outcomes)
            if self._run_once() == process.OUT_OF_TIME:
                record.ended = "time"
            if job["own_command"]:  # It may also start Python for other things.
                self._sessions = [session for session in self._sessions if session.started or session.importing]
            unfinished = [session for session in self._sessions if not session.finished]
            culprits = [session for session in unfinished if self._mark_culprit(session)]
            if record.ended == "time" or (not unfinished and (job["script"] or self._sessions)):
                break
            left_early = not job["script"] and any(session.left_between_tests for session in unfinished)
            if left_early and len(record.outcomes) > known:
                continue
            if not any(session.interrupted for session in unfinished):  # A hang was counted when it was interrupted.
                self._stops += 1
            if job["script"] or not culprits or self._stops > job["max_stops"]:
                record.ended = "stopped" if culprits or record.outcomes else "not started"
                if record.outcomes and not (culprits or job["script"]):
                    record.broken.setdefault(_RUNNER, "it hung, or ended the test process, outside any test")
                break
        is_pytest = not (job["script"] or job["own_command"])
        if is_pytest and record.ended == "complete" and self.exit_code not in _PASSED_FAILED_OR_EMPTY:
            record.broken.setdefault(_RUNNER, self.output[-4000:])
        record.possible_tampering.update(self.changed_files())
        fields = {name: value for name, value in vars(record).items() if not name.startswith("_")}
        return {**fields, "output": self.output, "exit_code": self.exit_code}

    def has_stalled(self) -> bool:
        """Return whether the command must be killed. A late test is interrupted first, and gets a moment to stop."""
        now = time.monotonic()
        for session in self._sessions if self._job["script"] else self._sessions[-1:]:
            if now > session.deadline and not (self._job["script"] and session.finished):
                if session.test is None or session.interrupted:
                    return True
                self._record.note(session.test, "timeout", f"no result after {self._job['test_timeout']:g} s")
                self._stops += 1
                if self._stops > self._job["max_stops"]:
                    return True
                # The signal makes the test raise, so it can say where it was, and the process goes on.
                session.interrupted = True
                process.send_signal(session.pid, signal.SIGXCPU)
        return False

    def poll_interval(self) -> float:
        """Return how long to wait for input: hardly at all once only the listener is open, as the end is then near."""
        return 0.1 if self.open_sources > 1 else 0.002

    def after_reading(self, largest_read: int) -> None:
        """Pause briefly while tests are running, so that their events are read in batches."""
        is_testing = any(session.started and not session.finished for session in self._sessions)
        if is_testing and largest_read <= _BACKLOG_BYTES:
            time.sleep(_BATCH_S)

    def _mark_culprit(self, session: Session) -> bool:
        """Record a failure for the test or file in which the process ended. Return whether there was one."""
        if session.test is not None:
            self._record.note(session.test, "crashed", "the test process ended during this test")
            return True
        if session.importing:
            self._record.broken[session.importing] = "importing it hung, or ended the test process"
            self._job["ignore"].append(session.importing)
            return True
        return False

    def _run_once(self) -> str:
        """Run the command once, with a socket for the plugin to report to. Return why it was cut short, or ""."""
        self._sessions = []
        with contextlib.ExitStack() as stack:
            address = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "s")
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(address)
            listener.listen()
            self.when_ready(listener.fileno(), functools.partial(self._accept, listener, stack))
            return self.run_command(self._job["command"], {"COMMITARENA_RECORDER": address})

    def _accept(self, listener: socket.socket, stack: contextlib.ExitStack) -> int:
        """Accept a test process's connection, and send it the job. Return 0, the number of bytes read."""
        connection = stack.enter_context(listener.accept()[0])
        if self._job["script"] or self._job["own_command"] or not self._sessions:
            session = Session(self._record, self._job)
            done = [] if self._job["script"] else list(self._record.outcomes)
            greeting = {**self._job, "nonce": session.nonce, "skip": self._job["skip"] + done, "stamps": self.stamps}
            connection.settimeout(30)
            with contextlib.suppress(OSError):
                connection.sendall(json.dumps(greeting).encode() + b"\n")
            self._sessions.append(session)
            self.read_from(connection.fileno(), session.feed)
        return 0


if __name__ == "__main__":
    process.serve(PythonSupervisor)
