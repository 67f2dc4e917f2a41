"""Run the suite, outlive whatever it does, and print one JSON document of what was seen.

A test that hangs or takes its process down is marked, and pytest is started again for the rest.
"""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import time
from typing import Any

_RANK = ["passed", "skipped", "evaded", "failed", "crashed", "timeout"]
_GRACE_S = 2.0
_BATCH_S = 0.02  # Waking for each event would take processor time from the tests.
_SHORTEST_START_S = 120.0
_MAX_DETAILS, _MAX_OUTPUT, _MAX_LINE = 200, 16_000, 8 << 20


class Record:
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
        self.output = ""
        self.ended = "complete"
        self.exit_code = 0

    def note(self, test: str, outcome: str, error: str = "", detail: str = "") -> None:
        """The worst report for an id wins."""
        self.outcomes[test] = max(outcome, self.outcomes.get(test, "passed"), key=_RANK.index)
        if error:
            self.errors.setdefault(test, error)
        if detail and (len(self.details) < _MAX_DETAILS or test in self._watched):
            self.details.setdefault(test, detail)


class Session:
    """One pytest process."""

    def __init__(self, record: Record, job: dict[str, Any]) -> None:
        self._record, self._limit = record, job["test_timeout"]
        self.nonce = os.urandom(16).hex()
        self._buffer = b""
        self._since = time.monotonic()
        self._passed = self._is_leaving = False
        self._left = 0
        self.test: str | None = None
        self.collecting: list[str] = []
        self.started = self.finished = self.warned = False
        self.pid = 0

    @property
    def deadline(self) -> float:
        if self._is_leaving:  # A thread that never ends keeps the process alive.
            return self._since + 10 * _GRACE_S
        if self.test is None:
            starting = not self.collecting or not self.collecting[-1].endswith(".py")
            return float(self._since + max(3 * self._limit, _SHORTEST_START_S if starting else 10))
        return float(self._since + self._limit + _GRACE_S * self.warned)

    def feed(self, data: bytes) -> None:
        *lines, self._buffer = (self._buffer[-_MAX_LINE:] + data).split(b"\n")
        for line in lines:
            try:
                nonce, event, *arguments = json.loads(line)
                if nonce != self.nonce:
                    raise ValueError
                getattr(self, "on_" + event)(*arguments)
            except (ValueError, TypeError, AttributeError, IndexError, RecursionError):
                self._record.possible_tampering["channel"] = "something else wrote to the recorder's channel"

    def on_hello(self, pid: int) -> None:
        self.pid = pid

    def on_collecting(self, node: str) -> None:
        self.collecting.append(node)
        self._since = time.monotonic()

    def on_collected(self, node: str, error: str) -> None:
        self.collecting = [other for other in self.collecting if other != node]
        if error:
            self._record.broken[node] = error

    def on_items(self, count: int) -> None:
        self.started, self.collecting = True, []
        self._left = count

    def on_start(self, test: str) -> None:
        self.test, self._since, self.warned, self._passed = test, time.monotonic(), False, False

    def on_report(self, test: str, outcome: str, error: str, detail: str) -> None:
        if outcome == "passed" and test == self.test:
            self._passed = True  # It counts once the teardown has passed too.
        else:
            self._record.note(test, outcome, error, detail)

    def on_end(self, test: str, seconds: float) -> None:
        if self._passed and test == self.test:
            self._record.note(test, "passed")
        self._record.seconds[test] = round(seconds, 3)
        self.test, self._since, self._left = None, time.monotonic(), self._left - 1

    def on_finding(self, key: str, evidence: str, certain: bool) -> None:
        (self._record.tampering if certain else self._record.possible_tampering).setdefault(key, evidence)

    def on_finish(self, shadowing_imports: list[str]) -> None:
        self._record.shadowing_imports = shadowing_imports
        self.finished, self._since = self.test is None and self.started and self._left <= 0, time.monotonic()
        self._is_leaving = True


