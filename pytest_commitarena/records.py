"""Dataclasses to JSON and back. The JSON is ASCII, so that undecodable file names survive."""

from __future__ import annotations

import dataclasses
import datetime
import functools
import json
import os
import threading
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from pytest_commitarena.text import nearest

T = TypeVar("T")
_UNKNOWN_KEY = "unexpected_keyword_argument"


def dumps(value: object, indent: int | None = None) -> str:
    return json.dumps(value, default=_plain, indent=indent)


def load(kind: type[T], value: object, *, known_keys_only: bool = False) -> T:
    """Check parsed JSON against `kind`. Raises `ValueError`, whose text gives the place of the fault."""
    adapter = _adapter(cast(Any, kind))
    try:
        return cast(T, adapter.validate_python(value, extra="forbid" if known_keys_only else "ignore"))
    except ValidationError as error:
        first = min(error.errors(), key=lambda fault: fault["type"] != _UNKNOWN_KEY)
        place = ".".join(map(str, first["loc"])) or "the top level"
        message = first["msg"].removeprefix("Value error, ")
        if first["type"] == _UNKNOWN_KEY:
            parts = adapter.json_schema()
            known = {key for part in (parts, *parts.get("$defs", {}).values()) for key in part["properties"]}
            message = f"no such key. {nearest(str(first['loc'][-1]), known)}"
        raise ValueError(f"{place}: {message}") from None


def loads(kind: type[T], text: str | bytes) -> T:
    try:
        return load(kind, json.loads(text))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def write_atomically(path: Path, data: bytes) -> None:
    """After a crash, `path` holds either all of `data` or what it held before."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{threading.get_ident()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@functools.cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
