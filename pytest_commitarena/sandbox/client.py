"""The one `Sandbox` implementation: a client of the resident executor, whichever backend started it."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib import resources
from typing import Any, TypeVar

from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox.base import (
    ENV,
    KEPT_OUTPUT,
    MAX_OUTPUT,
    ROOT,
    Completed,
    Limits,
    Listing,
    RelayConnection,
)
from pytest_commitarena.sandbox.connection import Connection, Pipes
from pytest_commitarena.util import files, records, trees
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import Tree

T = TypeVar("T")

MAX_LISTED_FILES = 100_000
_MAX_LISTING = 64 << 20
_GRACE_S = 120.0
_EXECUTOR = "pytest_commitarena.sandbox.executor"
_MODULES = [files.__name__, *(f"{_EXECUTOR}.{name}" for name in ("frames", "watchdog", "command", "relay", "main"))]
"""What a sandbox is sent, each module after those that it imports."""


@dataclass(frozen=True)
class Launch:
    """The folders, limits and user with which a backend wants its executor to start."""

    limits: Limits | None = None
    root: str = ROOT
    env: str = ENV
    tools: str = ""
    """A folder to put on the path."""
    tool_mounts: Sequence[str] = ()
    switch_to_uid: int = 0
    """The user and group to change to, where the executor starts as root. 0 makes no change."""
    own_cgroup: bool = False
    """The cgroup's counters are this sandbox's alone, so they tell which limit a command hit."""
    kernel_process_limit: int = 0
    """A limit on processes for the kernel to enforce, in case the watchdog is too slow. 0 sets none."""
    on_host: bool = False
    """`root` is a folder of the host, which the executor removes when it ends."""


def executor_command(python: str) -> list[str]:
    """Return the command line that starts the executor on the interpreter `python`."""
    return [python, "-I", "-S", "-B", "-X", "utf8", "-c", _module_source(f"{_EXECUTOR}.boot")]


@contextmanager
def connect(pipes: Pipes, launch: Launch, variables: Mapping[str, str] | None = None) -> Iterator[Client]:
    """Load the executor at the other end of `pipes`, and yield it as a sandbox. Leaving the block ends the sandbox."""
    with closing(Connection(pipes, _boot_message(launch))) as connection:
        client = Client(connection, launch)
        client.variables |= variables or {}
        yield client


class Client:
    """A `Sandbox` that sends each operation to the executor, and validates the answer, which is untrusted."""

    def __init__(self, connection: Connection, launch: Launch, grace_s: float = _GRACE_S) -> None:
        self._connection, self._grace_s = connection, grace_s
        self.root, self.env, self.kits = launch.root, launch.env, launch.tool_mounts
        folders = [*(f"{top}/bin" for top in (self.env, *self.kits)), launch.tools]
        hello = _parse(dict[str, str], self._request({"op": "hello"})[0])
        self.python = hello.get("python", "")
        self.variables = {
            "PATH": ":".join(filter(None, [*folders, hello.get("path")])),
            "HOME": f"{self.root}/home",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
        }
        if launch.on_host:
            self.variables["TMPDIR"] = f"{self.root}/tmp"

    def run(
        self, command: str, *, timeout: float, cwd: str = "", stdin: bytes = b"", keep: int = KEPT_OUTPUT
    ) -> Completed:
        """Run `command` in a fresh bash, and return when that shell exits or hits a limit."""
        script = command.encode(errors="replace")
        request = {
            "op": "run",
            "command_size": len(script),
            "cwd": cwd or self.root,
            "env": self.variables,
            "timeout": timeout,
            "keep": keep,
            "max_output": max(MAX_OUTPUT, keep),
        }
        output, result = self._request(request, script + stdin, wait=timeout, limit=keep + 1000)
        try:
            return records.load(Completed, {**result, "output": output})
        except ValueError as error:
            raise _protocol_error(error) from None

    def put(self, folder: str, tree: Tree) -> None:
        """Write `tree` under `folder`, replacing what is in its way."""
        self._request({"op": "put", "root": folder}, trees.pack(tree))

    def get(self, folder: str, paths: Collection[str], limit: int) -> Tree:
        """Return those of `paths` under `folder` that are files or links. Over `limit` bytes in all is an error."""
        wanted = json.dumps(list(paths)).encode()
        overhead = len(wanted) + 16 * len(paths)
        archive, _ = self._request({"op": "get", "root": folder, "limit": limit}, wanted, limit=limit + overhead)
        try:
            found = trees.unpack(archive)
        except ValueError as error:
            raise _protocol_error(error) from None
        return {path: found[path] for path in paths if path in found}

    def compare(self, folder: str, tree: Tree, skip: Collection[str]) -> Listing:
        """End all processes, then list how `folder` differs from `tree`. Skipped and unsafe paths are left out."""
        known = {path: (file.mode, len(file.data), files.fingerprint(file.data)) for path, file in tree.items()}
        request = {"op": "compare", "root": folder, "skip": list(skip), "limit": MAX_LISTED_FILES}
        listing = _parse(Listing, self._request(request, json.dumps(known).encode(), limit=_MAX_LISTING)[0])
        # The executor did not look inside what it passed over, so nothing there was deleted.
        seen = (path for path in listing.deleted if set(skip).isdisjoint(path.lower().split("/")))
        return Listing(
            changed=[(path, size) for path, size in listing.changed if trees.is_safe_path(path) and size >= 0],
            deleted=[path for path in seen if path in tree],
            complete=listing.complete,
        )

    def last_change(self, folder: str, skip: Collection[str]) -> int:
        """Return when anything in `folder` last changed, on the clock of `Completed.ended`."""
        return _parse(int, self._request({"op": "last_change", "root": folder, "skip": list(skip)})[0])

    def listen(self, answer: Callable[[RelayConnection], None]) -> int:
        """Open a port on the sandbox's loopback, and return its number. `answer` is called for each connection."""
        self._connection.answer = answer
        return _parse(int, self._request({"op": "listen"})[0])

    def stop(self) -> None:
        """End all processes in the sandbox."""
        self._request({"op": "stop"})

    def _request(
        self, request: object, body: bytes = b"", *, wait: float = 0, limit: int = 1 << 16
    ) -> tuple[bytes, dict[str, Any]]:
        """Send one request, and return the answer's data and its JSON result.

        Raises `SandboxError` if the answer is an error, is over `limit` bytes, or takes longer than `wait` seconds plus
        the grace period.
        """
        data, result_json = self._connection.request(request, body, timeout=wait + self._grace_s, limit=limit)
        result = _parse(dict[str, Any], result_json)
        if "error" in result:
            cause = printable(str(result["error"]))[:500]
            remedy = " A sandbox's files live in memory: raise `memory`." if "No space" in cause else ""
            raise SandboxError(f"The sandbox could not move files: {cause}.{remedy}")
        return data, result