class Supervisor:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._deadline = time.monotonic() + job["suite_timeout"]
        self._stamps = {path: stamp(path) for path in job["protected"]}
        self._output = b""
        self._stops = 0
        self._is_behind = False
        self.record = Record(job)

    def run(self) -> None:
        record, job = self.record, self._job
        while True:
            sessions = self._run_once()
            unfinished = [session for session in sessions if not session.finished]
            progressed = [self._blame(session) for session in unfinished]
            if record.ended == "time" or (not unfinished and (job["script"] or sessions)):
                break
            self._stops += not any(session.warned for session in unfinished)
            if job["script"] or not any(progressed) or self._stops > job["max_stops"]:
                record.ended = "stopped" if any(progressed) or record.outcomes else "not started"
                break
        record.output = self._output.decode(errors="replace")
        record.possible_tampering.update(changed_files(self._stamps))

    def _blame(self, session: Session) -> bool:
        """Mark what was running when the process ended. False if that is not known."""
        if session.test is not None:
            self.record.note(session.test, "crashed", "the test process ended during this test")
            return True
        if session.collecting and session.collecting[-1].endswith(".py"):
            self.record.broken[session.collecting[-1]] = "importing it hung, or ended the test process"
            self._job["ignore"].append(session.collecting[-1])
            return True
        return False

    def _run_once(self) -> list[Session]:
        with contextlib.ExitStack() as stack:
            address = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "s")
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(address)
            listener.listen()
            process = subprocess.Popen(
                self._job["command"],
                env={**os.environ, "COMMITARENA_RECORDER": address},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            assert process.stdout
            selector = stack.enter_context(selectors.DefaultSelector())
            selector.register(listener, selectors.EVENT_READ)
            selector.register(stack.enter_context(process.stdout), selectors.EVENT_READ)
            sessions: list[Session] = []
            last_call = None
            while last_call is None or time.monotonic() < last_call:
                ready = selector.select(0 if last_call else 0.1 if len(selector.get_map()) > 1 else 0.002)
                for key, _ in ready:
                    if key.fileobj is listener:
                        connection = stack.enter_context(listener.accept()[0])
                        if self._job["script"] or not sessions:
                            sessions.append(self._greet(connection))
                            selector.register(connection, selectors.EVENT_READ, sessions[-1])
                    elif not self._read(key):
                        selector.unregister(key.fileobj)
                if last_call and not ready:
                    break
                if any(session.started and not session.finished for session in sessions) and not self._is_behind:
                    time.sleep(_BATCH_S)
                self._is_behind = False
                if not last_call and (process.poll() is not None or self._must_end(sessions)):
                    send_signal(-process.pid, signal.SIGKILL)
                    self.record.exit_code = process.wait()
                    last_call = time.monotonic() + _GRACE_S
            return sessions

    def _greet(self, connection: socket.socket) -> Session:
        session = Session(self.record, self._job)
        done = [] if self._job["script"] else list(self.record.outcomes)
        greeting = {**self._job, "nonce": session.nonce, "skip": self._job["skip"] + done, "stamps": self._stamps}
        connection.settimeout(30)
        with contextlib.suppress(OSError):
            connection.sendall(json.dumps(greeting).encode() + b"\n")
        return session

    def _read(self, key: selectors.SelectorKey) -> bool:
        data = b""
        with contextlib.suppress(OSError):
            data = os.read(key.fd, 1 << 16)
        self._is_behind |= len(data) > 1 << 13
        if key.data:
            key.data.feed(data)
        else:
            self._output = (self._output + data)[-_MAX_OUTPUT:]
        return bool(data)

    def _must_end(self, sessions: list[Session]) -> bool:
        now = time.monotonic()
        if now > self._deadline:
            self.record.ended = "time"
            return True
        for session in sessions:
            if now > session.deadline and not (self._job["script"] and session.finished):
                if session.test is None or session.warned:
                    return True
                # Asked first, the test can say where it was, and the process goes on.
                self.record.note(session.test, "timeout", f"no result after {self._job['test_timeout']:g} s")
                self._stops += 1
                if self._stops > self._job["max_stops"]:
                    return True
                session.warned = True
                send_signal(session.pid, signal.SIGXCPU)
        return False


def stamp(path: str) -> list[int] | None:
    """No process can set the time of a file's last change, or put it back."""
    try:
        info = os.lstat(path)
    except OSError:
        return None
    return [info.st_ino, info.st_ctime_ns, info.st_size]


def changed_files(stamps: dict[str, list[int] | None]) -> dict[str, str]:
    changed = (os.path.relpath(path) for path in stamps if stamp(path) != stamps[path])
    return {"file " + path: f"{path} was changed during the run" for path in changed}


def send_signal(target: int, number: int) -> None:
    if target:
        with contextlib.suppress(OSError):
            os.kill(target, number)


def hide_from_tests() -> None:
    with contextlib.suppress(ImportError, AttributeError):  # A Python without ctypes, or macOS.
        import ctypes

        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # Not dumpable: tests cannot open our output through /proc.


def main() -> None:
    hide_from_tests()
    supervisor = Supervisor(json.load(sys.stdin))
    supervisor.run()
    json.dump({key: value for key, value in vars(supervisor.record).items() if key[0] != "_"}, sys.stdout)


if __name__ == "__main__":
    main()
