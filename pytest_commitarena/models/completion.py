"""Send one request through litellm."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pytest_commitarena.models import credentials, providers, reasoning, replies, routing
from pytest_commitarena.models.chat import ChatRequest, Reply
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.json_values import object_at
from pytest_commitarena.models.library import is_openai_compatible, key_variables_in_litellm, litellm
from pytest_commitarena.models.temperature import Observer, observe_temperature


@dataclass(frozen=True)
class CallOptions:
    """The reply limit, temperature and time-out that the gateway chose for one call."""

    max_tokens: int
    temperature: float | None
    timeout: float
    wants_completion_tokens: bool = False
    """The provider has refused `max_tokens`, and asked for `max_completion_tokens`."""
    on_temperature: Observer = lambda _: None
    """Called with the temperature in the request as it is sent. For some models litellm drops or lowers it."""


def complete(endpoint: Endpoint, request: ChatRequest, options: CallOptions) -> Reply:
    """Send one request through litellm and return the reply. Raises what litellm raises.

    litellm's own retries are off, because the ledger would miss those calls.
    """
    uses_responses = endpoint.uses_responses and (endpoint.is_responses_only or bool(request.tools))
    fields = routing.body_fields(endpoint.params, endpoint.price)
    if fields:
        uses_responses = False  # litellm drops `extra_body` on the way to that API.
    arguments = _default_arguments(endpoint, request, options, uses_responses) | endpoint.params
    if fields:
        arguments |= {"provider": None, "extra_body": object_at(arguments, "extra_body") | fields}
    arguments = {"timeout": options.timeout} | {key: value for key, value in arguments.items() if value is not None}
    if allowed := _forced_params(endpoint, arguments):
        arguments["allowed_openai_params"] = allowed
    arguments["max_completion_tokens" if options.wants_completion_tokens else "max_tokens"] = options.max_tokens
    messages = [reasoning.as_accepted(message, endpoint) for message in request.messages]
    start = time.monotonic()
    with observe_temperature(options.on_temperature):
        response = litellm().completion(
            model=f"{endpoint.provider}/{'responses/' if uses_responses else ''}{endpoint.name}",
            messages=json.loads(json.dumps(messages)),  # litellm edits what it is given.
            api_base=endpoint.call_base,
            api_key=endpoint.api_key,
            max_retries=0,
            num_retries=0,
            **arguments,
        )
    return replies.read(endpoint, response, options.max_tokens, time.monotonic() - start)


def _default_arguments(
    endpoint: Endpoint, request: ChatRequest, options: CallOptions, uses_responses: bool
) -> dict[str, Any]:
    """Return the arguments for litellm that the user's `params` may replace."""
    arguments: dict[str, Any] = {"temperature": options.temperature, "tools": request.tools or None}
    if endpoint.is_ollama:
        arguments["num_ctx"] = endpoint.window
    if "claude" in endpoint.name.lower() and endpoint.provider != "openai":
        arguments["cache_control_injection_points"] = [{"location": "message", "index": i} for i in (1, -1)]
    if uses_responses and endpoint.reasons:
        # Reasoning is replayed from the conversation, so it survives a gateway that spreads calls over accounts.
        arguments |= {"store": False, "include": ["reasoning.encrypted_content"]}
    if endpoint.login:
        arguments |= credentials.arguments_for(endpoint.login)
    return arguments


def _forced_params(endpoint: Endpoint, arguments: Mapping[str, Any]) -> list[str]:
    """Return the parameters that litellm must pass on. It refuses them for a model that is newer than its list."""
    forced = list(arguments.get("allowed_openai_params", []))
    if _takes_openai_params(endpoint.provider):
        supported = litellm().get_supported_openai_params(endpoint.name, endpoint.provider) or []
        forced += [name for name in ("tools", "reasoning_effort") if name in arguments and name not in supported]
    if is_openai_compatible(endpoint.provider):
        # For some of these litellm drops `max_retries=0`, and OpenAI's client then retries without the ledger.
        forced.append("max_retries")
    return forced


def _takes_openai_params(provider: str) -> bool:
    """Return whether the provider accepts the parameters of OpenAI's API.

    All providers that litellm declares as data, in its `providers.json`, do.
    """
    is_compatible = is_openai_compatible(provider) or bool(key_variables_in_litellm(provider))
    return is_compatible or providers.named(provider).is_openai_format
