"""Decide what a failed call means: whose fault it is, whether to try again, and whether it was billed."""

from __future__ import annotations

import email.utils
import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import httpx

from pytest_commitarena.models.library import litellm

Kind = Literal[
    "passing",
    "unreachable",
    "lost",
    "overflow",
    "unparsable",
    "temperature",
    "key",
    "model",
    "quota",
    "tools",
    "refused",
]
_OVERFLOW = re.compile(r"context[_ ](?:length|window|size)|prompt is too long|too many tokens|input is too long", re.I)
_WINDOW = re.compile(r"(?:maximum (?:context length|prompt length) (?:is|of)|limit of|> ) ?(\d{3,})")
_NO_TOOLS = re.compile(
    r"not support (?:tools?|function)|support tool use|tool choice requires|tools? .{0,20}not supported", re.I
)
_BAD_CALL = re.compile(r"tool_use_failed|error parsing tool call|failed to parse tool call", re.I)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (?:credits|balance)", re.I)
_BAD_KEY = re.compile(r"API[ _]key[ _](?:not valid|invalid)|(?:invalid|incorrect) api[ _]key", re.I)
_BAD_MODEL = re.compile(r"invalid[ _]model|not a valid model|model[ _]not[ _](?:found|exist)|unknown model", re.I)


class UnusableReply(Exception):
    """The provider answered 200, with nothing that is the model's."""


@dataclass(frozen=True)
class Fault:
    kind: Kind
    """`passing`: a rate limit or an outage. `lost`: no usable answer came, so it may have been billed."""
    text: str
    retry_after: float | None = None

    @property
    def window(self) -> int | None:
        found = _WINDOW.search(self.text)
        return int(found[1]) if found else None


def classify(error: Exception) -> Fault:
    """litellm gives a status to errors that never had one, so the HTTP response itself is looked for."""
    chain: list[BaseException] = [error]
    for link in chain:
        chain += [cause for cause in (link.__cause__, link.__context__) if cause and cause not in chain]
    text = re.sub(
        r"^(?:litellm\.)?(?:\w+(?:Error|Exception):? (?:- )?)+", "", str(error).partition("\nTraceback")[0]
    ).strip()[:600]
    responses = [link.response for link in chain if isinstance(link, httpx.HTTPStatusError)]
    if responses:
        return of_response(responses[0], text, error)
    if any(isinstance(link, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError) for link in chain):
        return Fault("unreachable", text)
    if isinstance(error, litellm().BadRequestError | litellm().AuthenticationError | litellm().NotFoundError):
        return Fault(_by_status(getattr(error, "status_code", 400), text, error), text)
    if any(isinstance(link, ImportError) or "Credentials" in type(link).__name__ for link in chain):
        return Fault("refused", text)  # Nothing was sent.
    return Fault("lost", text or type(error).__name__)


def of_response(response: httpx.Response, text: str, error: Exception | None = None) -> Fault:
    text = f"HTTP {response.status_code}: {text[:600]}"
    return Fault(_by_status(response.status_code, text, error), text, _retry_after(response.headers))


def of_events(events: Sequence[Mapping[str, Any]]) -> Fault | None:
    """An error that a provider reports inside a reply, after it has said 200."""
    for event in events:
        reply = event["response"] if isinstance(event.get("response"), dict) else event
        if error := reply.get("error") or (event if event.get("type") == "error" else None):
            text = json.dumps(error)[:600]
            is_ours = _OVERFLOW.search(text) or "invalid_" in text
            return Fault(_by_status(400 if is_ours else 503, text, None), text)
    return None


def _by_status(status: int, text: str, error: Exception | None) -> Kind:
    if status == 402 or _NO_CREDIT.search(f"{text} {getattr(error, 'body', '')}"):
        return "quota"
    if _NO_TOOLS.search(text):
        return "tools"
    if _BAD_CALL.search(text):
        return "unparsable"
    if status in (400, 413, 422) and (
        _OVERFLOW.search(text) or isinstance(error, litellm().ContextWindowExceededError)
    ):
        return "overflow"
    if status in (408, 409, 425, 429) or status >= 500:
        return "passing"
    if status in (401, 403) or _BAD_KEY.search(text):
        return "key"
    if status == 404 or _BAD_MODEL.search(text):
        return "model"
    return "temperature" if "temperature" in text.lower() else "refused"


def _retry_after(headers: httpx.Headers) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, TypeError):
        return max(0.0, email.utils.parsedate_to_datetime(value).timestamp() - time.time())
    return None
