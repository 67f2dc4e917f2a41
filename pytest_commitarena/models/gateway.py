"""The gateway, through which every call to a model goes."""

from __future__ import annotations

import dataclasses
import json
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import TypeVar

from pytest_commitarena.models import faults
from pytest_commitarena.models.bodies import Tokens
from pytest_commitarena.models.chat import ChatRequest, Message, Reply
from pytest_commitarena.models.completion import CallOptions, complete
from pytest_commitarena.models.endpoints import Endpoint, reply_limit
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.model_queue import ModelQueue, SentParams
from pytest_commitarena.models.prices import HIDDEN_TOKENS, Price
from pytest_commitarena.models.retries import CallFailed, Retries
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.util.text import duration
from pytest_commitarena.util.threads import DaemonPool

T = TypeVar("T")

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Meter:
    """The cost and the clock of one call in flight. The caller sets `cost_usd` once it is known."""

    queue: ModelQueue
    session: ModelSession
    price: Price
    reserved_usd: float
    cost_usd: float | None = None
    """While this is None, the call may have been billed for any amount, so its whole reservation stands."""
    started: float = dataclasses.field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def record_fault(self, fault: Fault) -> None:
        """Log that the call failed, set its cost if the fault shows it, and count a stall against the model.

        That cost counts against the cap but not in the attempt's usage, so an outage makes no model look expensive.
        """
        status = f" (HTTP {fault.status})" if fault.status else ""
        _log.info("%s: call failed after %.1f s: %s%s", self.session.name, self.seconds, fault.kind, status)
        if not fault.is_cost_unknown:
            self.cost_usd = self.price.worst(fault.tokens.tokens_in, fault.tokens.tokens_out) if fault.tokens else 0
        if fault.kind == "stalled":
            self.queue.stalls.record_stall(self.started, self.reserved_usd)

    def record_reply(self, reply: Reply, *, ask_again: bool) -> None:
        """Log a reply, and add it to the attempt's usage and to the model's measured speed.

        With `ask_again` the reply was empty: it is paid for but is not a step, and `CallFailed` is raised for a retry.
        """
        figures = reply.seconds, "empty" if ask_again else reply.kind, reply.tokens_in, reply.tokens_out, reply.cost_usd
        _log.info("%s: call answered in %.1f s (%s): %d tokens in, %d out, $%.4f", self.session.name, *figures)
        self.queue.stalls.record_answer(reply.tokens_out, reply.seconds)
        usage = self.session.usage
        usage.tokens_in += reply.tokens_in
        usage.tokens_out += reply.tokens_out
        usage.tokens_cached += reply.tokens_cached
        usage.cost_usd += reply.cost_usd
        usage.cached_cost_usd += reply.tokens_cached * self.price.cached
        if reply.kind == "cut off":
            usage.cut_off_replies += 1
        if ask_again:
            raise CallFailed(Fault("empty", "The reply is empty."))
        usage.steps += 1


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
        """Run `call` as `Retries.run` does, once the attempt's earlier call has ended."""
        with session.calling:
            return Retries(self.queues[session.label], session, self.ledger.cap, self.secrets).run(call)

    @contextmanager
    def metered(self, session: ModelSession, price: Price, max_tokens_in: int, max_tokens_out: int) -> Iterator[Meter]:
        """Reserve a call's worst-case cost, run the block that makes the call, and settle at the meter's `cost_usd`.

        Waits until there is room under the cap, or raises `BudgetExhausted`. It settles however the block ends.
        """
        worst = price.worst(max_tokens_in + HIDDEN_TOKENS, max_tokens_out)
        reservation = self.ledger.reserve(worst, session.name)
        meter = Meter(self.queues[session.label], session, price, worst)
        try:
            message = "%s: call sent, with a reply limit of %d tokens and $%.4f reserved"
            _log.info(message, session.name, max_tokens_out, worst)
            yield meter
        finally:
            self.ledger.settle(reservation, meter.cost_usd)

    def _chat_once(self, queue: ModelQueue, session: ModelSession, request: ChatRequest) -> Reply:
        endpoint, prompt = queue.endpoint, json.dumps(request.messages)
        # A token is at least a byte. The provider has counted the part that is unchanged since the last call.
        last_prompt, last_tokens = session.last_prompt
        extends_last = bool(last_tokens) and prompt.startswith(last_prompt[:-1])
        if extends_last:
            max_tokens_in = last_tokens + len(prompt) - len(last_prompt)
        else:
            max_tokens_in = len(prompt) + len(json.dumps(request.tools))

        options = _call_options(queue, session)
        with self.metered(session, endpoint.price, max_tokens_in, options.max_tokens) as meter:
            reply, is_counted = _send(meter, request, prompt, options)
        ask_again = not has_content(reply.message) and not request.tools and reply.kind in ("whole", "unparsable")
        meter.record_reply(reply, ask_again=ask_again)
        if reply.kind == "filtered":
            raise CallFailed(Fault("refused", "its content filter withheld the reply"))
        if endpoint.is_ollama and endpoint.window:  # Ollama cuts a long prompt without saying so.
            is_full = reply.tokens_in >= endpoint.window - 8 or len(prompt) > 6 * endpoint.window
            if is_full or (extends_last and reply.tokens_in < last_tokens):
                session.usage.cut_prompts += 1
        session.last_prompt = prompt, reply.tokens_in if is_counted else 0
        return reply


def has_content(message: Message) -> bool:
    return bool(str(message.get("content") or "").strip() or message.get("tool_calls"))


def _send(meter: Meter, request: ChatRequest, prompt: str, options: CallOptions) -> tuple[Reply, bool]:
    """Make one call through litellm. Return the reply, and whether the provider counted its tokens."""
    queue, endpoint = meter.queue, meter.queue.endpoint
    meter.session.usage.max_tokens = options.max_tokens
    bodies: list[str] = []
    try:
        with queue.notice_if_slow(options.timeout):
            reply = _complete_in_time(endpoint, request, dataclasses.replace(options, on_response=bodies.append))
    except Exception as error:
        fault = faults.classify(error, prompt, bodies[0] if bodies else "")
        meter.record_fault(fault)
        if fault.kind == "unparsable" and (fault.tokens or not request.tools):
            used = fault.tokens or Tokens(0, 0, 0)
            return Reply("unparsable", {}, meter.seconds, *used, meter.price.of(*used)), bool(fault.tokens)
        is_optional = options.temperature is not None and "temperature" not in endpoint.params
        sent = SentParams(endpoint.name, options.max_tokens, is_optional, options.wants_completion_tokens)
        raise CallFailed(fault, is_adjusted=queue.adjust(fault, sent)) from None
    if reply.tokens_in:
        meter.cost_usd = reply.cost_usd
        return reply, True
    # The result gets an estimate, at four characters a token, and the cap keeps the whole reservation.
    tokens_in, tokens_out = len(prompt) // 4, len(json.dumps(reply.message)) // 4
    cost = meter.price.of(tokens_in, tokens_out)
    return dataclasses.replace(reply, tokens_in=tokens_in, tokens_out=tokens_out, cost_usd=cost), False


def _call_options(queue: ModelQueue, session: ModelSession) -> CallOptions:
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


def _complete_in_time(endpoint: Endpoint, request: ChatRequest, options: CallOptions) -> Reply:
    """litellm's own time-out is not enough: it starts again with each byte that keeps a connection alive."""
    call = DaemonPool(1).submit(complete, endpoint, request, options)
    if not futures.wait([call], options.timeout).done:
        raise faults.Stalled(f"No reply came within {duration(options.timeout)}.")
    return call.result()
