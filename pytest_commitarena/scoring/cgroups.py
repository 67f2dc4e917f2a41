"""Read the CPU quota that Linux control groups (cgroups) give this process, as containers and CI jobs have."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


def cpu_quota() -> float | None:
    """Return the smallest quota, in cores, of this process's group and the groups above it. None if there is none."""
    return min(filter(None, map(_quota, _group_folders(_PROCESS))), default=None)


@functools.cache
def _group_folders(process: Path) -> list[Path]:
    """Return the folders of the process's control groups and of those above them, or none if it has none."""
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
