"""The interface of an API format, and helpers that all formats share.

Requests come from a sandbox, so any value may have any type.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from pytest_commitarena.models.chat import Message
from pytest_commitarena.models.json_values import Json, as_count, objects_in
from pytest_commitarena.models.tariff import Terms


@dataclass(frozen=True)
class ParsedReply:
    """A model's reply and its token counts, read from a provider's response in any API format."""

    message: Message
    """In the form of OpenAI's chat protocol, as every trajectory has it."""
    is_cut: bool
    """Whether it was cut off at the reply limit."""
    tokens_in: int
    """Including those that were read from a cache or written to one."""
    tokens_out: int
    tokens_cached: int = 0
    cache_write_tokens: int = 0
    cache_write_tokens_1h: int = 0
    """The part of `cache_write_tokens` that is kept for an hour, which costs more."""
    reported_usd: float | None = None
    terms: Terms = field(default_factory=Terms)
    """The tier, speed and region in which the provider says that it served the call."""


class ApiFormat(Protocol):
    """How the relay reads and edits the requests and responses of one provider API."""

    path: str
    """What is added to the provider's address, such as `/messages`."""
    allowed_keys: Collection[str]
    """The keys of a request that are forwarded. Others could change what a call costs, or what it can reach."""

    def is_run_by_agent(self, tool: Json) -> bool:
        """Return whether the agent runs this tool itself. Any other is run by the provider, which has a network."""

    def with_reply_limit(self, request: Json, max_tokens: int) -> tuple[Json, int]:
        """Return the request, made to report usage and to ask for at most `max_tokens`, and the limit it now has."""

    def input_messages(self, request: Json) -> list[Message]:
        """Return all messages of the request but the model's own, in OpenAI's chat format."""

    def parse_reply(self, events: Sequence[Json]) -> ParsedReply | None:
        """Return the reply in a stream's events or in one whole response, or None if it did not come to its end."""


def capped_limit(asked: object, max_tokens: int) -> int:
    """Return the reply limit that a request asked for, but at most `max_tokens`, which is also the default."""
    return min(as_count(asked) or max_tokens, max_tokens)


def text_of(content: object) -> str:
    """Return a message's content as plain text. A part that is not text is shown as its type, in brackets."""
    if isinstance(content, str):
        return content
    return "\n".join(str(part.get("text", f"({part.get('type')})")) for part in objects_in(content))


def assistant(text: str, reasoning: str, calls: Sequence[tuple[object, object, object]]) -> Message:
    """Return an assistant message in OpenAI's chat format. Each tool call is its id, its name and its arguments."""
    tool_calls = [
        {
            "id": str(call_id),
            "type": "function",
            "function": {"name": str(tool), "arguments": _arguments_json(arguments)},
        }
        for call_id, tool, arguments in calls
    ]
    more = {"reasoning_content": reasoning, "tool_calls": tool_calls}
    return {"role": "assistant", "content": text, **{key: value for key, value in more.items() if value}}


def tool_result(call_id: object, content: object) -> Message:
    """Return a message with a tool's output, in OpenAI's chat format."""
    return {"role": "tool", "tool_call_id": str(call_id), "content": text_of(content)}


def _arguments_json(arguments: object) -> str:
    """Return a tool call's arguments as the text of a JSON object. Any other value is put under the key `input`."""
    with suppress(ValueError, RecursionError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return json.dumps(arguments if isinstance(arguments, dict) else {"input": arguments})
