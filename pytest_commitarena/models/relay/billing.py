"""Work out what a relayed call cost."""

from __future__ import annotations

from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.prices import Price
from pytest_commitarena.models.relay.formats.base import ParsedReply


def relayed_cost(endpoint: Endpoint, price: Price, reply: ParsedReply) -> float:
    """Return the cost in USD of an outside agent's call.

    A listed price has rates for long prompts, caches, tiers, speeds and regions, which litellm knows.
    """
    plain = price.of(reply.tokens_in, reply.tokens_out, min(reply.tokens_cached, reply.tokens_in))
    if endpoint.server.reports_cost and reply.reported_usd:
        return reply.reported_usd
    if price.source != "listed":
        return plain
    if price.tariff is None:  # The price is from OpenRouter's list. Writes to a cache get the highest input rate.
        return plain + price.worst(reply.cache_write_tokens, 0) - price.of(reply.cache_write_tokens, 0)
    for_an_hour = reply.cache_write_tokens_1h
    stored = {
        "ephemeral_5m_input_tokens": reply.cache_write_tokens - for_an_hour,
        "ephemeral_1h_input_tokens": for_an_hour,
    }
    details = {"cached_tokens": reply.tokens_cached, "cache_creation_tokens": reply.cache_write_tokens}
    usage = {
        "prompt_tokens": reply.tokens_in,
        "completion_tokens": reply.tokens_out,
        "prompt_tokens_details": {**details, "cache_creation_token_details": stored},
    }
    return reply.reported_usd or price.tariff.cost(usage, reply.terms, endpoint.api_base) or plain
