"""Read values from untrusted JSON, in which any value may be missing or have any type."""

from __future__ import annotations

from typing import Any

Json = dict[str, Any]


def objects_in(value: object) -> list[Json]:
    """Return the objects in a JSON list, or an empty list if `value` is not a list."""
    return [part for part in value if isinstance(part, dict)] if isinstance(value, list) else []


def object_at(value: object, key: str) -> Json:
    """Return `value[key]` if both are JSON objects, and otherwise an empty object."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def as_count(value: object) -> int:
    """Return `value` if it is a positive integer, and otherwise 0."""
    return max(value, 0) if isinstance(value, int) else 0
