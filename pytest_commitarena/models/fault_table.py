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
class FaultPattern:
    """One way in which a provider words a fault: a row of `providers.toml`, whose head explains the fields."""

    kind: Kind
    pattern: str
    unless: str | None = None
    statuses: tuple[int, ...] = ()
    finish: bool = False


@dataclass(frozen=True)
class FaultMatch:
    """A pattern that matched an error, with the token limit and the requested tokens that the error names."""

    row: FaultPattern
    limit: int | None
    requested: int | None


@functools.cache
def rows() -> list[FaultPattern]:
    """Return the fault patterns of all providers."""
    found = [row for table in providers.tables().values() for row in table.get("faults", [])]
    return TypeAdapter(list[FaultPattern]).validate_python(found)


def match_error(texts: Sequence[str], status: int, request: str = "") -> FaultMatch | None:
    """Return the best match for an error's codes and messages, or None. What they quote from `request` is ignored."""
    return _best_match(
        [
            _to_match(row, found)
            for row in rows()
            if not row.finish and (not row.statuses or status in row.statuses)
            for text in texts
            if not (row.unless and re.search(row.unless, text, re.IGNORECASE))
            for found in re.finditer(row.pattern, text, re.IGNORECASE)
            if row.kind in _ABOUT_A_PARAMETER or not _is_quoted_from(request, found)
        ]
    )


def match_finish(reasons: Sequence[str]) -> FaultMatch | None:
    """Return the best match for a reply's finish reasons, or None if the reply ended normally."""
    return _best_match(
        [
            _to_match(row, found)
            for row in rows()
            if row.finish
            for reason in reasons
            if (found := re.search(row.pattern, reason, re.IGNORECASE))
        ]
    )


def _to_match(row: FaultPattern, found: re.Match[str]) -> FaultMatch:
    """Return the `FaultMatch` for a regular expression's match, with the numbers in its named groups."""
    numbers = {name: int(digits.replace(",", "")) for name, digits in found.groupdict().items() if digits}
    limit = numbers["above_limit"] - 1 if "above_limit" in numbers else numbers.get("limit")
    return FaultMatch(row, limit, numbers.get("requested"))


def _is_quoted_from(request: str, found: re.Match[str]) -> bool:
    """Return whether the matched words follow an opening quote and are in the request, so that they only echo it."""
    return bool(_OPENING_QUOTE.search(found.string, 0, found.start())) and found[0] in request


def _best_match(matches: Sequence[FaultMatch]) -> FaultMatch | None:
    """Return the match whose kind comes first in `Kind`, or None if there is none.

    Errors about the window and about the reply limit use each other's words, so between those two the match that names
    a number wins.
    """

    def rank(match: FaultMatch) -> tuple[int, bool, bool]:
        is_reply_limit = match.row.kind == "reply_limit"
        place = get_args(Kind).index("overflow" if is_reply_limit else match.row.kind)
        return place, match.limit is None, is_reply_limit

    return min(matches, key=rank, default=None)
