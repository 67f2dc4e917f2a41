"""Dataclasses to JSON and back. The JSON is ASCII, so that undecodable file names survive."""

from __future__ import annotations

import dataclasses
import datetime
import errno
import functools
import itertools
import json
import os
import threading
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")


def dumps(value: object, indent: int | None = None) -> str:
    """Return `value` as ASCII JSON text. Dataclasses become objects, and dates and paths become strings."""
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
    """Flush a folder's list of names to the disk, if the folder can be opened."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # A folder may be writable and yet not readable.
        return
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def _sync(descriptor: int) -> None:
    """Flush an open file to the disk, if its file system can."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # Some network file systems have no sync.
            raise


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    """Return pydantic's validator for the type `kind`, built only once."""
    return TypeAdapter(kind)


def _to_json_value(value: object) -> object:
    """Return a dataclass as a dict, or a date or path as a string, for `json.dumps`."""
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
