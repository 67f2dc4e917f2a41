"""Read and edit the requests and responses of the three APIs in which outside agents call models.

Requests come from a sandbox, so any value may have any type.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from pytest_commitarena.models.bodies import reported_cost
from pytest_commitarena.models.chat import Message
from pytest_commitarena.models.prices import Terms
from pytest_commitarena.util.untrusted import Json, as_count, table, tables_in

_LIMITS = ("max_tokens", "max_completion_tokens")
_MIN_THINKING_TOKENS = 1024
_NOT_THE_TOKEN_LIMIT = ("content_filter", "max_messages", "steered", "reasoning_deadline_exceeded")
"""The other reasons for which a reply is incomplete."""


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


def _capped_limit(asked: object, max_tokens: int) -> int:
    return min(as_count(asked) or max_tokens, max_tokens)


def _text_of(content: object) -> str:
    """Return a message's content as plain text. A part that is not text is shown as its type, in brackets."""
    if isinstance(content, str):
        return content
    return "\n".join(str(part.get("text", f"({part.get('type')})")) for part in tables_in(content))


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
    return {"role": "tool", "tool_call_id": str(call_id), "content": _text_of(content)}


def _arguments_json(arguments: object) -> str:
    """Return a tool call's arguments as the text of a JSON object. Any other value is put under the key `input`."""
    with suppress(ValueError, RecursionError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return json.dumps(arguments if isinstance(arguments, dict) else {"input": arguments})


class ChatFormat(ApiFormat):
    """OpenAI's chat completions API."""

    path = "/chat/completions"
    allowed_keys = (
        *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", *_LIMITS, "stream", "stop", "seed"),
        *("temperature", "top_p", "frequency_penalty", "presence_penalty", "response_format", "verbosity"),
        *("reasoning", "reasoning_effort", "prompt_cache_key"),
    )

    def is_run_by_agent(self, tool: Json) -> bool:
        return tool.get("type") in ("function", "custom")

    def with_reply_limit(self, request: Json, max_tokens: int) -> tuple[Json, int]:
        """The limit goes in `max_tokens`, which every server obeys. The relay renames it for one that refuses that."""
        limit = min(_capped_limit(request.get(key), max_tokens) for key in _LIMITS)
        rest = {key: value for key, value in request.items() if key not in _LIMITS}
        usage = {"stream_options": {"include_usage": True}} if request.get("stream") else {}
        return {**rest, "max_tokens": limit, **usage}, limit

    def input_messages(self, request: Json) -> list[Message]:
        found = []
        for message in tables_in(request.get("messages")):
            role, content = message.get("role"), message.get("content")
            if role == "tool":
                found.append(tool_result(message.get("tool_call_id"), content))
            elif role != "assistant":
                found.append({"role": "user" if role == "user" else "system", "content": _text_of(content)})
        return found

    def parse_reply(self, events: Sequence[Json]) -> ParsedReply | None:
        choices = [choice for event in events for choice in tables_in(event.get("choices"))[:1]]
        reasons = [choice["finish_reason"] for choice in choices if choice.get("finish_reason")]
        if not reasons or "error" in reasons:
            return None
        parts = [table(choice, "message") or table(choice, "delta") for choice in choices]
        usage = next((found for event in reversed(events) if (found := table(event, "usage"))), {})
        # Some providers bill reasoning that only the total shows.
        beyond_prompt = as_count(usage.get("total_tokens")) - as_count(usage.get("prompt_tokens"))
        text = "".join(_text_of(part.get("content")) for part in parts)
        thought = "".join(_text_of(part.get("reasoning_content") or part.get("reasoning")) for part in parts)
        return ParsedReply(
            assistant(text, thought, _join_tool_calls(parts)),
            is_cut="length" in reasons,
            tokens_in=as_count(usage.get("prompt_tokens")),
            tokens_out=max(as_count(usage.get("completion_tokens")), beyond_prompt),
            tokens_cached=as_count(table(usage, "prompt_tokens_details").get("cached_tokens")),
            reported_usd=reported_cost(usage),
            terms=Terms.named_in(*events, usage),
        )


def _join_tool_calls(parts: Sequence[Json]) -> list[tuple[str, str, str]]:
    """Return each tool call's id, name and arguments, put together from a stream's deltas or from one message."""
    calls: dict[int, tuple[str, str, str]] = {}
    for part in parts:
        for position, call in enumerate(tables_in(part.get("tool_calls"))):
            index, function = as_count(call.get("index", position)), table(call, "function")
            call_id, name, arguments = calls.get(index, ("", "", ""))
            calls[index] = (
                call_id or str(call.get("id") or ""),
                name or str(function.get("name") or ""),
                arguments + str(function.get("arguments") or ""),
            )
    return list(calls.values())


class MessagesFormat(ApiFormat):
    """Anthropic's Messages API."""

    path = "/messages"
    allowed_keys = (
        *("model", "messages", "system", "tools", "tool_choice", "max_tokens", "stream", "stop_sequences", "metadata"),
        *("temperature", "top_p", "top_k", "thinking", "output_config", "context_management", "cache_control"),
    )

    def is_run_by_agent(self, tool: Json) -> bool:
        return bool(re.fullmatch(r"custom|(?:bash|text_editor|memory|computer)_\d+", str(tool.get("type") or "custom")))

    def with_reply_limit(self, request: Json, max_tokens: int) -> tuple[Json, int]:
        """The thinking budget is lowered to fit, and the provider's own compaction is turned off."""
        limit = _capped_limit(request.get("max_tokens"), max_tokens)
        request = {**request, "max_tokens": limit}
        thinking = table(request, "thinking")
        if as_count(thinking.get("budget_tokens")) >= limit:
            fits = limit > _MIN_THINKING_TOKENS
            request["thinking"] = {**thinking, "budget_tokens": limit - 1} if fits else {"type": "disabled"}
        if "context_management" in request:  # The provider's own compaction is a second call, billed beside this one.
            edits = tables_in(table(request, "context_management").get("edits"))
            request["context_management"] = {
                "edits": [one for one in edits if str(one.get("type")).startswith("clear_")]
            }
        return request, limit

    def input_messages(self, request: Json) -> list[Message]:
        found: list[Message] = [
            {"role": "system", "content": _text_of([part])} for part in _content_blocks(request.get("system"))
        ]
        for message in tables_in(request.get("messages")):
            role = str(message.get("role"))
            if role == "assistant":
                continue
            for part in _content_blocks(message.get("content")):
                if part.get("type") == "tool_result":
                    found.append(tool_result(part.get("tool_use_id"), part.get("content")))
                else:
                    found.append({"role": role, "content": _text_of([part])})
        return found

    def parse_reply(self, events: Sequence[Json]) -> ParsedReply | None:
        whole = next((event for event in events if event.get("type") == "message"), None) or _join_stream(events)
        if whole is None:
            return None
        parts, usage = tables_in(whole.get("content")), table(whole, "usage")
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
                as_count(table(usage, "cache_creation").get("ephemeral_1h_input_tokens")), stored
            ),
            reported_usd=reported_cost(usage),
            terms=Terms.named_in(usage),
        )


