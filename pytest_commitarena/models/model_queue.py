"""The queue for one contestant's model, so that a slow or limited one holds up no other.

It also holds what the model's calls have shown, for our own calls and relayed ones alike: the parameters that its
provider refuses, and how long to wait for it.
"""

from __future__ import annotations

import ipaddress
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models import providers
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.util.text import duration

_log = logging.getLogger(__name__)
_NOTICES = logging.getLogger("pytest_commitarena.notices")
_BETWEEN_NOTICES_S = 300.0
_SLOW_CALL_S = 120.0
_SMALLEST_GUESS = 4000
"""A reply limit is lowered below this only to a number that the provider names."""
MAX_STALLS = 3
# The seconds before the first token, and the tokens a second after it, that a call is given.
_HOSTED = 60, 40.0
_LOCAL = 600, 3.0
_LONG_REPLY = 500
"""The speed of a shorter reply says more about the wait for its first token than about the model."""


class ModelQueue:
    """Limits one contestant's concurrent calls, and holds what they have shown: outages, stalls and refusals."""

    def __init__(self, endpoint: Endpoint, slots: threading.Semaphore) -> None:
        self.endpoint = endpoint
        self._slots = slots
        self._first_call, self._adjusting = threading.Lock(), threading.Lock()
        self.has_answered = False
        """Whether the provider has accepted a call. Until then calls go one at a time."""
        self.is_down = False
        """An attempt has given up waiting for an outage to end, and no call has worked since."""
        self.last_answer = -math.inf
        self.oversized_first_calls = 0
        """The attempts whose first call was over the account's limit for a minute."""
        self.adjustments = {model: Adjustments() for model in (endpoint.name, *endpoint.side_models)}
        self.stalls = StallTracker(endpoint)
        self._last_notice: dict[str, float] = {}
        self.refusal: str | None = None
        """Why no call can work. Once it is set, the model is stopped for the rest of the run."""
        self.not_before = 0.0
        """The time on the monotonic clock before which the provider takes no calls."""

    def require_usable(self) -> None:
        if self.refusal:
            raise ProviderError(self.refusal)

    def record_answer(self) -> None:
        """Note that a call has just worked, which ends any outage and lets calls run in parallel."""
        self.has_answered, self.is_down, self.last_answer = True, False, time.monotonic()

    def adjust(self, fault: Fault, sent: SentParams) -> bool:
        """Change later calls to avoid `fault`, if that is possible. Return whether to make the call again."""
        adjustments = self.adjustments[sent.model]
        if fault.kind == "temperature" and sent.has_optional_temperature:
            adjustments.takes_temperature = False
            return True
        if fault.kind == "limit_name" and not sent.used_completion_tokens:
            adjustments.wants_completion_tokens = True
            return True
        lower = _lower_limit(fault, sent.max_tokens)
        if not lower or lower >= sent.max_tokens:
            return False
        with self._adjusting:
            limit = adjustments.max_tokens = adjustments.accepted_limit(lower)
        # The user is told, as a lower limit can change a model's score.
        refused = f"The provider of {self.endpoint.label} refused a reply limit of {sent.max_tokens:,} tokens."
        self.notify(f"limit {limit}", f"{refused} Its calls now ask for {limit:,}.")
        return True

    def notify(self, topic: str, text: str) -> None:
        """Show the user `text` while the run goes on, unless this model has just had a notice on the same topic."""
        if time.monotonic() - self._last_notice.get(topic, -math.inf) >= _BETWEEN_NOTICES_S:
            self._last_notice[topic] = time.monotonic()
            _NOTICES.warning(text)

    @contextmanager
    def notice_if_slow(self, timeout: float, has_output: Callable[[], bool] = lambda: False) -> Iterator[None]:
        """Show the user a notice if the call in this block gives no output for a long time."""
        after = min(_SLOW_CALL_S, timeout / 2)

        def notify() -> None:
            if not has_output():
                waited = f"{self.endpoint.label} has not answered a call for {duration(after)}."
                self.notify("slow", f"{waited} The call times out at {duration(timeout)}.")

        timer = threading.Timer(after, notify)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    @contextmanager
    def slot(self, session: ModelSession) -> Iterator[None]:
        """Wait until the model may take another call, and hold that place for the block.

        Raises `ProviderError` if the model was stopped, or the attempt given up, in the meantime.
        """
        if not self._slots.acquire(blocking=False):
            _log.info("%s: call waiting in the queue, as `max_calls` are in flight", session.name)
            self._slots.acquire()
        try:
            with self._alone_until_first_answer(session):
                self.require_usable()
                if session.closed.is_set():
                    raise ProviderError("The attempt was given up.")
                yield
        finally:
            self._slots.release()

    @contextmanager
    def _alone_until_first_answer(self, session: ModelSession) -> Iterator[None]:
        """Let one block run at a time until the model has answered, so that a wrong key costs only one call."""
        if not self.has_answered and self._first_call.locked():
            _log.info("%s: call waiting in the queue for the model's first answer", session.name)
        with self._first_call:
            if not self.has_answered:
                yield
                return
        yield


