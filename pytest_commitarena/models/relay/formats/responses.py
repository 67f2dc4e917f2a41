"""OpenAI's Responses API."""

from __future__ import annotations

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

_NOT_THE_TOKEN_LIMIT = ("content_filter", "max_messages", "steered", "reasoning_deadline_exceeded")
"""The other reasons for which a reply is incomplete."""


class ResponsesFormat:
    """The `ApiFormat` for OpenAI's Responses API."""

    path = "/responses"
    allowed_keys: Collection[str] = (
        *("model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "max_output_tokens"),
        *("stream", "store", "include", "reasoning", "text", "temperature", "top_p", "truncation", "prompt_cache_key"),
    )

    def is_run_by_agent(self, tool: Json) -> bool:
        """Return whether the agent runs this tool itself, and not the provider."""
        kind = tool.get("type")
        if kind == "tool_search":
            return tool.get("execution") == "client"
        if kind == "shell":
            return object_at(tool, "environment").get("type") == "local"
        return kind in ("function", "custom", "namespace", "local_shell", "apply_patch")

    def with_reply_limit(self, request: Json, max_tokens: int) -> tuple[Json, int]:
        """Return the request, made to ask for at most `max_tokens`, and the limit it now has."""
        limit = capped_limit(request.get("max_output_tokens"), max_tokens)
        return {**request, "max_output_tokens": limit}, limit

    def input_messages(self, request: Json) -> list[Message]:
        """Return all messages of the request but the model's own, in OpenAI's chat format."""
        given = request.get("input")
        items = [{"role": "user", "content": given}] if isinstance(given, str) else objects_in(given)
        found: list[Message] = []
        for item in [{"role": "system", "content": request.get("instructions")}, *items]:
            if str(item.get("type")).endswith("_output"):
                found.append(tool_result(item.get("call_id"), item.get("output")))
            elif item.get("role") in ("system", "developer", "user") and (text := text_of(item.get("content"))):
                found.append({"role": "user" if item["role"] == "user" else "system", "content": text})
        return found

    def parse_reply(self, events: Sequence[Json]) -> ParsedReply | None:
        """Return the reply in a stream's events or in one whole response, or None if it did not come to its end."""
        replies = [object_at(event, "response") or event for event in events]
        ends = [reply for reply in replies if reply.get("status") in ("completed", "incomplete")]
        ends += [object_at(event, "response") for event in events if event.get("type") == "response.completed"]
        if not ends:
            return None
        streamed = [object_at(event, "item") for event in events if event.get("type") == "response.output_item.done"]
        items, usage = objects_in(ends[-1].get("output")) or streamed, object_at(ends[-1], "usage")
        calls = [
            (
                item["call_id"],
                item.get("name", item.get("type")),
                item.get("arguments", item.get("input", item.get("action"))),
            )
            for item in items
            if "call_id" in item
        ]
        text, thought = (
            "\n".join(text_of(item.get(key)) for item in items if item.get("type") == kind)
            for kind, key in (("message", "content"), ("reasoning", "summary"))
        )
        reason = object_at(ends[-1], "incomplete_details").get("reason")
        return ParsedReply(
            assistant(text, thought, calls),
            is_cut=ends[-1].get("status") == "incomplete" and reason not in _NOT_THE_TOKEN_LIMIT,
            tokens_in=as_count(usage.get("input_tokens")),
            tokens_out=as_count(usage.get("output_tokens")),
            tokens_cached=as_count(object_at(usage, "input_tokens_details").get("cached_tokens")),
            cache_write_tokens=as_count(object_at(usage, "input_tokens_details").get("cache_write_tokens")),
            reported_usd=reported_cost(usage),
            terms=Terms.named_in(ends[-1]),
        )
