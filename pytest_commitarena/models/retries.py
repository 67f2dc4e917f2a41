"""Decide what follows a failed call: another try, the end of the attempt, or no more calls to that model.

A provider's fault is never the model's failure: the attempt ends as an error, which a resume tries again. Rate limits
and outages are waited out, tries that cost money are few, and what no wait can fix stops the model for all attempts.
"""

from __future__ import annotations

import logging
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models.endpoints import NO_TOOLS
from pytest_commitarena.models.faults import Fault, Kind
from pytest_commitarena.models.model_queue import MAX_STALLS, ModelQueue
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.util.text import duration, printable, redact, usd

T = TypeVar("T")
_log = logging.getLogger(__name__)

MAX_EMPTY_REPLIES = 3
# Tries that count against the cap are limited in number, and the others only in time.
_MAX_TRIES = {"empty": MAX_EMPTY_REPLIES, "stalled": MAX_STALLS, "cost unknown": 5, "billed": 10}
_MAX_OVERSIZED_FIRST_CALLS = 3
_OUTAGE_S = 900.0
_KNOWN_OUTAGE_S = 15.0
_LONG_WAIT_S = 30.0
_MAX_QUOTE = 600
_PERMANENT: tuple[Kind, ...] = ("credit", "daily_quota", "zero_quota", "memory", "tools")
_RETRIED: tuple[Kind, ...] = ("transient", "unreachable", "no_response", "stalled", "empty")
_REMEDIES: dict[Kind, str] = {
    "key": "The provider refused the key for {label}. Check {variable}.",
    "model": "The provider does not know {label}. Check the model's name and address.",
    "credit": "The account for {label} has no credit left. Add some, and run the same command again.",
    "daily_quota": "The account for {label} has used up its quota for now. "
    "Raise the quota or wait until it is reset, and run the same command again.",
    "zero_quota": "The account has a quota of 0 for {label}. "
    "Turn on billing or ask for a quota, or choose another model.",
    "too_large": "One request to {label} is larger than the account's limit for a minute, so waiting cannot help. "
    "Raise that limit, or lower `max-tokens` or `context_window`.",
    "memory": "The server has too little memory for {label}. "
    "Lower `context_window`, free some memory, or choose a smaller model.",
    "unreachable": "The endpoint of {label} cannot be reached. Check its address, and that it is running.",
    "tools": NO_TOOLS,
}


class CallFailed(Exception):
    """One try of a model call failed with `fault`.

    `is_adjusted` is true if the next try will differ, in a way that may avoid the fault.
    """

    def __init__(self, fault: Fault, *, is_adjusted: bool = False) -> None:
        self.fault, self.is_adjusted = fault, is_adjusted


