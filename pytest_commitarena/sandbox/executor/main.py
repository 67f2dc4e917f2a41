"""The executor's loop. It has one thread, so it still works when no process can be started."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import selectors
import signal
import sys
import time
from typing import Any

from pytest_commitarena.util import files

from . import frames
from .commands import RunningCommand, Watchdog, kill_all, kill_command
from .relay import Relay

_TICK_S = 0.05
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36


class Executor:
    """The server inside a sandbox: it runs commands, moves files and enforces limits for the host."""

    def __init__(self, config: dict[str, Any]) -> None:
        self._watchdog = Watchdog(**config["watch"])
        self._decoder = frames.Decoder()
        self._requests: dict[int, tuple[dict[str, Any], list[bytes]]] = {}
        self._running: dict[int, RunningCommand] = {}
        self._has_children = False
        self._unreported_limit: str | None = None
        self._selector = selectors.DefaultSelector()
        self._output = open(1, "wb")  # noqa: SIM115
        self._relay = Relay(self._selector, self._send)

    def serve(self) -> None:
        """Answer requests until the host closes our input."""
        wake_read, wake_write = os.pipe()
        os.set_blocking(wake_write, False)
        signal.set_wakeup_fd(wake_write, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector.register(0, selectors.EVENT_READ)
        self._selector.register(wake_read, selectors.EVENT_READ)
        next_check = 0.0
        while True:
            for key, events in self._selector.select(_TICK_S if self._has_children else None):
                if callable(key.data):
                    key.data(events)
                elif key.data:
                    self._read_output(key.data)
                elif key.fd == wake_read:
                    os.read(wake_read, 4096)
                elif not self._read_requests():
                    return
            self._reap()
            if self._has_children and time.monotonic() > next_check:
                self._enforce_limits()
                next_check = time.monotonic() + _TICK_S

    def stop_everything(self) -> None:
        """Kill every process that commands have started."""
        for command in self._running.values():
            kill_command(command.process.pid, alone=False)
        kill_all()

    def _read_requests(self) -> bool:
        """Read the host's frames, and handle each request that is now complete. Return False at the end of input."""
        chunk = os.read(0, 1 << 20)
        for kind, stream, payload in self._decoder.feed(chunk):
            if stream % 2 == 0:
                self._relay.from_host(kind, stream, payload)
            elif kind == frames.OPEN:
                self._requests[stream] = json.loads(payload), []
            elif kind == frames.DATA:
                self._requests[stream][1].append(payload)
            else:
                request, body = self._requests.pop(stream)
                try:
                    self._handle(stream, request, b"".join(body))
                except (OSError, ValueError) as error:
                    self._reply(stream, b"", {"error": str(error)[:500]})
        return bool(chunk)

    def _handle(self, stream: int, request: dict[str, Any], body: bytes) -> None:
        """Carry out one request and reply to it. A `run` gets its reply later, when the command exits."""
        operation, answer = request.pop("op"), b""
        if operation == "run":
            self._start_command(stream, request, body)
            return
        if operation == "put":
            files.put(request["root"], body)
        elif operation == "get":
            answer = files.get(paths=json.loads(body), **request)
        elif operation == "compare":
            self.stop_everything()
            answer = json.dumps(files.compare(known=json.loads(body), **request)).encode()
        elif operation == "last_change":
            answer = json.dumps(files.last_change(**request)).encode()
        elif operation == "stop":
            self.stop_everything()
        elif operation == "listen":
            answer = json.dumps(self._relay.listen()).encode()
        elif operation == "hello":
            answer = json.dumps({"path": os.environ["PATH"], "python": sys.executable}).encode()
        self._reply(stream, answer, {})

    def _start_command(self, stream: int, request: dict[str, Any], body: bytes) -> None:
        """Start the command of a `run` request. If it cannot be started, reply with exit code 126."""
        size = request["command_size"]
        request["command"] = files.decode_path(body[:size])
        try:
            command = RunningCommand(stream, request, body[size:])
        except (OSError, ValueError) as error:
            result = {"exit_code": 126, "cut": 0, "limit": self._watchdog.refused(), "ended": time.time_ns()}
            self._reply(stream, f"The command could not be started: {error}\n".encode(errors="replace"), result)
            return
        self._running[command.process.pid] = command
        self._selector.register(command.pipe, selectors.EVENT_READ, command)
        self._has_children = True

    def _read_output(self, command: RunningCommand) -> None:
        """Collect a command's output, and stop the command if there is too much.

        This also serves background jobs, which may go on writing after their command has returned.
        """
        still_open = command.read()
        if command.is_over_output_limit and command.process.pid in self._running:
            self._stop_command(command, "output")
        if command.is_over_output_limit or not still_open:
            self._selector.unregister(command.pipe)
            command.pipe.close()

    def _reap(self) -> None:
        while self._has_children:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                self._has_children = False
                return
            if not pid:
                return
            if pid in self._running:
                command = self._running.pop(pid)
                refused = self._watchdog.refused()
                command.limit = command.limit or self._unreported_limit or refused
                self._unreported_limit = None
                output, result = command.finish(status)
                self._reply(command.stream, output, {**result, "ended": time.time_ns()})

    def _enforce_limits(self) -> None:
        limit = self._watchdog.exceeded()
        if limit:
            self._unreported_limit = limit
            self.stop_everything()
        for command in self._running.values():
            if time.monotonic() > command.deadline:
                self._stop_command(command, "time")

    def _stop_command(self, command: RunningCommand, limit: str) -> None:
        command.limit = command.limit or limit
        kill_command(command.process.pid, alone=len(self._running) == 1)

    def _reply(self, stream: int, body: bytes, result: dict[str, Any]) -> None:
        self._output.writelines(frames.data_frames(stream, body))
        self._send(frames.frame(frames.CLOSE, stream, json.dumps(result).encode()))

    def _send(self, frame: bytes) -> None:
        self._output.write(frame)
        self._output.flush()


def _harden_process(config: dict[str, Any]) -> None:
    """Drop root, set resource limits, and keep commands from signalling, tracing or escaping the executor."""
    if config["switch_to_uid"]:
        os.setgroups([])
        os.setgid(config["switch_to_uid"])
        os.setuid(config["switch_to_uid"])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if config["kernel_process_limit"]:
        with contextlib.suppress(ValueError):  # The host's own limit is lower already.
            resource.setrlimit(resource.RLIMIT_NPROC, (config["kernel_process_limit"],) * 2)
    # Process 1 receives only the signals that it handles, and Python handles this one.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with contextlib.suppress(ImportError, AttributeError):  # A Python without ctypes, or macOS.
        import ctypes

        prctl = ctypes.CDLL(None).prctl
        prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # Commands cannot trace us, or open our pipes through /proc.
        prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def main(config: dict[str, Any]) -> None:
    """Set up the sandbox, serve the host until it disconnects, and then clean up."""
    _harden_process(config)
    os.umask(0o022)
    for folder in config["folders"]:
        os.makedirs(folder, exist_ok=True)
    executor = Executor(config)
    try:
        executor.serve()
    finally:
        executor.stop_everything()
        if config["remove"]:
            os.execvp("sh", ["sh", "-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', config["remove"]])
