"""The one way to a model. It holds the keys, keeps the cap, and backs off for everyone."""

from __future__ import annotations

import dataclasses
import json
import threading
import time
from collections.abc import Callable, Iterable
from concurrent import futures
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from pytest_commitarena.models import capture, faults
from pytest_commitarena.models.adjustments import Sent
from pytest_commitarena.models.bodies import Tokens
from pytest_commitarena.models.chat import ChatRequest, Reply
from pytest_commitarena.models.completion import CallOptions, complete
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.model_queue import ModelQueue
from pytest_commitarena.models.retries import Failed, RetryPolicy
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.util.text import duration
from pytest_commitarena.util.threads import DaemonPool

T = TypeVar("T")

# What a provider adds to a prompt, such as its own text on tools.
HIDDEN_TOKENS = 1000
_JITTER = wait_random_exponential(multiplier=0.5, min=0.1, max=60)


class Gateway:
    def __init__(self, ledger: Ledger, endpoints: Iterable[Endpoint]) -> None:
        self.ledger = ledger
        # Contestants that share an Ollama server, or a model at a provider, share its limit on calls.
        limits: dict[object, threading.Semaphore] = {}
        self.queues = {}
        for endpoint in endpoints:
            place = (endpoint.api_base, None if endpoint.is_ollama else (endpoint.provider, endpoint.name))
            calls = limits.setdefault((place, endpoint.max_calls), threading.Semaphore(endpoint.max_calls or 10_000))
            self.queues[endpoint.label] = ModelQueue(endpoint, calls)
        self.secrets = [queue.endpoint.api_key for queue in self.queues.values() if queue.endpoint.api_key]

    def require_ready(self, session: ModelSession) -> None:
        """Spare an attempt its sandbox if not even its first call could be made."""
        queue = self.queues[session.label]
        queue.require_usable()
        self.ledger.require_room(queue.endpoint.price.worst(HIDDEN_TOKENS, _options(queue, session).max_tokens))

    def chat(self, session: ModelSession, request: ChatRequest) -> Reply:
        """Return the model's reply. Raises `ProviderError` or `BudgetExhausted`.

        An empty reply is returned only to a request with tools, whose caller can remind the model and go on.
        """
        try:
            return self.call_with_retries(session, lambda queue: self._call(queue, session, request))
        except Failed as failure:
            if failure.fault.kind == "overflow":
                return Reply("overflow", window=failure.fault.limit)
            return Reply("unparsable")

    def call_with_retries(self, session: ModelSession, call: Callable[[ModelQueue], T]) -> T:
        """Repeat `call` through rate limits and outages. Raises `Failed` only for faults of the model's own."""
        queue = self.queues[session.label]
        policy = RetryPolicy(queue, session, self.ledger.cap, self.secrets)

        def once() -> T:
            self._sleep(session, policy.pause())
            with queue.turn(session):
                start = time.monotonic()
                try:
                    answer = call(queue)
                except Failed as failure:
                    session.backed_off += time.monotonic() - start
                    policy.learn(failure)
                    raise
                queue.is_proven, queue.is_down, queue.last_answer = True, False, time.monotonic()
                return answer

        def wait(state: RetryCallState) -> float:
            assert state.outcome
            failure = state.outcome.exception()
            assert isinstance(failure, Failed)
            return policy.delay(failure, _JITTER(state))

        with session.calling:
            return Retrying(retry=retry_if_exception_type(Failed), wait=wait, sleep=lambda s: self._sleep(session, s))(
                once
            )

    def _call(self, queue: ModelQueue, session: ModelSession, request: ChatRequest) -> Reply:
        endpoint, prompt, options = queue.endpoint, json.dumps(request.messages), _options(queue, session)
        # A token is at least a byte. The provider has counted the part that is unchanged since the last call.
        known, known_tokens = session.last_prompt
        has_grown = known_tokens and prompt.startswith(known[:-1])
        most = known_tokens + len(prompt) - len(known) if has_grown else len(prompt) + len(json.dumps(request.tools))
        reply, is_counted = self._send(queue, session, request, options, prompt, most + HIDDEN_TOKENS)
        queue.stalls.answered(reply.tokens_out, reply.seconds)
        is_empty = not (str(reply.message.get("content") or "").strip() or reply.message.get("tool_calls"))
        ask_again = is_empty and not request.tools and reply.kind in ("whole", "unparsable")
        tokens = reply.tokens_in, reply.tokens_out, reply.tokens_cached
        session.usage.add(*tokens, reply.cost_usd, endpoint.price.cached, is_step=not ask_again)
        if ask_again:
            raise Failed(Fault("empty", "The reply is empty."))
        if reply.kind == "filtered":
            raise Failed(Fault("refused", "its content filter withheld the reply"))
        session.usage.cut_off_replies += reply.kind == "cut off"
        if endpoint.is_ollama and endpoint.window:
            is_full = reply.tokens_in >= endpoint.window - 8 or len(prompt) > 6 * endpoint.window
            session.usage.cut_prompts += bool(is_full or (has_grown and reply.tokens_in < known_tokens))
        session.last_prompt = prompt, reply.tokens_in if is_counted else 0
        return reply

    def _send(
        self,
        queue: ModelQueue,
        session: ModelSession,
        request: ChatRequest,
        options: CallOptions,
        prompt: str,
        most_tokens: int,
    ) -> tuple[Reply, bool]:
        """Make one call under the cap. Returns the reply, and whether the provider counted its tokens."""
        endpoint, price = queue.endpoint, queue.endpoint.price
        worst = price.worst(most_tokens, options.max_tokens)
        call = self.ledger.reserve(worst, session.name)
        session.usage.max_tokens = options.max_tokens
        bodies: list[str] = []
        cost, start = None, time.monotonic()
        try:
            with queue.notice_if_slow(options.timeout):
                reply = _complete_in_time(endpoint, request, options, bodies)
            if reply.tokens_in:
                cost = reply.cost_usd
                return reply, True
            # The server reports no usage, so the result has an estimate and the cap keeps the worst.
            tokens = len(prompt) // 4, len(json.dumps(reply.message)) // 4
            return dataclasses.replace(
                reply, tokens_in=tokens[0], tokens_out=tokens[1], cost_usd=price.of(*tokens)
            ), False
        except Exception as error:
            fault = faults.classify(error, prompt, bodies[0] if bodies else "")
            cost = fault.cost(price)
            if fault.kind == "unparsable" and (fault.tokens or not request.tools):
                used = fault.tokens or Tokens(0, 0, 0)
                return Reply("unparsable", {}, time.monotonic() - start, *used, price.of(*used)), bool(fault.tokens)
            if fault.kind == "stalled":
                queue.stalls.stalled(start, worst)
            is_optional = options.temperature is not None and "temperature" not in endpoint.params
            sent = Sent(endpoint.name, options.max_tokens, is_optional, options.wants_completion_tokens)
            raise Failed(fault, is_adjusted=queue.adjust(fault, sent)) from None
        finally:
            self.ledger.settle(call, cost)

    def _sleep(self, session: ModelSession, seconds: float) -> None:
        if seconds > 0:
            session.closed.wait(seconds)
            session.backed_off += seconds


