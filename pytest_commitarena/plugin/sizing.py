"""Choose the number of workers for `-n auto`.

Attempts mostly wait for a model, so memory limits their number, not cores. Test suites queue for the cores.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

import pytest

from pytest_commitarena.contestants import predictions
from pytest_commitarena.contestants.controls import CONTROL
from pytest_commitarena.errors import ArenaError
from pytest_commitarena.plugin.flags import flag_values
from pytest_commitarena.runs import manifest
from pytest_commitarena.scoring.slots import cores
from pytest_commitarena.settings import loader

_MAX_WORKERS = 32
_MAX_WORKERS_PER_CORE = 8
_CONTROLLER_BYTES = 500 << 20
_WORKER_BYTES = 70 << 20
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def auto_workers(config: pytest.Config) -> int | None:
    """Return the number of workers for `-n auto`, or None to leave the choice to xdist.

    It is None if xdist's own variable is set, and for bad settings, which are refused later.
    """
    with suppress(ArenaError):
        if "PYTEST_XDIST_AUTO_NUM_WORKERS" not in os.environ:
            settings, contestants = loader.load(flag_values(config))
            return best_worker_count(contestants, settings.memory, cores(), _usable_memory())
    return None


def best_worker_count(
    contestants: list[loader.ContestantConfig], sandbox_memory: int, processors: int, memory: int
) -> int:
    """Return enough workers to keep every core and every model busy, but no more than fit in `memory`.

    A sandbox that waits for its model is counted at an eighth of its memory limit.
    """
    busy = processors + sum(_calls_in_flight(contestant) for contestant in contestants)
    fit_in_memory = (memory * 3 // 4 - _CONTROLLER_BYTES) // (_WORKER_BYTES + sandbox_memory // 8)
    most = min(processors * _MAX_WORKERS_PER_CORE, max(_MAX_WORKERS, processors))
    return max(min(busy, fit_in_memory, most), 1)


def _calls_in_flight(contestant: loader.ContestantConfig) -> int:
    """Return how many model calls this contestant can have under way at once."""
    if contestant.model.startswith((CONTROL, predictions.PREFIX)):
        return 0
    return contestant.max_calls or (1 if contestant.model.startswith("ollama") else _MAX_WORKERS)


def _usable_memory() -> int:
    """Return the machine's memory in bytes, or the cgroup's limit if that is lower."""
    limits = [manifest.memory()]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
