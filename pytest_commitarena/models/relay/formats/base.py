"""What the relay must know of a protocol. Requests come from a sandbox, so any value may have any type."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from pytest_commitarena.models.chat import Message
from pytest_commitarena.models.json_values import Json, as_count, objects_in


@dataclass(frozen=True)
class ParsedReply:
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

    def is_run_by_agent(self, tool: Json) -> bool:
        """Whether the agent runs it. Any other would be run by the provider, which has a network."""

    def with_reply_limit(self, request: Json, max_tokens: int) -> tuple[Json, int]:
        """The request, made to report its usage and to keep its reply within `max_tokens` tokens; and its own limit."""

    def input_messages(self, request: Json) -> list[Message]:
        """All messages of the request but the model's own."""

    def parse_reply(self, events: Sequence[Json]) -> ParsedReply | None:
        """From a stream's events, or from one whole reply. None if the reply did not come to its end."""


def capped_limit(asked: object, max_tokens: int) -> int:
    return min(as_count(asked) or max_tokens, max_tokens)


def text_of(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(str(part.get("text", f"({part.get('type')})")) for part in objects_in(content))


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


def _as_object(arguments: object) -> str:
    with suppress(ValueError, RecursionError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return json.dumps(arguments if isinstance(arguments, dict) else {"input": arguments})
