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
from pytest_commitarena.sandbox.base import RelayConnection
from pytest_commitarena.sandbox.executor import frames
from pytest_commitarena.util.text import printable

MAX_RELAYED_BYTES = 17 << 20
"""The most that a program in the sandbox may send on one relay connection."""


class Pipes(Protocol):
    """The executor's standard streams, as a backend hands them over."""

    def read(self) -> bytes:
        """Wait for the next bytes of the executor's output, and return them. Return no bytes at the end."""

    def write(self, data: bytes) -> None:
        """Write all of `data` to the executor's input."""

    def close(self) -> None:
        """End the sandbox. Blocked reads and writes return."""

    def error_output(self) -> bytes:
        """Return a few kilobytes of what the executor, or the backend, wrote to standard error before it ended."""


@dataclass
class _PendingRequest:
    """The answer to one request, as far as it has arrived."""

    bytes_left: int
    body: bytearray = field(default_factory=bytearray)
    result: bytes | None = None
    done: threading.Event = field(default_factory=threading.Event)


class _RelayConnection:
    """The host's end of a connection to the relay's port, with a queue of the bytes received."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._bytes_left = MAX_RELAYED_BYTES
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def feed(self, data: bytes) -> None:
        """Queue `data` for `read`. Empty data, or passing `MAX_RELAYED_BYTES`, ends the input."""
        if self._bytes_left < 0:
            return
        if data:
            self._bytes_left -= max(len(data), 64)  # A tiny chunk takes more memory than its length.
        else:
            self._bytes_left = -1
        self._chunks.put(data if self._bytes_left >= 0 else b"")

    def write(self, data: bytes) -> None:
        """Send `data` to the program in the sandbox."""
        self._send(data)

    def read(self) -> bytes:
        """Wait for the next queued bytes, and return them. Return no bytes at the end."""
        if not (data := self._chunks.get()):
            self._chunks.put(b"")
        return data


class Connection:
    """Carries requests, their answers and relay connections over the executor's one pair of pipes.

    Any number of threads may call `request` at once. Reading and writing have a thread each, so that a caller waits
    only on its own deadline.
    """

    def __init__(self, pipes: Pipes, boot_message: bytes) -> None:
        self._pipes = pipes
        self._ids = itertools.count(1, 2)
        self._streams: dict[int, _PendingRequest] = {}
        self._relayed: dict[int, _RelayConnection] = {}
        self.answer: Callable[[RelayConnection], None] | None = None
        """Until this is set, the executor may open no stream."""
        self._fault: str | None = None
        self._lock = threading.Lock()
        self._outbox: queue.SimpleQueue[Iterable[bytes] | None] = queue.SimpleQueue()
        self._outbox.put([boot_message])
        threading.Thread(target=self._read_loop, daemon=True).start()
        threading.Thread(target=self._write_loop, daemon=True).start()

    def request(self, header: object, body: bytes, *, timeout: float, limit: int) -> tuple[bytes, bytes]:
        """Send a request on a new stream. Return the answer's data, of at most `limit` bytes, and its JSON result.

        Raises `SandboxError` after a timeout or a protocol error, and the connection is then unusable.
        """
        stream = _PendingRequest(limit)
        with self._lock:
            if self._fault:
                raise SandboxError(self._fault)
            number = next(self._ids)
            self._streams[number] = stream
        opening = frames.frame(frames.OPEN, number, json.dumps(header).encode())
        closing = frames.frame(frames.CLOSE, number)
        self._outbox.put(itertools.chain([opening], frames.data_frames(number, body), [closing]))
        if not stream.done.wait(timeout):
            self._fail_all(f"The sandbox did not answer within {timeout:.0f} s.")
        if stream.result is None:
            raise SandboxError(self._fault)
        return bytes(stream.body), stream.result

    def close(self) -> None:
        """End the sandbox. Requests that are still waiting raise `SandboxError`."""
        self._fail_all("The sandbox was closed.")
        self._outbox.put(None)
        self._pipes.close()

    def _write_loop(self) -> None:
        """Write queued frames to the executor until the connection closes."""
        try:
            while (message := self._outbox.get()) is not None:
                for frame in message:
                    self._pipes.write(frame)
        except (OSError, ValueError):
            pass  # The reader sees the same end, and says why.

    def _read_loop(self) -> None:
        """Read and deliver the executor's frames. When they end or are malformed, fail all requests."""
        decoder = frames.Decoder()
        try:
            while chunk := self._pipes.read():
                for frame in decoder.feed(chunk):
                    self._deliver(*frame)
        except OSError:
            pass
        except ValueError as error:
            self._fail_all(f"The sandbox broke its protocol: {error}.")
            return
        self._fail_all(f"The sandbox stopped unexpectedly. {printable(self._pipes.error_output())}".strip())

    def _deliver(self, kind: int, number: int, payload: bytes) -> None:
        """Hand one frame to its request or relay connection. Raises `ValueError` if it breaks the protocol."""
        with self._lock:
            if number % 2 == 0 and self.answer:
                self._deliver_relayed(kind, number, payload, self.answer)
                return
            stream = self._streams.get(number)
            if stream is None or kind == frames.OPEN:
                raise ValueError(f"nothing was asked on stream {number}")
            if kind == frames.CLOSE:
                stream.result = payload
                self._streams.pop(number).done.set()
                return
            stream.bytes_left -= len(payload)
            if stream.bytes_left < 0:
                raise ValueError("its answer is larger than the limit")
            stream.body += payload

    def _deliver_relayed(
        self, kind: int, number: int, payload: bytes, answer: Callable[[RelayConnection], None]
    ) -> None:
        """Handle a frame of a relay connection: start `answer` on a thread if it is new, or pass on its data."""

        def serve(relayed: _RelayConnection) -> None:
            """Run `answer`, then close the relay connection."""
            try:
                answer(relayed)
            finally:
                with self._lock:
                    del self._relayed[number]
                self._outbox.put([frames.frame(frames.CLOSE, number)])

        if kind != frames.OPEN:
            if number in self._relayed:  # Otherwise it has had its answer.
                self._relayed[number].feed(payload if kind == frames.DATA else b"")
            return
        if number in self._relayed or len(self._relayed) == frames.MAX_RELAY_CONNECTIONS:
            raise ValueError("it opened too many streams")
        self._relayed[number] = _RelayConnection(lambda data: self._outbox.put(frames.data_frames(number, data)))
        threading.Thread(target=serve, args=[self._relayed[number]], daemon=True).start()

    def _fail_all(self, reason: str) -> None:
        """Mark the connection as broken, and wake all that wait on it. The first `reason` given is the one reported."""
        with self._lock:
            for relayed in self._relayed.values():
                relayed.feed(b"")
            self._fault = self._fault or reason
            while self._streams:
                self._streams.popitem()[1].done.set()
