"""Read errors, finish reasons and token counts from a response's JSON, in any provider's format.

Only the provider's own codes and messages are read. Other fields, such as Groq's `failed_generation` or the
`input` of a validation error, repeat what the model wrote.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_commitarena.util.untrusted import Json, as_count, table, tables_in

_MAX_DEPTH = 6
_MAX_MESSAGE = 4000
_OUTPUT_FIELDS = ("content", "tool_calls", "reasoning", "reasoning_content", "reasoning_details", "refusal")
_EVENTS_WITHOUT_OUTPUT = (
    *("ping", "error", "message_start", "message_delta", "message_stop"),
    *("response.created", "response.queued", "response.in_progress", "response.completed", "response.failed"),
)


@dataclass
class ErrorBody:
    """An error's codes and messages, the outermost first: a gateway wraps its provider's error in its own."""

    codes: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    retry_after: float | None = None


class Tokens(NamedTuple):
    """The token counts of one call. `tokens_in` includes `tokens_cached`."""

    tokens_in: int
    tokens_out: int
    tokens_cached: int


def parse(text: str) -> object:
    """Return the JSON value of `text`, or `text` itself if it is not JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def read_error(body: object) -> ErrorBody:
    """Return the codes and messages in the body of an error, which may be JSON or plain text."""
    error = ErrorBody()
    _collect_error(body, error, 0)
    return error


def error_in(events: Sequence[Json]) -> ErrorBody | None:
    """Return the error that a provider reports inside a response with status 200."""
    for event in events:
        reply = table(event, "response") or event
        for part in (reply, *tables_in(reply.get("choices"))):
            error = read_error(part.get("error"))
            if error.codes or error.messages:  # Some servers put a blank error in every good reply.
                return error
        if event.get("type") == "error":
            return read_error(event)
        if table(reply, "base_resp").get("status_code"):  # MiniMax
            return read_error(reply["base_resp"])
    return None


def finish_reasons(events: Sequence[Json]) -> list[str]:
    parts: list[Json] = []
    for event in events:
        parts += [event, table(event, "delta")]
        parts += tables_in(event.get("choices")) + tables_in(event.get("candidates"))
    keys = ("finish_reason", "native_finish_reason", "finishReason", "stop_reason")
    return [part[key] for part in parts for key in keys if isinstance(part.get(key), str)]


def has_output(event: Json) -> bool:
    """Return whether a reply, or an event of a stream, carries anything that the model wrote."""
    if "type" in event:
        return event["type"] not in _EVENTS_WITHOUT_OUTPUT
    parts = [table(choice, "message") or table(choice, "delta") for choice in tables_in(event.get("choices"))]
    return any(part.get(key) for part in parts for key in _OUTPUT_FIELDS)


def reported_tokens(events: Sequence[Json]) -> Tokens | None:
    """Return the tokens that the provider had counted by the last event, or None if it reports none."""
    usage: Json = {}
    for event in events:
        reply = table(event, "message") or table(event, "response") or event
        usage |= table(reply, "usage") or table(reply, "usageMetadata")

    def total(*keys: str) -> int:
        return sum(as_count(usage.get(key)) for key in keys)

    read = total(
        "prompt_tokens", "promptTokenCount", "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    )
    written = total("completion_tokens", "output_tokens", "candidatesTokenCount", "thoughtsTokenCount")
    details = table(usage, "prompt_tokens_details") or table(usage, "input_tokens_details")
    cached = total("cachedContentTokenCount", "cache_read_input_tokens") or as_count(details.get("cached_tokens"))
    return Tokens(read, written, min(cached, read)) if read or written else None


def reported_cost(usage: Mapping[str, Any]) -> float | None:
    """Return what OpenRouter's `usage` says that a call cost, or None if it does not say.

    With the user's own key for the model's host, `cost` is only OpenRouter's fee, and the host bills the rest.
    """
    cost, details = _as_usd(usage.get("cost")), usage.get("cost_details")
    if cost is None or not usage.get("is_byok"):
        return cost
    upstream = _as_usd(details.get("upstream_inference_cost")) if isinstance(details, Mapping) else None
    return None if upstream is None else cost + upstream


def _as_usd(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < math.inf else None


def _collect_error(value: object, error: ErrorBody, depth: int) -> None:
    """Add to `error` the codes and messages in `value`, also from errors nested in it or quoted in it as JSON."""
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, str):
        before, brace, rest = value.partition("{")
        wrapped = parse(brace + rest)
        message = before if isinstance(wrapped, dict) else value
        if message.strip():
            error.messages.append(message.strip()[:_MAX_MESSAGE])
        if isinstance(wrapped, dict):
            _collect_error(wrapped, error, depth + 1)
    elif isinstance(value, list):
        for part in value:
            _collect_error(part, error, depth)
    elif isinstance(value, dict):
        for key in ("code", "status_code", "type", "status", "reason", "quotaId"):
            if isinstance(value.get(key), str | int) and value[key] not in ("error", "", 0):
                error.codes.append(str(value[key])[:_MAX_MESSAGE])
        with suppress(KeyError, ValueError):  # Gemini
            error.retry_after = float(str(value["retryDelay"]).removesuffix("s"))
        for key in ("error", "message", "Message", "msg", "status_msg", "detail", "details", "violations"):
            _collect_error(value.get(key), error, depth + 1)
        _collect_error(table(value, "metadata").get("raw"), error, depth + 1)  # OpenRouter
