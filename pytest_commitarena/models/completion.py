"""One call through litellm."""

from __future__ import annotations

import json
import time
from typing import Any

from pytest_commitarena.models.chat import ChatRequest, Message, Reply
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.faults import UnusableReply
from pytest_commitarena.models.library import litellm
from pytest_commitarena.text import hide

_MAX_REPLY = 4 << 20


def complete(
    endpoint: Endpoint, request: ChatRequest, max_tokens: int, temperature: float | None, timeout: float
) -> Reply:
    """Raises what litellm raises. Its own retries are off, for each would be a call that the ledger missed."""
    arguments: dict[str, Any] = {"temperature": temperature, "tools": request.tools or None}
    if endpoint.is_ollama:
        arguments["num_ctx"] = endpoint.window
    if "claude" in endpoint.name.lower() and endpoint.provider != "openai":
        arguments["cache_control_injection_points"] = [{"location": "message", "index": i} for i in (1, -1)]
    if endpoint.provider == "openai" and request.tools:
        arguments["allowed_openai_params"] = ["tools"]
    arguments = {key: value for key, value in (arguments | endpoint.params).items() if value is not None}
    arguments = {"timeout": timeout} | arguments
    start = time.monotonic()
    response = litellm().completion(
        model=f"{endpoint.provider}/{endpoint.name}",
        messages=json.loads(json.dumps(request.messages)),  # litellm edits what it is given.
        api_base=endpoint.api_base,
        api_key=endpoint.api_key,
        max_tokens=max_tokens,
        max_retries=0,
        num_retries=0,
        **arguments,
    )
    if not response.choices:
        raise UnusableReply("The reply is empty.")
    choice, usage = response.choices[0], response.usage
    native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
    if "error" in (choice.finish_reason, native):
        raise UnusableReply("The provider reported an error in the middle of its reply.")
    tokens_in, tokens_out = max(usage.prompt_tokens or 0, 0), max(usage.completion_tokens or 0, 0)
    cached = min(getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0, tokens_in)
    reported = response._hidden_params.get("response_cost") if endpoint.price.source == "listed" else None
    is_cut = choice.finish_reason == "length" or (endpoint.is_ollama and tokens_out >= max_tokens)
    is_filtered = choice.finish_reason == "content_filter"
    if not (tokens_out or choice.message.content or choice.message.tool_calls or is_cut or is_filtered):
        raise UnusableReply("The reply is empty.")
    return Reply(
        kind="filtered" if is_filtered else "cut off" if is_cut else "whole",
        message=_replayable(choice.message.model_dump(exclude_none=True, warnings=False), endpoint),
        seconds=time.monotonic() - start,
        tokens_in=tokens_in,
        tokens_out=tokens_out,
        tokens_cached=cached,
        cost_usd=reported or endpoint.price.of(tokens_in, tokens_out, cached),
    )


def _replayable(message: Message, endpoint: Endpoint) -> Message:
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
