"""A thread pool that never keeps the process alive.

The standard pool joins its threads at exit, so Ctrl-C would wait for every suite and model call in flight.
Leaving them is safe: a sandbox ends with its pipe, and the ledger counts an unsettled call in full.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


class DaemonPool(Executor):
    """An executor that runs calls on at most `size` daemon threads, which do not delay the process's exit."""

    def __init__(self, size: int) -> None:
        self._idle = size
        self._queue: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._changed = threading.Condition()
        self._size = size

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        with self._changed:
            self._queue.append((future, lambda: fn(*args, **kwargs)))
            if self._idle:
                self._idle -= 1
                threading.Thread(target=self._work, daemon=True).start()
        return future

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Drop the calls that have not started. Wait for the others, unless the user interrupted."""
        with self._changed:
            self._queue.clear()
            if kind is not KeyboardInterrupt:
                self._changed.wait_for(lambda: self._idle == self._size)

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._queue:
                    self._idle += 1
                    self._changed.notify_all()
                    return
                future, call = self._queue.popleft()
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)


class ExitGuard:
    """Lets threads mark short steps that a sudden exit of the process should not cut in two."""

    def __init__(self) -> None:
        self._steps = 0
        self._changed = threading.Condition()

    @contextmanager
    def step(self) -> Iterator[None]:
        """Make `exit` wait until the block has ended."""
        with self._changed:
            self._steps += 1
        try:
            yield
        finally:
            with self._changed:
                self._steps -= 1
                self._changed.notify_all()

    def exit(self, status: int, patience: float) -> NoReturn:
        """End the process with no clean-up, as soon as no step is under way or after `patience` seconds."""
        with self._changed:
            self._changed.wait_for(lambda: not self._steps, patience)
            os._exit(status)


exit_guard = ExitGuard()
