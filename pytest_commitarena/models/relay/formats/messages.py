"""Anthropic's Messages API."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from pytest_commitarena.models.bodies import reported_cost
from pytest_commitarena.models.chat import Message
from pytest_commitarena.models.json_values import Json, as_count, object_at, objects_in
from pytest_commitarena.models.relay.formats.base import (
    ParsedReply,
    assistant,
    capped_limit,
    text_of,
    tool_result,
)
from pytest_commitarena.models.tariff import Terms

_MIN_THINKING_TOKENS = 1024


class MessagesFormat:
    """The `ApiFormat` for Anthropic's Messages API."""

    path = "/messages"
    allowed_keys: Collection[str] = (
        *("model", "messages", "system", "tools", "tool_choice", "max_tokens", "stream", "stop_sequences", "metadata"),
        *("temperature", "top_p", "top_k", "thinking", "output_config", "context_management", "cache_control"),
    )

    def is_run_by_agent(self, tool: Json) -> bool:
        """Return whether the agent runs this tool itself, and not the provider."""
        return bool(re.fullmatch(r"custom|(?:bash|text_editor|memory|computer)_\d+", str(tool.get("type") or "custom")))

    def with_reply_limit(self, request: Json, max_tokens: int) -> tuple[Json, int]:
        """Return the request, made to ask for at most `max_tokens`, and the limit it now has.

        The thinking budget is lowered to fit, and the provider's own compaction is turned off.
        """
        limit = capped_limit(request.get("max_tokens"), max_tokens)
        request = {**request, "max_tokens": limit}
        thinking = object_at(request, "thinking")
        if as_count(thinking.get("budget_tokens")) >= limit:
            fits = limit > _MIN_THINKING_TOKENS
            request["thinking"] = {**thinking, "budget_tokens": limit - 1} if fits else {"type": "disabled"}
        if "context_management" in request:  # The provider's own compaction is a second call, billed beside this one.
            edits = objects_in(object_at(request, "context_management").get("edits"))
            request["context_management"] = {
                "edits": [one for one in edits if str(one.get("type")).startswith("clear_")]
            }
        return request, limit

    def input_messages(self, request: Json) -> list[Message]:
        """Return all messages of the request but the model's own, in OpenAI's chat format."""
        found: list[Message] = [
            {"role": "system", "content": text_of([part])} for part in _content_blocks(request.get("system"))
        ]
        for message in objects_in(request.get("messages")):
            role = str(message.get("role"))
            if role == "assistant":
                continue
            for part in _content_blocks(message.get("content")):
                if part.get("type") == "tool_result":
                    found.append(tool_result(part.get("tool_use_id"), part.get("content")))
                else:
                    found.append({"role": role, "content": text_of([part])})
        return found

    def parse_reply(self, events: Sequence[Json]) -> ParsedReply | None:
        """Return the reply in a stream's events or in one whole response, or None if it did not come to its end."""
        whole = next((event for event in events if event.get("type") == "message"), None) or _join_stream(events)
        if whole is None:
            return None
        parts, usage = objects_in(whole.get("content")), object_at(whole, "usage")
        cached, stored = (as_count(usage.get(f"cache_{kind}_input_tokens")) for kind in ("read", "creation"))
        calls = [
            (part.get("id"), part.get("name"), part.get("partial_json") or part.get("input"))
            for part in parts
            if part.get("type") == "tool_use"
        ]
        text, thought = ("".join(str(part.get(kind, "")) for part in parts) for kind in ("text", "thinking"))
        return ParsedReply(
            assistant(text, thought, calls),
            is_cut=whole.get("stop_reason") == "max_tokens",
            tokens_in=as_count(usage.get("input_tokens")) + cached + stored,
            tokens_out=as_count(usage.get("output_tokens")),
            tokens_cached=cached,
            cache_write_tokens=stored,
            cache_write_tokens_1h=min(
                as_count(object_at(usage, "cache_creation").get("ephemeral_1h_input_tokens")), stored
            ),
            reported_usd=reported_cost(usage),
            terms=Terms.named_in(usage),
        )


def _content_blocks(content: object) -> list[Json]:
    """Return a message's content as a list of blocks. Plain text becomes one block."""
    return [{"text": content}] if isinstance(content, str) else objects_in(content)


def _join_stream(events: Sequence[Json]) -> Json | None:
    """Put a stream's events together into one whole message. Return None if the stream did not come to its end."""
    parts: dict[int, Json] = {}
    whole: Json = {"usage": {}}
    for event in events:
        kind, index, delta = event.get("type"), as_count(event.get("index")), object_at(event, "delta")
        usage = object_at(object_at(event, "message"), "usage") | object_at(event, "usage")
        whole["usage"] |= {key: value for key, value in usage.items() if value}
        if kind == "content_block_start":
            parts[index] = dict(object_at(event, "content_block"))
        elif kind == "content_block_delta":
            part = parts.setdefault(index, {})
            part |= {
                key: f"{part.get(key, '')}{delta[key]}" for key in ("text", "thinking", "partial_json") if key in delta
            }
        elif kind == "message_delta":
            whole["stop_reason"] = delta.get("stop_reason")
        elif kind == "message_stop":
            return whole | {"content": list(parts.values())}
    return None
