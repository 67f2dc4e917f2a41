"""The queue for one contestant's model, so that a slow or limited one holds up no other."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models.adjustments import Adjustments, SentParams
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.models.stalls import StallTracker
from pytest_commitarena.util.text import duration

_log = logging.getLogger(__name__)
_NOTICES = logging.getLogger("pytest_commitarena.notices")
_BETWEEN_NOTICES_S = 300.0
_SLOW_CALL_S = 120.0


class ModelQueue:
    """Limits one contestant's concurrent calls, and holds what they have shown: outages, stalls and refusals."""

    def __init__(self, endpoint: Endpoint, slots: threading.Semaphore) -> None:
        self.endpoint = endpoint
        self._slots = slots
        self._first_call = threading.Lock()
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
        """Raise `ProviderError` if the model has been stopped."""
        if self.refusal:
            raise ProviderError(self.refusal)

    def record_answer(self) -> None:
        """Note that a call has just worked, which ends any outage and lets calls run in parallel."""
        self.has_answered, self.is_down, self.last_answer = True, False, time.monotonic()

    def pause(self, seconds: float) -> None:
        """Hold back all calls to the model for `seconds`. A longer pause that is already set stays."""
        self.not_before = max(self.not_before, time.monotonic() + seconds)

    def adjust(self, fault: Fault, sent: SentParams) -> bool:
        """Change later calls to avoid `fault`, if that is possible. Return whether to make the call again."""
        adjustments = self.adjustments[sent.model]
        is_adjusted = adjustments.learn(fault, sent)
        if is_adjusted and (limit := adjustments.accepted_limit(sent.max_tokens)) < sent.max_tokens:
            refused = f"The provider of {self.endpoint.label} refused a reply limit of {sent.max_tokens:,} tokens."
            self.notify(f"limit {limit}", f"{refused} Its calls now ask for {limit:,}.")
        return is_adjusted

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
