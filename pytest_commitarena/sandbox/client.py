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
from pytest_commitarena.sandbox.base import ENV, FLOOD, KEPT_OUTPUT, ROOT, Caller, Completed, Limits, Listing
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
    """How a backend wants its executor set up."""

    limits: Limits | None = None
    root: str = ROOT
    env: str = ENV
    tools: str = ""
    """A folder to put on the path."""
    tool_mounts: Sequence[str] = ()
    become: int = 0
    """The user to change to, where the executor starts as root."""
    own_cgroup: bool = False
    process_backstop: int = 0
    on_host: bool = False
    """`root` is a folder of the host, which the executor removes when it ends."""


def executor_command(python: str) -> list[str]:
    return [python, "-I", "-S", "-B", "-X", "utf8", "-c", _source(f"{_EXECUTOR}.boot")]


@contextmanager
def connect(pipes: Pipes, launch: Launch, variables: Mapping[str, str] | None = None) -> Iterator[Client]:
    with closing(Connection(pipes, _greeting(launch))) as connection:
        client = Client(connection, launch)
        client.variables |= variables or {}
        yield client


class Client:
    def __init__(self, connection: Connection, launch: Launch, grace_s: float = _GRACE_S) -> None:
        self._connection, self._grace_s = connection, grace_s
        self.root, self.env, self.kits = launch.root, launch.env, launch.tool_mounts
        folders = [*(f"{top}/bin" for top in (self.env, *self.kits)), launch.tools]
        hello = _parse(dict[str, str], self._ask({"op": "hello"})[0])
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
        script = command.encode(errors="replace")
        request = {
            "op": "run",
            "command_size": len(script),
            "cwd": cwd or self.root,
            "env": self.variables,
            "timeout": timeout,
            "keep": keep,
            "flood": max(FLOOD, keep),
        }
        output, result = self._ask(request, script + stdin, wait=timeout, limit=keep + 1000)
        try:
            return records.load(Completed, {**result, "output": output})
        except ValueError as error:
            raise _nonsense(error) from None

    def put(self, folder: str, tree: Tree) -> None:
        self._ask({"op": "put", "root": folder}, trees.pack(tree))

    def get(self, folder: str, paths: Collection[str], limit: int) -> Tree:
        wanted = json.dumps(list(paths)).encode()
        overhead = len(wanted) + 16 * len(paths)
        archive, _ = self._ask({"op": "get", "root": folder, "limit": limit}, wanted, limit=limit + overhead)
        try:
            found = trees.unpack(archive)
        except ValueError as error:
            raise _nonsense(error) from None
        return {path: found[path] for path in paths if path in found}

    def compare(self, folder: str, tree: Tree, skip: Collection[str]) -> Listing:
        known = {path: (file.mode, len(file.data), files.fingerprint(file.data)) for path, file in tree.items()}
        request = {"op": "compare", "root": folder, "skip": list(skip), "limit": MAX_LISTED_FILES}
        listing = _parse(Listing, self._ask(request, json.dumps(known).encode(), limit=_MAX_LISTING)[0])
        # The executor did not look inside what it passed over, so nothing there was deleted.
        seen = (path for path in listing.deleted if set(skip).isdisjoint(path.lower().split("/")))
        return Listing(
            changed=[(path, size) for path, size in listing.changed if trees.is_safe_path(path) and size >= 0],
            deleted=[path for path in seen if path in tree],
            complete=listing.complete,
        )

    def last_change(self, folder: str, skip: Collection[str]) -> int:
        return _parse(int, self._ask({"op": "last_change", "root": folder, "skip": list(skip)})[0])

    def listen(self, answer: Callable[[Caller], None]) -> int:
        self._connection.answer = answer
        return _parse(int, self._ask({"op": "listen"})[0])

    def stop(self) -> None:
        self._ask({"op": "stop"})

    def _ask(
        self, request: object, body: bytes = b"", *, wait: float = 0, limit: int = 1 << 16
    ) -> tuple[bytes, dict[str, Any]]:
        data, closing_words = self._connection.request(request, body, timeout=wait + self._grace_s, limit=limit)
        result = _parse(dict[str, Any], closing_words)
        if "error" in result:
            cause = printable(str(result["error"]))[:500]
            remedy = " A sandbox's files live in memory: raise `memory`." if "No space" in cause else ""
            raise SandboxError(f"The sandbox could not move files: {cause}.{remedy}")
        return data, result


def _parse(kind: type[T], text: bytes) -> T:
    try:
        return records.loads(kind, text)
    except ValueError as error:
        raise _nonsense(error) from None


def _nonsense(error: ValueError) -> SandboxError:
    return SandboxError(f"The sandbox broke its protocol: {printable(str(error))[:200]}.")


@functools.cache
def _source(module: str) -> str:
    package, _, name = module.rpartition(".")
    return resources.files(package).joinpath(f"{name}.py").read_text("utf-8")


def _greeting(launch: Launch) -> bytes:
    limits = launch.limits
    config = {
        "folders": [f"{launch.root}/{name}" for name in (["home", "tmp"] if launch.on_host else ["home"])],
        "become": launch.become,
        "process_backstop": launch.process_backstop,
        "remove": launch.root if launch.on_host else "",
        "watch": {
            "memory": limits.memory if limits else 0,
            "processes": limits.processes if limits else 0,
            "disks": limits.disks if limits and not launch.on_host else {},
            "own_cgroup": launch.own_cgroup,
        },
    }
    modules = [(name, _source(name)) for name in _MODULES]
    message = json.dumps({"modules": modules, "config": config}).encode()
    return b"%010d" % len(message) + message
