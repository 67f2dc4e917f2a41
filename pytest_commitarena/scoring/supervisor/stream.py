"""The supervisor for a shell command that reports its tests as lines. `scoring/supervision.py` is the host's side."""

from __future__ import annotations

import os
import re
import tempfile
import time
from typing import Any

from .process import LineSplitter, Supervisor, serve

_MAX_KEPT_BYTES, _MAX_LINE = 48 << 20, 4 << 20


class StreamSupervisor(Supervisor):
    """Runs a shell command, collects the lines that it writes to $COMMITARENA_EVENTS, and kills it if they stop."""

    def __init__(self, job: dict[str, Any]) -> None:
        super().__init__(job["seconds"], job["protected"])
        self._job = job
        self._busy, self._idle = re.compile(job["busy"].encode()), re.compile(job["idle"].encode())
        self._unlimited = re.compile(job["unlimited"].encode())
        self._splitter = LineSplitter(_MAX_LINE)
        self._lines: list[str] = []
        self._bytes_left = _MAX_KEPT_BYTES
        self._next_event_due = time.monotonic() + job["idle_limit"]

    def run(self) -> dict[str, Any]:
        """Run the command once, and return the fields of a `CommandResult`."""
        with tempfile.TemporaryDirectory() as folder:
            channel = os.path.join(folder, "events")
            os.mkfifo(channel)
            self.read_from(os.open(channel, os.O_RDWR | os.O_NONBLOCK), self._keep_lines)
            stopped = self.run_command(["bash", "-c", self._job["command"]], {"COMMITARENA_EVENTS": channel})
        return {
            "lines": self._lines,
            "output": self.output,
            "exit_code": self.exit_code,
            "stopped": stopped,
            "possible_tampering": self.changed_files(),
        }

    def has_stalled(self) -> bool:
        return bool(time.monotonic() > self._next_event_due)

    def poll_interval(self) -> float:
        # Once the output has closed, the end is near.
        return super().poll_interval() if self.open_sources > 1 else 0.002

    def _keep_lines(self, data: bytes) -> None:
        for line in self._splitter.feed(data):
            timeout = self._timeout_after(line)
            if timeout is not None:
                self._next_event_due = time.monotonic() + timeout
            # Half of the room is for events only, so that what tests print cannot crowd out their outcomes.
            reserved = _MAX_KEPT_BYTES // 2 if timeout is None else 0
            if self._bytes_left > reserved:
                self._bytes_left -= len(line)
                self._lines.append(line.decode(errors="replace"))

    def _timeout_after(self, line: bytes) -> float | None:
        """Return the seconds allowed until the next event, or None if `line` is no event."""
        if self._unlimited.search(line):
            return float("inf")
        if self._idle.search(line):
            return float(self._job["idle_limit"])
        if self._busy.search(line):
            return float(self._job["busy_limit"])
        return None


def main() -> None:
    serve(StreamSupervisor)
