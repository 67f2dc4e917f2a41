"""The interfaces of a sandbox and a backend. `tests/sandbox/test_conformance.py` checks every backend against them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from pytest_commitarena.settings import Settings
from pytest_commitarena.util.trees import Tree

Limit = Literal["time", "output", "memory", "processes", "disk"]

KEPT_OUTPUT = 1 << 20
"""How many bytes of a command's output are kept, unless the caller asks for another number."""
MAX_OUTPUT = 64 << 20
"""A command is ended once it has printed this many bytes."""
NOBODY = 65534
"""The id of the user and group that commands run as."""
ROOT, ENV, TOOL_MOUNTS = "/sandbox", "/env", "/kits"
TOOL_MOUNT_PREFIX = "kit-"
"""Starts the key of a tool mount: a program, such as a compiler or an agent, mounted beside any environment."""


@dataclass(frozen=True)
class Limits:
    """The processor cores, bytes of memory and number of processes that one sandbox may use."""

    cpus: float = Settings.cpus
    memory: int = Settings.memory
    processes: int = 512

    @property
    def disks(self) -> dict[str, int]:
        """Return each writable folder's size in bytes. They live in memory, so no model can fill the host's disk."""
        return {ROOT: self.memory // 2, "/tmp": self.memory // 4, "/dev/shm": self.memory // 16}


@dataclass(frozen=True)
class Platform:
    """What an environment is built on: an interpreter, system packages, a compiler and tool mounts."""

    python: str
    """A minor version, such as "3.11". Every sandbox needs one, for its executor."""
    packages: tuple[str, ...] = ()
    compiler: bool = False
    tool_mounts: tuple[str, ...] = ()
    """The keys of built tool mounts. Each is a read-only folder, whose `bin` is on the path."""
    libraries: str = ""
    """The key of a tool mount with system packages that this machine lacks. Only our local backends are given one."""


@dataclass(frozen=True)
class ImageSource:
    """What a project's own image is built from. The paths are those of `tree`."""

    tree: Tree
    dockerfile: str
    context: str
    stage: str
    """Empty for the last."""
    arguments: Mapping[str, str]


@dataclass(frozen=True)
class Completed:
    """The result of one command in a sandbox."""

    exit_code: int
    output: bytes
    """Standard output and error, interleaved. The middle is cut out of long output."""
    cut: int
    """How many bytes were cut out of `output`."""
    limit: Limit | None
    """The limit that the command hit, if any."""
    ended: int
    """When it ended, in nanoseconds on the sandbox's clock."""


@dataclass(frozen=True)
class Listing:
    """The paths at which a folder in a sandbox differs from a known tree."""

    changed: list[tuple[str, int]]
    """Paths that are new or differ, with their sizes."""
    deleted: list[str]
    complete: bool
    """False if too many files changed to list them. Both lists are then empty."""


class RelayConnection(Protocol):
    """A connection that a program inside the sandbox has made to the relay's port."""

    def read(self) -> bytes:
        """Wait for the next bytes that the program sends, and return them. Return no bytes at the end."""

    def write(self, data: bytes) -> None:
        """Send `data` to the program."""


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
        """Return those of `paths` under `folder` that are files or links. Over `limit` bytes in all is an error."""

    def compare(self, folder: str, tree: Tree, skip: Collection[str]) -> Listing:
        """End all processes, then list how `folder` differs from `tree`. Names in `skip` are ignored."""

    def last_change(self, folder: str, skip: Collection[str]) -> int:
        """Return when anything in `folder` last changed, on the clock of `Completed.ended`."""

    def listen(self, answer: Callable[[RelayConnection], None]) -> int:
        """Open a port on the sandbox's loopback, and return its number.

        `answer` is called for each connection, on a thread of its own.
        """

    def stop(self) -> None:
        """End all processes. A `run` that is under way returns."""


class Backend(Hashable, Protocol):
    """A way of isolating commands, such as Docker. It builds and keeps environments, and starts sandboxes on them."""

    name: str

    def identity(self, platform: Platform) -> str:
        """Return a cache key that differs whenever an environment built for `platform` could differ."""

    def pythons(self) -> Collection[str] | None:
        """Return the minor versions of Python at hand, or None if any can be had as easily as another."""

    def provide(self, platform: Platform, variables: Mapping[str, str]) -> None:
        """Make the platform's Python and packages available, or raise `BuildError` to say what is missing."""

    def has(self, key: str) -> bool:
        """Return whether the environment or tool mount `key` has been built."""

    def build(
        self, platform: Platform, key: str | None, variables: Mapping[str, str]
    ) -> AbstractContextManager[Sandbox]:
        """Open a sandbox in build mode, the only mode with a network and uv. It never runs a model's code.

        If the block ends without an error, what it left in `Sandbox.env` is kept under `key`. `variables` may hold
        credentials, and are not kept.
        """

    def start(self, platform: Platform, key: str | None, limits: Limits) -> AbstractContextManager[Sandbox]:
        """Open a sandbox with the environment `key`, and no network, host files or host variables."""


def folder_of(key: str | None) -> str:
    """Return the folder of the environment or tool mount `key` in an isolated sandbox. It is also built there."""
    return f"{TOOL_MOUNTS}/{key}" if key and key.startswith(TOOL_MOUNT_PREFIX) else ENV
