"""What the relay lets through, what it costs, and how an agent's attempt ends. The agents here are shell commands."""

import dataclasses
import json
import shlex
import threading

import pytest

from pytest_commitarena import ArenaError, Budget, run_task
from pytest_commitarena.errors import BudgetExhausted
from pytest_commitarena.models import endpoints
from pytest_commitarena.models.chat import HttpRequest
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.library import litellm
from pytest_commitarena.models.relay.call import RelayedCall
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support import sample
from tests.support.providers import ThreeProtocols
from tests.support.server import KEY, TOKENS_OUT, Fault, Server, says

MESSAGES, RESPONSES, CHAT = "/v1/messages", "/v1/responses", "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", KEY)
    with Server(ThreeProtocols) as running:
        running.scripts["m"] = []
        yield running


class RelayClient:
    """Makes calls through the relay, as an outside agent would."""

    def __init__(self, provider, model="openai/m", price=(1, 1), cap=1, side=()):
        endpoint = endpoints.connect(
            ContestantConfig(model, "m", provider.url, "PROVIDER_KEY", price), needs_tools=False
        )
        self.gateway = Gateway(Ledger(cap), [endpoints.for_relay(endpoint, "any", side)])
        self.session, self.model = ModelSession("attempt", "m", 2000, 0, 20), model.partition("/")[2]

    def start(self, path, method="POST", **body):
        body = {"model": self.model, "input" if path == RESPONSES else "messages": HELLO} | body
        headers = {"authorization": "Bearer dummy", "openai-organization": "other", "anthropic-version": "2023-06-01"}
        return RelayedCall(self.gateway, self.session, HttpRequest(method, path, headers, json.dumps(body)))

    def call(self, path, **body):
        relayed = self.start(path, **body)
        chunks = [relayed.next_chunk()]
        while not chunks[-1].is_last:
            chunks.append(relayed.next_chunk())
        return dataclasses.replace(chunks[-1], status=chunks[0].status, text="".join(chunk.text for chunk in chunks))


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("path", [MESSAGES, RESPONSES, CHAT])
def test_a_call_gets_the_real_key_and_a_limit_and_is_billed(provider, path, stream):
    client = RelayClient(provider)
    provider.scripts["m"] = ["echo é\u2028"]
    tool = {"name": "bash"} | ({} if path == MESSAGES else {"type": "function"})
    answer = client.call(path, stream=stream, tools=[tool], service_tier="priority", n=9, max_tokens=10**6)
    (sent,) = provider.requests
    assert (sent.get("max_tokens") or sent["max_output_tokens"]) == 2000
    assert not {"service_tier", "n"} & sent.keys()
    assert "openai-organization" not in sent["headers"]
    assert json.loads(answer.reply.message["tool_calls"][0]["function"]["arguments"]) == {"command": "echo é\u2028"}
    assert client.gateway.ledger.spent == pytest.approx(provider.tokens_billed / 1e6) == client.session.usage.cost_usd


