"""OpenAI's chat protocol, which most other providers speak too."""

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
    reported_cost,
    text_of,
    tool_result,
    within,
)

_LIMITS = ("max_tokens", "max_completion_tokens")


class Chat:
    path = "/chat/completions"
    keys: Collection[str] = (
        *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", *_LIMITS, "stream", "stop", "seed"),
        *("temperature", "top_p", "frequency_penalty", "presence_penalty", "response_format", "verbosity"),
        *("reasoning", "reasoning_effort", "prompt_cache_key"),
    )

    def is_agents_tool(self, tool: Json) -> bool:
        return tool.get("type") in ("function", "custom")

    def limited(self, request: Json, most: int) -> tuple[Json, int]:
        """The limit goes in `max_tokens`, which every server obeys. The relay renames it for one that refuses that."""
        limit = min(within(request.get(key), most) for key in _LIMITS)
        rest = {key: value for key, value in request.items() if key not in _LIMITS}
        usage = {"stream_options": {"include_usage": True}} if request.get("stream") else {}
        return {**rest, "max_tokens": limit, **usage}, limit

    def told(self, request: Json) -> list[Message]:
        return [
            tool_result(message.get("tool_call_id"), message.get("content"))
            if message.get("role") == "tool"
            else {
                "role": "user" if message.get("role") == "user" else "system",
                "content": text_of(message.get("content")),
            }
            for message in objects(request.get("messages"))
            if message.get("role") != "assistant"
        ]

    def answer(self, events: Sequence[Json]) -> Answer | None:
        choices = [choice for event in events for choice in objects(event.get("choices"))[:1]]
        reasons = [choice["finish_reason"] for choice in choices if choice.get("finish_reason")]
        if not reasons or "error" in reasons:
            return None
        parts = [inner(choice, "message") or inner(choice, "delta") for choice in choices]
        calls: dict[int, list[str]] = {}
        for part in parts:
            for place, call in enumerate(objects(part.get("tool_calls"))):
                pieces = call.get("id"), *map(inner(call, "function").get, ("name", "arguments"))
                known = calls.setdefault(number(call.get("index", place)), ["", "", ""])
                known[:] = [
                    known[0] or str(pieces[0] or ""),
                    known[1] or str(pieces[1] or ""),
                    known[2] + str(pieces[2] or ""),
                ]
        usage = next((found for event in reversed(events) if (found := inner(event, "usage"))), {})
        # Some providers bill reasoning that only the total shows.
        beyond_prompt = number(usage.get("total_tokens")) - number(usage.get("prompt_tokens"))
        text = "".join(text_of(part.get("content")) for part in parts)
        thought = "".join(text_of(part.get("reasoning_content") or part.get("reasoning")) for part in parts)
        return Answer(
            assistant(text, thought, [(name, tool, arguments) for name, tool, arguments in calls.values()]),
            is_cut="length" in reasons,
            tokens_in=number(usage.get("prompt_tokens")),
            tokens_out=max(number(usage.get("completion_tokens")), beyond_prompt),
            tokens_cached=number(inner(usage, "prompt_tokens_details").get("cached_tokens")),
            reported_usd=reported_cost(usage),
        )