@dataclass(frozen=True)
class SentParams:
    """The parameters that one call was sent with, of those that a provider may refuse."""

    model: str
    max_tokens: int
    has_optional_temperature: bool
    """It had a temperature that does not come from the user's `params`."""
    used_completion_tokens: bool


@dataclass
class Adjustments:
    """The changes that one model's calls need, learnt from its provider's refusals."""

    takes_temperature: bool = True
    wants_completion_tokens: bool = False
    max_tokens: int | None = None

    def accepted_limit(self, max_tokens: int) -> int:
        return min(max_tokens, self.max_tokens or max_tokens)


def _lower_limit(fault: Fault, sent: int) -> int | None:
    """Return a reply limit that the provider may accept, if the one that was sent can have caused `fault`."""
    if fault.kind == "reply_limit":
        return fault.limit if fault.limit and fault.limit < sent else max(sent // 2, _SMALLEST_GUESS)
    if fault.kind == "overflow" and fault.limit:
        return fault.limit // 2
    if fault.kind == "too_large" and fault.limit and fault.requested:
        # The reply limit counts towards the tokens of a minute, whether or not it is used.
        half, prompt = fault.limit // 2, fault.requested - sent
        return half if half >= _SMALLEST_GUESS and 0 <= prompt <= half else None
    return None


class StallTracker:
    """Tracks one model's speed and its time-outs since it last answered, to set the time-out of its next call."""

    def __init__(self, endpoint: Endpoint) -> None:
        given = endpoint.params.get("timeout")
        self._user_timeout = float(given) if isinstance(given, int | float) and given > 0 else None
        self._first_token_s, self._tokens_per_s = _LOCAL if _is_local(endpoint) else _HOSTED
        self._lock = threading.Lock()
        self._last_counted = 0.0
        self.count = 0
        """Calls that stalled at the same time count as one."""
        self.usd = 0.0
        """What the stalls have taken from the cap."""

    def timeout(self, max_tokens: int, max_time: float) -> float:
        """Return the seconds that a call may take. They double with each stall, in case the model is only slow."""
        suited = (self._first_token_s + max_tokens / self._tokens_per_s) * 2.0**self.count
        return self._user_timeout or min(suited, max_time)

    def record_answer(self, tokens_out: int, seconds: float) -> None:
        """Reset the count of stalls, and lower the expected speed if a long reply came slowly."""
        with self._lock:
            self.count, self.usd = 0, 0.0
            if tokens_out >= _LONG_REPLY and seconds > 0:
                self._tokens_per_s = min(self._tokens_per_s, tokens_out / seconds / 1.5)

    def record_stall(self, started: float, usd: float) -> None:
        with self._lock:
            self.usd += usd
            if started >= self._last_counted:
                self.count, self._last_counted = self.count + 1, time.monotonic()

    def should_stop(self, cap: float, has_ever_answered: bool) -> bool:
        """Return whether to stop the model: after a few stalls in a row, or before they cost half the cap."""
        if self.count < (2 if has_ever_answered else 1):
            return False
        return self.count >= MAX_STALLS or self.usd + self.usd / self.count > cap / 2


def _is_local(endpoint: Endpoint) -> bool:
    host = providers.host(endpoint.api_base)
    if endpoint.is_ollama or endpoint.provider in ("hosted_vllm", "llamafile", "lm_studio"):
        return True
    if not host:
        return False
    with suppress(ValueError):
        return not ipaddress.ip_address(host).is_global
    return "." not in host or host.endswith((".local", ".internal", ".lan"))