def _content_blocks(content: object) -> list[Json]:
    return [{"text": content}] if isinstance(content, str) else tables_in(content)


def _join_stream(events: Sequence[Json]) -> Json | None:
    """Put a stream's events together into one whole message. Return None if the stream did not come to its end."""
    parts: dict[int, Json] = {}
    whole: Json = {"usage": {}}
    for event in events:
        kind, index, delta = event.get("type"), as_count(event.get("index")), table(event, "delta")
        usage = table(table(event, "message"), "usage") | table(event, "usage")
        whole["usage"] |= {key: value for key, value in usage.items() if value}
        if kind == "content_block_start":
            parts[index] = dict(table(event, "content_block"))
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


class ResponsesFormat(ApiFormat):
    """OpenAI's Responses API."""

    path = "/responses"
    allowed_keys = (
        *("model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "max_output_tokens"),
        *("stream", "store", "include", "reasoning", "text", "temperature", "top_p", "truncation", "prompt_cache_key"),
    )

    def is_run_by_agent(self, tool: Json) -> bool:
        kind = tool.get("type")
        if kind == "tool_search":
            return tool.get("execution") == "client"
        if kind == "shell":
            return table(tool, "environment").get("type") == "local"
        return kind in ("function", "custom", "namespace", "local_shell", "apply_patch")

    def with_reply_limit(self, request: Json, max_tokens: int) -> tuple[Json, int]:
        limit = _capped_limit(request.get("max_output_tokens"), max_tokens)
        return {**request, "max_output_tokens": limit}, limit

    def input_messages(self, request: Json) -> list[Message]:
        given = request.get("input")
        items = [{"role": "user", "content": given}] if isinstance(given, str) else tables_in(given)
        found: list[Message] = []
        for item in [{"role": "system", "content": request.get("instructions")}, *items]:
            if str(item.get("type")).endswith("_output"):
                found.append(tool_result(item.get("call_id"), item.get("output")))
            elif item.get("role") in ("system", "developer", "user") and (text := _text_of(item.get("content"))):
                found.append({"role": "user" if item["role"] == "user" else "system", "content": text})
        return found

    def parse_reply(self, events: Sequence[Json]) -> ParsedReply | None:
        replies = [table(event, "response") or event for event in events]
        ends = [reply for reply in replies if reply.get("status") in ("completed", "incomplete")]
        ends += [table(event, "response") for event in events if event.get("type") == "response.completed"]
        if not ends:
            return None
        streamed = [table(event, "item") for event in events if event.get("type") == "response.output_item.done"]
        items, usage = tables_in(ends[-1].get("output")) or streamed, table(ends[-1], "usage")
        calls = [
            (
                item["call_id"],
                "__".join(filter(None, [str(item.get("namespace") or ""), str(item.get("name", item.get("type")))])),
                item.get("arguments", item.get("input", item.get("action"))),
            )
            for item in items
            if "call_id" in item
        ]
        text, thought = (
            "\n".join(_text_of(item.get(key)) for item in items if item.get("type") == kind)
            for kind, key in (("message", "content"), ("reasoning", "summary"))
        )
        reason = table(ends[-1], "incomplete_details").get("reason")
        return ParsedReply(
            assistant(text, thought, calls),
            is_cut=ends[-1].get("status") == "incomplete" and reason not in _NOT_THE_TOKEN_LIMIT,
            tokens_in=as_count(usage.get("input_tokens")),
            tokens_out=as_count(usage.get("output_tokens")),
            tokens_cached=as_count(table(usage, "input_tokens_details").get("cached_tokens")),
            cache_write_tokens=as_count(table(usage, "input_tokens_details").get("cache_write_tokens")),
            reported_usd=reported_cost(usage),
            terms=Terms.named_in(ends[-1]),
        )


BY_PATH: dict[str, ApiFormat] = {f"/v1{one.path}": one for one in (MessagesFormat(), ResponsesFormat(), ChatFormat())}
