"""Check and keep the keys of a tasks file that this release does not know: notes, newer fields or misspellings."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_commitarena.errors import InputError
from pytest_commitarena.tasks.recipe import ONLY_IF_SET
from pytest_commitarena.util.terminal import warn

_FREE_FORM = ("meta", "test_env", "submodules", "runner_data", "package_indexes")
"""Any key is known in these objects, so one that is missing was removed."""


def check(path: Path, parsed: Any, loaded: Any, within: str = "") -> None:
    """Refuse a key that looks like a misspelling of one that is missing. Warn if that one is there too.

    `loaded` is the dataclass that was made from the JSON `parsed`, which lies at `within` in the file.
    """
    for place, found, known in _objects(parsed, loaded, within):
        for key in sorted(found.keys() - known):
            for meant in difflib.get_close_matches(key.lower(), known, 1, 0.8):
                if meant not in found:
                    raise InputError(f"{path}, at {place}{key}: no such key. Did you mean `{meant}`?")
                warn(f"{path}: the key `{key}` is not known, and has no effect. Did you mean `{meant}`?")


def copy(old: Any, new: Any) -> None:
    """Add to the JSON `new`, at any depth, the keys that only `old` has. List items are paired by `id` or `path`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in _FREE_FORM or key in ONLY_IF_SET:
                continue
            if key in new:
                copy(value, new[key])
            else:
                new[key] = value
    elif isinstance(old, list) and isinstance(new, list) and new and isinstance(new[0], dict):
        named = {_name(item): item for item in old if isinstance(item, dict)}
        for item in new:
            if isinstance(item, dict):
                copy(named.get(_name(item)), item)


def _name(item: dict[str, Any]) -> str:
    return str(item.get("id") or item.get("path"))


def _objects(parsed: Any, loaded: Any, place: str) -> Iterator[tuple[str, dict[str, Any], list[str]]]:
    """Yield each JSON object that became a dataclass, with its place and the names of that class's fields."""
    if hasattr(loaded, "to_json"):  # Its stored keys are not its fields.
        yield place, parsed, list(loaded.to_json())
    elif dataclasses.is_dataclass(loaded):
        known = [field.name for field in dataclasses.fields(loaded)]
        yield place, parsed, known
        for name in known:
            if name in parsed:
                yield from _objects(parsed[name], getattr(loaded, name), f"{place}{name}.")
    elif isinstance(loaded, list) and loaded and dataclasses.is_dataclass(loaded[0]):
        for number, pair in enumerate(zip(parsed, loaded, strict=True)):
            yield from _objects(*pair, f"{place}{number}.")
