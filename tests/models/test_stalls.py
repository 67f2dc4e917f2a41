"""Calls that stall, and outages that last."""

import dataclasses
import time

import pytest

from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models import retries
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.library import litellm
from pytest_commitarena.models.model_queue import StallTracker
from pytest_commitarena.models.prices import Price
from tests.support.driving import wait_for
from tests.support.fault_server import FaultServer, keep_alive, silence

PATHS = pytest.mark.parametrize("path", ["own", "relayed"])
HOSTED = Endpoint("m", "openai", "m", None, Price("free"))
DOWN = 503, {"error": {"message": "overloaded"}}


@pytest.fixture(autouse=True)
def _imported():
    litellm()


@PATHS
@pytest.mark.parametrize("stall", [silence, keep_alive])
def test_a_stall_is_announced_and_retried(path, stall, caplog, monkeypatch):
    def allow_the_retry_more_time(_):
        wait_for(lambda: server.requests)
        server.gateway.queues["m"].stalls._user_timeout = 30
        return 0

    monkeypatch.setattr(retries, "_jitter", allow_the_retry_more_time)
    with FaultServer("deepseek", stall, params={"timeout": 0.4}) as server:
        assert server.content(path) == "ok"
        assert server.tokens_booked > 32000  # The provider may have billed it.
        assert "timeout" not in server.requests[-1]
    slow, again = [record.message for record in caplog.records if record.name == "pytest_commitarena.notices"]
    assert ("has not answered" in slow, "Trying again" in again) == (True, True)


@PATHS
@pytest.mark.parametrize(("cap", "stalls"), [(100, 3), (0.15, 2), (0.1, 1)])
def test_a_model_that_only_stalls_is_stopped_before_it_takes_half_the_cap(path, cap, stalls):
    with FaultServer("openai", *[silence] * 9, cap=cap, params={"timeout": 0.1}) as server:
        for _ in range(3):
            server.new_attempt()
            with pytest.raises(ProviderError, match=r"stopped because its calls time out.*`timeout`"):
                getattr(server, path)()
        assert server.tokens_booked // 33000 == stalls
        assert server.gateway.ledger.spent < cap / 2


def test_the_time_out_suits_the_reply_limit_and_the_server():
    def timeout(limit, max_time=6000, **changes):
        return StallTracker(dataclasses.replace(HOSTED, **changes)).timeout(limit, max_time)

    assert (timeout(4000), timeout(32000), timeout(32000, max_time=100)) == (160, 860, 100)
    assert timeout(4000, api_base="https://llm.example.com/v1") == 160
    for local in ({"provider": "ollama_chat"}, {"api_base": "http://10.0.0.2/v1"}, {"api_base": "http://gpu:8000"}):
        assert timeout(3000, **local) == 1600
    assert timeout(32000, max_time=100, params={"timeout": 5000}) == 5000


def test_a_slow_model_gets_more_time():
    stalls = StallTracker(HOSTED)
    stalls.record_stall(time.monotonic(), 0)
    assert stalls.timeout(4000, 6000) == 320
    stalls.record_answer(3000, 200)
    assert stalls.timeout(4000, 6000) == 460


def test_calls_that_stall_together_do_not_stop_a_model_that_has_answered():
    stalls, started = StallTracker(HOSTED), time.monotonic()
    for _ in range(8):
        stalls.record_stall(started, 0.1)
    assert not stalls.should_stop(cap=1, has_ever_answered=True)
    stalls.record_stall(time.monotonic(), 0.1)
    assert stalls.should_stop(cap=1, has_ever_answered=True)


def test_an_outage_is_announced_and_given_up_long_before_max_time(monkeypatch, caplog):
    for name, seconds in {"_OUTAGE_S": 0.2, "_LONG_WAIT_S": 0.0005, "_KNOWN_OUTAGE_S": 0}.items():
        monkeypatch.setattr(retries, name, seconds)
    with FaultServer("openai", *[DOWN] * 100) as server:
        for _ in range(2):
            server.new_attempt()
            before = len(server.requests)
            with pytest.raises(ProviderError, match="kept failing"):
                server.relayed()
        assert len(server.requests) == before + 1
        server.responses.clear()
        assert server.content("relayed") == "ok"
    assert caplog.text.count("Next try in") == 1
