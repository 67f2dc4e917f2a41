"""Account for one call to a model. The gateway's own calls and relayed calls both go through here."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pytest_commitarena.models.chat import Reply
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.model_queue import ModelQueue
from pytest_commitarena.models.prices import Price
from pytest_commitarena.models.retries import CallFailed
from pytest_commitarena.models.session import ModelSession

HIDDEN_TOKENS = 1000
"""An allowance for what a provider adds to a prompt, such as its own text on tools."""

_log = logging.getLogger(__name__)


@dataclass
class Meter:
    """The cost and the clock of one call in flight. The caller sets `cost_usd` once it is known."""

    queue: ModelQueue
    session: ModelSession
    price: Price
    reserved_usd: float
    cost_usd: float | None = None
    """While this is None, the call may have been billed for any amount, so its whole reservation stands."""
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        """The time since the call was sent."""
        return time.monotonic() - self.started

    def record_fault(self, fault: Fault) -> None:
        """Log that the call failed, set its cost if the fault shows it, and count a stall against the model."""
        status = f" (HTTP {fault.status})" if fault.status else ""
        _log.info("%s: call failed after %.1f s: %s%s", self.session.name, self.seconds, fault.kind, status)
        if not fault.is_cost_unknown:
            self.cost_usd = self.price.worst(fault.tokens.tokens_in, fault.tokens.tokens_out) if fault.tokens else 0
        if fault.kind == "stalled":
            self.queue.stalls.record_stall(self.started, self.reserved_usd)


@contextmanager
def metered_call(
    ledger: Ledger, queue: ModelQueue, session: ModelSession, price: Price, *, max_tokens_in: int, max_tokens_out: int
) -> Iterator[Meter]:
    """Reserve a call's worst-case cost, run the block that makes the call, and settle at the meter's `cost_usd`.

    Waits until there is room under the cap, or raises `BudgetExhausted`. It settles however the block ends.
    """
    worst = price.worst(max_tokens_in + HIDDEN_TOKENS, max_tokens_out)
    reservation = ledger.reserve(worst, session.name)
    meter = Meter(queue, session, price, worst)
    try:
        _log.info(
            "%s: call sent, with a reply limit of %d tokens and $%.4f reserved", session.name, max_tokens_out, worst
        )
        yield meter
    finally:
        ledger.settle(reservation, meter.cost_usd)


def record_reply(queue: ModelQueue, session: ModelSession, price: Price, reply: Reply, *, ask_again: bool) -> None:
    """Log a reply, and add it to the attempt's usage and to the model's measured speed.

    With `ask_again` the reply was empty: it is paid for but is not a step, and `CallFailed` is raised for a retry.
    """
    _log.info(
        "%s: call answered in %.1f s (%s): %d tokens in, %d out, $%.4f",
        session.name,
        reply.seconds,
        "empty" if ask_again else reply.kind,
        reply.tokens_in,
        reply.tokens_out,
        reply.cost_usd,
    )
    queue.stalls.record_answer(reply.tokens_out, reply.seconds)
    tokens = reply.tokens_in, reply.tokens_out, reply.tokens_cached
    session.usage.add(*tokens, reply.cost_usd, price.cached, is_step=not ask_again)
    if ask_again:
        raise CallFailed(Fault("empty", "The reply is empty."))
