"""A file of JSON lines that survives a crash or a full disk at any byte."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

from pytest_commitarena.errors import DiskFull, InputError
from pytest_commitarena.util import records

T = TypeVar("T")

_MAX_LINE = 16 << 20


class Journal(Generic[T]):
    """An append-only file of records of one type, with one line of JSON for each."""

    def __init__(self, path: Path, kind: type[T]) -> None:
        self.path, self._kind = path, kind
        self._lock = threading.Lock()

    def read(self, *, repair: bool = False) -> Iterator[tuple[int, T]]:
        """Yield each entry with its byte offset. A half-written last line is skipped; `repair` also cuts it off.

        Raises `InputError` for any other damaged line.
        """
        if not self.path.exists():
            return
        offset = 0
        with self.path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), b""), 1):
                try:
                    if line.strip():
                        yield offset, records.loads(self._kind, line)
                except ValueError as error:
                    if line.endswith(b"\n") or file.read(1):
                        raise InputError(
                            f"{self.path}, line {number}, is damaged ({error}). Fix or delete that line."
                        ) from None
                    if repair:
                        os.truncate(self.path, offset)
                    return
                offset += len(line)
        if repair and offset and not line.endswith(b"\n"):
            self._write(b"\n")

    def at(self, offset: int) -> T:
        """Return the entry that starts at the byte `offset`."""
        with self.path.open("rb") as file:
            file.seek(offset)
            return records.loads(self._kind, file.readline(_MAX_LINE))

    def append(self, entry: T) -> int:
        """Add `entry` to the file. Return its byte offset, once it is on the disk."""
        return self._write(f"{records.dumps(entry)}\n".encode())

    def _write(self, data: bytes) -> int:
        """Append and sync `data`, and return its offset. On failure, undo the write and raise `DiskFull`."""
        with self._lock:
            offset = self.path.stat().st_size if self.path.exists() else 0
            try:
                with self.path.open("ab") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
            except OSError as error:
                with suppress(OSError):
                    os.truncate(self.path, offset)
                raise DiskFull.at(self.path, error) from None
            return offset