class Retries:
    """The tries of one call. It decides whether to try again, how long to wait, and when to stop the model."""

    def __init__(self, queue: ModelQueue, session: ModelSession, cap: float, secrets: Sequence[str]) -> None:
        self._queue, self._session, self._cap, self._secrets = queue, session, cap, secrets
        self._tries: Counter[str] = Counter()
        self._failing_since: float | None = None

    def run(self, call: Callable[[ModelQueue], T]) -> T:
        """Run `call` in the model's queue, and repeat it through rate limits and outages.

        Raises `CallFailed` only for the model's own faults: an overflow, or a tool call that cannot be parsed.
        """
        queue, session, number = self._queue, self._session, 0
        while True:
            number += 1
            if (pause := self._remaining_pause()) > 0:
                _log.info("%s: backing off for %.1f s, as the provider asked", session.name, pause)
                self._back_off(pause)
            with queue.slot(session):
                start = time.monotonic()
                try:
                    answer = call(queue)
                except CallFailed as error:
                    failure = error
                    session.backed_off += time.monotonic() - start
                    self._stop_or_pause_model(failure)
                else:
                    queue.record_answer()
                    return answer
            delay = self._delay(failure, _jitter(number))
            _log.info("%s: backing off for %.1f s after try %d", session.name, delay, number)
            self._back_off(delay)

    def _back_off(self, seconds: float) -> None:
        """Sleep, and count the time as lost to the provider. It ends early if the attempt is given up."""
        if seconds > 0:
            self._session.closed.wait(seconds)
            self._session.backed_off += seconds

    def _remaining_pause(self) -> float:
        """Return the seconds until the provider takes calls again. Raise if the attempt cannot wait so long."""
        self._queue.require_usable()
        pause = self._queue.not_before - time.monotonic()
        if pause > max(self._session.max_time - self._session.backed_off, 0):
            raise ProviderError(
                f"The provider of {self._session.label} takes no calls for {duration(pause)}. Resume the run then."
            )
        return pause

    def _stop_or_pause_model(self, failure: CallFailed) -> None:
        """Stop or pause the model for all attempts, if the failure calls for that.

        It runs before the model's next call may start, so that a wrong key costs one call in all.
        """
        queue, fault = self._queue, failure.fault
        if failure.is_adjusted:
            return
        if fault.kind in _PERMANENT or (fault.kind in ("key", "model") and not queue.has_answered):
            self._stop_model(self._remedy(fault))
        elif fault.kind == "too_large" and not queue.has_answered:  # The next task's prompt may be shorter.
            queue.oversized_first_calls += 1
            if queue.oversized_first_calls >= _MAX_OVERSIZED_FIRST_CALLS:
                self._stop_model(self._remedy(fault))
        elif fault.kind == "stalled" and queue.stalls.should_stop(self._cap, queue.has_answered):
            booked = f", which took {usd(queue.stalls.usd)} of the cap" if queue.stalls.usd else ""
            self._stop_model(
                f"{self._session.label} is stopped because its calls time out{booked}. Check its server, or allow more "
                "seconds with `timeout` in its `params`, and run the same command again."
            )
        elif fault.kind == "transient" and fault.status == 429 and fault.retry_after:
            queue.not_before = max(queue.not_before, time.monotonic() + fault.retry_after)

    def _delay(self, failure: CallFailed, jitter: float) -> float:
        """Return the seconds to wait before the next try, or raise if the call is not to be retried."""
        fault, label = failure.fault, self._session.label
        if failure.is_adjusted:
            return 0
        if fault.kind in ("overflow", "unparsable"):
            raise failure
        self._queue.require_usable()
        if fault.kind == "too_large":
            raise ProviderError(self._remedy(fault))
        if fault.kind not in _RETRIED:
            raise ProviderError(f"The provider refused a call for {label}. {self._provider_message(fault)}")
        if limit_key := _try_limit_key(fault):
            self._tries[limit_key] += 1
            if self._tries[limit_key] >= _MAX_TRIES[limit_key]:
                raise ProviderError(f"The provider of {label} gave no usable answer. {self._provider_message(fault)}")
        if fault.kind == "empty":
            return jitter
        if fault.kind == "stalled":
            return self._delay_after_stall(jitter)
        return self._delay_in_outage(fault, jitter if fault.retry_after is None else fault.retry_after + jitter / 10)

    def _delay_after_stall(self, delay: float) -> float:
        """Announce a retry after a time-out and return `delay`. Raise `ProviderError` if `max-time` is used up."""
        session = self._session
        if session.backed_off + delay > session.max_time:
            raise ProviderError(
                f"A call to {session.label} timed out, and the attempt has waited for all of `max-time`, so it has no "
                "verdict. Run again with the same `out` to retry it."
            )
        self._queue.notify("stall", f"A call to {session.label} timed out. Trying again.")
        return delay

    def _delay_in_outage(self, fault: Fault, delay: float) -> float:
        """Return `delay` if the outage is still worth waiting out, and otherwise raise `ProviderError`.

        An outage is timed from the model's last answer to any attempt, so a busy rate limit never counts as one.
        """
        queue, session, now = self._queue, self._session, time.monotonic()
        self._failing_since = self._failing_since or now
        lasted = now - max(self._failing_since, queue.last_answer)
        was_never_reached = fault.kind == "unreachable" and not queue.has_answered
        is_known_down = queue.is_down or was_never_reached
        gives_up = lasted + delay > _KNOWN_OUTAGE_S if is_known_down else lasted > _OUTAGE_S
        if not gives_up and session.backed_off + delay <= session.max_time:
            if now - self._failing_since + delay >= _LONG_WAIT_S:
                waiting = (
                    f"The provider of {session.label} is failing or limiting calls. Next try in {duration(delay)}."
                )
                queue.notify("wait", f"{waiting} {self._provider_message(fault)}")
            return delay
        if was_never_reached:
            self._stop_model(self._remedy(fault))
            queue.require_usable()
        queue.is_down = True
        raise ProviderError(
            f"The provider of {session.label} kept failing, so the attempt has no verdict. "
            f"Run again with the same `out` to retry it. {self._provider_message(fault)}"
        )

    def _stop_model(self, why: str) -> None:
        self._queue.refusal = why
        self._queue.notify("stop", why)

    def _remedy(self, fault: Fault) -> str:
        endpoint = self._queue.endpoint
        remedy = _REMEDIES[fault.kind].format(label=endpoint.label, variable=endpoint.key_variable)
        return f"{remedy} {self._provider_message(fault)}"

    def _provider_message(self, fault: Fault) -> str:
        return f"It said: {redacted_text(fault, self._secrets)}"


def redacted_text(fault: Fault, secrets: Sequence[str]) -> str:
    """Return the provider's error text, safe to show. It is cut after redaction, so that no part of a key is left."""
    return printable(redact(fault.text, secrets))[:_MAX_QUOTE]


def _jitter(number: int) -> float:
    """Return a random wait after try `number`. Its upper limit doubles from half a second to a minute."""
    return random.uniform(0.1, min(0.25 * 2 ** min(number, 8), 60))


def _try_limit_key(fault: Fault) -> str | None:
    """Return the key of `_MAX_TRIES` that this fault counts against, or None if only time limits its retries."""
    if fault.kind in ("empty", "stalled"):
        return fault.kind
    if fault.is_cost_unknown:
        return "cost unknown"
    return "billed" if fault.tokens else None