def reply_limit(endpoint: Endpoint, max_tokens: int, window: int | None) -> int:
    """A small window must leave room for the prompt."""
    return min(max_tokens, endpoint.max_output or max_tokens, max((window or 2 * max_tokens) // 2, 1))


def _options(queue: ModelQueue, session: ModelSession) -> CallOptions:
    def record_temperature(sent: float | None) -> None:
        session.usage.temperature = sent

    adjustments = queue.adjustments[queue.endpoint.name]
    limit = adjustments.limited(reply_limit(queue.endpoint, session.max_tokens, queue.endpoint.window))
    return CallOptions(
        max_tokens=limit,
        temperature=session.temperature if adjustments.takes_temperature else None,
        timeout=queue.stalls.timeout(limit, session.max_time),
        wants_completion_tokens=adjustments.wants_completion_tokens,
        on_temperature=record_temperature,
    )


def _complete_in_time(endpoint: Endpoint, request: ChatRequest, options: CallOptions, bodies: list[str]) -> Reply:
    """Raises `Stalled` at the time-out. litellm's own starts again with each byte that keeps a connection alive."""

    def run() -> Reply:
        with capture.responses_into(bodies):
            return complete(endpoint, request, options)

    call = DaemonPool(1).submit(run)
    if not futures.wait([call], options.timeout).done:
        raise faults.Stalled(f"No reply came within {duration(options.timeout)}.")
    return call.result()
