"""Allow at most one test suite for each core, across all workers and runs that share a cache."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import Timeout

from pytest_commitarena.scoring import cgroups
from pytest_commitarena.util import cache

_POLL_S = 0.01


def cores() -> int:
    """Count the cores that this process can keep busy. A quota is rounded down, so that no suite is throttled."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = cgroups.cpu_quota()
    return allowed if quota is None else max(min(allowed, int(quota)), 1)


@contextmanager
def slot(*, alone: bool = False) -> Iterator[None]:
    """Wait for a free core, and hold its lock while a suite runs.

    `alone` takes all the cores, for tests that may have failed only under load.
    """
    prefix = f"slot-{cache.digest(socket.gethostname())[:8]}"
    locks = [cache.lock(f"{prefix}-{number}") for number in range(cores())]
    with ExitStack() as held:
        # Only the head of the queue looks for slots, so one that needs them all is not starved.
        with cache.lock(f"{prefix}-queue").acquire(poll_interval=5 * _POLL_S):
            wanted = len(locks) if alone else 1
            while wanted:
                for lock in locks:
                    with suppress(Timeout):
                        if wanted and not lock.is_locked:
                            held.enter_context(lock.acquire(blocking=False))
                            wanted -= 1
                if wanted:
                    time.sleep(_POLL_S)
        yield
