"""OpenAI's Responses protocol."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from pytest_commitarena.models.chat import Message
from pytest_commitarena.models.relay.formats.base import (
    Answer,
    Json,
    assistant,
    inner,
    number,
    objects,
    text_of,
    tool_result,
    within,
)

_NOT_THE_TOKEN_LIMIT = ("content_filter", "max_messages", "steered", "reasoning_deadline_exceeded")
"""The other reasons for which a reply is incomplete."""


class Responses:
    path = "/responses"
    keys: Collection[str] = (
        *("model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "max_output_tokens"),
        *("stream", "store", "include", "reasoning", "text", "temperature", "top_p", "truncation", "prompt_cache_key"),
    )

    def is_agents_tool(self, tool: Json) -> bool:
        kind = tool.get("type")
        if kind == "tool_search":
            return tool.get("execution") == "client"
        if kind == "shell":
            return inner(tool, "environment").get("type") == "local"
        return kind in ("function", "custom", "namespace", "local_shell", "apply_patch")

    def limited(self, request: Json, most: int) -> tuple[Json, int]:
        limit = within(request.get("max_output_tokens"), most)
        return {**request, "max_output_tokens": limit}, limit

    def told(self, request: Json) -> list[Message]:
        given = request.get("input")
        items = [{"role": "user", "content": given}] if isinstance(given, str) else objects(given)
        found: list[Message] = []
        for item in [{"role": "system", "content": request.get("instructions")}, *items]:
            if str(item.get("type")).endswith("_output"):
                found.append(tool_result(item.get("call_id"), item.get("output")))
            elif item.get("role") in ("system", "developer", "user") and (text := text_of(item.get("content"))):
                found.append({"role": "user" if item["role"] == "user" else "system", "content": text})
        return found

    def answer(self, events: Sequence[Json]) -> Answer | None:
        replies = [inner(event, "response") or event for event in events]
        ends = [reply for reply in replies if reply.get("status") in ("completed", "incomplete")]
        ends += [inner(event, "response") for event in events if event.get("type") == "response.completed"]
        if not ends:
            return None
        streamed = [inner(event, "item") for event in events if event.get("type") == "response.output_item.done"]
        items, usage = objects(ends[-1].get("output")) or streamed, inner(ends[-1], "usage")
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
        reason = inner(ends[-1], "incomplete_details").get("reason")
        return Answer(
            assistant(text, thought, calls),
            is_cut=ends[-1].get("status") == "incomplete" and reason not in _NOT_THE_TOKEN_LIMIT,
            tokens_in=number(usage.get("input_tokens")),
            tokens_out=number(usage.get("output_tokens")),
            tokens_cached=number(inner(usage, "input_tokens_details").get("cached_tokens")),
            tokens_stored=number(inner(usage, "input_tokens_details").get("cache_write_tokens")),
        )
