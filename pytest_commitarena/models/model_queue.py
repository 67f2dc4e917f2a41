"""The queue for one contestant's model, so that a slow or limited one holds up no other."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models.adjustments import Adjustments, Sent
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.models.stalls import Stalls
from pytest_commitarena.util.text import duration

_NOTICES = logging.getLogger("pytest_commitarena.notices")
_BETWEEN_NOTICES_S = 300.0
_SLOW_CALL_S = 120.0


class ModelQueue:
    """One model's queue, and what its calls have shown so far."""

    def __init__(self, endpoint: Endpoint, calls: threading.Semaphore) -> None:
        self.endpoint = endpoint
        self._calls = calls
        self._first = threading.Lock()
        self.is_proven = False
        """Whether the provider has accepted a call. Until then calls go one at a time."""
        self.is_down = False
        """An attempt has waited out all its patience, and no call has worked since."""
        self.last_answer = -math.inf
        self.oversized_first_calls = 0
        """The attempts whose first call was over the account's limit for a minute."""
        self.adjustments = {model: Adjustments() for model in (endpoint.name, *endpoint.side_models)}
        self.stalls = Stalls(endpoint)
        self._noticed: dict[str, float] = {}
        self.refusal: str | None = None
        """Why no call can work."""
        self.not_before = 0.0

    def require_usable(self) -> None:
        if self.refusal:
            raise ProviderError(self.refusal)

    def pause(self, seconds: float) -> None:
        self.not_before = max(self.not_before, time.monotonic() + seconds)

    def adjust(self, fault: Fault, sent: Sent) -> bool:
        """Change later calls to avoid `fault`, if that is possible. Returns whether to make the call again."""
        adjustments = self.adjustments[sent.model]
        is_adjusted = adjustments.learn(fault, sent)
        if is_adjusted and (limit := adjustments.limited(sent.max_tokens)) < sent.max_tokens:
            refused = f"The provider of {self.endpoint.label} refused a reply limit of {sent.max_tokens:,} tokens."
            self.notify(f"limit {limit}", f"{refused} Its calls now ask for {limit:,}.")
        return is_adjusted

    def notify(self, topic: str, text: str) -> None:
        """Show `text` while the run goes on, unless this model has just had a notice on the same topic."""
        if time.monotonic() - self._noticed.get(topic, -math.inf) >= _BETWEEN_NOTICES_S:
            self._noticed[topic] = time.monotonic()
            _NOTICES.warning(text)

    @contextmanager
    def notice_if_slow(self, timeout: float, has_begun: Callable[[], bool] = lambda: False) -> Iterator[None]:
        """Give a notice if the call in this block is silent for long."""
        after = min(_SLOW_CALL_S, timeout / 2)

        def notify() -> None:
            if not has_begun():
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
    def turn(self, session: ModelSession) -> Iterator[None]:
        with self._calls:
            self._first.acquire()
            is_first = not self.is_proven
            if not is_first:
                self._first.release()
            try:
                self.require_usable()
                if session.closed.is_set():
                    raise ProviderError("The attempt was given up.")
                yield
            finally:
                if is_first:
                    self._first.release()
