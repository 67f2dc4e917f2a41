"""Describe a value as JSON, running none of the project's code but `__eq__`. PYTEST_DONT_REWRITE

None, booleans, numbers and strings stand for themselves, and a list for any sequence or set. Each other description
is a dict with a `kind`: `dict` and `object` have `fields`, `text` has the `text` that stands for a date or the like,
and `unknown` is whatever must not be compared.
"""

from __future__ import annotations

import collections
import contextlib
import enum
import json
import math
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

UNKNOWN = {"kind": "unknown"}
NO_RESULT = {"kind": "no result", "text": "an exception"}
"""Stands for the result of a call that raised."""
EQUALS_ANYTHING = {"kind": "anything", "text": "an object that equals anything"}

_VALUE_MODULES = ("datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid")
_COLLECTIONS: tuple[Any, ...] = (list, tuple, collections.deque, set, frozenset)
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{6,}")
_SOURCE_LINE = re.compile(r"""\.py(?:", line |:)\d""")
_MAX_DEPTH, _MAX_PARTS, _MAX_ITEMS, _MAX_TEXT = 24, 3000, 300, 10_000


class Describer:
    """Describes one value, within limits on its size."""

    def __init__(self, is_source: Callable[[str], bool]) -> None:
        """`is_source` says whether a file is the project's. Only the project's own objects are looked into."""
        self._is_source = is_source
        self._enclosing: list[int] = []
        self.parts = 0
        """How many values have been described, nested ones included."""

    def describe(self, value: Any) -> Any:
        self.parts += 1
        if id(value) in self._enclosing or len(self._enclosing) > _MAX_DEPTH or self.parts > _MAX_PARTS:
            return UNKNOWN
        self._enclosing.append(id(value))
        try:
            return self._describe(value, type(value))
        except Exception:
            return UNKNOWN
        finally:
            self._enclosing.pop()

    def _describe(self, value: Any, kind: type) -> Any:
        if value is None or kind is bool:
            return value
        equals = getattr(kind.__eq__, "__code__", None)
        if equals and self._is_source(equals.co_filename) and _equals_anything(value):
            return EQUALS_ANYTHING
        if issubclass(kind, enum.Enum):
            return {"kind": "text", "text": f"{kind.__name__}.{value._name_}"}
        if issubclass(kind, int):
            return int.__int__(value) if int.bit_length(value) < 1000 else UNKNOWN
        if issubclass(kind, float):
            return float.__float__(value) if math.isfinite(value) else {"kind": "text", "text": float.__repr__(value)}
        if issubclass(kind, (str, bytes)):
            text = str.__str__(value) if issubclass(kind, str) else bytes.decode(value, "utf-8", "backslashreplace")
            return UNKNOWN if len(text) > _MAX_TEXT or _SOURCE_LINE.search(text) else _ADDRESS.sub("0x", text)
        if kind.__module__.partition(".")[0] in _VALUE_MODULES:
            return {"kind": "text", "text": _value_text(value)}
        if issubclass(kind, dict):
            return self._describe_dict(value)
        for base in _COLLECTIONS:
            if issubclass(kind, base):
                return self._describe_items(base, value)
        if issubclass(kind, BaseException) or callable(value) or not self._is_public_class(kind):
            return UNKNOWN
        fields = {name: self.describe(field) for name, field in sorted(_public_fields(value), key=lambda one: one[0])}
        return {"kind": "object", "name": kind.__name__, "fields": fields}

    def _describe_items(self, base: Any, value: Any) -> Any:
        """Return the description of a sequence or a set. Equal sets have their items in the same order."""
        if base.__len__(value) > _MAX_ITEMS:
            return UNKNOWN
        items = [self.describe(item) for item in base.__iter__(value)]
        return sorted(items, key=json.dumps) if base in (set, frozenset) else items

    def _describe_dict(self, value: Any) -> Any:
        """Return the description of a dict whose keys are plain. Each key is written as JSON."""
        if dict.__len__(value) > _MAX_ITEMS:
            return UNKNOWN
        items = [(json.dumps(self.describe(key)), item) for key, item in dict.items(value)]
        if any('{"kind": "object"' in key or json.dumps(UNKNOWN) in key for key, _ in items):
            return UNKNOWN
        return {"kind": "dict", "fields": {key: self.describe(item) for key, item in items}}

    def _is_public_class(self, kind: type) -> bool:
        """Return whether `kind` is a public class of the project."""
        path = getattr(sys.modules.get(kind.__module__), "__file__", None)
        return not kind.__name__.startswith("_") and self._is_source(path or "")


def _equals_anything(value: object) -> bool:
    """Return whether `value` claims to equal an object that it has never met."""
    try:
        return (value == object()) is True
    except Exception:
        return False


def _value_text(value: Any) -> str:
    """Return the text of a date, a decimal, a path or the like. Equal values have the same text."""
    return str(value.normalize() if type(value).__name__ == "Decimal" else value)


def _public_fields(value: object) -> Iterator[tuple[str, object]]:
    """Yield the attributes that the object stores under names without a leading underscore."""
    stored = {}
    with contextlib.suppress(AttributeError):
        stored.update(object.__getattribute__(value, "__dict__"))
    for base in type(value).__mro__:
        for name, slot in vars(base).items():
            if type(slot) is types.MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    stored[name] = slot.__get__(value)
    return ((name, field) for name, field in stored.items() if not name.startswith("_"))
