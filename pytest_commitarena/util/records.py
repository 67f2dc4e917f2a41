"""Store dataclasses as JSON, in files that survive a crash. The JSON is ASCII, so undecodable file names survive."""

from __future__ import annotations

import dataclasses
import datetime
import errno
import functools
import itertools
import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from pytest_commitarena.errors import DiskFull, InputError

T = TypeVar("T")

_MAX_LINE = 16 << 20


def dumps(value: object, indent: int | None = None) -> str:
    """Return `value` as ASCII JSON text. Dataclasses become objects, and dates and paths become strings.

    A value with a method `to_json` chooses its own form.
    """
    return json.dumps(value, default=_to_json_value, indent=indent)


def load(kind: type[T], value: object) -> T:
    """Return the parsed JSON `value` as a validated instance of `kind`. Unknown keys are ignored.

    Raises `ValueError`, which names the place of the first fault.
    """
    try:
        return cast(T, _adapter(cast(Any, kind)).validate_python(value, extra="ignore"))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top level"
        raise ValueError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None


def loads(kind: type[T], text: str | bytes) -> T:
    """Return the JSON `text` as a validated instance of `kind`. Raises `ValueError` if it is not one."""
    try:
        return load(kind, json.loads(text))
    except RecursionError:
        raise ValueError("nested too deeply") from None


class Journal(Generic[T]):
    """An append-only file with a line of JSON for each record. It survives a crash or a full disk at any byte."""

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
                        yield offset, loads(self._kind, line)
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
        with self.path.open("rb") as file:
            file.seek(offset)
            return loads(self._kind, file.readline(_MAX_LINE))

    def append(self, entry: T) -> int:
        """Add `entry` to the file. Return its byte offset, once it is on the disk."""
        return self._write(f"{dumps(entry)}\n".encode())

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


def write_atomically(path: Path, data: bytes, *, sync: bool = True) -> None:
    """Replace `path` so that, after a crash, it holds either all of `data` or what it held before.

    With `sync` that holds after a power cut too, and the file is on the disk when this returns.
    """
    new_folders = list(itertools.takewhile(lambda folder: not folder.exists(), path.parents))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            if sync:
                file.flush()
                _sync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if sync:
        for entry in (path, *new_folders):
            _sync_folder(entry.parent)


def _sync_folder(folder: Path) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # A folder may be writable and yet not readable.
        return
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # Some network file systems have no sync.
            raise


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _to_json_value(value: object) -> object:
    if hasattr(value, "to_json"):
        return value.to_json()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, set):
        return sorted(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
