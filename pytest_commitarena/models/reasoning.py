"""Keep a model's reasoning in the form in which its provider accepts it back."""

from __future__ import annotations

import json

from pytest_commitarena.models.chat import Message
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.faults import UnusableReply
from pytest_commitarena.util.text import hide

_MAX_REPLY = 4 << 20
_STANDARD_FIELDS = ("role", "content", "tool_calls")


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
