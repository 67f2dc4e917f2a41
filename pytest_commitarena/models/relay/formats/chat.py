"""OpenAI's chat completions API, which most other providers also serve."""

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

_LIMITS = ("max_tokens", "max_completion_tokens")


class ChatFormat:
    """The `ApiFormat` for OpenAI's chat completions API."""

    path = "/chat/completions"
    allowed_keys: Collection[str] = (
        *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", *_LIMITS, "stream", "stop", "seed"),
        *("temperature", "top_p", "frequency_penalty", "presence_penalty", "response_format", "verbosity"),
        *("reasoning", "reasoning_effort", "prompt_cache_key"),
    )

    def is_run_by_agent(self, tool: Json) -> bool:
        """Return whether the agent runs this tool itself, and not the provider."""
        return tool.get("type") in ("function", "custom")

    def with_reply_limit(self, request: Json, max_tokens: int) -> tuple[Json, int]:
        """Return the request, made to report usage and to ask for at most `max_tokens`, and the limit it now has.

        The limit goes in `max_tokens`, which every server obeys. The relay renames it for one that refuses that.
        """
        limit = min(capped_limit(request.get(key), max_tokens) for key in _LIMITS)
        rest = {key: value for key, value in request.items() if key not in _LIMITS}
        usage = {"stream_options": {"include_usage": True}} if request.get("stream") else {}
        return {**rest, "max_tokens": limit, **usage}, limit

    def input_messages(self, request: Json) -> list[Message]:
        """Return all messages of the request but the model's own, with their content as plain text."""
        found = []
        for message in objects_in(request.get("messages")):
            role, content = message.get("role"), message.get("content")
            if role == "tool":
                found.append(tool_result(message.get("tool_call_id"), content))
            elif role != "assistant":
                found.append({"role": "user" if role == "user" else "system", "content": text_of(content)})
        return found

    def parse_reply(self, events: Sequence[Json]) -> ParsedReply | None:
        """Return the reply in a stream's events or in one whole response, or None if it did not come to its end."""
        choices = [choice for event in events for choice in objects_in(event.get("choices"))[:1]]
        reasons = [choice["finish_reason"] for choice in choices if choice.get("finish_reason")]
        if not reasons or "error" in reasons:
            return None
        parts = [object_at(choice, "message") or object_at(choice, "delta") for choice in choices]
        usage = next((found for event in reversed(events) if (found := object_at(event, "usage"))), {})
        # Some providers bill reasoning that only the total shows.
        beyond_prompt = as_count(usage.get("total_tokens")) - as_count(usage.get("prompt_tokens"))
        text = "".join(text_of(part.get("content")) for part in parts)
        thought = "".join(text_of(part.get("reasoning_content") or part.get("reasoning")) for part in parts)
        return ParsedReply(
            assistant(text, thought, _join_tool_calls(parts)),
            is_cut="length" in reasons,
            tokens_in=as_count(usage.get("prompt_tokens")),
            tokens_out=max(as_count(usage.get("completion_tokens")), beyond_prompt),
            tokens_cached=as_count(object_at(usage, "prompt_tokens_details").get("cached_tokens")),
            reported_usd=reported_cost(usage),
            terms=Terms.named_in(*events, usage),
        )


def _join_tool_calls(parts: Sequence[Json]) -> list[tuple[str, str, str]]:
    """Return each tool call's id, name and arguments, put together from a stream's deltas or from one message."""
    calls: dict[int, tuple[str, str, str]] = {}
    for part in parts:
        for position, call in enumerate(objects_in(part.get("tool_calls"))):
            index, function = as_count(call.get("index", position)), object_at(call, "function")
            call_id, name, arguments = calls.get(index, ("", "", ""))
            calls[index] = (
                call_id or str(call.get("id") or ""),
                name or str(function.get("name") or ""),
                arguments + str(function.get("arguments") or ""),
            )
    return list(calls.values())
