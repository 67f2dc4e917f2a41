"""Ask a container engine only for the limits that it can enforce. A rootless engine often lacks some."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.util.warning import log_notice

_INFO_FIELDS = {"cpu": "CpuCfsQuota", "memory": "MemoryLimit", "swap": "SwapLimit", "pids": "PidsLimit"}
# How engines and their runtimes name a missing controller. Swap's files start with "memory", so it comes first.
_REFUSALS = {
    "swap": r"memory\.(?:swap|memsw)",
    "cpu": r"NanoCPUs can not be set|controller `cpu` is not available|\bcpu\.(?:max|cfs_)",
    "memory": r"controller `memory` is not available|\bmemory\.(?:max|limit_in_bytes)",
    "pids": r"controller `pids` is not available|\bpids\.max",
}
_CONSEQUENCES = {
    "cpu": "`cpus` is not enforced",
    "memory": "`memory` is only checked from inside the sandbox, so a burst can pass it",
    "swap": "a sandbox may use swap beyond `memory`",
    "pids": "the number of processes is only checked from inside the sandbox, so a burst can pass it",
}


class EngineLimits:
    """The limits that one engine enforces. The user is told of each that it does not."""

    def __init__(self, info: Mapping[str, Any]) -> None:
        self._cores = info["NCPU"]
        self._missing: set[str] = set()
        self._mark_missing([name for name, field in _INFO_FIELDS.items() if info.get(field) is False])

    @property
    def has_own_cgroup(self) -> bool:
        """Return whether the kernel's counters of memory and processes are surely the container's own."""
        return self._missing.isdisjoint(("memory", "pids"))

    def flags(self, limits: Limits) -> dict[str, int]:
        """Return the container options for those of `limits` that the engine can enforce."""
        wanted = {
            "cpu": ("nano_cpus", int(min(limits.cpus, self._cores) * 1e9)),
            "memory": ("mem_limit", limits.memory),
            "swap": ("memswap_limit", limits.memory),
            "pids": ("pids_limit", limits.processes + 64),
        }
        return dict(flag for name, flag in wanted.items() if name not in self._missing)

    def learn_from(self, error: str) -> None:
        """Stop asking for a limit that `error` says is unavailable. Rootless Podman may claim one that it lacks."""
        if re.search(r"not available|not support|no such file|permission denied", error, re.IGNORECASE):
            self._mark_missing([name for name, pattern in _REFUSALS.items() if re.search(pattern, error)][:1])

    def _mark_missing(self, names: list[str]) -> None:
        """Record that the engine cannot enforce the limits `names`, and tell the user what follows from that."""
        if not names:
            return
        self._missing.update(names)
        if "memory" in names:  # Swap can be limited only together with memory.
            self._missing.add("swap")
        log_notice(
            f"The Docker engine cannot apply every limit: {'; '.join(_CONSEQUENCES[name] for name in names)}. "
            "A rootless engine needs cgroup v2, with the cpu, memory and pids controllers delegated to your user."
        )
