"""The content of `run.json`: which contestants ran, under which settings, on which machine."""

from __future__ import annotations

import datetime
import os
import platform
from dataclasses import dataclass, field
from importlib import metadata
from typing import Any, NamedTuple

from pytest_commitarena.models.cutoffs import Cutoff
from pytest_commitarena.models.endpoints import canonical_address
from pytest_commitarena.scoring.slots import cores

FORMAT = 1
_PACKAGES = ("pytest-commitarena", "pytest", "pytest-xdist", "litellm", "uv")


class RowKey(NamedTuple):
    """Identifies a row across run folders. A stored `harness_hash` need not cover the address and the parameters."""

    label: str
    model: str
    harness_hash: str
    address: str
    params_hash: str


@dataclass(frozen=True)
class StoredRow:
    """One row of the leaderboard: a contestant with its endpoint, parameters, harness and limits."""

    label: str
    model: str
    harness: str
    harness_hash: str
    limits: dict[str, Any] = field(default_factory=dict)
    context: str | None = None
    """The context file's name and where it was put."""
    api_base: str | None = None
    params_hash: str = ""
    """A hash of the entry's `params` and `context_window`."""
    price: str = "free"
    cutoff: Cutoff = field(default_factory=Cutoff)
    version: str | None = None
    """The version of an outside agent's program."""
    params: dict[str, Any] = field(default_factory=dict)
    """The entry's `params`, without secrets."""
    identity: dict[str, Any] = field(default_factory=dict)
    """What a resume must match to add to this row. Empty for the controls, and where `migrate` must work it out."""
    note: str = ""
    """What a reader must know of its limits."""
    parts: dict[str, str] | None = None
    """The title of each part of its `agent-files`, with a digest of its content. None without that setting."""

    @property
    def address(self) -> str | None:
        """`api_base` in one spelling. None for the provider's usual one."""
        return canonical_address(self.model, self.api_base)

    @property
    def key(self) -> RowKey:
        """What two folders' rows must share to be one row."""
        return RowKey(self.label, self.model, self.harness_hash, self.address or "", self.params_hash)


@dataclass(frozen=True)
class Manifest:
    """The content of a run folder's `run.json`: its command, settings, rows, versions and hardware."""

    format: int = FORMAT
    started: str = field(default_factory=lambda: now())
    command: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    contestants: list[StoredRow] = field(default_factory=list)
    """Of the rows that share a label, the one that was run last comes last."""
    versions: dict[str, str] = field(default_factory=dict)
    hardware: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    """Shown at the top of the report."""
    first_environments: dict[str, str] = field(default_factory=dict)
    """For each task whose environment a resume replaced, the `environment_hash` of results that have none."""
    is_cut_short: bool = False
    """The last run has not recorded every attempt that it selected: it is under way, or was interrupted or killed."""

    def latest_rows(self) -> dict[str, StoredRow]:
        return {row.label: row for row in self.contestants}


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def versions() -> dict[str, str]:
    """Return the versions of the interpreter and of the main packages that this tool runs on."""
    return {"python": platform.python_version(), **{name: metadata.version(name) for name in _PACKAGES}}


def hardware() -> dict[str, Any]:
    return {
        "system": platform.system(),
        "machine": platform.machine(),
        "cores": cores(),
        "memory_gb": round(memory() / (1 << 30), 1),
    }


def memory() -> int:
    """Return this machine's physical memory, in bytes."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
