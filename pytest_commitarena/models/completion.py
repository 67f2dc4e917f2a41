"""Send one request through litellm."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass
from typing import Any

from pytest_commitarena.models import replies
from pytest_commitarena.models.chat import ChatRequest, Reply
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.library import litellm


@dataclass(frozen=True)
class CallOptions:
    """What the gateway decides for one call."""

    max_tokens: int
    temperature: float | None
    timeout: float
    wants_completion_tokens: bool = False
    """The provider has refused `max_tokens`, and asked for `max_completion_tokens`."""


def complete(endpoint: Endpoint, request: ChatRequest, options: CallOptions) -> Reply:
    """Raises what litellm raises. Its own retries are off, for each would be a call that the ledger missed."""
    arguments: dict[str, Any] = {"temperature": options.temperature, "tools": request.tools or None}
    if endpoint.is_ollama:
        arguments["num_ctx"] = endpoint.window
    if "claude" in endpoint.name.lower() and endpoint.provider != "openai":
        arguments["cache_control_injection_points"] = [{"location": "message", "index": i} for i in (1, -1)]
    if endpoint.provider == "openai" and request.tools:
        arguments["allowed_openai_params"] = ["tools"]
    arguments = {key: value for key, value in (arguments | endpoint.params).items() if value is not None}
    arguments = {"timeout": options.timeout} | arguments
    arguments["max_completion_tokens" if options.wants_completion_tokens else "max_tokens"] = options.max_tokens
    route = "responses/" if endpoint.uses_responses else ""
    start = time.monotonic()
    response = litellm().completion(
        model=f"{endpoint.provider}/{route}{endpoint.name}",
        messages=json.loads(json.dumps(request.messages)),  # litellm edits what it is given.
        api_base=endpoint.api_base,
        api_key=endpoint.api_key,
        max_retries=0,
        num_retries=0,
        **arguments,
    )
    return replies.read(endpoint, response, options.max_tokens, time.monotonic() - start)
