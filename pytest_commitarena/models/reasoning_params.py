"""Tell from a contestant's `params` whether the user turned reasoning on or off."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_SWITCHES = ("reasoning_effort", "reasoning", "thinking", "think", "enable_thinking", "thinkingConfig")
_SECTIONS = ("extra_body", "chat_template_kwargs")
_SWITCH_FIELDS = ("enabled", "type", "effort", "max_tokens", "thinkingBudget", "thinkingLevel")
_OFF = ("false", "0", "none", "off", "disable", "disabled")


def asks_for_reasoning(params: Mapping[str, Any]) -> bool | None:
    """Return True if any provider's switch is on, False if all that are set are off, and None if none is set."""
    found = [_is_on(params.get(name)) for name in _SWITCHES]
    found += [asks_for_reasoning(params[name]) for name in _SECTIONS if isinstance(params.get(name), Mapping)]
    return max((is_on for is_on in found if is_on is not None), default=None)


def _is_on(value: object) -> bool | None:
    """Return whether one reasoning parameter's value turns reasoning on, or None if it does not say."""
    if isinstance(value, Mapping):
        value = next((value[name] for name in _SWITCH_FIELDS if name in value), None)
    return None if value is None else str(value).lower() not in _OFF
