"""Keep a model's reasoning in the form in which its provider accepts it back."""

from __future__ import annotations

import json

from pytest_commitarena.models.chat import Message
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.faults import UnusableReply
from pytest_commitarena.text import hide

_MAX_REPLY = 4 << 20


def replayable(message: Message, endpoint: Endpoint) -> Message:
    """The whole message, reasoning included, as the provider wants it back."""
    specific = {key: value for key, value in message.pop("provider_specific_fields", {}).items() if value}
    if "reasoning_details" in specific:
        message["reasoning_details"] = specific.pop("reasoning_details")
    if specific:
        message["provider_specific_fields"] = specific
    text = json.dumps({**message, "role": "assistant"}, default=str)
    if len(text) > _MAX_REPLY:
        raise UnusableReply(f"The reply is larger than {_MAX_REPLY >> 20} MB.")
    return dict(json.loads(hide(text, [endpoint.api_key or ""])))
