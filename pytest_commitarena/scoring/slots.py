"""Allow at most one test suite for each core, across all workers and runs that share a cache."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from pytest_commitarena.util import cache

_POLL_S = 0.01
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    """Count the cores that this process can keep busy. A quota is rounded down, so that no suite is throttled."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = filter(None, map(_quota, _group_folders()))
    return max(int(min([allowed, *quotas])), 1)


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


def _group_folders() -> Iterator[Path]:
    """Yield the folder of our Linux control group, and of each one above it. Any of them may set a CPU quota.

    Some need not exist, as a container often sees its own group at the top.
    """
    with suppress(OSError, ValueError):  # Not Linux, or a kernel that only imitates it.
        for line in os.fsdecode(_OWN_GROUPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            if not controllers:  # Version 2.
                yield from (_GROUPS / part for part in (group, *group.parents))
            elif "cpu" in controllers.split(","):
                yield from (_GROUPS / "cpu" / part for part in (group, *group.parents))


def _quota(folder: Path) -> float | None:
    """Return one group's CPU quota in cores, or None. No quota is written as `max` in version 2, and -1 in 1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
            if quota > 0 and period > 0:
                return quota / period
    return None
