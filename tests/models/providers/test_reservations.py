"""What is reserved for a call covers what it is billed, for our agent and through the relay."""

import dataclasses
import json

import pytest

from pytest_commitarena.models import endpoints, providers
from pytest_commitarena.models.chat import HttpRequest
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.library import litellm
from pytest_commitarena.models.relay.call import RelayedCall
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.settings.loader import ContestantConfig
from tests.models.providers.test_openrouter import LISTED, MODEL
from tests.support.wire import START, ask


def listed_with(provider, key, inner=None):
    """Return the name and row of a chat model that has `key` in litellm's list."""
    return next(
        (name.removeprefix("vertex_ai/"), row)
        for name, row in litellm().model_cost.items()
        if row.get("litellm_provider", "").startswith(provider) and row.get("mode") == "chat"
        if key in row and (inner is None or inner in row[key])
    )


def relay(endpoint, path, model=None, side=()):
    gateway = Gateway(Ledger(100), [endpoints.for_relay(endpoint, "any", side)])
    body = json.dumps({"model": model or endpoint.name, "messages": START})
    session = ModelSession("attempt", endpoint.label, 100, None, 20)
    return RelayedCall(gateway, session, HttpRequest("POST", path, {}, body)).next_chunk().reply


def test_fast_mode_in_a_region_with_a_cache_write(wire):
    name, row = listed_with("anthropic", "provider_specific_entry", "fast")
    usage = {"input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 1000}
    usage |= {"cache_creation": {"ephemeral_1h_input_tokens": 1000}, "speed": "fast", "inference_geo": "us"}
    wire.edit = lambda request, reply: reply["usage"].update(usage)
    factor = row["provider_specific_entry"]["fast"] * row["provider_specific_entry"]["us"]
    billed = factor * (1000 * row["cache_creation_input_token_cost_above_1hr"] + 100 * row["output_cost_per_token"])

    endpoint = wire.connect(f"anthropic/{name}", params={"speed": "fast"})
    assert ask(endpoint).cost_usd == pytest.approx(billed)
    assert relay(endpoint, "/v1/messages").cost_usd == pytest.approx(billed)
    assert endpoint.price.worst(1000, 100) == pytest.approx(billed)

    main = wire.connect("anthropic/m", price=(1, 1), params={"speed": "fast"})
    side = endpoints.for_relay(main, "any", [ContestantConfig(f"anthropic/{name}")]).side_models[name]
    assert side.worst(1000, 100) == pytest.approx(billed)


def test_a_tier_that_the_account_chooses(wire):
    name, row = listed_with("openai", "output_cost_per_token_priority")
    wire.edit = lambda request, reply: reply.update(service_tier="priority")
    endpoint = wire.connect(f"openai/chat/{name}")
    billed = relay(endpoint, "/v1/chat/completions").cost_usd
    assert billed == pytest.approx(ask(endpoint).cost_usd)
    assert endpoint.price.worst(1000, 100) >= billed
    assert endpoint.price.worst(0, 100) >= 100 * row["output_cost_per_token_priority"]


@pytest.mark.parametrize(
    ("provider", "key"),
    [("openai", "regional_processing_uplift_multiplier_eu"), ("vertex_ai", "regional_endpoint_uplift_multiplier")],
)
def test_a_regions_surcharge(provider, key):
    name, row = listed_with(provider, key)
    price = endpoints.describe(ContestantConfig(f"{provider}/{name}", params={"service_tier": "default"})).price
    assert price.worst(0, 100) == pytest.approx(100 * row["output_cost_per_token"] * row[key])


def test_a_region_with_its_own_row():
    rows = litellm().model_cost
    name, usd = next(
        (name, row["output_cost_per_token"])
        for key, row in rows.items()
        if (name := key.removeprefix("bedrock/us-gov-west-1/")) != key and name in rows
        if row.get("output_cost_per_token", 0) > rows[name].get("output_cost_per_token", 1)
    )
    assert endpoints.describe(ContestantConfig(f"bedrock/{name}")).price.worst(0, 1000) >= 1000 * usd * 0.9999


def test_a_long_prompt():
    name, row = listed_with("openai", "input_cost_per_token_above_272k_tokens")
    price = endpoints.describe(ContestantConfig(f"openai/{name}", params={"service_tier": "default"})).price
    assert price.worst(300_000, 0) >= 300_000 * row["input_cost_per_token_above_272k_tokens"]
    assert price.worst(300_000, 0) > 300 * price.worst(1000, 0) * 1.5


@pytest.mark.parametrize(
    ("entry", "sent"),
    [
        ({}, {"max_price": {"prompt": 4, "completion": 20}}),
        ({"price": (3, 12)}, {"max_price": {"prompt": 3, "completion": 12}}),
        (
            {"params": {"extra_body": {"provider": {"sort": "latency", "max_price": {"prompt": 9}}}}},
            {"sort": "latency", "max_price": {"prompt": 9, "completion": 20}},
        ),
    ],
)
def test_openrouter_may_use_no_host_above_what_is_reserved(wire, entry, sent):
    wire.pages["/v1/models"] = {"data": [LISTED]}
    endpoint = wire.connect(MODEL, **entry)
    ask(endpoint)
    wire.edit = lambda request, reply: reply["usage"].update(cost=0.003)
    assert relay(endpoint, "/v1/messages").cost_usd == 0.003
    assert [request.body["provider"] for request in wire.requests] == [sent, sent]
    prompt, completion = sent["max_price"].values()
    cache_write = 1.25 * prompt
    assert endpoint.price.worst(1000, 100) == pytest.approx((1000 * cache_write + 100 * completion) / 1e6)


@pytest.mark.parametrize("model", ["openai", "openai/responses", "openrouter/responses"])
def test_the_limit_reaches_openrouter_by_any_route(wire, monkeypatch, model):
    row = dataclasses.replace(providers.named("openrouter"), address=wire.url)
    monkeypatch.setattr(providers, "serving", lambda *_: row)
    wire.pages["/v1/models"] = {"data": [LISTED]}
    ask(wire.connect(f"{model}/vendor/new"))
    assert wire.requests[0].body["provider"] == {"max_price": {"prompt": 4, "completion": 20}}
