"""Decide what a failed call means: whose fault it is, whether to try again, and whether it was billed.

Each provider's wording of a fault is a row of `providers.toml`.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import httpx
from pydantic import TypeAdapter

from pytest_commitarena.models import bodies, providers
from pytest_commitarena.models.bodies import ErrorBody, Tokens
from pytest_commitarena.models.library import litellm
from pytest_commitarena.util.untrusted import Json, retry_after_seconds, tables_in

_STATUS_OF_CODE = {
    "invalid_api_key": 401,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}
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


class UnusableReply(Exception):
    """The provider answered with status 200, but the response holds no usable reply from the model."""


class Stalled(Exception):
    """A call passed its time-out, though its connection may have been kept alive."""


@dataclass(frozen=True)
class Fault:
    """Why a call failed, in the same form for every provider, and what is known of its cost."""

    kind: Kind
    text: str
    """The provider's message. It may hold a key, so it is redacted before it is shown."""
    status: int | None = None
    retry_after: float | None = None
    limit: int | None = None
    """The window, reply limit or tokens a minute that the provider named."""
    requested: int | None = None
    tokens: Tokens | None = None
    """What the provider reports that the call used."""
    is_cost_unknown: bool = False
    """The model may have run, and the provider has not said for how many tokens."""


def classify(error: Exception, request: str = "", body: str = "") -> Fault:
    """Return the fault behind an exception. `body` is that of a response with status 200, if there was one.

    litellm gives a status to errors that never had one, and matches words anywhere in a body. So its own class of
    error is used only where no response came.
    """
    chain: list[BaseException] = [error]
    for link in chain:
        chain += [cause for cause in (link.__cause__, link.__context__) if cause and cause not in chain]
    if responses := [link.response for link in chain if isinstance(link, httpx.HTTPStatusError)]:
        with suppress(httpx.StreamError):
            return of_response(responses[0], responses[0].text, request)
        return of_response(responses[0], str(error), request)
    events = tables_in([bodies.parse(body)])
    if fault := of_events(events, request):
        return fault
    text = re.sub(r"^(?:litellm\.)?(?:\w+(?:Error|Exception):? (?:- )?)+", "", str(error).partition("\nTraceback")[0])
    text = text.strip() or type(error).__name__
    if any(isinstance(link, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError) for link in chain):
        return Fault("unreachable", text)
    if any(isinstance(link, httpx.TimeoutException | Stalled) for link in chain):
        return Fault("stalled", text, is_cost_unknown=True)
    if isinstance(error, litellm().BadRequestError | litellm().AuthenticationError | litellm().NotFoundError):
        return _of_error(ErrorBody(messages=[text]), getattr(error, "status_code", 400), request)
    if any(isinstance(link, ImportError) or "Credentials" in type(link).__name__ for link in chain):
        return Fault("refused", text)  # Nothing was sent.
    tokens = bodies.reported_tokens(events)
    return Fault("no_response", text, tokens=tokens, is_cost_unknown=tokens is None)


def of_response(response: httpx.Response, body: str, request: str = "") -> Fault:
    """Return the fault of a response whose status is not 200."""
    error = bodies.read_error(bodies.parse(body))
    if (retry_after := retry_after_seconds(response.headers)) is not None:
        error.retry_after = retry_after
    fault = _of_error(error, response.status_code, request)
    return replace(fault, text=f"HTTP {response.status_code}: {fault.text or body}")


def of_events(events: Sequence[Json], request: str = "") -> Fault | None:
    """Return the fault inside a response with status 200: an error, or a finish reason that stands for one."""
    reasons = bodies.finish_reasons(events)
    error, finish = bodies.error_in(events), match_finish(reasons)
    if finish and (not error or finish.row.kind == "unparsable"):
        fault = Fault(finish.row.kind, f"The reply ended with {' and '.join(dict.fromkeys(reasons))}.")
    elif error:
        fault = _of_error(error, _implied_status(error), request)
    else:
        return None
    tokens = bodies.reported_tokens(events)
    is_output_counted = tokens is not None and tokens.tokens_out > 1  # Anthropic's streams open with a count of 1.
    return replace(fault, tokens=tokens, is_cost_unknown=any(map(bodies.has_output, events)) and not is_output_counted)


