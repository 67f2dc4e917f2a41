"""The gateway against a real HTTP server."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_commitarena.errors import BudgetExhausted, InputError, ProviderError
from pytest_commitarena.models import endpoints
from pytest_commitarena.models.chat import ChatRequest
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.retries import _jitter
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.server import KEY, Fault, says

HELLO = ChatRequest([{"role": "user", "content": "hello"}])
OK = says("ok")


@pytest.fixture
def connect(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def make(step, model="openai/m", cap=100, **entry):
        server.scripts[model.partition("/")[2]] = [step]
        entry = ContestantConfig(model, "m", **{"api_base": server.url, "price": (1000, 1000), **entry})
        return Gateway(Ledger(cap), [endpoints.connect(entry, needs_tools=True)])

    return make


def session(max_time=30):
    return ModelSession("attempt", "m", 100, 0, max_time)


@pytest.mark.parametrize("status", [408, 429, 529])
def test_a_transient_fault_is_waited_out_at_no_cost(connect, server, status):
    gateway = connect(Fault(status, times=2, then=OK))
    assert gateway.chat(session(), HELLO).message["content"] == "ok"
    assert len(server.requests) == 3
    assert gateway.ledger.spent == pytest.approx(server.tokens_billed / 1000)


@pytest.mark.parametrize("kind", ["drop", "garbage"])
def test_a_lost_reply_is_retried_and_counts_against_the_cap(connect, server, kind):
    gateway = connect(Fault(kind, times=1, then=OK))
    assert gateway.chat(session(), HELLO).message["content"] == "ok"
    assert len(server.requests) == 2
    assert gateway.ledger.spent >= server.tokens_billed / 1000


def test_retry_after_is_obeyed(connect):
    used = session()
    connect(Fault(429, times=1, then=OK, headers={"Retry-After": "0.1"})).chat(used, HELLO)
    assert used.backed_off >= 0.1


def test_the_random_wait_grows_to_a_minute():
    longest = [max(_jitter(number) for _ in range(500)) for number in (1, 3, 5000)]
    assert longest == pytest.approx([0.5, 2, 60], rel=0.1)


def test_an_outage_ends_in_a_provider_error(connect):
    with pytest.raises(ProviderError, match=r"kept failing.*HTTP 503.*overloaded"):
        connect(Fault(503, "overloaded")).chat(session(max_time=0.1), HELLO)


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (Fault(401, f"Incorrect API key provided: {KEY}"), "Check OPENAI_API_KEY"),
        (Fault(404, "no such model"), "Check the model's name"),
        (Fault(429, "insufficient_quota"), "no credit left"),
        (Fault(400, "m does not support tools"), "set to `diff`"),
    ],
)
def test_a_permanent_refusal_costs_one_call_for_all_attempts(connect, server, fault, remedy):
    gateway, server.latency = connect(fault), 0.1
    with ThreadPoolExecutor(6) as pool:
        errors = [future.exception() for future in [pool.submit(gateway.chat, session(), HELLO) for _ in range(6)]]
    assert len(server.requests) == 1
    assert len({str(error) for error in errors}) == 1
    assert remedy in str(errors[0])
    assert KEY not in str(errors[0])


def test_an_endpoint_that_is_not_there_is_named(connect):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        gateway = connect(OK, api_base=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        with pytest.raises(ProviderError, match="cannot be reached"):
            gateway.chat(session(max_time=0.1), HELLO)
    assert gateway.ledger.spent == 0


def test_a_refused_temperature_is_dropped_and_recorded_as_unset(connect):
    used = session()
    refusal = Fault(400, "Unsupported value: 'temperature' does not support 0")
    connect(lambda request: refusal if "temperature" in request else OK).chat(used, HELLO)
    assert (used.usage.steps, used.usage.temperature) == (1, None)


def test_no_call_is_made_whose_worst_case_passes_the_cap(connect, server):
    with pytest.raises(BudgetExhausted, match="Raise `max-cost`"):
        connect(OK, cap=0.5).chat(session(), HELLO)
    assert server.requests == []


def test_calls_in_flight_are_limited(connect, server):
    gateway, server.latency = connect(OK, max_calls=2), 0.1
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda _: gateway.chat(session(), HELLO), range(5)))
    assert server.most_in_flight == 2


def test_a_listed_price_counts_cached_tokens(connect):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}}
    gateway, used = connect(says("ok", usage=usage), "openai/gpt-4o", price=None), session()
    gateway.chat(used, HELLO)
    assert used.usage.tokens_cached == 800
    assert used.usage.cached_cost_usd == pytest.approx(800 * 1.25e-6)
    assert used.usage.cost_usd == pytest.approx(200 * 2.5e-6 + 800 * 1.25e-6 + 10 * 1e-5)


def test_a_reply_without_usage_is_not_free(connect):
    gateway = connect(says("ok", usage={}))
    assert 0 < gateway.chat(session(), HELLO).cost_usd <= gateway.ledger.spent


def test_a_key_that_comes_back_in_a_reply_is_hidden(connect):
    assert connect(says(f"your key is {KEY}")).chat(session(), HELLO).message["content"] == "your key is [redacted]"


def test_params_reach_the_provider(connect, server):
    connect(OK, params={"top_p": 0.5}).chat(session(), HELLO)
    assert server.requests[0]["top_p"] == 0.5
    assert server.requests[0]["headers"]["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("entry", "remedy"),
    [
        (ContestantConfig("anthropic/claude-unheard-of"), "--commitarena-price=anthropic/claude-unheard-of=IN,OUT"),
        (ContestantConfig("mistral/codestral-latest"), "Export MISTRAL_API_KEY"),
        (ContestantConfig("olama/qwen3"), "Did you mean `ollama`"),
        (ContestantConfig("openai/m", api_base="localhost:8000"), "must start with http"),
        (ContestantConfig("openai/gpt-4o", api_key_env="TEAM_KEY"), "TEAM_KEY is not set"),
        (ContestantConfig("openai/gpt-4o", params={"n": 5}), "may not set `n`"),
    ],
)
def test_what_is_missing_is_refused_before_any_call(entry, remedy):
    with pytest.raises(InputError, match=remedy):
        endpoints.connect(entry, needs_tools=True)


def test_an_empty_key_is_no_key(monkeypatch):
    monkeypatch.setenv("MISTRAL_API_KEY", " ")
    with pytest.raises(InputError, match="Export MISTRAL_API_KEY"):
        endpoints.connect(ContestantConfig("mistral/codestral-latest"), needs_tools=True)


def test_empty_replies_are_retried_only_a_few_times(connect, server):
    with pytest.raises(ProviderError, match=r"no usable answer.*empty"):
        connect(says(None, usage={}), params={"timeout": 9}).chat(session(), HELLO)
    assert len(server.requests) == 5


def test_a_pause_of_hours_is_not_waited_for_by_any_attempt(connect, server):
    gateway = connect(Fault(429, headers={"Retry-After": "7200"}))
    for message in ("kept failing", "takes no calls for 2.0 h"):
        with pytest.raises(ProviderError, match=message):
            gateway.chat(session(max_time=1200), HELLO)
    assert len(server.requests) == 1