def in_message(part):
    return {"messages": [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/files", {}),
        ("/v1/messages/../files", {}),
        ("/v1/messages/batches", {}),
        (MESSAGES, {"method": "GET"}),
        (MESSAGES, {"model": "other"}),
        (CHAT, {"model": "m:online"}),
        (MESSAGES, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        (MESSAGES, {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
        (MESSAGES, {"tools": [{"type": "code_execution_20250825"}]}),
        (MESSAGES, {"tools": {"type": "web_search_20250305"}}),
        (MESSAGES, {"mcp_servers": [{"type": "url"}]}),
        (MESSAGES, in_message({"type": "image", "source": {"type": "url", "url": "https://fix.test"}})),
        (MESSAGES, in_message({"type": "document", "source": {"type": "base64"}})),
        (RESPONSES, {"tools": [{"type": "web_search"}]}),
        (RESPONSES, {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}),
        (RESPONSES, {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
        (RESPONSES, {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
        (
            RESPONSES,
            {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": "http://fix.test"}]}]},
        ),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "msg_1"}]}),
        (RESPONSES, {"input": [{"id": "msg_1"}]}),
        (RESPONSES, {"previous_response_id": "resp_1"}),
        (CHAT, {"web_search_options": {}}),
        (CHAT, {"plugins": [{"id": "web"}]}),
        (CHAT, in_message({"type": "image_url", "image_url": {"url": "https://fix.test"}})),
    ],
)
def test_a_request_for_network_access_is_refused_and_costs_nothing(provider, path, body):
    client = RelayClient(provider)
    answer = client.call(path, **body)
    assert answer.status in (400, 404)
    assert json.loads(answer.text)["error"]["message"] == answer.refusal
    assert (provider.requests, client.gateway.ledger.spent) == ([], 0)


def test_an_agents_own_tool_may_mention_addresses(provider):
    tool = {"name": "Open", "input_schema": {"properties": {"url": "text", "tools": 3}}}
    used = {"role": "assistant", "content": [{"type": "tool_use", "input": {"url": "http://localhost"}}]}
    assert RelayClient(provider).call(MESSAGES, tools=[tool], messages=[*HELLO, used]).reply


def test_a_stream_is_passed_on_before_it_ends(provider):
    go_on = threading.Event()
    provider.scripts["m"] = [says("", after_first_content=lambda: go_on.wait(30))]
    relayed = RelayClient(provider).start(MESSAGES, stream=True)
    first = relayed.next_chunk()
    assert ("message_start" in first.text, "message_stop" in first.text) == (True, False)
    go_on.set()


def test_an_outage_is_waited_out_and_a_cut_stream_keeps_its_reservation(provider):
    client = RelayClient(provider)
    provider.scripts["m"] = [Fault(529, times=2, then=says(""))]
    assert (client.call(MESSAGES, stream=True).status, len(provider.requests)) == (200, 3)
    spent = client.gateway.ledger.spent
    provider.scripts["m"] = [Fault("cut")]
    assert "did not come to its end" in client.call(MESSAGES, stream=True).fault
    assert client.gateway.ledger.spent - spent > 2000 / 1e6


def test_an_error_inside_a_stream_is_treated_as_its_status_would_be(provider):
    client = RelayClient(provider)
    provider.scripts["m"] = [Fault("in the stream", "overloaded_error", times=1, then=says(""))]
    answer = client.call(MESSAGES, stream=True)
    assert (answer.text.count("event: message_start"), "overloaded" in answer.text) == (1, False)
    # The failed stream had counted one token of its reply.
    assert client.gateway.ledger.spent == pytest.approx((provider.tokens_billed - TOKENS_OUT + 1) / 1e6)
    provider.scripts["m"] = [Fault("in the stream", "context_length_exceeded")]
    assert client.call(RESPONSES, stream=True).is_overflow


def test_reasoning_that_only_the_total_shows_is_billed(provider):
    provider.scripts["m"] = [says("", usage={"prompt_tokens": 100, "total_tokens": 1100})]
    assert RelayClient(provider).call(CHAT).reply.tokens_out == 1000


def test_a_refusal_reaches_the_agent_without_the_key(provider):
    provider.scripts["m"] = [Fault(400, f"prompt is too long for {KEY}")]
    answer = RelayClient(provider).call(MESSAGES)
    assert (answer.status, answer.is_overflow, KEY in answer.text + answer.fault) == (400, True, False)


def test_the_limit_is_renamed_for_a_model_that_asks_for_that(provider):
    provider.scripts["m"] = [Fault(400, "Use 'max_completion_tokens' instead.", times=1, then=says(""))]
    assert RelayClient(provider).call(CHAT).reply
    assert [("max_tokens" in one, one.get("max_completion_tokens")) for one in provider.requests] == [
        (True, None),
        (False, 2000),
    ]


def test_a_listed_price_has_its_rates_for_the_cache(provider):
    name, row = next(
        (name, row)
        for name, row in litellm().model_cost.items()
        if row.get("litellm_provider") == "anthropic" and "cache_creation_input_token_cost_above_1hr" in row
    )
    usage = {"input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 3000}
    provider.scripts[name] = [says("", usage=usage | {"cache_creation": {"ephemeral_1h_input_tokens": 1000}})]
    reply = RelayClient(provider, f"anthropic/{name}", None).call(MESSAGES, stream=True).reply
    rates = ["input_cost_per_token", "cache_read_input_token_cost", "cache_creation_input_token_cost"]
    rates += ["cache_creation_input_token_cost_above_1hr", "output_cost_per_token"]
    expected = sum(row[rate] * tokens for rate, tokens in zip(rates, (10, 200, 2000, 1000, TOKENS_OUT), strict=True))
    assert (reply.tokens_in, reply.tokens_cached, reply.cost_usd) == (3210, 200, pytest.approx(expected))


def test_a_side_model_has_its_own_price(provider):
    provider.scripts["small"] = []
    client = RelayClient(provider, side=[ContestantConfig("openai/small", price=(0, 7))])
    assert client.call(CHAT, model="small").reply.cost_usd == pytest.approx(TOKENS_OUT * 7 / 1e6)


def test_only_what_is_new_in_a_request_is_reserved_at_a_token_a_byte(provider):
    """The server counts four bytes to a token. After two calls there is no room for 40,000 more."""
    client, long = RelayClient(provider, price=(1, 0), cap=0.045), {"role": "user", "content": "x" * 40_000}
    for number in range(2):
        assert client.call(CHAT, messages=[long | {"cache_control": {"at": number}}, *HELLO * number]).reply
    with pytest.raises(BudgetExhausted):
        client.call(CHAT, messages=[long, long])


_BODY = json.dumps({"model": "m", "messages": HELLO}).encode()
_CLIENT = f"import sys, urllib.request; urllib.request.urlopen(sys.argv[1], {_BODY}).read()"
POST = f"python -c {shlex.quote(_CLIENT)} $OPENAI_BASE_URL/chat/completions"


@pytest.fixture
def agent(provider, task, options):
    def run(command, task=task, options=options, **more):
        return run_task(
            task,
            "openai/m",
            api_base=provider.url,
            api_key_env="PROVIDER_KEY",
            agent_command=command,
            no_confirm=True,
            **options,
            **more,
        )

    return run


def test_any_command_can_be_installed_gets_the_prompt_and_is_scored_though_it_fails(agent, each_options):
    script = shlex.quote(
        f'#!/bin/sh\ngrep -q test_below && grep -q test_below "$COMMITARENA_PROMPT_FILE" && {POST} && {sample.FIX}'
    )
    install = f'cd "$COMMITARENA_AGENT/bin"; printf %s {script} > ours; chmod +x ours'
    result = agent('! touch "$COMMITARENA_AGENT/x" && ours && exit 3', options=each_options, agent_install=install)
    assert (result.verdict, result.harness, result.steps) == ("pass", "command", 1), result.message
    assert result.stop_reason == "agent_failed"


@pytest.mark.parametrize(
    ("then", "limit", "reason"),
    [
        (f"while true; do {POST}; done", {"max_steps": 2}, "max_steps"),
        ("sleep 600", {"max_time": 3}, "max_time"),
    ],
)
def test_at_a_limit_the_workspace_is_scored(agent, provider, then, limit, reason):
    result = agent(f"{sample.FIX}; {POST}; {then}", budget=Budget(**limit))
    assert (result.verdict, result.stop_reason) == ("pass", reason)
    assert result.steps == len(provider.requests) == limit.get("max_steps", 1)


def test_a_broken_agent_and_a_failing_provider_give_no_verdict(agent, provider):
    result = agent("no-such-agent")
    assert (result.verdict, "no-such-agent: " in result.message) == ("error", True)
    provider.scripts["m"] = [Fault(400, "unknown parameter")]
    result = agent(f"{POST}; exit 0")
    assert (result.verdict, "unknown parameter" in result.message) == ("error", True)
    provider.scripts["m"] = []
    result = agent(f"{POST}; {POST.replace('model', 'another')}")
    assert (result.verdict, result.steps, "The relay refused" in result.message) == ("error", 1, True)


def test_an_agent_that_ships_the_project_is_not_scored(agent, task, provider):
    recipe = dataclasses.replace(task.environment.recipe, provides=["gauge"])
    task = dataclasses.replace(task, environment=dataclasses.replace(task.environment, recipe=recipe))
    result = agent(POST, task=task, agent_install='mkdir "$COMMITARENA_AGENT/Gauge-9.dist-info"')
    assert (result.verdict, "later version of your project" in result.message, provider.requests) == ("error", True, [])


@pytest.mark.parametrize(
    ("model", "more", "message"),
    [
        ("openai/m", {"harness": "claude-code"}, "speaks only anthropic's protocol"),
        ("gemini/m", {"harness": "codex"}, "cannot reach"),
        ("openai/m", {"harness": "command"}, "needs `agent-command`"),
        ("openai/m", {"harness": "codex", "agent_version": "1; rm"}, "an exact version"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(provider, task, model, more, message):
    with pytest.raises(ArenaError, match=message):
        run_task(task, model, price=(1, 1), api_key_env="PROVIDER_KEY", **more)
