"""Decide what a failed call means: whose fault it is, whether to try again, and whether it was billed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import httpx

from pytest_commitarena.models import bodies, fault_table
from pytest_commitarena.models.bodies import ErrorBody, Tokens
from pytest_commitarena.models.fault_table import Kind
from pytest_commitarena.models.json_values import Json, objects_in
from pytest_commitarena.models.library import litellm
from pytest_commitarena.util.retry_after import retry_after_seconds

_STATUS_OF_CODE = {
    "invalid_api_key": 401,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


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
    events = objects_in([bodies.parse(body)])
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
    error, finish = bodies.error_in(events), fault_table.match_finish(reasons)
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
    if match := fault_table.match_error([*error.codes, *error.messages], status, request):
        return replace(fault, kind=match.row.kind, limit=match.limit, requested=match.requested)
    return fault


def _kind_of_status(status: int, retry_after: float | None) -> Kind:
    """Return the kind of fault that an HTTP status alone suggests."""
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
