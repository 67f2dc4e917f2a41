"""The host's end of the framed streams. Whatever comes from the executor is untrusted."""

from __future__ import annotations

import itertools
import json
import queue
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol

from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox.executor import frames
from pytest_commitarena.text import printable


class Pipes(Protocol):
    """The executor's standard streams, as a backend hands them over."""

    def read(self) -> bytes:
        """The next bytes of its output; empty at the end."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None:
        """End the sandbox. Blocked reads and writes return."""

    def last_words(self) -> bytes:
        """The end of what it, or the backend, wrote to standard error."""


@dataclass
class _Stream:
    room: int
    body: bytearray = field(default_factory=bytearray)
    result: bytes | None = None
    done: threading.Event = field(default_factory=threading.Event)


class Connection:
    """Any number of threads may call `request` at once.

    Reading and writing have a thread each, so that a caller waits only on its own deadline.
    """

    def __init__(self, pipes: Pipes, greeting: bytes) -> None:
        self._pipes = pipes
        self._ids = itertools.count(1, 2)
        self._streams: dict[int, _Stream] = {}
        self._fault: str | None = None
        self._lock = threading.Lock()
        self._outbox: queue.SimpleQueue[Iterable[bytes] | None] = queue.SimpleQueue()
        self._outbox.put([greeting])
        threading.Thread(target=self._read, daemon=True).start()
        threading.Thread(target=self._write, daemon=True).start()

    def request(self, header: object, body: bytes, *, timeout: float, limit: int) -> tuple[bytes, bytes]:
        """Open a stream and wait for its data, of at most `limit` bytes, and its JSON result."""
        stream = _Stream(limit)
        with self._lock:
            if self._fault:
                raise SandboxError(self._fault)
            number = next(self._ids)
            self._streams[number] = stream
        opening = frames.frame(frames.OPEN, number, json.dumps(header).encode())
        closing = frames.frame(frames.CLOSE, number)
        self._outbox.put(itertools.chain([opening], frames.data_frames(number, body), [closing]))
        if not stream.done.wait(timeout):
            self._fail(f"The sandbox did not answer within {timeout:.0f} s.")
        if stream.result is None:
            raise SandboxError(self._fault)
        return bytes(stream.body), stream.result

    def close(self) -> None:
        self._fail("The sandbox was closed.")
        self._outbox.put(None)
        self._pipes.close()

    def _write(self) -> None:
        try:
            while (message := self._outbox.get()) is not None:
                for frame in message:
                    self._pipes.write(frame)
        except (OSError, ValueError):
            pass  # The reader sees the same end, and says why.

    def _read(self) -> None:
        decoder = frames.Decoder()
        try:
            while chunk := self._pipes.read():
                for frame in decoder.feed(chunk):
                    self._deliver(*frame)
        except OSError:
            pass
        except ValueError as error:
            self._fail(f"The sandbox broke its protocol: {error}.")
            return
        self._fail(f"The sandbox stopped unexpectedly. {printable(self._pipes.last_words())}".strip())

    def _deliver(self, kind: int, number: int, payload: bytes) -> None:
        with self._lock:
            stream = self._streams.get(number)
            if stream is None or kind == frames.OPEN:
                raise ValueError(f"nothing was asked on stream {number}")
            if kind == frames.CLOSE:
                stream.result = payload
                self._streams.pop(number).done.set()
                return
            stream.room -= len(payload)
            if stream.room < 0:
                raise ValueError("its answer is larger than the limit")
            stream.body += payload

    def _fail(self, reason: str) -> None:
        with self._lock:
            self._fault = self._fault or reason
            while self._streams:
                self._streams.popitem()[1].done.set()
