"""What a sandbox and a backend promise. `tests/sandbox/test_conformance.py` holds every backend to it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from pytest_commitarena.settings import Settings
from pytest_commitarena.util.renames import old_attributes
from pytest_commitarena.util.trees import Tree

Limit = Literal["time", "output", "memory", "processes", "disk"]

KEPT_OUTPUT = 1 << 20
FLOOD = 64 << 20
"""A command is ended once it has printed this many bytes."""
NOBODY = 65534
ROOT, ENV, TOOL_MOUNTS = "/sandbox", "/env", "/kits"
TOOL_MOUNT_PREFIX = "kit-"
"""Starts the key of a kit: a program, such as a compiler or an agent, that any environment can have beside it."""


@dataclass(frozen=True)
class Limits:
    cpus: float = Settings.cpus
    memory: int = Settings.memory
    processes: int = 512

    @property
    def disks(self) -> dict[str, int]:
        """The writable folders and their sizes. They live in memory, so no model can fill the host's disk."""
        return {ROOT: self.memory // 2, "/tmp": self.memory // 4, "/dev/shm": self.memory // 16}


@old_attributes(kits="tool_mounts")
@dataclass(frozen=True)
class Platform:
    """What an environment is built on."""

    python: str
    packages: tuple[str, ...] = ()
    compiler: bool = False
    tool_mounts: tuple[str, ...] = ()
    """The keys of built kits. Each is a read-only folder, whose `bin` is on the path."""


@dataclass(frozen=True)
class Completed:
    exit_code: int
    output: bytes
    """Standard output and error, interleaved. The middle is cut out of long output."""
    cut: int
    limit: Limit | None
    ended: int
    """Nanoseconds on the sandbox's clock."""


@dataclass(frozen=True)
class Listing:
    changed: list[tuple[str, int]]
    """Paths that are new or differ, with their sizes."""
    deleted: list[str]
    complete: bool


class Caller(Protocol):
    """A connection that a program inside the sandbox has made to the relay's port."""

    def read(self) -> bytes:
        """Empty at the end."""

    def write(self, data: bytes) -> None: ...


class Sandbox(Protocol):
    """A running sandbox. Every method returns in bounded time and memory, or raises `SandboxError`."""

    root: str
    """A writable folder."""
    env: str
    """The environment's folder, read-only outside build mode."""
    kits: Sequence[str]
    """The folders of the platform's tool mounts. Plugins' sandboxes provide them under this name."""
    python: str
    """The platform's own interpreter."""
    variables: dict[str, str]
    """The variables that every command gets. The caller may add to them."""

    def run(
        self, command: str, *, timeout: float, cwd: str = "", stdin: bytes = b"", keep: int = KEPT_OUTPUT
    ) -> Completed:
        """Run `command` in a fresh bash, and return when that shell exits or hits a limit."""

    def put(self, folder: str, tree: Tree) -> None:
        """Write `tree` under `folder`, replacing what is in its way."""

    def get(self, folder: str, paths: Collection[str], limit: int) -> Tree:
        """Those of `paths` that are files or links, up to `limit` bytes in all."""

    def compare(self, folder: str, tree: Tree, skip: Collection[str]) -> Listing:
        """End all processes, then list how `folder` differs from `tree`, passing over names in `skip`."""

    def last_change(self, folder: str, skip: Collection[str]) -> int:
        """When anything in `folder` last changed, on the clock of `Completed.ended`."""

    def listen(self, answer: Callable[[Caller], None]) -> int:
        """Open a port on the sandbox's loopback. `answer` is called for each connection, on a thread of its own."""

    def stop(self) -> None:
        """End all processes. A `run` that is under way returns."""


class Backend(Hashable, Protocol):
    name: str

    def identity(self, platform: Platform) -> str:
        """Differs wherever an environment built for `platform` could differ."""

    def pythons(self) -> Collection[str] | None:
        """The minor versions at hand, or None if any can be had as easily as another."""

    def provide(self, platform: Platform, variables: Mapping[str, str]) -> None:
        """Get the platform's Python and packages, or raise `BuildError` to say what is lacking."""

    def has(self, key: str) -> bool:
        """Whether the environment or kit `key` has been built."""

    def build(
        self, platform: Platform, key: str | None, variables: Mapping[str, str]
    ) -> AbstractContextManager[Sandbox]:
        """Build mode, the only one with a network, and with uv on the path. It never runs a model's code.

        If the block ends without an error, what it left in `Sandbox.env` is kept under `key`.
        `variables` may hold credentials, and are not kept.
        """

    def start(self, platform: Platform, key: str | None, limits: Limits) -> AbstractContextManager[Sandbox]:
        """A sandbox with the environment `key`, and no network, host files or host variables."""


def folder_of(key: str | None) -> str:
    """Where an isolated sandbox has an environment or a kit. Each is built in the place where it is used."""
    return f"{TOOL_MOUNTS}/{key}" if key and key.startswith(TOOL_MOUNT_PREFIX) else ENV
