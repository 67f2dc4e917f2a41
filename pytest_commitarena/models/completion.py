"""Send one request through litellm, and turn its response into a `Reply`."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pytest_commitarena.models import bodies, credentials, faults, library, prices, providers, reasoning
from pytest_commitarena.models.chat import ChatRequest, Message, Reply
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.library import is_openai_compatible, key_variables_in_litellm, litellm
from pytest_commitarena.util.text import hide
from pytest_commitarena.util.untrusted import table

_MAX_REPLY = 4 << 20
# Where OpenAI's SDK, Gemini, Ollama and Bedrock may hold the temperature, besides the top of the request.
_SECTIONS = ("extra_body", "generationConfig", "options", "inferenceConfig")


@dataclass(frozen=True)
class CallOptions:
    """The reply limit, temperature and time-out that the gateway chose for one call."""

    max_tokens: int
    temperature: float | None
    timeout: float
    wants_completion_tokens: bool = False
    """The provider has refused `max_tokens`, and asked for `max_completion_tokens`."""
    on_temperature: Callable[[float | None], None] = lambda _: None
    """Called with the temperature in the request as it is sent. For some models litellm drops or lowers it."""
    on_response: Callable[[str], None] = lambda _: None
    """Called with the raw text of each JSON response."""


def complete(endpoint: Endpoint, request: ChatRequest, options: CallOptions) -> Reply:
    """Send one request through litellm and return the reply. Raises what litellm raises.

    litellm's own retries are off, because the ledger would miss those calls.
    """
    uses_responses = endpoint.uses_responses and (endpoint.is_responses_only or bool(request.tools))
    fields = prices.routing_fields(endpoint.params, endpoint.price)
    if fields:
        uses_responses = False  # litellm drops `extra_body` on the way to that API.
    arguments = _default_arguments(endpoint, request, options, uses_responses) | endpoint.params
    if fields:
        arguments |= {"provider": None, "extra_body": table(arguments, "extra_body") | fields}
    arguments = {"timeout": options.timeout} | {key: value for key, value in arguments.items() if value is not None}
    if allowed := _forced_params(endpoint, arguments):
        arguments["allowed_openai_params"] = allowed
    arguments["max_completion_tokens" if options.wants_completion_tokens else "max_tokens"] = options.max_tokens
    messages = [reasoning.as_accepted(message, endpoint.server) for message in request.messages]
    start = time.monotonic()
    with library.watching(lambda body: options.on_temperature(_temperature_in(body)), options.on_response):
        response = litellm().completion(
            model=f"{endpoint.provider}/{'responses/' if uses_responses else ''}{endpoint.name}",
            messages=json.loads(json.dumps(messages)),  # litellm edits what it is given.
            api_base=endpoint.call_base,
            api_key=endpoint.api_key,
            max_retries=0,
            num_retries=0,
            **arguments,
        )
    return _to_reply(endpoint, response, options.max_tokens, time.monotonic() - start)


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
    is_compatible = is_openai_compatible(endpoint.provider)
    # All providers that litellm declares as data, in its `providers.json`, take OpenAI's parameters too.
    if (
        is_compatible
        or key_variables_in_litellm(endpoint.provider)
        or providers.named(endpoint.provider).is_openai_format
    ):
        supported = litellm().get_supported_openai_params(endpoint.name, endpoint.provider) or []
        forced += [name for name in ("tools", "reasoning_effort") if name in arguments and name not in supported]
    if is_compatible:
        # For some of these litellm drops `max_retries=0`, and OpenAI's client then retries without the ledger.
        forced.append("max_retries")
    return forced


def _temperature_in(body: Any) -> float | None:
    places = [*(body.get(name) or {} for name in _SECTIONS), body]
    return next((place["temperature"] for place in places if "temperature" in place), None)


def _to_reply(endpoint: Endpoint, response: Any, max_tokens: int, seconds: float) -> Reply:
    """Convert litellm's response to a `Reply`, which may be empty. Raise `UnusableReply` if the provider gave none."""
    if not response.choices:
        raise faults.UnusableReply("The reply is empty.")
    choice, usage = response.choices[0], response.usage
    native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
    if faults.match_finish([str(choice.finish_reason), str(native)]):  # litellm calls these `stop`.
        raise faults.UnusableReply(f"The reply ended with {native or choice.finish_reason}.")
    tokens_in, tokens_out = max(usage.prompt_tokens or 0, 0), max(usage.completion_tokens or 0, 0)
    cached = min(getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0, tokens_in)
    is_cut = choice.finish_reason == "length" or (endpoint.is_ollama and tokens_out >= max_tokens)
    is_filtered = choice.finish_reason == "content_filter"
    if not (tokens_in or tokens_out or choice.message.content or choice.message.tool_calls or is_cut or is_filtered):
        raise faults.UnusableReply("The reply is empty.")
    kind: Literal["filtered", "cut off", "whole"] = "whole"
    if is_filtered:
        kind = "filtered"
    elif is_cut:
        kind = "cut off"
    return Reply(
        kind=kind,
        message=_replayable(choice.message.model_dump(exclude_none=True, warnings=False), endpoint),
        seconds=seconds,
        tokens_in=tokens_in,
        tokens_out=tokens_out,
        tokens_cached=cached,
        cost_usd=_cost(endpoint, response, tokens_in, tokens_out, cached),
    )


def _replayable(message: Message, endpoint: Endpoint) -> Message:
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
        raise faults.UnusableReply(f"The reply is larger than {_MAX_REPLY >> 20} MB.")
    return dict(json.loads(hide(text, [endpoint.api_key or ""])))


def _cost(endpoint: Endpoint, response: Any, tokens_in: int, tokens_out: int, tokens_cached: int) -> float:
    """Return the cost in USD of a call: as the provider reports it, as litellm lists it, or else at our price."""
    plain = endpoint.price.of(tokens_in, tokens_out, tokens_cached)
    if endpoint.server.reports_cost:
        charged = bodies.reported_cost(response.usage.model_dump(warnings=False))
        return plain if charged is None else charged
    listed = library.listed_cost(response) if endpoint.price.source == "listed" else None
    return listed or plain
