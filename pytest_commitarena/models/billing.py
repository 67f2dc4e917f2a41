"""Work out what a finished call cost."""

from __future__ import annotations

from typing import Any

from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.library import litellm
from pytest_commitarena.models.prices import Price
from pytest_commitarena.models.relay.formats.base import Answer, reported_cost


def of_response(endpoint: Endpoint, response: Any, tokens_in: int, tokens_out: int, tokens_cached: int) -> float:
    """Return the cost in USD of a call that went through litellm."""
    plain = endpoint.price.of(tokens_in, tokens_out, tokens_cached)
    if endpoint.server.reports_cost:
        charged = reported_cost(response.usage.model_dump(warnings=False))
        return plain if charged is None else charged
    listed = response._hidden_params.get("response_cost") if endpoint.price.source == "listed" else None
    return listed or plain


def of_relayed(endpoint: Endpoint, model: str, price: Price, answer: Answer) -> float:
    """Return the cost in USD of an outside agent's call.

    A listed price has rates for long prompts and for writing to a cache, which litellm knows.
    """
    plain = price.of(answer.tokens_in, answer.tokens_out, min(answer.tokens_cached, answer.tokens_in))
    if endpoint.server.reports_cost and answer.reported_usd:
        return answer.reported_usd
    if price.source != "listed":
        return plain
    if endpoint.server.lists_prices:  # litellm may not know the model. Writes to a cache get the highest input rate.
        return plain + price.worst(answer.tokens_stored, 0) - price.of(answer.tokens_stored, 0)
    long = answer.tokens_stored_long
    stored = {"ephemeral_5m_input_tokens": answer.tokens_stored - long, "ephemeral_1h_input_tokens": long}
    details = {"cached_tokens": answer.tokens_cached, "cache_creation_tokens": answer.tokens_stored}
    usage = litellm().Usage(
        prompt_tokens=answer.tokens_in,
        completion_tokens=answer.tokens_out,
        prompt_tokens_details={**details, "cache_creation_token_details": stored},
    )
    listed = sum(
        litellm().cost_per_token(
            model,
            custom_llm_provider=endpoint.provider,
            usage_object=usage,
            service_tier=endpoint.params.get("service_tier"),
        )
    )
    return answer.reported_usd or float(listed) or plain
