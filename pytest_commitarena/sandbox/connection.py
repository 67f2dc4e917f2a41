"""The host's end of the framed streams. Whatever comes from the executor is untrusted."""

from __future__ import annotations

import itertools
import json
import queue
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox.base import Caller
from pytest_commitarena.sandbox.executor import frames
from pytest_commitarena.util.text import printable

MAX_FROM_CALLER = 17 << 20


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


class _Caller:
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._room = MAX_FROM_CALLER
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def feed(self, data: bytes) -> None:
        """Past the limit, the connection reads as ended."""
        if self._room >= 0:
            self._room = self._room - max(len(data), 64) if data else -1
            self._chunks.put(data if self._room >= 0 else b"")

    def write(self, data: bytes) -> None:
        self._send(data)

    def read(self) -> bytes:
        if not (data := self._chunks.get()):
            self._chunks.put(b"")
        return data


class Connection:
    """Any number of threads may call `request` at once.

    Reading and writing have a thread each, so that a caller waits only on its own deadline.
    """

    def __init__(self, pipes: Pipes, greeting: bytes) -> None:
        self._pipes = pipes
        self._ids = itertools.count(1, 2)
        self._streams: dict[int, _Stream] = {}
        self._callers: dict[int, _Caller] = {}
        self.answer: Callable[[Caller], None] | None = None
        """Until this is set, the executor may open no stream."""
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
            if number % 2 == 0 and self.answer:
                self._relay(kind, number, payload, self.answer)
                return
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

    def _relay(self, kind: int, number: int, payload: bytes, answer: Callable[[Caller], None]) -> None:
        def serve(caller: _Caller) -> None:
            try:
                answer(caller)
            finally:
                with self._lock:
                    del self._callers[number]
                self._outbox.put([frames.frame(frames.CLOSE, number)])

        if kind != frames.OPEN:
            if number in self._callers:  # Otherwise it has had its answer.
                self._callers[number].feed(payload if kind == frames.DATA else b"")
            return
        if number in self._callers or len(self._callers) == frames.MAX_LINKS:
            raise ValueError("it opened too many streams")
        self._callers[number] = _Caller(lambda data: self._outbox.put(frames.data_frames(number, data)))
        threading.Thread(target=serve, args=[self._callers[number]], daemon=True).start()

    def _fail(self, reason: str) -> None:
        with self._lock:
            for caller in self._callers.values():
                caller.feed(b"")
            self._fault = self._fault or reason
            while self._streams:
                self._streams.popitem()[1].done.set()
