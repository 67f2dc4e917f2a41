"""The one `Sandbox` implementation: a client of the resident executor, whichever backend started it.

Whatever comes from the executor is untrusted.
"""

from __future__ import annotations

import functools
import itertools
import json
import queue
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, Protocol, TypeVar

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
from pytest_commitarena.sandbox.executor import frames
from pytest_commitarena.util import files, records, trees
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import Tree

T = TypeVar("T")

MAX_LISTED_FILES = 100_000
_MAX_LISTING = 64 << 20
_GRACE_S = 120.0
_EXECUTOR = "pytest_commitarena.sandbox.executor"
_MODULES = [files.__name__, *(f"{_EXECUTOR}.{name}" for name in ("frames", "commands", "relay", "main"))]
"""What a sandbox is sent, each module after those that it imports."""
MAX_RELAYED_BYTES = 17 << 20
"""The most that a program in the sandbox may send on one relay connection."""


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

    def __init__(self, connection: Connection, launch: Launch) -> None:
        self._connection, self._grace_s = connection, _GRACE_S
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
        self._request({"op": "put", "root": folder}, trees.pack(tree))

    def get(self, folder: str, paths: Collection[str], limit: int) -> Tree:
        wanted = json.dumps(list(paths)).encode()
        overhead = len(wanted) + 16 * len(paths)
        archive, _ = self._request({"op": "get", "root": folder, "limit": limit}, wanted, limit=limit + overhead)
        try:
            found = trees.unpack(archive)
        except ValueError as error:
            raise _protocol_error(error) from None
        return {path: found[path] for path in paths if path in found}

    def compare(self, folder: str, tree: Tree, skip: Collection[str]) -> Listing:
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
        return _parse(int, self._request({"op": "last_change", "root": folder, "skip": list(skip)})[0])

    def listen(self, answer: Callable[[RelayConnection], None]) -> int:
        self._connection.answer = answer
        return _parse(int, self._request({"op": "listen"})[0])

    def stop(self) -> None:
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
    try:
        return records.loads(kind, text)
    except ValueError as error:
        raise _protocol_error(error) from None


def _protocol_error(error: ValueError) -> SandboxError:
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


class Pipes(Protocol):
    """The executor's standard streams, as a backend hands them over."""

    def read(self) -> bytes:
        """Wait for the next bytes of the executor's output, and return them. Return no bytes at the end."""

    def write(self, data: bytes) -> None:
        """Write all of `data` to the executor's input."""

    def close(self) -> None:
        """End the sandbox. Blocked reads and writes return."""

    def error_output(self) -> bytes:
        """Return a few kilobytes of what the executor, or the backend, wrote to standard error before it ended."""


@dataclass
class _PendingRequest:
    """The answer to one request, as far as it has arrived."""

    bytes_left: int
    body: bytearray = field(default_factory=bytearray)
    result: bytes | None = None
    done: threading.Event = field(default_factory=threading.Event)


