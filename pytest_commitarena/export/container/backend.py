"""The backend inside an exported image. The container is the isolation, so sandboxes take turns in one folder."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from importlib import resources
from pathlib import Path

from pytest_commitarena.errors import BuildError
from pytest_commitarena.export.container import HOME, PRIVATE
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import ENV, NOBODY, ROOT, Limits, Platform, Sandbox, folder_of
from pytest_commitarena.sandbox.client import Launch, connect, executor_command
from pytest_commitarena.sandbox.local import ProcessPipes
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import printable, redact

DOWNLOADS = HOME / "downloads"
"""The package managers' shared cache. It is removed after the build."""
_SCRATCH = ("/tmp", "/var/tmp", "/dev/shm")


class InContainer:
    """The backend that builds and runs in the container that it is in, with the folders of the Docker backend.

    It must run as root. Builds run as root too, and all other commands as `user`. The container sets the limits.
    """

    name = "docker"
    """As in any container of ours, a build that lacks a compiler is given one."""

    def __init__(self, variables: Mapping[str, str], *, keeps_root: bool = False) -> None:
        """`variables` are the base image's, which every command gets.

        With `keeps_root`, the agent's files in the root folder are put back after each sandbox.
        """
        self.user = NOBODY
        self._variables, self._keeps_root = variables, keeps_root
        self._built: dict[str, str] = {}
        self._provided: set[tuple[str, tuple[str, ...], bool]] = set()
        self._open = 0

    def identity(self, platform: Platform) -> str:
        return cache.digest(platform.python, platform.packages)

    def pythons(self) -> Collection[str]:
        return [interpreters.RUNNING]

    def provide(self, platform: Platform, variables: Mapping[str, str]) -> None:
        """Install the platform's packages and compiler, with the script that the Docker backend uses."""
        wanted = platform.python, platform.packages, platform.compiler
        if wanted in self._provided:
            return
        script = resources.files("pytest_commitarena.sandbox.docker").joinpath("tools_image.sh").read_text("utf-8")
        settings = {
            "PYTHON": platform.python,
            "PACKAGES": " ".join(platform.packages),
            "COMPILER": "1" if platform.compiler else "",
            "DOWNLOAD": "",
            "PATH": f"{self._variables['PATH']}:{interpreters.find(platform.python).parent}",
        }
        done = subprocess.run(["sh", "-c", script], env={**self._variables, **settings}, capture_output=True)
        if done.returncode:
            raise BuildError(
                "System packages could not be added to the base image. Export with a `base-image` that has them.",
                redact(printable(done.stdout + done.stderr)),
                lasting=False,
            )
        self._provided.add(wanted)

    def has(self, key: str) -> bool:
        """Return whether `key` was built here. Of environments, which share one folder, only the last is kept."""
        return self._built.get(folder_of(key)) == key

    @contextmanager
    def build(self, platform: Platform, key: str | None, variables: Mapping[str, str]) -> Iterator[Sandbox]:
        """Open a sandbox in build mode. Its scratch files, which may hold credentials, are removed afterwards."""
        self.provide(platform, variables)
        env = folder_of(key) if key else f"{ROOT}{ENV}"
        launch = Launch(env=env, tools=str(HOME / "bin"), tool_mounts=list(map(folder_of, platform.tool_mounts)))
        with self._take_root_folder(0):
            self._built.pop(env, None)
            remove(env)
            os.makedirs(env)
            before = _scratch_files()
            try:
                with connect(self._pipes(platform), launch, {"UV_CACHE_DIR": str(DOWNLOADS), **variables}) as sandbox:
                    yield sandbox
            except BaseException:
                remove(env)
                raise
            finally:
                remove(ROOT, *(_scratch_files() - before))
        if key:
            self._built[env] = key

    @contextmanager
    def start(self, platform: Platform, key: str | None, limits: Limits) -> Iterator[Sandbox]:
        """Open a sandbox for `user` in the emptied root folder.

        One that opens while another is open has a user of its own, so that each one's processes can be ended alone.
        """
        user = self.user - self._open
        launch = Launch(
            env=ENV if key else f"{ROOT}{ENV}",
            tool_mounts=list(map(folder_of, platform.tool_mounts)),
            switch_to_uid=user,
            kernel_process_limit=16 * limits.processes,
        )
        with self._take_root_folder(user):
            try:
                with connect(self._pipes(platform), launch) as sandbox:
                    yield sandbox
            finally:
                clear_up_after(user)

    @contextmanager
    def inspect(self, platform: Platform) -> Iterator[Sandbox]:
        """Open a sandbox for reading the root folder as it is. It is root's, so it must run no command."""
        with tempfile.TemporaryDirectory() as own, connect(self._pipes(platform), Launch(root=own)) as sandbox:
            sandbox.root = ROOT
            yield sandbox

    @contextmanager
    def _take_root_folder(self, user: int) -> Iterator[None]:
        """Give `user` an empty root folder for the length of the block. An open sandbox gets its own back after it."""
        with _root_set_aside() if self._open or self._keeps_root else nullcontext():
            remove(ROOT)
            os.mkdir(ROOT, 0o755)
            os.chown(ROOT, user, user)
            self._open += 1
            try:
                yield
            finally:
                self._open -= 1

    def _pipes(self, platform: Platform) -> ProcessPipes:
        assignments = [f"{name}={value}" for name, value in self._variables.items()]
        return ProcessPipes(["env", *assignments, *executor_command(str(interpreters.find(platform.python)))])


@contextmanager
def _root_set_aside() -> Iterator[None]:
    """Move the root folder out of reach, and back. Every sandbox needs that same path, as builds record it."""
    kept = Path(tempfile.mkdtemp(dir=PRIVATE), "root")
    subprocess.run(["mv", ROOT, kept])  # What cannot be moved, such as too long a path, must not stop the tests.
    try:
        yield
    finally:
        remove(ROOT)
        subprocess.run(["mv", kept, ROOT])


def clear_up_after(user: int) -> None:
    """End the processes of `user` in this container, and remove its scratch files."""
    subprocess.run(["sh", "-c", "kill -9 -1"], user=user, cwd="/", capture_output=True)
    remove(*(path for path in _scratch_files() if path.lstat().st_uid == user))


def remove(*paths: str | Path) -> None:
    """Remove files and folders, however many and however deep they are."""
    names = b"".join(os.fsencode(path) + b"\0" for path in paths)
    subprocess.run(["xargs", "-0", "rm", "-rf", "--"], input=names, cwd="/", check=True)


def _scratch_files() -> set[Path]:
    return {path for folder in map(Path, _SCRATCH) if folder.is_dir() for path in folder.iterdir()}
