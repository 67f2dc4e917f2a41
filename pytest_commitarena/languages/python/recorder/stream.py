"""Run a command that reports its tests as lines, end it if they stop coming, and print what was seen as JSON."""

from __future__ import annotations

import json
import os
import re
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any

from .supervisor import changed_files, hide_from_tests, send_signal, stamp

_MAX_LINES, _MAX_LINE, _MAX_OUTPUT = 48 << 20, 4 << 20, 16_000
_GRACE_S = 2.0


class Listener:
    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._busy, self._idle = re.compile(job["busy"].encode()), re.compile(job["idle"].encode())
        self._room, self._buffer = _MAX_LINES, b""
        self.lines: list[str] = []
        self.output = b""
        self.due = time.monotonic() + job["idle_limit"]

    def feed(self, data: bytes) -> None:
        *lines, self._buffer = (self._buffer[-_MAX_LINE:] + data).split(b"\n")
        for line in lines:
            limit = "idle_limit" if self._idle.search(line) else "busy_limit" if self._busy.search(line) else None
            if limit:
                self.due = time.monotonic() + self._job[limit]
            if self._room > (0 if limit else _MAX_LINES // 2):  # What tests print cannot crowd out their outcomes.
                self._room -= len(line)
                self.lines.append(line.decode(errors="replace"))


def watch(job: dict[str, Any], channel: str) -> dict[str, Any]:
    listener, deadline, stopped = Listener(job), time.monotonic() + job["seconds"], ""
    os.mkfifo(channel)
    events = os.open(channel, os.O_RDWR | os.O_NONBLOCK)
    process = subprocess.Popen(
        ["bash", "-c", job["command"]],
        env={**os.environ, "COMMITARENA_EVENTS": channel},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdout
    selector = selectors.DefaultSelector()
    for source in (events, process.stdout.fileno()):
        selector.register(source, selectors.EVENT_READ)
    last_call = None
    while last_call is None or time.monotonic() < last_call:
        ready = selector.select(0 if last_call else 0.02)
        for key, _ in ready:
            data = os.read(key.fd, 1 << 16)
            if key.fd == events:
                listener.feed(data)
            elif data:
                listener.output = (listener.output + data)[-_MAX_OUTPUT:]
            else:
                selector.unregister(key.fd)
        if last_call and not ready:
            break
        now = time.monotonic()
        if not last_call and (process.poll() is not None or now > min(deadline, listener.due)):
            stopped = "" if process.returncode is not None else "time" if now > deadline else "quiet"
            send_signal(-process.pid, signal.SIGKILL)
            last_call = now + _GRACE_S
    output = listener.output.decode(errors="replace")
    return {"lines": listener.lines, "output": output, "exit_code": process.wait(), "stopped": stopped}


def main() -> None:
    hide_from_tests()
    job = json.load(sys.stdin)
    stamps = {path: stamp(path) for path in job["protected"]}
    with tempfile.TemporaryDirectory() as folder:
        seen = watch(job, os.path.join(folder, "events"))
    json.dump({**seen, "possible_tampering": changed_files(stamps)}, sys.stdout)
