"""What the log says of a model call, and what it must never say."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.model_queue import ModelQueue
from pytest_commitarena.models.session import ModelSession
from tests.support.fault_server import FaultServer
from tests.support.server import KEY


@pytest.fixture
def log(caplog):
    """Return a function that gives the messages so far."""
    caplog.set_level(logging.INFO, "pytest_commitarena.models")
    return lambda: [record.getMessage() for record in caplog.records if record.name.startswith("pytest_commitarena.")]


def wait_for_message(log, message):
    deadline = time.monotonic() + 10
    while message not in log() and time.monotonic() < deadline:
        time.sleep(0.01)


@pytest.mark.parametrize("path", ["own", "relayed"])
def test_each_stage_is_logged_without_the_key_the_prompt_or_the_providers_text(path, log):
    with FaultServer("openai", (503, {"error": {"message": f"overloaded for {KEY}"}})) as server:
        getattr(server, path)("a private prompt")
    sent, failed, backing_off, sent_again, answered = log()
    assert sent.startswith("attempt: call sent, with a reply limit of 32000 tokens")
    assert failed.startswith("attempt: call failed")
    assert failed.endswith("transient (HTTP 503)")
    assert backing_off == "attempt: backing off for 0.0 s after try 1"
    assert sent_again == sent
    assert answered.startswith("attempt: call answered")
    assert answered.endswith("100 tokens in, 20 out, $0.0001")
    assert [text for text in (KEY, "private prompt", "overloaded") if text in str(log())] == []


def test_a_wait_for_room_under_the_cap_is_logged(log):
    ledger, expected = Ledger(1), "second: call waiting for $0.8000 of room under the cap"
    first = ledger.reserve(0.8, "first")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(ledger.reserve, 0.8, "second")
        wait_for_message(log, expected)
        ledger.settle(first, 0)
    assert log() == [expected]


@pytest.mark.parametrize(
    ("slots", "expected"),
    [
        (1, "second: call waiting in the queue, as `max_calls` are in flight"),
        (2, "second: call waiting in the queue for the model's first answer"),
    ],
)
def test_a_wait_in_the_queue_is_logged(log, slots, expected):
    with FaultServer("openai") as server:
        queue = ModelQueue(server.endpoint, threading.Semaphore(slots))

    def second_call():
        with queue.slot(ModelSession("second", "m", 100, None, 10)):
            pass

    with ThreadPoolExecutor(1) as pool, queue.slot(ModelSession("first", "m", 100, None, 10)):
        waiting = pool.submit(second_call)
        wait_for_message(log, expected)
        was_held = not waiting.done()
    assert (was_held, waiting.exception(), log()) == (True, None, [expected])
