"""What every supervisor does: start the test command, read from it, kill it when it is late, and check the files."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import selectors
import signal
import subprocess
import sys
import time
from typing import Any, Callable

from . import tampering

GRACE_S = 2.0
"""How long a killed command's pipes are still read."""
OUT_OF_TIME, STALLED = "time", "quiet"
"""Why a command was killed: the suite passed its time limit, or the next event did not come."""

_MAX_OUTPUT = 16_000


class Supervisor:
    """Runs test commands under one time limit, and keeps the end of their output.

    A subclass opens a channel for the outcomes with `read_from`, calls `run_command`, and says when it has stalled.
    """

    def __init__(self, seconds: float, protected: list[str]) -> None:
        self._deadline = time.monotonic() + seconds
        self._selector = selectors.DefaultSelector()
        self._output = b""
        self.stamps = {path: stamp(path) for path in protected}
        self.exit_code = 0

    def run(self) -> dict[str, Any]:
        """Do the job, and return the reply for the host."""
        raise NotImplementedError

    def has_stalled(self) -> bool:
        """Return whether the command must be killed because its next event is overdue."""
        raise NotImplementedError

    def poll_interval(self) -> float:
        """Return how many seconds to wait for input before looking at the process and the clock again."""
        return 0.02

    def after_reading(self, largest_read: int) -> None:
        """Do nothing. It is called after each round of reading, with the size in bytes of the largest read."""

    @property
    def output(self) -> str:
        """The end of what the commands printed."""
        return self._output.decode(errors="replace")

    @property
    def open_sources(self) -> int:
        """How many pipes and sockets are being watched."""
        return len(self._selector.get_map())

    def when_ready(self, descriptor: int, handle: Callable[[], int]) -> None:
        """Call `handle` whenever `descriptor` can be read, until the command ends. It returns the bytes it read."""
        self._selector.register(descriptor, selectors.EVENT_READ, handle)

    def read_from(self, descriptor: int, consume: Callable[[bytes], None]) -> None:
        """Pass all that arrives on `descriptor` to `consume`, until the command ends."""
        self.when_ready(descriptor, functools.partial(self._read, descriptor, consume))

    def run_command(self, command: list[str], variables: dict[str, str]) -> str:
        """Run `command` until it ends or is late, then kill its process group. Return why it was cut short, or ""."""
        process = subprocess.Popen(
            command,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        assert process.stdout
        with process.stdout:
            self.read_from(process.stdout.fileno(), self._keep_output)
            reason = self._read_until_end(process)
            send_signal(-process.pid, signal.SIGKILL)
            self.exit_code = process.wait()
            give_up = time.monotonic() + GRACE_S  # A process that left the group may write for ever.
            while self._read_ready(0) and time.monotonic() < give_up:
                pass
            for descriptor in list(self._selector.get_map()):
                self._selector.unregister(descriptor)
        return reason

    def changed_files(self) -> dict[str, str]:
        """Return a finding for each protected file that has changed since the supervisor started."""
        changed = (os.path.relpath(path) for path, before in self.stamps.items() if stamp(path) != before)
        return {tampering.key_of(tampering.FILE, path): f"{path} was changed during the run" for path in changed}

    def _read_until_end(self, process: subprocess.Popen[bytes]) -> str:
        """Read until the process ends or must be killed. Return the reason to kill it, or ""."""
        while True:
            self._read_ready(self.poll_interval())
            if process.poll() is not None:
                return ""
            if time.monotonic() > self._deadline:
                return OUT_OF_TIME
            if self.has_stalled():
                return STALLED

    def _read_ready(self, timeout: float) -> bool:
        """Read once from each source that has input within `timeout` seconds. Return whether any had."""
        sizes = [key.data() for key, _ in self._selector.select(timeout)]
        self.after_reading(max(sizes, default=0))
        return bool(sizes)

    def _read(self, descriptor: int, consume: Callable[[bytes], None]) -> int:
        """Pass one chunk to `consume`, and return its size. At the end of the input, stop watching the source."""
        data = b""
        with contextlib.suppress(OSError):
            data = os.read(descriptor, 1 << 16)
        if data:
            consume(data)
        else:
            self._selector.unregister(descriptor)
        return len(data)

    def _keep_output(self, data: bytes) -> None:
        self._output = (self._output + data)[-_MAX_OUTPUT:]


class LineSplitter:
    """Cuts chunks of bytes into whole lines. A line longer than `max_line` bytes may lose its start."""

    def __init__(self, max_line: int) -> None:
        self._max_line, self._partial = max_line, b""

    def feed(self, data: bytes) -> list[bytes]:
        """Return the lines that `data` completes."""
        *lines, self._partial = (self._partial[-self._max_line :] + data).split(b"\n")
        return lines


def stamp(path: str) -> list[int] | None:
    """Return a file's inode, change time and size, or None if it is missing.

    Any write changes the stamp, because no process can set the change time or put it back.
    """
    try:
        info = os.lstat(path)
    except OSError:
        return None
    return [info.st_ino, info.st_ctime_ns, info.st_size]


def send_signal(target: int, number: int) -> None:
    """Send a signal to a process, or to a group if `target` is negative. Do nothing if it is gone, or is 0."""
    if target:
        with contextlib.suppress(OSError):
            os.kill(target, number)


def serve(make_supervisor: Callable[[dict[str, Any]], Supervisor]) -> None:
    """Read a job from standard input, run a supervisor on it, and print its reply as JSON."""
    _hide_from_tests()
    json.dump(make_supervisor(json.load(sys.stdin)).run(), sys.stdout)


def _hide_from_tests() -> None:
    """Mark this process as not dumpable, so that tests cannot open its output through /proc."""
    with contextlib.suppress(ImportError, AttributeError):  # A Python without ctypes, or macOS.
        import ctypes

        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE
