"""Allow at most one test suite for each core, across all workers and runs that share a cache."""

from __future__ import annotations

import functools
import os
import re
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import Timeout

from pytest_commitarena.util import cache

_POLL_S = 0.01
_PROCESS = Path("/proc/self")


def cores() -> int:
    """Count the cores that this process can keep busy. A quota is rounded down, so that no suite is throttled."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _cpu_quota()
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


def _cpu_quota() -> float | None:
    """Return the smallest quota, in cores, of our Linux control group and those above it. Containers often have one."""
    return min(filter(None, map(_quota, _group_folders(_PROCESS))), default=None)


@functools.cache
def _group_folders(process: Path) -> list[Path]:
    try:
        groups, mounts = (os.fsdecode((process / name).read_bytes()).splitlines() for name in ("cgroup", "mountinfo"))
        return list(_visible_groups(groups, mounts))
    except (OSError, ValueError):  # Not Linux, or a kernel that only imitates it.
        return []


def _visible_groups(groups: list[str], mounts: list[str]) -> Iterator[Path]:
    """Yield the folder of our group and of each one above it, in version 2 and in version 1's `cpu` hierarchy."""
    own = {}
    for line in groups:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            own["cgroup2"] = PurePosixPath(path)
        elif "cpu" in controllers.split(","):
            own["cgroup"] = PurePosixPath(path)
    for line in mounts:
        place, _, details = line.partition(" - ")
        kind, options = details.partition(" ")[0], details.rpartition(" ")[2].split(",")
        if kind in own and (kind == "cgroup2" or "cpu" in options):
            # A container is often shown only the part of the hierarchy that is below `top`.
            top, mount_point = map(_unescape, place.split(" ")[3:5])
            if own[kind].is_relative_to(top) and ".." not in own[kind].parts:
                group = own[kind].relative_to(top)
                yield from (Path(mount_point, part) for part in (group, *group.parents))


def _unescape(path: str) -> str:
    """Decode the octal escapes with which `mountinfo` writes a space or a backslash in a path."""
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), path)


def _quota(folder: Path) -> float | None:
    """Return one group's CPU quota in cores, or None. No quota is written as `max` in version 2, and -1 in 1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
            if quota > 0 and period > 0:
                return quota / period
    return None
