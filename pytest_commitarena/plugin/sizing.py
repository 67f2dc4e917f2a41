"""`-n auto`. Attempts mostly wait for a model, so memory limits them, not cores; suites queue for those."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_commitarena.contestants import predictions
from pytest_commitarena.contestants.controls import CONTROL
from pytest_commitarena.errors import ArenaError
from pytest_commitarena.plugin import PREFIX
from pytest_commitarena.runs import manifest
from pytest_commitarena.scoring.slots import cores
from pytest_commitarena.settings import OPTIONS, loader, read_flags

_MOST, _FOR_EACH_CORE = 32, 8
_CONTROLLER, _WORKER = 500 << 20, 70 << 20
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def flags_of(config: pytest.Config) -> dict[str, Any]:
    return read_flags({field: getattr(config.option, f"commitarena_{field}") for field in OPTIONS}, PREFIX)


def auto_workers(config: pytest.Config) -> int | None:
    """None leaves it to xdist, which knows its own variable, or to the refusal of bad settings that follows."""
    with suppress(ArenaError):
        if "PYTEST_XDIST_AUTO_NUM_WORKERS" not in os.environ:
            settings, entries = loader.load(flags_of(config))
            return workers(entries, settings.memory, cores(), _memory())
    return None


def workers(entries: list[loader.ContestantConfig], sandbox: int, processors: int, memory: int) -> int:
    """Enough to keep every core and every model busy. A waiting sandbox is reckoned at an eighth of its limit."""
    waiting = sum(_calls_in_flight(entry) for entry in entries)
    fits = (memory * 3 // 4 - _CONTROLLER) // (_WORKER + sandbox // 8)
    return max(min(processors + waiting, processors * _FOR_EACH_CORE, max(_MOST, processors), fits), 1)


def _calls_in_flight(entry: loader.ContestantConfig) -> int:
    if entry.model.startswith((CONTROL, predictions.PREFIX)):
        return 0
    return entry.max_calls or (1 if entry.model.startswith("ollama") else _MOST)


def _memory() -> int:
    limits = [manifest.memory()]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
