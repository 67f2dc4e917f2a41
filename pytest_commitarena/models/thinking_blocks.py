"""Say which models tie their thinking to the earlier messages, and remove it."""

from __future__ import annotations

import re

from pytest_commitarena.models import providers
from pytest_commitarena.models.chat import Message

_THINKING_FIELDS = ("thinking_blocks", "reasoning_content", "reasoning_details", "reasoning")
_CLAUDE_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d{1,2})(?!\d))?")
_FIRST_BINDING_CLAUDE = (5, 1)
# These are also served in Anthropic's format, and some refuse a conversation that lacks their thinking.
_OTHER_MAKERS = re.compile(r"deepseek|kimi|glm|minimax|qwen|gpt|gemini|nova")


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
