"""Read HTTP's Retry-After header."""

from __future__ import annotations

import email.utils
import time
from collections.abc import Mapping
from contextlib import suppress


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
