"""Compare two results of a function. The values are descriptions from `recorder/observer/values.py`."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pytest_commitarena.languages.python.recorder.observer.values import EQUALS_ANYTHING, UNKNOWN

_MAX_SHOWN, _CONTEXT = 120, 30
_NOTHING: tuple[Any, ...] = (None, "", [], {"kind": "dict", "fields": {}})


@dataclass(frozen=True)
class Difference:
    """A part of a result that the change gives otherwise than the human fix."""

    path: str
    """Where it is in the result, such as `[0].tokens[2]`. Empty for the whole result."""
    change: Any
    human: Any

    @property
    def gives_nothing(self) -> bool:
        """Whether the change has no value here, and the human fix has one. Zero and false are values of a change."""
        if self.change == EQUALS_ANYTHING:
            return True
        return self.change in _NOTHING and bool(self.human) and self.human not in _NOTHING and not raised(self.human)

    def shortened(self) -> Difference:
        """Return it so that two long lists or strings start near the place where they first differ."""
        kind = _kind(self.human)
        is_long = max(len(_show(self.change)), len(_show(self.human))) > _MAX_SHOWN
        if not is_long or kind != _kind(self.change) or kind not in ("list", "str"):
            return self
        same = sum(1 for _ in itertools.takewhile(bool, map(alike, self.change, self.human)))
        start = same - _CONTEXT if kind == "str" else same
        return Difference(f"{self.path}[{start}:]", self.change[start:], self.human[start:]) if start > 0 else self


def between(human: Any, change: Any, path: str = "") -> Iterator[Difference]:
    """Yield the parts in which two results differ, apart from unknown parts and the rounding of numbers."""
    if UNKNOWN in (human, change) or human == change:
        return
    kind = _kind(human) if _kind(human) == _kind(change) else None
    if kind == "list" and len(human) == len(change):
        for number, (item, other) in enumerate(zip(human, change, strict=True)):
            yield from between(item, other, f"{path}[{number}]")
    elif kind == "dict" and human["fields"].keys() == change["fields"].keys():
        for key, item in human["fields"].items():
            yield from between(item, change["fields"][key], f"{path}[{show(json.loads(key))}]")
    elif kind == "object" and human["name"] == change["name"]:
        for name, field in human["fields"].items():  # An attribute that is not stored may be a property.
            yield from between(field, change["fields"].get(name, UNKNOWN), f"{path}.{name}")
    elif not (kind == "number" and _is_rounding(human, change)):
        yield Difference(path, change, human)


def alike(one: Any, other: Any) -> bool:
    """Return whether two results differ in no part."""
    return next(between(one, other), None) is None


def raised(value: Any) -> bool:
    """Return whether `value` stands for an exception."""
    return _kind(value) == "no result"


def stable_part(one: Any, other: Any) -> Any:
    """Return a result that was seen twice, with each part that differed between the runs made unknown."""
    if one == other:
        return one
    if _kind(one) == _kind(other) == "list" and len(one) == len(other):
        return list(map(stable_part, one, other))
    if _kind(one) == _kind(other) in ("object", "dict") and one["fields"].keys() == other["fields"].keys():
        return {
            **one,
            "fields": {key: stable_part(value, other["fields"][key]) for key, value in one["fields"].items()},
        }
    return UNKNOWN


def show(value: Any) -> str:
    """Return a result as a short text, much as Python would print it."""
    text = _show(value)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."


def _show(value: Any) -> str:
    kind = _kind(value)
    if kind == "list":
        return f"[{', '.join(map(_show, value))}]"
    if kind == "dict":
        items = (f"{_show(json.loads(key))}: {_show(item)}" for key, item in value["fields"].items())
        return f"{{{', '.join(items)}}}"
    if kind == "object":  # Its longest text says most about it.
        texts = [field for field in value["fields"].values() if isinstance(field, str)]
        return f"<{value['name']} {max(texts, key=len)!r}>" if texts else f"<{value['name']}>"
    return str(value.get("text", "...")) if isinstance(value, dict) else repr(value)


def _kind(value: Any) -> str:
    """Return the kind of a description: `number`, `str`, `list`, `NoneType`, or that which a dict names."""
    if isinstance(value, dict):
        return str(value["kind"])
    return "number" if isinstance(value, int | float) else type(value).__name__


def _is_rounding(one: float, other: float) -> bool:
    return float in (type(one), type(other)) and math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-9)
