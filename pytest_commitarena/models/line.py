"""The queue for one contestant's model, so that a slow or limited one holds up no other."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.tab import Tab


class Line:
    def __init__(self, endpoint: Endpoint, calls: threading.Semaphore) -> None:
        self.endpoint = endpoint
        self._calls = calls
        self._first = threading.Lock()
        self.is_proven = False
        """Whether the provider has accepted a call. Until then calls go one at a time."""
        self.is_down = False
        """An attempt has waited out all its patience, and no call has worked since."""
        self.takes_temperature = True
        self.wants_completion_tokens = False
        """The provider has refused `max_tokens` in a relayed call, for `max_completion_tokens`."""
        self.window = endpoint.window
        """As the provider last named it."""
        self.refusal: str | None = None
        """Why no call can work."""
        self.not_before = 0.0

    def require_usable(self) -> None:
        if self.refusal:
            raise ProviderError(self.refusal)

    def pause(self, seconds: float) -> None:
        self.not_before = max(self.not_before, time.monotonic() + seconds)

    @contextmanager
    def turn(self, tab: Tab) -> Iterator[None]:
        with self._calls:
            self._first.acquire()
            is_first = not self.is_proven
            if not is_first:
                self._first.release()
            try:
                self.require_usable()
                if tab.closed.is_set():
                    raise ProviderError("The attempt was given up.")
                yield
            finally:
                if is_first:
                    self._first.release()
