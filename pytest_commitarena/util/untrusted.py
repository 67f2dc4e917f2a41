"""Read values that others wrote, such as parsed JSON, TOML and YAML. Any of them may be missing or have any type."""

from __future__ import annotations

import email.utils
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Json = dict[str, Any]


def table(value: object, *keys: str) -> Json:
    """Return the mapping that `keys` lead to in `value`, or an empty one if there is none."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def tables_in(value: object) -> list[Json]:
    """Return the mappings in a list, or an empty list if `value` is not a list."""
    return [part for part in value if isinstance(part, dict)] if isinstance(value, list) else []


def as_count(value: object) -> int:
    return max(value, 0) if isinstance(value, int) else 0


def retry_after_seconds(headers: Mapping[str, str]) -> float | None:
    """Return the seconds to wait that `headers["retry-after"]` asks for, or None if it is absent or malformed.

    The header may hold a number of seconds or a date. The result is never negative.
    """
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, TypeError):
        return max(0.0, email.utils.parsedate_to_datetime(value).timestamp() - time.time())
    return None
