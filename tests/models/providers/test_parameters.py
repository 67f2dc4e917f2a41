"""The temperature that is really sent, and which models count as reasoning."""

import json

import pytest

from pytest_commitarena.models import endpoints
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.wire import ask


@pytest.mark.parametrize(
    "model",
    [
        "gemini/gemini-3.1-pro-preview",
        "gemini/gemini-3-flash-preview",
        "ollama/qwen3",
        "anthropic/claude-sonnet-4-5",
        "openai/gpt-4.1",
        "openai/o3",
        "openai/gpt-5.6",
        "moonshot/kimi-k2.5",
    ],
)
def test_no_temperature_is_sent_unasked(wire, model):
    reported = []
    ask(wire.connect(model), on_temperature=reported.append)
    assert "temperature" not in json.dumps(wire.requests[0].body)
    assert reported == [None]


@pytest.mark.parametrize(
    ("model", "params", "asked", "sent"),
    [
        ("gemini/gemini-3.1-pro-preview", {}, 0.5, 0.5),
        ("ollama/qwen3", {}, 0, 0),
        ("anthropic/claude-sonnet-4-5", {}, 0.5, 0.5),
        ("openai/gpt-4.1", {"temperature": 0.7}, 0.5, 0.7),
        ("openai/gpt-4.1", {"extra_body": {"temperature": 0.7}}, None, 0.7),
        ("openai/responses/gpt-4.1", {}, 0.5, 0.5),
        ("azure/mine", {}, 0.5, 0.5),
        ("openai/o3", {"drop_params": True}, 0.5, None),
        ("moonshot/kimi-k2.5", {}, 0.5, None),  # litellm's llms/moonshot/chat/transformation.py drops it,
        ("moonshot/moonshot-v1-8k", {}, 1.5, 1),  # or lowers it.
    ],
)
def test_the_temperature_on_the_wire_is_reported(wire, model, params, asked, sent):
    reported = []
    ask(wire.connect(model, params=params), temperature=asked, on_temperature=reported.append)
    body = wire.requests[0].body
    assert (body.get("generationConfig") or body.get("options") or body).get("temperature") == sent
    assert reported == [sent]


@pytest.mark.parametrize("provider", ["openai", "sambanova", "openrouter", "azure", "hosted_vllm"])
def test_a_model_newer_than_litellms_list_gets_its_tools_and_effort(wire, provider):
    ask(wire.connect(f"{provider}/brand-new", params={"reasoning_effort": "high"}))
    body = wire.requests[0].body
    assert (body["tools"][0]["function"]["name"], body["reasoning_effort"]) == ("bash", "high")


@pytest.mark.parametrize(
    ("model", "params", "reasons"),
    [
        ("openai/o3", {}, True),
        ("openai/gpt-4.1", {}, False),
        ("openai/gpt-7", {}, True),
        ("openai/m", {}, None),
        ("mistral/codestral-latest", {}, None),
        ("openai/m", {"reasoning_effort": "low"}, True),
        ("openai/gpt-5.5", {"reasoning_effort": "none"}, False),
        ("openai/m", {"reasoning_effort": None}, None),
        ("anthropic/m", {"thinking": {"type": "adaptive"}}, True),
        ("anthropic/claude-sonnet-4-5", {"thinking": {"type": "disabled"}}, False),
        ("openai/m", {"extra_body": {"reasoning": {"effort": "high"}}}, True),
        ("openai/m", {"extra_body": {"reasoning": {"exclude": True}}}, None),
        ("openai/m", {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}, False),
    ],
)
def test_whether_a_model_reasons(model, params, reasons):
    assert endpoints.describe(ContestantConfig(model, price=(1, 1), params=params)).reasons is reasons


@pytest.mark.parametrize(
    ("shown", "params", "reasons"),
    [
        ({"capabilities": ["tools", "thinking"]}, {}, True),
        ({"capabilities": ["tools", "thinking"]}, {"think": False}, False),
        ({"capabilities": ["tools"]}, {}, False),
        ({}, {}, None),
    ],
)
def test_ollama_says_whether_a_model_reasons(wire, shown, params, reasons):
    wire.pages["/api/show"] = shown
    assert wire.connect("ollama/m", params=params).reasons is reasons
