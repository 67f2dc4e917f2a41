"""The gateway, through which every call to a model goes."""

from __future__ import annotations

import dataclasses
import json
import logging
import threading
import time
from collections.abc import Callable, Iterable
from concurrent import futures
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from pytest_commitarena.models import capture, faults
from pytest_commitarena.models.adjustments import SentParams
from pytest_commitarena.models.bodies import Tokens
from pytest_commitarena.models.chat import ChatRequest, Reply
from pytest_commitarena.models.completion import CallOptions, complete
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.metering import HIDDEN_TOKENS, metered_call, record_reply
from pytest_commitarena.models.model_queue import ModelQueue
from pytest_commitarena.models.retries import CallFailed, RetryPolicy
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.util.text import duration
from pytest_commitarena.util.threads import DaemonPool

__all__ = ["HIDDEN_TOKENS", "Gateway", "reply_limit"]

T = TypeVar("T")

_JITTER = wait_random_exponential(multiplier=0.5, min=0.1, max=60)
_log = logging.getLogger(__name__)


class Gateway:
    """Makes the model calls of all attempts: it holds the keys, keeps spending under the cap, and retries.

    There is one for a run, in the controller. Any number of threads may use it.
    """

    def __init__(self, ledger: Ledger, endpoints: Iterable[Endpoint]) -> None:
        self.ledger = ledger
        self.queues: dict[str, ModelQueue] = {}
        """By the contestant's label."""
        # Contestants that share an Ollama server, or a model at a provider, share its limit on calls.
        shared_slots: dict[object, threading.Semaphore] = {}
        for endpoint in endpoints:
            model = None if endpoint.is_ollama else (endpoint.provider, endpoint.name)
            key = endpoint.api_base, model, endpoint.max_calls
            slots = shared_slots.setdefault(key, threading.Semaphore(endpoint.max_calls or 10_000))
            self.queues[endpoint.label] = ModelQueue(endpoint, slots)
        self.secrets = [queue.endpoint.api_key for queue in self.queues.values() if queue.endpoint.api_key]

    def require_ready(self, session: ModelSession) -> None:
        """Raise `ProviderError` or `BudgetExhausted` if not even the attempt's first call could be made.

        This saves starting a sandbox for such an attempt.
        """
        queue = self.queues[session.label]
        queue.require_usable()
        self.ledger.require_room(queue.endpoint.price.worst(HIDDEN_TOKENS, _call_options(queue, session).max_tokens))

    def chat(self, session: ModelSession, request: ChatRequest) -> Reply:
        """Send a request to the attempt's model and return its reply. Raises `ProviderError` or `BudgetExhausted`.

        An empty reply is returned only to a request with tools, whose caller can remind the model and go on.
        """
        try:
            return self.call_with_retries(session, lambda queue: self._chat_once(queue, session, request))
        except CallFailed as failure:
            if failure.fault.kind == "overflow":
                return Reply("overflow", window=failure.fault.limit)
            return Reply("unparsable")

    def call_with_retries(self, session: ModelSession, call: Callable[[ModelQueue], T]) -> T:
        """Run `call` in the model's queue, and repeat it through rate limits and outages.

        Raises `CallFailed` only for the model's own faults: an overflow, or a tool call that cannot be parsed.
        """
        queue = self.queues[session.label]
        policy = RetryPolicy(queue, session, self.ledger.cap, self.secrets)

        def try_once() -> T:
            if (pause := policy.remaining_pause()) > 0:
                _log.info("%s: backing off for %.1f s, as the provider asked", session.name, pause)
                _back_off(session, pause)
            with queue.slot(session):
                start = time.monotonic()
                try:
                    answer = call(queue)
                except CallFailed as failure:
                    session.backed_off += time.monotonic() - start
                    policy.stop_or_pause_model(failure)
                    raise
                queue.record_answer()
                return answer

        def choose_delay(state: RetryCallState) -> float:
            assert state.outcome
            failure = state.outcome.exception()
            assert isinstance(failure, CallFailed)
            delay = policy.delay(failure, _JITTER(state))
            _log.info("%s: backing off for %.1f s after try %d", session.name, delay, state.attempt_number)
            return delay

        retrying = Retrying(
            retry=retry_if_exception_type(CallFailed),
            wait=choose_delay,
            sleep=lambda seconds: _back_off(session, seconds),
        )
        with session.calling:
            return retrying(try_once)

    def _chat_once(self, queue: ModelQueue, session: ModelSession, request: ChatRequest) -> Reply:
        """Make one try at a request, and add the reply to the attempt's usage. Raises `CallFailed`."""
        endpoint, prompt = queue.endpoint, json.dumps(request.messages)
        # A token is at least a byte. The provider has counted the part that is unchanged since the last call.
        last_prompt, last_tokens = session.last_prompt
        extends_last = bool(last_tokens) and prompt.startswith(last_prompt[:-1])
        if extends_last:
            max_tokens_in = last_tokens + len(prompt) - len(last_prompt)
        else:
            max_tokens_in = len(prompt) + len(json.dumps(request.tools))

        reply, is_counted = self._send(queue, session, request, prompt, max_tokens_in)
        is_empty = not (str(reply.message.get("content") or "").strip() or reply.message.get("tool_calls"))
        ask_again = is_empty and not request.tools and reply.kind in ("whole", "unparsable")
        record_reply(queue, session, endpoint.price, reply, ask_again=ask_again)
        if reply.kind == "filtered":
            raise CallFailed(Fault("refused", "its content filter withheld the reply"))
        if reply.kind == "cut off":
            session.usage.cut_off_replies += 1
        if endpoint.is_ollama and endpoint.window:  # Ollama cuts a long prompt without saying so.
            is_full = reply.tokens_in >= endpoint.window - 8 or len(prompt) > 6 * endpoint.window
            if is_full or (extends_last and reply.tokens_in < last_tokens):
                session.usage.cut_prompts += 1
        session.last_prompt = prompt, reply.tokens_in if is_counted else 0
        return reply

    def _send(
        self, queue: ModelQueue, session: ModelSession, request: ChatRequest, prompt: str, max_tokens_in: int
    ) -> tuple[Reply, bool]:
        """Make one call under the cap. Return the reply, and whether the provider counted its tokens."""
        endpoint, price, options = queue.endpoint, queue.endpoint.price, _call_options(queue, session)
        bodies: list[str] = []
        with metered_call(
            self.ledger, queue, session, price, max_tokens_in=max_tokens_in, max_tokens_out=options.max_tokens
        ) as meter:
            session.usage.max_tokens = options.max_tokens
            try:
                with queue.notice_if_slow(options.timeout):
                    reply = _complete_in_time(endpoint, request, options, bodies)
            except Exception as error:
                fault = faults.classify(error, prompt, bodies[0] if bodies else "")
                meter.record_fault(fault)
                if fault.kind == "unparsable" and (fault.tokens or not request.tools):
                    used = fault.tokens or Tokens(0, 0, 0)
                    return Reply("unparsable", {}, meter.seconds, *used, price.of(*used)), bool(fault.tokens)
                is_optional = options.temperature is not None and "temperature" not in endpoint.params
                sent = SentParams(endpoint.name, options.max_tokens, is_optional, options.wants_completion_tokens)
                raise CallFailed(fault, is_adjusted=queue.adjust(fault, sent)) from None
            if not reply.tokens_in:  # The result gets an estimate, and the cap keeps the whole reservation.
                return _with_estimated_usage(reply, prompt, endpoint), False
            meter.cost_usd = reply.cost_usd
            return reply, True


