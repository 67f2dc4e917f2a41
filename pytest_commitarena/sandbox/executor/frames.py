"""The wire format: frames of (kind, stream id, payload), any number of streams at once.

A stream starts with OPEN (a JSON request). Each side then sends DATA, and ends its half with CLOSE,
which from the executor carries the JSON result. The host opens odd ids. Even ids are the executor's: each is
a connection to the relay's port, and is over when the host closes it.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

OPEN, DATA, CLOSE = 1, 2, 3
HEADER = struct.Struct(">BII")
MAX_PAYLOAD = 1 << 20
MAX_RELAY_CONNECTIONS = 16


def frame(kind: int, stream: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, stream, len(payload)) + payload


def data_frames(stream: int, body: bytes) -> Iterator[bytes]:
    """Yield `body` as DATA frames of at most `MAX_PAYLOAD` bytes each."""
    for start in range(0, len(body), MAX_PAYLOAD):
        yield frame(DATA, stream, body[start : start + MAX_PAYLOAD])


class Decoder:
    """Cuts a byte stream into frames, holding at most one unfinished frame."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> Iterator[tuple[int, int, bytes]]:
        """Add `chunk`, and yield each complete frame as (kind, stream id, payload). A bad header is a `ValueError`."""
        self._buffer += chunk
        while len(self._buffer) >= HEADER.size:
            kind, stream, size = HEADER.unpack_from(self._buffer)
            if kind not in (OPEN, DATA, CLOSE) or size > MAX_PAYLOAD:
                raise ValueError(f"no frame has kind {kind} and {size} bytes")
            end = HEADER.size + size
            if len(self._buffer) < end:
                return
            payload = bytes(self._buffer[HEADER.size : end])
            del self._buffer[:end]
            yield kind, stream, payload
