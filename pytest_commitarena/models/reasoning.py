"""A model's reasoning: whether the user turned it on, and in which form its provider accepts it back.

Each reply's reasoning goes back with the next request, as DeepSeek, Kimi, Gemini and Claude need. The trajectory
always keeps it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pytest_commitarena.models import providers
from pytest_commitarena.models.chat import Message

_SWITCHES = ("reasoning_effort", "reasoning", "thinking", "think", "enable_thinking", "thinkingConfig")
_SECTIONS = ("extra_body", "chat_template_kwargs")
_SWITCH_FIELDS = ("enabled", "type", "effort", "max_tokens", "thinkingBudget", "thinkingLevel")
_OFF = ("false", "0", "none", "off", "disable", "disabled")
_STANDARD_FIELDS = ("role", "content", "tool_calls")
_THINKING_FIELDS = ("thinking_blocks", "reasoning_content", "reasoning_details", "reasoning")
_CLAUDE_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d{1,2})(?!\d))?")
_FIRST_BINDING_CLAUDE = (5, 1)
# These are also served in Anthropic's format, and some refuse a conversation that lacks their thinking.
_OTHER_MAKERS = re.compile(r"deepseek|kimi|glm|minimax|qwen|gpt|gemini|nova")


def asks_for_reasoning(params: Mapping[str, Any]) -> bool | None:
    """Return True if any provider's switch is on, False if all that are set are off, and None if none is set."""
    found = [_is_on(params.get(name)) for name in _SWITCHES]
    found += [asks_for_reasoning(params[name]) for name in _SECTIONS if isinstance(params.get(name), Mapping)]
    return max((is_on for is_on in found if is_on is not None), default=None)


def _is_on(value: object) -> bool | None:
    if isinstance(value, Mapping):
        value = next((value[name] for name in _SWITCH_FIELDS if name in value), None)
    return None if value is None else str(value).lower() not in _OFF


def as_accepted(message: Message, provider: providers.Provider) -> Message:
    """Return an earlier message without the fields that this provider refuses."""
    field = provider.reasoning_field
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
