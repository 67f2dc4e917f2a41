"""Turn litellm's response into a `Reply`."""

from __future__ import annotations

from typing import Any, Literal

from pytest_commitarena.models import bodies, fault_table, library, reasoning
from pytest_commitarena.models.chat import Reply
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.faults import UnusableReply


def read(endpoint: Endpoint, response: Any, max_tokens: int, seconds: float) -> Reply:
    """Convert litellm's response to a `Reply`, which may be empty. Raise `UnusableReply` if the provider gave none."""
    if not response.choices:
        raise UnusableReply("The reply is empty.")
    choice, usage = response.choices[0], response.usage
    native = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
    if fault_table.match_finish([str(choice.finish_reason), str(native)]):  # litellm calls these `stop`.
        raise UnusableReply(f"The reply ended with {native or choice.finish_reason}.")
    tokens_in, tokens_out = max(usage.prompt_tokens or 0, 0), max(usage.completion_tokens or 0, 0)
    cached = min(getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0, tokens_in)
    is_cut = choice.finish_reason == "length" or (endpoint.is_ollama and tokens_out >= max_tokens)
    is_filtered = choice.finish_reason == "content_filter"
    if not (tokens_in or tokens_out or choice.message.content or choice.message.tool_calls or is_cut or is_filtered):
        raise UnusableReply("The reply is empty.")
    kind: Literal["filtered", "cut off", "whole"] = "whole"
    if is_filtered:
        kind = "filtered"
    elif is_cut:
        kind = "cut off"
    return Reply(
        kind=kind,
        message=reasoning.replayable(choice.message.model_dump(exclude_none=True, warnings=False), endpoint),
        seconds=seconds,
        tokens_in=tokens_in,
        tokens_out=tokens_out,
        tokens_cached=cached,
        cost_usd=_cost(endpoint, response, tokens_in, tokens_out, cached),
    )


def _cost(endpoint: Endpoint, response: Any, tokens_in: int, tokens_out: int, tokens_cached: int) -> float:
    """Return the cost in USD of a call: as the provider reports it, as litellm lists it, or else at our price."""
    plain = endpoint.price.of(tokens_in, tokens_out, tokens_cached)
    if endpoint.server.reports_cost:
        charged = bodies.reported_cost(response.usage.model_dump(warnings=False))
        return plain if charged is None else charged
    listed = library.listed_cost(response) if endpoint.price.source == "listed" else None
    return listed or plain
