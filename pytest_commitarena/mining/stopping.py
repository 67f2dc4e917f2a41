"""Stop mining in the middle of a suite or a build, without cutting short the writing of its files."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, cast

from pytest_commitarena.environments.images import ImageBackend
from pytest_commitarena.errors import ArenaError
from pytest_commitarena.sandbox.base import Backend, Limits, Platform, Sandbox

_CLOSING_S = 15


class Stopped(BaseException):
    """Raised in a thread whose sandbox was ended. It is no `Exception`, so nothing takes it for a commit's fault."""


class StoppableBackend:
    """A `Backend` that passes each call on to another, and keeps track of the sandboxes that are open."""

    def __init__(self, backend: Backend, owner: StoppableBackend | None = None) -> None:
        """With an `owner`, that one keeps track of the sandboxes, and stops them."""
        self._backend, self.name, self._owner = backend, backend.name, owner or self
        self._by_image: dict[str, StoppableBackend] = {}
        self._open: dict[object, AbstractContextManager[Sandbox]] = {}
        self._busy = 0
        """How many sandboxes are starting, open or closing."""
        self._changed = threading.Condition()
        self.is_stopped = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def build(
        self, platform: Platform, key: str | None, variables: Mapping[str, str]
    ) -> AbstractContextManager[Sandbox]:
        """Open a sandbox in build mode. If it is stopped, nothing is kept under `key`."""
        return self._owner._tracked(lambda: self._backend.build(platform, key, variables))

    def start(self, platform: Platform, key: str | None, limits: Limits) -> AbstractContextManager[Sandbox]:
        return self._owner._tracked(lambda: self._backend.start(platform, key, limits))

    def with_image(self, name: str) -> Backend:
        other = StoppableBackend(cast(ImageBackend, self._backend).with_image(name), self._owner)
        return self._owner._by_image.setdefault(name, other)

    def stop(self) -> None:
        """End every open sandbox and refuse new ones. The threads that use them get `Stopped`."""
        with self._changed:
            self.is_stopped = True
            managers, self._open = list(self._open.values()), {}
        for manager in managers:
            with suppress(ArenaError, OSError):
                manager.__exit__(Stopped, Stopped(), None)

    def wait_until_closed(self) -> None:
        """After `stop`, wait for the sandboxes that were just then starting or closing."""
        with self._changed:
            self._changed.wait_for(lambda: not self._busy, _CLOSING_S)

    @contextmanager
    def _tracked(self, open_sandbox: Callable[[], AbstractContextManager[Sandbox]]) -> Iterator[Sandbox]:
        """Open a sandbox, and leave its context exactly once: here, or in `stop`."""
        with self._changed:
            if self.is_stopped:
                raise Stopped
            self._busy += 1
        try:
            manager, token = open_sandbox(), object()
            sandbox = manager.__enter__()
            with self._changed:
                self._open[token] = manager
            try:
                if self.is_stopped:
                    raise Stopped
                yield sandbox
            except BaseException as error:
                if not self._take(token).__exit__(type(error), error, error.__traceback__):
                    raise
            else:
                self._take(token).__exit__(None, None, None)
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()

    def _take(self, token: object) -> AbstractContextManager[Sandbox]:
        """Return an open sandbox's context, which the caller must leave. Raises `Stopped` if `stop` has left it."""
        with self._changed:
            if token not in self._open:
                raise Stopped from None
            return self._open.pop(token)


@contextmanager
def interrupts_delayed() -> Iterator[list[int]]:
    """Collect the signals that would raise `KeyboardInterrupt` in a list, and raise it only on leaving.

    `timeout` sends its signal twice, and the second must not cut short the writing of the files.
    """
    received: list[int] = []
    numbers = [one for one in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(one) is signal.default_int_handler]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    for number in numbers:
        signal.signal(number, lambda number, _: received.append(number))
    try:
        yield received
    finally:
        for number in numbers:
            signal.signal(number, signal.default_int_handler)
    if received:
        raise KeyboardInterrupt
