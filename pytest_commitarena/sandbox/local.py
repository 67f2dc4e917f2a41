"""Backends with no daemon: the executor is a child process, and environments are folders in the cache."""

from __future__ import annotations

import functools
import os
import platform as host
import shutil
import signal
import subprocess
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

from uv import find_uv_bin

from pytest_commitarena.errors import BuildError, SandboxError
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import Limits, Platform, Sandbox
from pytest_commitarena.sandbox.client import Launch, connect, executor_command
from pytest_commitarena.util import cache

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_READY = ".ready"
_PACKAGE_QUERIES = (("dpkg-query", "--show", "--showformat=${db:Status-Status}"), ("rpm", "--query"))


class ProcessPipes:
    """The `Pipes` of an executor that runs as a child process.

    The child has a session of its own, so it outlives a signal to our group just long enough to tidy up.
    """

    def __init__(self, command: Sequence[str], path: str = SYSTEM_PATH) -> None:
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, env={"PATH": path}, start_new_session=True
            )
        except OSError as error:
            raise SandboxError(f"The sandbox would not start: {error}") from None
        streams = cast(list[IO[bytes]], [self._process.stdin, self._process.stdout, self._process.stderr])
        self._input, self._output, self._errors = streams
        self._writing = threading.Lock()

    def read(self) -> bytes:
        return self._output.read(1 << 16)

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        with self._writing:
            while view:
                view = view[self._input.write(view) :]

    def error_output(self) -> bytes:
        with self._output, self._errors:
            return self._errors.read(4096)

    def close(self) -> None:
        stuck = threading.Timer(10, self._kill)
        stuck.daemon = True
        stuck.start()
        with self._writing:
            self._input.close()
        self._process.wait()
        stuck.cancel()

    def _kill(self) -> None:
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)


class LocalBackend(ABC):
    """The base of the backends that use this machine's programs, and keep environments as folders in the cache."""

    name: str

    def identity(self, platform: Platform) -> str:
        python = str(interpreters.find(platform.python))
        return cache.digest(self.name, host.machine(), host.libc_ver(), python + platform.libraries)

    def pythons(self) -> Collection[str]:
        return interpreters.installed().keys()

    def provide(self, platform: Platform, variables: Mapping[str, str]) -> None:
        self._require_packages(platform.packages)
        interpreters.find(platform.python)

    def has(self, key: str) -> bool:
        return (cache.folder("envs") / key / _READY).exists()

    @contextmanager
    def build(self, platform: Platform, key: str | None, variables: Mapping[str, str]) -> Iterator[Sandbox]:
        self._require_packages(platform.packages)
        env = cache.folder("envs") / key if key else None
        if env:
            shutil.rmtree(env, ignore_errors=True)
            env.mkdir()
            env.chmod(0o755)
        with self._build(interpreters.find(platform.python), env, _tool_mount_folders(platform), variables) as sandbox:
            yield _with_libraries(sandbox, platform)
        if env:
            (env / _READY).touch()

    @contextmanager
    def start(self, platform: Platform, key: str | None, limits: Limits) -> Iterator[Sandbox]:
        self._require_packages(platform.packages)
        env = cache.folder("envs") / key if key else None
        with self._start(interpreters.find(platform.python), env, _tool_mount_folders(platform), limits) as sandbox:
            yield _with_libraries(sandbox, platform)

    @abstractmethod
    def _build(
        self, python: Path, env: Path | None, tool_mounts: Sequence[Path], variables: Mapping[str, str]
    ) -> AbstractContextManager[Sandbox]:
        """Open a sandbox with a network and uv, in which the host's folder `env` is writable."""

    @abstractmethod
    def _start(
        self, python: Path, env: Path | None, tool_mounts: Sequence[Path], limits: Limits
    ) -> AbstractContextManager[Sandbox]:
        """Open a sandbox for untrusted commands, with the host's folder `env` as its environment."""

    def _require_packages(self, packages: Sequence[str]) -> None:
        if missing := " ".join(package for package in packages if not is_installed(package)):
            raise BuildError(
                f"The {self.name} sandbox uses this machine's programs and conda-forge's, and it lacks: {missing}. "
                f"Install them (`sudo apt-get install {missing}`), or use the docker sandbox, which does.",
                lasting=False,
            )


def _tool_mount_folders(platform: Platform) -> list[Path]:
    return [cache.folder("envs") / key for key in (*platform.tool_mounts, platform.libraries) if key]


def _with_libraries(sandbox: Sandbox, platform: Platform) -> Sandbox:
    """Tell compilers and the loader of the platform's libraries. Its programs come after the system's."""
    if platform.libraries:
        *sandbox.kits, top = sandbox.kits
        sandbox.variables["PATH"] += f":{top}/home/bin"
        sandbox.variables |= {
            "CPATH": f"{top}/home/include",
            "LIBRARY_PATH": f"{top}/home/lib",
            "PKG_CONFIG_PATH": f"{top}/home/lib/pkgconfig:{top}/home/share/pkgconfig",
            "LD_LIBRARY_PATH": f"{top}/lib",
        }
    return sandbox


@functools.cache
def is_installed(package: str) -> bool:
    """Return whether dpkg or rpm has `package` installed. With neither, look for a program of that name."""
    for query in _PACKAGE_QUERIES:
        if shutil.which(query[0]):
            done = subprocess.run([*query, "--", package], capture_output=True)
            return done.returncode == 0 and done.stdout not in (b"not-installed", b"config-files")
    return shutil.which(package) is not None


class Unconfined(LocalBackend):
    """The backend with no isolation: a temporary folder and a clean set of variables. For disposable machines only."""

    name = "unconfined"

    def _build(
        self, python: Path, env: Path | None, tool_mounts: Sequence[Path], variables: Mapping[str, str]
    ) -> AbstractContextManager[Sandbox]:
        launch = replace(_launch_on_host(env, tool_mounts), tools=os.path.dirname(find_uv_bin()))
        return connect(_spawn_on_host(python), launch, {"UV_CACHE_DIR": str(cache.folder("uv")), **variables})

    def _start(
        self, python: Path, env: Path | None, tool_mounts: Sequence[Path], limits: Limits
    ) -> AbstractContextManager[Sandbox]:
        launch = replace(_launch_on_host(env, tool_mounts), limits=limits)
        return connect(_spawn_on_host(python), launch)


def _launch_on_host(env: Path | None, tool_mounts: Sequence[Path]) -> Launch:
    root = os.path.realpath(tempfile.mkdtemp(prefix="commitarena-"))
    return Launch(root=root, env=str(env or f"{root}/env"), tool_mounts=list(map(str, tool_mounts)), on_host=True)


def _spawn_on_host(python: Path) -> ProcessPipes:
    return ProcessPipes(executor_command(str(python)), os.pathsep.join(os.get_exec_path()))
