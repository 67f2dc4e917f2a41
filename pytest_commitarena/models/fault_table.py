"""Look up what a provider's wording of a fault means, in `providers.toml`."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from pydantic import TypeAdapter

from pytest_commitarena.models import providers

Kind = Literal[
    "unparsable",  # The provider could not read the model's own tool call.
    "zero_quota",
    "too_large",  # One request is over the account's limit for a whole minute.
    "daily_quota",
    "credit",
    "memory",
    "tools",
    "overflow",  # The prompt and the reply limit do not fit the window.
    "reply_limit",  # The reply limit is more than the model allows.
    "key",
    "model",
    "temperature",
    "limit_name",  # The model takes `max_completion_tokens`, and not `max_tokens`.
    "refused",
    "transient",  # A rate limit or an outage.
    "unreachable",
    "no_response",
    "stalled",
    "empty",
]
"""When several rows match, the kind that comes first here wins."""

_ABOUT_A_PARAMETER = ("temperature", "limit_name")
"""These rightly quote the request: they name one of its parameters."""
_OPENING_QUOTE = re.compile(r"""(?<!\w)['"`]""")


@dataclass(frozen=True)
class Row:
    """One wording. The head of `providers.toml` explains the fields."""

    kind: Kind
    pattern: str
    unless: str | None = None
    statuses: tuple[int, ...] = ()
    finish: bool = False


@dataclass(frozen=True)
class Match:
    row: Row
    limit: int | None
    requested: int | None


@functools.cache
def rows() -> list[Row]:
    """Return the rows of all providers."""
    found = [row for table in providers.tables().values() for row in table.get("faults", [])]
    return TypeAdapter(list[Row]).validate_python(found)


def match_error(texts: Sequence[str], status: int, request: str = "") -> Match | None:
    """Return the best row for an error's codes and messages. What they quote from `request` is passed over."""
    return _best(
        [
            _match(row, found)
            for row in rows()
            if not row.finish and (not row.statuses or status in row.statuses)
            for text in texts
            if not (row.unless and re.search(row.unless, text, re.IGNORECASE))
            for found in re.finditer(row.pattern, text, re.IGNORECASE)
            if row.kind in _ABOUT_A_PARAMETER or not _is_quoted_from(request, found)
        ]
    )


def match_finish(reasons: Sequence[str]) -> Match | None:
    """Return the best row for a reply's finish reasons, or None if the reply ended normally."""
    return _best(
        [
            _match(row, found)
            for row in rows()
            if row.finish
            for reason in reasons
            if (found := re.search(row.pattern, reason, re.IGNORECASE))
        ]
    )


def _match(row: Row, found: re.Match[str]) -> Match:
    numbers = {name: int(digits.replace(",", "")) for name, digits in found.groupdict().items() if digits}
    limit = numbers["above_limit"] - 1 if "above_limit" in numbers else numbers.get("limit")
    return Match(row, limit, numbers.get("requested"))


def _is_quoted_from(request: str, found: re.Match[str]) -> bool:
    return bool(_OPENING_QUOTE.search(found.string, 0, found.start())) and found[0] in request


def _best(matches: Sequence[Match]) -> Match | None:
    """Errors about the window and about the reply limit use each other's words, so there a named number decides."""

    def rank(match: Match) -> tuple[int, bool, bool]:
        is_reply_limit = match.row.kind == "reply_limit"
        place = get_args(Kind).index("overflow" if is_reply_limit else match.row.kind)
        return place, match.limit is None, is_reply_limit

    return min(matches, key=rank, default=None)
