"""Share one set of threads between all repositories, until they are done, out of time or interrupted."""

from __future__ import annotations

import copy
import functools
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager

from pytest_commitarena.errors import ArenaError
from pytest_commitarena.mining.miner import Miner
from pytest_commitarena.mining.rejections import Outcome
from pytest_commitarena.mining.stopping import interrupts_delayed
from pytest_commitarena.scoring import slots
from pytest_commitarena.settings import Settings

_POLL_S = 0.2


class ProgressListener:
    """Receives mining's progress, from any thread. This base class ignores it."""

    def on_suite_timed(self, miner: Miner, seconds: float, measured: bool) -> None:
        """Called with the time that a commit's suite takes, which was either `measured` or estimated."""

    def on_decided(self, miner: Miner, outcome: Outcome) -> None:
        """Called when a candidate has become a task or has been rejected."""

    def on_failed(self, miner: Miner) -> None:
        """Called when `miner.error` has ended a repository."""


class Pool:
    """Runs candidates in the order of each miner's queue. A free thread goes to the miner that has the fewest."""

    def __init__(self, miners: Sequence[Miner], settings: Settings, listener: ProgressListener) -> None:
        self._miners, self._listener = miners, listener
        self._active = list(miners)
        self._started: Counter[Miner] = Counter()
        self._cores = settings.jobs or slots.cores()
        # One more than the cores, so that none is idle while an environment downloads.
        self._threads = settings.jobs or self._cores + 1

    def run(self, deadline: float | None) -> None:
        """Mine until `deadline`, on the clock of `time.monotonic`, then end all sandboxes and write the files.

        After Ctrl-C or SIGTERM it does the same, and raises `KeyboardInterrupt`.
        """
        with interrupts_delayed() as interrupts:
            try:
                while self._active and not interrupts and time.monotonic() < (deadline or math.inf):
                    self._step()
            finally:
                for miner in list(self._active):
                    self._end(miner)
                for miner in self._miners:
                    miner.backend.wait_until_closed()
        for miner in self._miners:
            if not miner.error:
                with self._failing_alone(miner):
                    miner.attach_issues()

    def _step(self) -> None:
        for turn, miner in enumerate(list(self._active), 1):
            with self._failing_alone(miner):
                for outcome in miner.advance(self._threads, self._cores - 1):
                    self._listener.on_decided(miner, outcome)
            if miner.error or miner.queue.is_complete:
                self._end(miner)
            self._start(min(turn, self._threads))  # The next miner may take long to read, but is left a thread.
        self._start(self._threads)
        if not any(miner.queue.is_reading for miner in self._active):
            self._start(self._cores, spare=True)  # These cores would be idle.
            futures.wait(self._running(), _POLL_S, futures.FIRST_COMPLETED)

    def _running(self) -> list[futures.Future[Outcome]]:
        return [future for miner in self._active for future in miner.running.values()]

    def _start(self, up_to: int, *, spare: bool = False) -> None:
        miners = list(self._active)
        while miners and len(self._running()) < up_to:
            miner = min(miners, key=lambda one: (len(one.running), self._started[one]))
            waiting = miner.queue.spare if spare else miner.queue.needed
            if commit := next((one for one in waiting if one not in miner.running), None):
                miner.start(waiting[commit], functools.partial(self._listener.on_suite_timed, miner))
                self._started[miner] += 1
            else:
                miners.remove(miner)

    def _end(self, miner: Miner) -> None:
        self._active.remove(miner)
        miner.cut_short = {commit: copy.copy(progress) for commit, progress in miner.progress.copy().items()}
        miner.backend.stop()
        with self._failing_alone(miner):
            miner.save()

    @contextmanager
    def _failing_alone(self, miner: Miner) -> Iterator[None]:
        """Store an error in its miner, so that it costs the other repositories nothing."""
        try:
            yield
        except Exception as error:
            if not miner.error:
                miner.error = error
                if len(self._miners) == 1 and not isinstance(error, ArenaError | OSError):
                    raise
                self._listener.on_failed(miner)
