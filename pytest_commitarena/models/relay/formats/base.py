"""What the relay must know of a protocol. Requests come from a sandbox, so any value may have any type."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from pytest_commitarena.models.chat import Message

Json = dict[str, Any]


@dataclass(frozen=True)
class Answer:
    message: Message
    """In the form of OpenAI's chat protocol, as every trajectory has it."""
    is_cut: bool
    tokens_in: int
    """With those that were read from a cache or written to one."""
    tokens_out: int
    tokens_cached: int = 0
    tokens_stored: int = 0
    tokens_stored_long: int = 0
    """The part of `tokens_stored` that is kept for an hour, which costs more."""
    reported_usd: float | None = None


class ApiFormat(Protocol):
    path: str
    keys: Collection[str]
    """Those of a request that are passed on. Others could change what a call costs, or what it can reach."""

    def is_agents_tool(self, tool: Json) -> bool:
        """Whether the agent runs it. Any other would be run by the provider, which has a network."""

    def limited(self, request: Json, most: int) -> tuple[Json, int]:
        """The request, made to report its usage and to keep its reply within `most` tokens; and its own limit."""

    def told(self, request: Json) -> list[Message]:
        """All messages of the request but the model's own."""

    def answer(self, events: Sequence[Json]) -> Answer | None:
        """From a stream's events, or from one whole reply. None if the reply did not come to its end."""


def objects(value: object) -> list[Json]:
    return [part for part in value if isinstance(part, dict)] if isinstance(value, list) else []


def inner(value: object, key: str) -> Json:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def number(value: object) -> int:
    return max(value, 0) if isinstance(value, int) else 0


def within(asked: object, most: int) -> int:
    return min(number(asked) or most, most)


def text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(str(part.get("text", f"({part.get('type')})")) for part in objects(content))


def assistant(text: str, reasoning: str, calls: Sequence[tuple[object, object, object]]) -> Message:
    """Each call is its id, its tool and its arguments."""
    made = [
        {"id": str(name), "type": "function", "function": {"name": str(tool), "arguments": _as_object(arguments)}}
        for name, tool, arguments in calls
    ]
    more = {"reasoning_content": reasoning, "tool_calls": made}
    return {"role": "assistant", "content": text, **{key: value for key, value in more.items() if value}}


def tool_result(call: object, content: object) -> Message:
    return {"role": "tool", "tool_call_id": str(call), "content": text_of(content)}


def reported_cost(usage: Mapping[str, Any]) -> float | None:
    """Return what OpenRouter's `usage` says that a call cost, or None if it does not say.

    With the user's own key for the model's host, `cost` is only OpenRouter's fee, and the host bills the rest.
    """
    cost, details = _amount(usage.get("cost")), usage.get("cost_details")
    if cost is None or not usage.get("is_byok"):
        return cost
    upstream = _amount(details.get("upstream_inference_cost")) if isinstance(details, Mapping) else None
    return None if upstream is None else cost + upstream


def _amount(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < math.inf else None


def _as_object(arguments: object) -> str:
    with suppress(ValueError, RecursionError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return json.dumps(arguments if isinstance(arguments, dict) else {"input": arguments})