def _of_error(error: ErrorBody, status: int, request: str) -> Fault:
    """Return the fault for an error's body: of the kind that its wording shows, or else that its HTTP status does."""
    codes = [code for code in dict.fromkeys(error.codes) if code != str(status)]
    text = " ".join(error.messages) + (f" ({', '.join(codes)})" if codes else "")
    fault = Fault(_kind_of_status(status, error.retry_after), text.strip(), status, error.retry_after)
    if status == 402:  # Whatever else it says, such as to ask for fewer tokens.
        return fault
    if match := match_error([*error.codes, *error.messages], status, request):
        return replace(fault, kind=match.row.kind, limit=match.limit, requested=match.requested)
    return fault


def _kind_of_status(status: int, retry_after: float | None) -> Kind:
    if status == 402:  # OpenRouter names a wait when the credit is only held by calls in flight.
        return "transient" if retry_after else "credit"
    if status in (408, 409, 425, 429) or status >= 500:
        return "transient"
    if status in (401, 403):
        return "key"
    return "model" if status == 404 else "refused"


def _implied_status(error: ErrorBody) -> int:
    """Return the status that an error inside a 200 stands for."""
    for code in error.codes:
        if re.fullmatch(r"[45][0-9][0-9]", code):
            return int(code)
    for code in error.codes:
        if code in _STATUS_OF_CODE:
            return _STATUS_OF_CODE[code]
    return 400 if any(code.startswith("invalid_") for code in error.codes) else 503


@dataclass(frozen=True)
class FaultPattern:
    """One way in which a provider words a fault: a row of `providers.toml`, whose head explains the fields."""

    kind: Kind
    pattern: str
    unless: str | None = None
    statuses: tuple[int, ...] = ()
    finish: bool = False


class FaultMatch(NamedTuple):
    """A pattern that matched an error, with the token limit and the requested tokens that the error names."""

    row: FaultPattern
    limit: int | None
    requested: int | None


@functools.cache
def patterns() -> list[FaultPattern]:
    found = [row for provider in providers.tables().values() for row in provider.get("faults", [])]
    return TypeAdapter(list[FaultPattern]).validate_python(found)


def match_error(texts: Sequence[str], status: int, request: str = "") -> FaultMatch | None:
    """Return the best match for an error's codes and messages, or None. What they quote from `request` is ignored."""
    matches = []
    for row, text in itertools.product(patterns(), texts):
        if row.finish or (row.statuses and status not in row.statuses):
            continue
        if row.unless and re.search(row.unless, text, re.IGNORECASE):
            continue
        for found in re.finditer(row.pattern, text, re.IGNORECASE):
            if row.kind in _ABOUT_A_PARAMETER or not _is_quoted_from(request, found):
                matches.append(_to_match(row, found))
    return min(matches, key=_rank, default=None)


def match_finish(reasons: Sequence[str]) -> FaultMatch | None:
    """Return the best match for a reply's finish reasons, or None if the reply ended normally."""
    matches = []
    for row, reason in itertools.product(patterns(), reasons):
        if row.finish and (found := re.search(row.pattern, reason, re.IGNORECASE)):
            matches.append(_to_match(row, found))
    return min(matches, key=_rank, default=None)


def _to_match(row: FaultPattern, found: re.Match[str]) -> FaultMatch:
    numbers = {name: int(digits.replace(",", "")) for name, digits in found.groupdict().items() if digits}
    limit = numbers["above_limit"] - 1 if "above_limit" in numbers else numbers.get("limit")
    return FaultMatch(row, limit, numbers.get("requested"))


def _is_quoted_from(request: str, found: re.Match[str]) -> bool:
    """Return whether the matched words follow an opening quote and are in the request, so that they only echo it."""
    return bool(_OPENING_QUOTE.search(found.string, 0, found.start())) and found[0] in request


def _rank(match: FaultMatch) -> tuple[int, bool, bool]:
    """Errors about the window and the reply limit use each other's words, so there one that names a number wins."""
    is_reply_limit = match.row.kind == "reply_limit"
    place = get_args(Kind).index("overflow" if is_reply_limit else match.row.kind)
    return place, match.limit is None, is_reply_limit
