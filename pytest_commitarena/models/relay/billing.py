"""Work out what a relayed call cost."""

from __future__ import annotations

from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.library import litellm
from pytest_commitarena.models.prices import Price
from pytest_commitarena.models.relay.formats.base import ParsedReply


def relayed_cost(endpoint: Endpoint, model: str, price: Price, reply: ParsedReply) -> float:
    """Return the cost in USD of an outside agent's call.

    A listed price has rates for long prompts and for writing to a cache, which litellm knows.
    """
    plain = price.of(reply.tokens_in, reply.tokens_out, min(reply.tokens_cached, reply.tokens_in))
    if endpoint.server.reports_cost and reply.reported_usd:
        return reply.reported_usd
    if price.source != "listed":
        return plain
    if endpoint.server.lists_prices:  # litellm may not know the model. Writes to a cache get the highest input rate.
        return plain + price.worst(reply.cache_write_tokens, 0) - price.of(reply.cache_write_tokens, 0)
    for_an_hour = reply.cache_write_tokens_1h
    stored = {
        "ephemeral_5m_input_tokens": reply.cache_write_tokens - for_an_hour,
        "ephemeral_1h_input_tokens": for_an_hour,
    }
    details = {"cached_tokens": reply.tokens_cached, "cache_creation_tokens": reply.cache_write_tokens}
    usage = litellm().Usage(
        prompt_tokens=reply.tokens_in,
        completion_tokens=reply.tokens_out,
        prompt_tokens_details={**details, "cache_creation_token_details": stored},
    )
    input_usd, output_usd = litellm().cost_per_token(
        model,
        custom_llm_provider=endpoint.provider,
        usage_object=usage,
        service_tier=endpoint.params.get("service_tier"),
    )
    return reply.reported_usd or float(input_usd + output_usd) or plain