class _RelayConnection:
    """The host's end of a connection to the relay's port, with a queue of the bytes received."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._bytes_left = MAX_RELAYED_BYTES
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def feed(self, data: bytes) -> None:
        """Queue `data` for `read`. Empty data, or passing `MAX_RELAYED_BYTES`, ends the input."""
        if self._bytes_left < 0:
            return
        if data:
            self._bytes_left -= max(len(data), 64)  # A tiny chunk takes more memory than its length.
        else:
            self._bytes_left = -1
        self._chunks.put(data if self._bytes_left >= 0 else b"")

    def write(self, data: bytes) -> None:
        self._send(data)

    def read(self) -> bytes:
        if not (data := self._chunks.get()):
            self._chunks.put(b"")
        return data


class Connection:
    """Carries requests, their answers and relay connections over the executor's one pair of pipes.

    Any number of threads may call `request` at once. Reading and writing have a thread each, so that a caller waits
    only on its own deadline.
    """

    def __init__(self, pipes: Pipes, boot_message: bytes) -> None:
        self._pipes = pipes
        self._ids = itertools.count(1, 2)
        self._streams: dict[int, _PendingRequest] = {}
        self._relayed: dict[int, _RelayConnection] = {}
        self.answer: Callable[[RelayConnection], None] | None = None
        """Until this is set, the executor may open no stream."""
        self._fault: str | None = None
        self._lock = threading.Lock()
        self._outbox: queue.SimpleQueue[Iterable[bytes] | None] = queue.SimpleQueue()
        self._outbox.put([boot_message])
        threading.Thread(target=self._read_loop, daemon=True).start()
        threading.Thread(target=self._write_loop, daemon=True).start()

    def request(self, header: object, body: bytes, *, timeout: float, limit: int) -> tuple[bytes, bytes]:
        """Send a request on a new stream. Return the answer's data, of at most `limit` bytes, and its JSON result.

        Raises `SandboxError` after a timeout or a protocol error, and the connection is then unusable.
        """
        stream = _PendingRequest(limit)
        with self._lock:
            if self._fault:
                raise SandboxError(self._fault)
            number = next(self._ids)
            self._streams[number] = stream
        opening = frames.frame(frames.OPEN, number, json.dumps(header).encode())
        closing = frames.frame(frames.CLOSE, number)
        self._outbox.put(itertools.chain([opening], frames.data_frames(number, body), [closing]))
        if not stream.done.wait(timeout):
            self._fail_all(f"The sandbox did not answer within {timeout:.0f} s.")
        if stream.result is None:
            raise SandboxError(self._fault)
        return bytes(stream.body), stream.result

    def close(self) -> None:
        """End the sandbox. Requests that are still waiting raise `SandboxError`."""
        self._fail_all("The sandbox was closed.")
        self._outbox.put(None)
        self._pipes.close()

    def _write_loop(self) -> None:
        try:
            while (message := self._outbox.get()) is not None:
                for frame in message:
                    self._pipes.write(frame)
        except (OSError, ValueError):
            pass  # The reader sees the same end, and says why.

    def _read_loop(self) -> None:
        decoder = frames.Decoder()
        try:
            while chunk := self._pipes.read():
                for frame in decoder.feed(chunk):
                    self._deliver(*frame)
        except OSError:
            pass
        except ValueError as error:
            self._fail_all(f"The sandbox broke its protocol: {error}.")
            return
        self._fail_all(f"The sandbox stopped unexpectedly. {printable(self._pipes.error_output())}".strip())

    def _deliver(self, kind: int, number: int, payload: bytes) -> None:
        """Hand one frame to its request or relay connection. Raises `ValueError` if it breaks the protocol."""
        with self._lock:
            if number % 2 == 0 and self.answer:
                self._deliver_relayed(kind, number, payload, self.answer)
                return
            stream = self._streams.get(number)
            if stream is None or kind == frames.OPEN:
                raise ValueError(f"nothing was asked on stream {number}")
            if kind == frames.CLOSE:
                stream.result = payload
                self._streams.pop(number).done.set()
                return
            stream.bytes_left -= len(payload)
            if stream.bytes_left < 0:
                raise ValueError("its answer is larger than the limit")
            stream.body += payload

    def _deliver_relayed(
        self, kind: int, number: int, payload: bytes, answer: Callable[[RelayConnection], None]
    ) -> None:
        def serve(relayed: _RelayConnection) -> None:
            try:
                answer(relayed)
            finally:
                with self._lock:
                    del self._relayed[number]
                self._outbox.put([frames.frame(frames.CLOSE, number)])

        if kind != frames.OPEN:
            if number in self._relayed:  # Otherwise it has had its answer.
                self._relayed[number].feed(payload if kind == frames.DATA else b"")
            return
        if number in self._relayed or len(self._relayed) == frames.MAX_RELAY_CONNECTIONS:
            raise ValueError("it opened too many streams")
        self._relayed[number] = _RelayConnection(lambda data: self._outbox.put(frames.data_frames(number, data)))
        threading.Thread(target=serve, args=[self._relayed[number]], daemon=True).start()

    def _fail_all(self, reason: str) -> None:
        """Mark the connection as broken, and wake all that wait on it. The first `reason` given is the one reported."""
        with self._lock:
            for relayed in self._relayed.values():
                relayed.feed(b"")
            self._fault = self._fault or reason
            while self._streams:
                self._streams.popitem()[1].done.set()