def reply_limit(endpoint: Endpoint, max_tokens: int, window: int | None) -> int:
    """Return `max_tokens`, lowered to the model's own limit and to half the window, to leave room for the prompt."""
    limit = min(max_tokens, endpoint.max_output or max_tokens)
    return min(limit, max((window or 2 * max_tokens) // 2, 1))


def _back_off(session: ModelSession, seconds: float) -> None:
    """Sleep, and count the time as lost to the provider. It ends early if the attempt is given up."""
    if seconds > 0:
        session.closed.wait(seconds)
        session.backed_off += seconds


def _call_options(queue: ModelQueue, session: ModelSession) -> CallOptions:
    """Return the reply limit, temperature and time-out for an attempt's next call."""

    def record_temperature(sent: float | None) -> None:
        session.usage.temperature = sent

    adjustments = queue.adjustments[queue.endpoint.name]
    limit = adjustments.accepted_limit(reply_limit(queue.endpoint, session.max_tokens, queue.endpoint.window))
    return CallOptions(
        max_tokens=limit,
        temperature=session.temperature if adjustments.takes_temperature else None,
        timeout=queue.stalls.timeout(limit, session.max_time),
        wants_completion_tokens=adjustments.wants_completion_tokens,
        on_temperature=record_temperature,
    )


def _with_estimated_usage(reply: Reply, prompt: str, endpoint: Endpoint) -> Reply:
    """Return the reply with tokens and cost estimated at four characters a token, for a server that reports none."""
    tokens_in, tokens_out = len(prompt) // 4, len(json.dumps(reply.message)) // 4
    cost = endpoint.price.of(tokens_in, tokens_out)
    return dataclasses.replace(reply, tokens_in=tokens_in, tokens_out=tokens_out, cost_usd=cost)


def _complete_in_time(endpoint: Endpoint, request: ChatRequest, options: CallOptions, bodies: list[str]) -> Reply:
    """Send the request through litellm, and raise `Stalled` at the time-out. Raw responses are added to `bodies`.

    litellm's own time-out is not enough: it starts again with each byte that keeps a connection alive.
    """

    def run() -> Reply:
        with capture.responses_into(bodies):
            return complete(endpoint, request, options)

    call = DaemonPool(1).submit(run)
    if not futures.wait([call], options.timeout).done:
        raise faults.Stalled(f"No reply came within {duration(options.timeout)}.")
    return call.result()
