"""Each provider gets its reasoning back in the form that it accepts."""

import functools
import hashlib
import json

import pytest

from pytest_commitarena.agent.conversation import ChatModel, Conversation, Trajectory
from pytest_commitarena.models import endpoints, reasoning
from pytest_commitarena.models.completion import CallOptions, complete
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.wire import SIGNATURE, THOUGHT, TOOL, ask_twice, output_for


def converse(wire, model, steps=8):
    """Run commands whose output soon outgrows a small window. Returns the trajectory."""
    endpoint = wire.connect(model)
    chat = functools.partial(complete, endpoint, options=CallOptions(1000, None, 10))
    conversation = Conversation(ChatModel(chat, model, "m", 1000, 7000), "Fix it.", "It is broken.", Trajectory())
    for step in range(steps):
        reply = conversation.ask([TOOL])
        conversation.add_reply(reply.message, reply)
        conversation.add(output_for(reply.message, f"{step} " * 3000 if step else "short"))
    assert "1 1 1" not in json.dumps(wire.requests[-1].body), "Nothing was elided."
    return conversation.trajectory.messages


def signature_after(messages):
    """A digest of the conversation so far. Cache markers, and how text is wrapped, are no part of it."""
    parts = []
    for message in messages:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            text = block.get("text") or block.get("content") or block.get("signature") or block.get("id")
            parts.append(text if isinstance(text, str) else text[0]["text"])
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def thinking_in(request):
    """The indexes of the messages that start with a thinking block."""
    messages = request.body["messages"]
    return [i for i, m in enumerate(messages) if m["role"] == "assistant" and m["content"][0]["type"] == "thinking"]


def test_claude_is_sent_no_thinking_that_an_elision_made_stale(wire):
    """The rule and the message are from pydantic/pydantic-ai#7984 and #7989."""

    def bind(request, reply):
        messages = request.body["messages"]
        for index in thinking_in(request):
            if messages[index]["content"][0]["signature"] != signature_after(messages[:index]):
                text = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
                return 400, {"type": "error", "error": {"type": "invalid_request_error", "message": text}}
        reply["content"][0]["signature"] = signature_after(messages)
        return None

    wire.edit = bind
    trajectory = converse(wire, "anthropic/claude-fable-5-1")
    assert thinking_in(wire.requests[-1])[:2] == [1, 3], "Thinking before the first change is still valid."
    assert all(message["thinking_blocks"] for message in trajectory if message["role"] == "assistant")


def test_claude_through_openrouter_loses_its_stale_reasoning_details(wire):
    details = [{"type": "reasoning.text", "text": THOUGHT, "signature": SIGNATURE, "format": "anthropic-claude-v1"}]
    wire.edit = lambda request, reply: reply["choices"][0]["message"].update(reasoning_details=details)
    converse(wire, "openrouter/anthropic/claude-fable-5.1")
    messages = wire.requests[-1].body["messages"]
    assert messages[2]["reasoning_details"] == details
    assert SIGNATURE not in json.dumps(messages[6])


@pytest.mark.parametrize(
    ("model", "mark"),
    [
        ("anthropic/claude-sonnet-4-5", SIGNATURE),  # It needs the last block: pydantic/pydantic-ai#3757.
        ("anthropic/deepseek-v4", SIGNATURE),
        ("deepseek/deepseek-reasoner", THOUGHT),  # litellm's llms/deepseek/chat/transformation.py.
        ("moonshot/kimi-k2.5", THOUGHT),  # litellm's llms/moonshot/chat/transformation.py.
        ("gemini/gemini-3.1-pro-preview", SIGNATURE),
        ("openai/gpt-5.6", SIGNATURE),
        ("ollama/qwen3", THOUGHT),
    ],
)
def test_other_models_keep_all_their_reasoning_through_an_elision(wire, model, mark):
    converse(wire, model)
    assert json.dumps(wire.requests[-1].body).count(f'"{mark}"') == 7


@pytest.mark.parametrize(
    ("model", "binds"),
    [
        ("anthropic/claude-3-7-sonnet-20250219", False),
        ("anthropic/claude-opus-4-20250514", False),
        ("anthropic/claude-opus-5", False),
        ("anthropic/claude-opus-5-20260801", False),
        ("bedrock/us.anthropic.claude-fable-5-1-v1:0", True),
        ("vertex_ai/claude-opus-6@20261201", True),
        ("openrouter/anthropic/claude-sonnet-latest", True),
        ("anthropic/team-alias", True),
        ("openai/team-alias", False),
    ],
)
def test_which_models_bind_their_thinking(model, binds):
    assert reasoning.binds_thinking(model) == binds


@pytest.mark.parametrize("provider", ["cerebras", "groq"])
def test_a_strict_provider_gets_reasoning_under_its_own_name(wire, provider):
    """Cerebras answers with `reasoning`, takes that back, and refuses other fields: QwenLM/qwen-code#11045."""

    def strict(request, reply):
        for message in request.body["messages"]:
            if unknown := message.keys() - {"role", "content", "tool_calls", "tool_call_id", "reasoning"}:
                return 400, {"message": f"property '{unknown.pop()}' is unsupported", "code": "wrong_api_format"}
        message = reply["choices"][0]["message"]
        message["reasoning"] = message.pop("reasoning_content")
        return None

    wire.edit = strict
    ask_twice(wire.connect(f"{provider}/gpt-oss-120b"))
    assert wire.requests[1].body["messages"][2]["reasoning"] == THOUGHT


@pytest.mark.parametrize(
    ("address", "fields"),
    [
        ("https://API.cerebras.ai/v1", {"reasoning": THOUGHT}),
        ("https://api.mistral.ai/v1", {}),
        ("https://api.deepseek.com", {"reasoning_content": THOUGHT}),
        ("https://api.cerebras.ai.example.test/v1", {"reasoning_content": THOUGHT}),
    ],
)
def test_a_provider_named_as_openai_is_known_by_its_address(address, fields):
    endpoint = endpoints.describe(ContestantConfig("openai/m", api_base=address, price=(1, 1)))
    message = {"role": "assistant", "content": "Done."}
    assert reasoning.as_accepted(message | {"reasoning_content": THOUGHT}, endpoint.server) == message | fields
