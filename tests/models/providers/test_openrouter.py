"""OpenRouter's prices and costs.

`usage` follows openrouter.ai/docs/use-cases/usage-accounting, and the list follows the Models API schema in its docs.
"""

import dataclasses

import pytest

from pytest_commitarena.errors import InputError
from pytest_commitarena.models import endpoints, providers
from pytest_commitarena.models.relay.api_formats import ParsedReply
from pytest_commitarena.models.relay.call import relayed_cost
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.driving import commitarena
from tests.support.wire import ask

MODEL = "openrouter/vendor/new"
LISTED = {
    "id": "vendor/new",
    "context_length": 1_000_000,
    "top_provider": {"context_length": 400_000, "max_completion_tokens": 64_000},
    "supported_parameters": ["tools", "reasoning"],
    "pricing": {
        "prompt": "0.000002",
        "completion": "0.00001",
        "input_cache_read": "0.0000002",
        "input_cache_write": "0.0000025",
        "overrides": [{"min_prompt_tokens": 200_000, "prompt": "0.000004", "completion": "0.000015"}],
    },
}


@pytest.fixture
def describe(wire, monkeypatch):
    """Describe a model as a dry run does, with OpenRouter's usual address moved to the server."""
    row = dataclasses.replace(providers.named("openrouter"), address=wire.url)
    monkeypatch.setitem(providers.known(), "openrouter", row)
    wire.pages["/v1/models"] = {"data": [LISTED]}
    return lambda model=MODEL, **entry: endpoints.describe(ContestantConfig(model, **entry))


@pytest.mark.parametrize("suffix", ["", ":nitro"])
def test_price_and_limits_come_from_the_list(describe, suffix):
    found = describe(MODEL + suffix)
    assert (found.window, found.max_output, found.reasons) == (400_000, 64_000, True)
    assert (found.price.input, found.price.output, found.price.cached) == (2e-6, 1e-5, 2e-7)
    assert found.price.worst(1000, 100) == pytest.approx(2 * (1000 * 2.5e-6 + 100 * 1e-5))
    assert found.price.worst(300_000, 100) == pytest.approx(2 * (300_000 * 4e-6 + 100 * 1.5e-5))


def test_the_list_is_fetched_without_the_key(describe, wire, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "the-key")
    assert describe(price=(7, 8)).window == 400_000
    assert describe(price=(7, 8)).price.input == 7e-6
    assert wire.fetched
    assert "the-key" not in str(wire.fetched)


@pytest.mark.parametrize(("page", "cause"), [(None, "HTTP 404"), (b"<html>", "no list"), ({"data": 3}, "no list")])
def test_a_list_that_cannot_be_had_matters_only_without_a_price(describe, wire, page, cause):
    wire.pages["/v1/models"] = page
    with pytest.raises(InputError, match=rf"--commitarena-price={MODEL}=IN,OUT.*/v1/models cannot be read.*{cause}"):
        describe()
    assert describe(price=(1, 2)).price.source == "given"
    assert describe(f"{MODEL}:free").price.source == "free"


@pytest.mark.parametrize("usd", ["-1", "NaN", "soon", None])
def test_a_price_that_is_no_amount_is_not_known(describe, wire, usd):
    wire.pages["/v1/models"] = {"data": [LISTED | {"pricing": {"prompt": usd, "completion": usd}}]}
    with pytest.raises(InputError, match="is not known"):
        describe()


def test_a_misspelt_name_gets_the_listed_one(describe):
    with pytest.raises(InputError, match=f"Did you mean `{MODEL}`"):
        describe("openrouter/vendor/neww")


def test_a_model_listed_without_tools_is_pointed_to_the_other_harness(wire):
    wire.pages["/v1/models"] = {"data": [LISTED | {"supported_parameters": ["temperature"]}]}
    with pytest.raises(InputError, match="no tool support"):
        wire.connect(MODEL)
    assert endpoints.connect(ContestantConfig(MODEL, api_base=wire.url), needs_tools=False).reasons is False


@pytest.mark.parametrize("price", [None, (2, 10, 0.2)])
@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"cost": 0.25, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost": 0}, 0),
        ({"cost": -1}, 0.00156),
        ({}, 0.00156),  # 200 tokens at $2, 800 cached at $0.20 and 100 out at $10.
    ],
)
def test_the_reported_cost_is_preferred_to_any_price(wire, price, usage, usd):
    wire.pages["/v1/models"] = {"data": [LISTED]}
    wire.edit = lambda request, reply: reply["usage"].update(usage)
    assert ask(wire.connect(MODEL, price=price)).cost_usd == pytest.approx(usd)


@pytest.mark.parametrize(("price", "usd"), [((2, 10, 0.2), 0.00156), ((2, 10), 0.003)])
def test_another_server_is_billed_at_the_given_price_whatever_it_calls_cost(wire, price, usd):
    wire.edit = lambda request, reply: reply["usage"].update(cost=99)
    assert ask(wire.connect("openai/m", price=price)).cost_usd == pytest.approx(usd)


def test_an_outside_agents_call_is_billed_alike(describe):
    answer = ParsedReply(
        message={}, is_cut=False, tokens_in=1000, tokens_out=100, tokens_cached=800, cache_write_tokens=200
    )
    listed, given = describe(), describe(price=(50, 50))
    assert relayed_cost(listed, listed.price, answer) == pytest.approx(0.00156 + 200 * (5e-6 - 2e-6))
    assert relayed_cost(given, given.price, dataclasses.replace(answer, reported_usd=0.25)) == 0.25


def test_a_dry_run_needs_neither_key_nor_price(wire, sample_folder, tmp_path, monkeypatch):
    wire.pages["/v1/models"] = {"data": [LISTED]}
    monkeypatch.setenv("OPENROUTER_API_BASE", wire.url)
    tasks = sample_folder / "one.json"
    done = commitarena(
        "run", f"--tasks={tasks}", f"--models={MODEL}", "--dry-run", "--sandbox=unconfined", cwd=tmp_path
    )
    assert (done.status, wire.requests) == (0, [])
    assert "$2 in, $10 out" in done.text
