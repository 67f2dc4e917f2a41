"""What the two backends without a daemon share: a child process, and environments in the cache."""

from __future__ import annotations

import functools
import os
import platform as host
import shutil
import signal
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from pytest_commitarena.errors import BuildError, SandboxError
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import Limits, Platform, Sandbox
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
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                bufsize=0,
                env={"PATH": path},
                start_new_session=True,
            )
        except OSError as error:
            raise SandboxError(f"The sandbox would not start: {error}") from None
        assert self._process.stdin
        assert self._process.stdout
        assert self._process.stderr
        self._input = self._process.stdin
        self._output = self._process.stdout
        self._errors = self._process.stderr
        self._writing = threading.Lock()

    def read(self) -> bytes:
        """Wait for the next bytes of the child's output, and return them. Return no bytes at the end."""
        return self._output.read(1 << 16)

    def write(self, data: bytes) -> None:
        """Write all of `data` to the child's input."""
        view = memoryview(data)
        with self._writing:
            while view:
                view = view[self._input.write(view) :]

    def error_output(self) -> bytes:
        """Return up to 4 kB of the child's standard error, and close both of its output pipes."""
        with self._output, self._errors:
            return self._errors.read(4096)

    def close(self) -> None:
        """Close the child's input and wait for it to exit. Kill it if that takes ten seconds."""
        stuck = threading.Timer(10, self._kill)
        stuck.daemon = True
        stuck.start()
        with self._writing:
            self._input.close()
        self._process.wait()
        stuck.cancel()

    def _kill(self) -> None:
        """Kill the child's process group."""
        with suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)


class LocalBackend(ABC):
    """The base of the backends that use this machine's programs, and keep environments as folders in the cache."""

    name: str

    def identity(self, platform: Platform) -> str:
        """Return a cache key made of the backend's name, the processor type, libc and the interpreter's path."""
        return cache.digest(self.name, host.machine(), host.libc_ver(), str(interpreters.find(platform.python)))

    def pythons(self) -> Collection[str]:
        """Return the minor versions of Python that are installed on this machine."""
        return interpreters.installed().keys()

    def provide(self, platform: Platform, variables: Mapping[str, str]) -> None:
        """Check that the platform's packages are installed, and download its Python if that is missing."""
        self._require_packages(platform.packages)
        interpreters.find(platform.python)

    def has(self, key: str) -> bool:
        """Return whether the environment or tool mount `key` is in the cache, completely built."""
        return (cache.folder("envs") / key / _READY).exists()

    @contextmanager
    def build(self, platform: Platform, key: str | None, variables: Mapping[str, str]) -> Iterator[Sandbox]:
        """Open a sandbox in build mode on an empty folder for `key`. Mark that as built if the block succeeds."""
        self._require_packages(platform.packages)
        env = cache.folder("envs") / key if key else None
        if env:
            shutil.rmtree(env, ignore_errors=True)
            env.mkdir()
            env.chmod(0o755)
        with self._build(interpreters.find(platform.python), env, _tool_mount_folders(platform), variables) as sandbox:
            yield sandbox
        if env:
            (env / _READY).touch()

    def start(self, platform: Platform, key: str | None, limits: Limits) -> AbstractContextManager[Sandbox]:
        """Open a sandbox with the built environment `key`, under `limits`."""
        self._require_packages(platform.packages)
        env = cache.folder("envs") / key if key else None
        return self._start(interpreters.find(platform.python), env, _tool_mount_folders(platform), limits)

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
        """Raise `BuildError` if any of these system packages is not installed on this machine."""
        if missing := " ".join(package for package in packages if not _is_installed(package)):
            raise BuildError(
                f"The {self.name} sandbox uses this machine's programs, and it lacks: {missing}. "
                f"Install them (`sudo apt-get install {missing}`), or use the docker sandbox, which does.",
                lasting=False,
            )


def _tool_mount_folders(platform: Platform) -> list[Path]:
    """Return the cache folders that hold the platform's tool mounts."""
    return [cache.folder("envs") / key for key in platform.tool_mounts]


@functools.cache
def _is_installed(package: str) -> bool:
    """Return whether dpkg or rpm has `package` installed. With neither, look for a program of that name."""
    for query in _PACKAGE_QUERIES:
        if shutil.which(query[0]):
            done = subprocess.run([*query, "--", package], capture_output=True)
            return done.returncode == 0 and done.stdout not in (b"not-installed", b"config-files")
    return shutil.which(package) is not None
