"""Reach the Docker engine, learn which limits it can enforce, and run containers that end with their pipe."""

from __future__ import annotations

import os
import re
import socket
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import docker
from docker.context import ContextAPI
from docker.errors import DockerException
from docker.types import LogConfig

from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.util.terminal import log_notice
from pytest_commitarena.util.text import redact
from pytest_commitarena.util.threads import exit_guard

LABEL = "commitarena"
OWNER = "commitarena.owner"
_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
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


@contextmanager
def engine_errors() -> Iterator[None]:
    """Turn an error of Docker or its socket inside the block into a `SandboxError`."""
    try:
        yield
    except (DockerException, OSError) as error:
        raise SandboxError(f"Docker failed: {redact(str(getattr(error, 'explanation', None) or error))}") from None


def open_engine() -> docker.DockerClient:
    """Return a client of the engine that the `docker` command would use: `DOCKER_HOST`, or else the active context."""
    try:
        if os.environ.get("DOCKER_HOST"):
            return docker.from_env(timeout=600, use_ssh_client=True)
        context = ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
        if context is None:
            raise SandboxError("The active Docker context does not exist. Choose one with `docker context use`.")
        return docker.DockerClient(context.Host, tls=context.TLSConfig, timeout=600, use_ssh_client=True)
    except DockerException as error:
        if "paramiko" in str(error):
            raise SandboxError(
                "A Docker engine at an ssh:// address needs the paramiko package. Install it: `pip install paramiko`."
            ) from None
        if "Permission denied" in str(error):
            raise SandboxError(
                "You have no permission on the Docker socket. Join its group "
                "(`sudo usermod -aG docker $USER`) and log in again."
            ) from None
        raise SandboxError(
            "No Docker engine answers. Start it (Docker Desktop, or `sudo systemctl start docker`), "
            "and check `DOCKER_HOST` and `docker context ls`."
            f" The cause: {_root_cause(error)}"
        ) from None


def _root_cause(error: BaseException) -> str:
    """Return the innermost message. The outer ones repeat it, wrapped in the names of three libraries."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return redact(str(error))


def remove_orphans(client: docker.DockerClient) -> None:
    """Remove containers whose owner, on this host, died between creating and starting them."""
    for container in client.api.containers(all=True, filters={"label": OWNER}):
        scope, _, pid = container["Labels"][OWNER].rpartition(":")
        if scope == _pid_scope() and pid.isdigit() and not _is_alive(int(pid)):
            with suppress(DockerException):
                client.api.remove_container(container["Id"], force=True)


class ContainerPipes:
    """Starts a container, and provides its standard streams as `Pipes`.

    Its input closes however this process ends. The engine then removes the container.
    """

    def __init__(self, client: docker.DockerClient, image: str, command: list[str], user: str, **host: Any) -> None:
        self._api = client.api
        self._errors = b""
        with exit_guard.step(), engine_errors():  # A container that was created but not started would stay.
            self.id: str = self._api.create_container(
                image,
                entrypoint=command,
                command=[],
                user=user,
                hostname=None if host["network_mode"] == "host" else "localhost",
                working_dir="/",
                stdin_open=True,
                labels={LABEL: "", OWNER: f"{_pid_scope()}:{os.getpid()}"},
                healthcheck={"test": ["NONE"]},
                use_config_proxy=False,
                host_config=self._api.create_host_config(
                    auto_remove=True, init=False, log_config=LogConfig(type="none"), **host
                ),
            )["Id"]
            try:
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                self._attached = self._api.attach_socket(self.id, params=streams)
                self._socket: Any = getattr(self._attached, "_sock", self._attached)
                self._socket.settimeout(None)
                self._api.start(self.id)
            except BaseException:
                self._remove()
                raise

    def read(self) -> bytes:
        while header := self._receive(_HEADER.size):
            stream, size = _HEADER.unpack(header)
            data = self._receive(size)
            if stream == _STDOUT:
                return data
            self._errors = (self._errors + data)[-4096:]
        return b""

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def error_output(self) -> bytes:
        return self._errors or b"Is the Docker engine still running?"

    def close(self) -> None:
        with suppress(OSError, AttributeError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._remove()
        with suppress(OSError):  # Over ssh, closing writes to a process that may have ended.
            self._socket.close()

    def _remove(self) -> None:
        with suppress(DockerException, OSError):
            self._api.remove_container(self.id, force=True, v=True)
        with suppress(DockerException, OSError):  # The engine may be removing it already.
            self._api.wait(self.id, timeout=30, condition="removed")

    def _receive(self, size: int) -> bytes:
        """Return exactly `size` bytes from the socket, or none if it closes first."""
        data = bytearray()
        while len(data) < size:
            chunk = self._socket.recv(size - len(data))
            if not chunk:
                return b""
            data += chunk
        return bytes(data)


def _pid_scope() -> str:
    """Return the host name and PID namespace in which our process ids are valid.

    The name is not enough: two CI jobs may share a host name and an engine.
    """
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()}/{os.stat(namespace).st_ino if os.path.exists(namespace) else 0}"


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


class EngineLimits:
    """The limits that one engine enforces. A rootless engine often lacks some, and the user is told of each."""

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
        if not names:
            return
        self._missing.update(names)
        if "memory" in names:  # Swap can be limited only together with memory.
            self._missing.add("swap")
        log_notice(
            f"The Docker engine cannot apply every limit: {'; '.join(_CONSEQUENCES[name] for name in names)}. "
            "A rootless engine needs cgroup v2, with the cpu, memory and pids controllers delegated to your user."
        )
