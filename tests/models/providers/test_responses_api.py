"""GPT-5.6 and later, which refuse tools on chat completions: litellm's `responses/bridge_check.py`."""

import pytest

from pytest_commitarena.models import endpoints
from pytest_commitarena.models.chat import ChatRequest
from pytest_commitarena.models.completion import CallOptions, complete
from pytest_commitarena.models.library import litellm
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.wire import SIGNATURE, START, ask, ask_twice


@pytest.mark.parametrize(
    ("model", "params", "name", "path"),
    [
        ("openai/gpt-5.6", {}, "gpt-5.6", "/responses"),
        ("openai/gpt-6-sol", {}, "gpt-6-sol", "/responses"),
        ("openai/gpt-5.10-new", {}, "gpt-5.10-new", "/responses"),
        ("openai/team/gpt-5.6", {}, "team/gpt-5.6", "/responses"),
        ("openai/gpt-5.3-codex", {}, "gpt-5.3-codex", "/responses"),
        ("openai/gpt-5.5", {"reasoning_effort": "high"}, "gpt-5.5", "/responses"),
        ("openai/responses/my-alias", {"reasoning_effort": "high"}, "my-alias", "/responses"),
        ("azure/mine", {"base_model": "azure/gpt-5.6"}, "mine", "/responses"),
        ("openai/gpt-5.5", {}, "gpt-5.5", "/chat/completions"),
        ("openai/chat/gpt-5.6", {}, "gpt-5.6", "/chat/completions"),
        ("openai/chat/own-model", {}, "chat/own-model", "/chat/completions"),
        ("openai/gpt-oss-120b", {}, "gpt-oss-120b", "/chat/completions"),
        ("azure/gpt-35-turbo", {}, "gpt-35-turbo", "/chat/completions"),
        ("openrouter/openai/gpt-5.6", {}, "openai/gpt-5.6", "/chat/completions"),
    ],
)
def test_each_model_goes_to_the_api_that_takes_its_tools(wire, model, params, name, path):
    endpoint = wire.connect(model, params=params)
    assert ask(endpoint).message["tool_calls"][0]["function"]["name"] == "bash"
    assert wire.requests[0].path.endswith(path)
    assert (endpoint.name, wire.requests[0].body["model"]) == (name, name)
    assert endpoint.uses_responses == (path == "/responses")


def test_a_request_without_tools_stays_on_chat_completions(wire):
    complete(wire.connect("openai/gpt-5.6"), ChatRequest(START), CallOptions(100, None, 10))
    assert wire.requests[0].path == "/v1/chat/completions"


@pytest.mark.parametrize(
    ("model", "params", "listed_as"),
    [
        ("openai/gpt-5.6", {}, "gpt-5.6"),
        ("openai/responses/gpt-4.1", {}, "gpt-4.1"),
        ("azure/mine", {"base_model": "azure/gpt-5.6"}, "azure/gpt-5.6"),
    ],
)
def test_it_has_the_models_price(wire, model, params, listed_as):
    row = litellm().model_cost[listed_as]
    assert endpoints.describe(ContestantConfig(model, params=params)).price.output == row["output_cost_per_token"]
    reply = ask(wire.connect(model, params=params))
    assert (reply.tokens_in, reply.tokens_cached, reply.tokens_out) == (1000, 800, 100)
    assert reply.cost_usd == pytest.approx(
        200 * row["input_cost_per_token"]
        + 800 * row["cache_read_input_token_cost"]
        + 100 * row["output_cost_per_token"]
    )


def test_reasoning_is_replayed_without_being_stored(wire):
    ask_twice(wire.connect("openai/gpt-5.6"))
    body = wire.requests[1].body
    reasoning, call, output = body["input"][-3:]
    assert (reasoning["id"], reasoning["encrypted_content"], body["store"]) == ("rs_1", SIGNATURE, False)
    assert call["call_id"] == output["call_id"] == "call_aB3dE1"


def test_encrypted_reasoning_is_not_asked_of_a_model_that_has_none(wire):
    ask(wire.connect("openai/responses/gpt-4.1"))
    assert "include" not in wire.requests[0].body


@pytest.mark.parametrize("items", [0, 1, 2], ids=["nothing", "in the reasoning", "in the call"])
def test_a_cut_reply_is_noticed_and_billed(wire, items):
    def cut(request, reply):
        reply["output"][1] |= {"arguments": '{"comm', "status": "incomplete"}
        reply |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        del reply["output"][items:]

    wire.edit = cut
    reply = ask(wire.connect("openai/gpt-5.6"))
    assert (reply.kind, reply.tokens_out, wire.requests[0].body["max_output_tokens"]) == ("cut off", 100, 4000)
    assert reply.cost_usd > 0