def _parse(kind: type[T], text: bytes) -> T:
    """Parse the executor's JSON as `kind`, or raise `SandboxError`."""
    try:
        return records.loads(kind, text)
    except ValueError as error:
        raise _protocol_error(error) from None


def _protocol_error(error: ValueError) -> SandboxError:
    """Return the `SandboxError` for an answer of the executor that could not be parsed."""
    return SandboxError(f"The sandbox broke its protocol: {printable(str(error))[:200]}.")


@functools.cache
def _module_source(module: str) -> str:
    """Return the source code of one of our modules, without importing it."""
    package, _, name = module.rpartition(".")
    return resources.files(package).joinpath(f"{name}.py").read_text("utf-8")


def _boot_message(launch: Launch) -> bytes:
    """Return the first bytes that `executor/boot.py` reads: a length, then the executor's source and configuration."""
    limits = launch.limits
    config = {
        "folders": [f"{launch.root}/{name}" for name in (["home", "tmp"] if launch.on_host else ["home"])],
        "switch_to_uid": launch.switch_to_uid,
        "kernel_process_limit": launch.kernel_process_limit,
        "remove": launch.root if launch.on_host else "",
        "watch": {
            "memory": limits.memory if limits else 0,
            "processes": limits.processes if limits else 0,
            "disks": limits.disks if limits and not launch.on_host else {},
            "own_cgroup": launch.own_cgroup,
        },
    }
    modules = [(name, _module_source(name)) for name in _MODULES]
    message = json.dumps({"modules": modules, "config": config}).encode()
    return b"%010d" % len(message) + message
