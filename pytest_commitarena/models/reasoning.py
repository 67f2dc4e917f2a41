"""Keep a model's reasoning in the form in which its provider accepts it back."""

from __future__ import annotations

import json
import re

from pytest_commitarena.models import providers
from pytest_commitarena.models.chat import Message
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.faults import UnusableReply
from pytest_commitarena.util.text import hide

_MAX_REPLY = 4 << 20
_STANDARD_FIELDS = ("role", "content", "tool_calls")
_THINKING_FIELDS = ("thinking_blocks", "reasoning_content", "reasoning_details", "reasoning")
_CLAUDE_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d{1,2})(?!\d))?")
_FIRST_BINDING_CLAUDE = (5, 1)
# These are also served in Anthropic's format, and some refuse a conversation that lacks their thinking.
_OTHER_MAKERS = re.compile(r"deepseek|kimi|glm|minimax|qwen|gpt|gemini|nova")


def replayable(message: Message, endpoint: Endpoint) -> Message:
    """Return a reply's message, reasoning included, in the form that can be sent back with the next request.

    The key is hidden in it. Raises `UnusableReply` if it is too large.
    """
    specific = {key: value for key, value in message.pop("provider_specific_fields", {}).items() if value}
    if "reasoning_details" in specific:
        message["reasoning_details"] = specific.pop("reasoning_details")
    if specific:
        message["provider_specific_fields"] = specific
    text = json.dumps({**message, "role": "assistant"}, default=str)
    if len(text) > _MAX_REPLY:
        raise UnusableReply(f"The reply is larger than {_MAX_REPLY >> 20} MB.")
    return dict(json.loads(hide(text, [endpoint.api_key or ""])))


def as_accepted(message: Message, endpoint: Endpoint) -> Message:
    """Return an earlier message without the fields that this provider refuses."""
    field = endpoint.server.reasoning_field
    if field is None or message.get("role") != "assistant":
        return message
    accepted = {key: message[key] for key in _STANDARD_FIELDS if key in message}
    if field != "none" and (text := message.get("reasoning_content") or message.get(field)):
        accepted[field] = text
    return accepted


def binds_thinking(model: str) -> bool:
    """Return whether the model refuses a thinking block once a message before it has changed.

    Claude does from 5.1 on. Earlier versions keep their blocks, as they need the last one to go on thinking.
    """
    name = model.lower()
    if version := _CLAUDE_VERSION.search(name):
        return (int(version[1]), int(version[2] or 0)) >= _FIRST_BINDING_CLAUDE
    if "claude" in name:
        return True
    return providers.named(name.partition("/")[0]).serves_claude and not _OTHER_MAKERS.search(name)


def without_thinking(message: Message) -> Message:
    """Return the message without its reasoning, in any of the forms that litellm and OpenRouter give it."""
    kept = {key: value for key, value in message.items() if key not in _THINKING_FIELDS}
    if specific := kept.get("provider_specific_fields"):
        kept["provider_specific_fields"] = without_thinking(specific)
    return kept
