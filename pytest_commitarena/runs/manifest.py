"""`run.json`: who ran, under which settings, on what."""

from __future__ import annotations

import datetime
import os
import platform
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any

from pytest_commitarena.models.cutoffs import Cutoff
from pytest_commitarena.scoring.slots import cores

FORMAT = 1
_PACKAGES = ("pytest-commitarena", "pytest", "pytest-xdist", "litellm", "uv")


@dataclass(frozen=True)
class Participant:
    label: str
    model: str
    harness: str
    harness_hash: str
    limits: dict[str, Any] = field(default_factory=dict)
    context: str | None = None
    """The context file's name and where it was put."""
    api_base: str | None = None
    params_hash: str = ""
    """Of the entry's `params` and `context_window`, which may not change once it has results."""
    price: str = "free"
    cutoff: Cutoff = field(default_factory=Cutoff)
    version: str | None = None
    """Of an outside agent's program."""


@dataclass(frozen=True)
class Manifest:
    format: int = FORMAT
    started: str = field(default_factory=lambda: now())
    command: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    contestants: list[Participant] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    hardware: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    """Shown at the top of the report."""


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: metadata.version(name) for name in _PACKAGES}}


def hardware() -> dict[str, Any]:
    return {
        "system": platform.system(),
        "machine": platform.machine(),
        "cores": cores(),
        "memory_gb": round(memory() / (1 << 30), 1),
    }


def memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
