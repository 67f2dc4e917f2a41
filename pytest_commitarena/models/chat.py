"""The requests and replies that pass between a contestant and the gateway."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Message = dict[str, Any]


@dataclass(frozen=True)
class ChatRequest:
    """A conversation to send to a model, with the tools that it may call, both in OpenAI's chat format."""

    messages: list[Message]
    tools: list[Message] = field(default_factory=list)


@dataclass(frozen=True)
class Reply:
    """A model's answer to one request: how it ended, its message, and the time, tokens and money that it took."""

    kind: Literal["whole", "cut off", "overflow", "unparsable", "filtered"]
    """`overflow`: the prompt is longer than the window. `unparsable`: the provider refused the model's own tool call.
    """
    message: Message = field(default_factory=dict)
    seconds: float = 0
    """The call alone, without queueing or back-off."""
    tokens_in: int = 0
    tokens_out: int = 0
    tokens_cached: int = 0
    cost_usd: float = 0
    window: int | None = None
    """After an overflow, the window that the provider named."""


@dataclass(frozen=True)
class HttpRequest:
    """An HTTP request that an outside agent made."""

    method: str
    path: str
    headers: dict[str, str]
    body: str


@dataclass(frozen=True)
class ResponseChunk:
    """A part of the response to an `HttpRequest`. The first one's status, type and seconds are the response's."""

    text: str
    status: int = 200
    content_type: str = "application/json"
    seconds: float = 0
    """Since the call was sent, so without queueing or back-off."""
    is_last: bool = False
    reply: Reply | None = None
    refusal: str = ""
    """Why the call was not sent."""
    fault: str = ""
    """How the provider failed it."""
    is_overflow: bool = False
