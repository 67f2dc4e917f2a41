"""Provide a compiler or runtime as a tool mount: the sandbox's own, a copy of the host's, or conda-forge's."""

from __future__ import annotations

import functools
import itertools
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from packaging.version import Version

from pytest_commitarena.environments import building, conda, indexes
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.failures import MissingToolchain
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox import host_folders
from pytest_commitarena.sandbox.base import Backend, Limits, Platform
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.repos import disk
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import File, Tree


@dataclass(frozen=True)
class Toolchain:
    """How to find, copy and download one language's compiler or runtime."""

    title: str
    programs: Sequence[str]
    """The programs in its `bin` that are put on the path. The first shows whether the host has it."""
    probe_command: str
    """A command that prints the version, then the folder that holds `bin`."""
    copied_paths: Sequence[str]
    """Patterns for the files and folders of the host's installation that are copied."""
    package: str
    """Its name on conda-forge."""
    finish_command: str
    """A command that checks the new tool mount, and fills its caches."""
    uncopied_regex: str = "(?!)"
    """Matches the paths, from a folder of `copied_paths`, that are left out."""
    other_folders: Callable[[], Iterable[Path]] = tuple
    """Returns where the host may have further installations, which are not on its path."""
    follows_links: bool = False
    """Whether the copy holds what links point to, as it must if a system package spreads the files about."""


@dataclass(frozen=True)
class Installation:
    """A version of a toolchain, and where it is to be had."""

    version: Version
    folder: str
    """Its folder in the sandbox or on the host. Empty if it must be downloaded."""
    in_sandbox: bool


class InstallerToolchain(Protocol):
    """A toolchain for shell scripts that install a program, such as an outside agent, with its package manager."""

    def mount_for(self, backend: Backend, platform: Platform, script: str) -> str | None:
        """Return the key of the toolchain's tool mount, or None if `script` does not use the toolchain."""

    def configure(self, builder: Builder) -> None:
        """Set the variables that the package manager needs in a build."""


def installations(backend: Backend, platform: Platform, tool: Toolchain) -> Iterator[Installation]:
    """Yield the installations that need no download: the sandbox's own, then the host's. Each is probed in its turn."""
    if found := in_sandbox(backend, platform, tool):
        yield found
    for folder in (None, *tool.other_folders()):
        if found := _on_host(tool, folder):
            yield found


def provide(backend: Backend, platform: Platform, tool: Toolchain, fits: Callable[[Version], bool], wanted: str) -> str:
    """Return the key of a tool mount whose version `fits`. If none is installed, download the nearest to `wanted`."""
    sources = itertools.chain(installations(backend, platform, tool), _downloads(backend, platform, tool, wanted))
    return _first_mount(backend, platform, tool, (one for one in sources if fits(one.version)), wanted)


def download(backend: Backend, platform: Platform, tool: Toolchain, wanted: str) -> str:
    """Return the key of a tool mount with conda-forge's nearest version to `wanted`."""
    return _first_mount(backend, platform, tool, _downloads(backend, platform, tool, wanted), wanted)


def _first_mount(
    backend: Backend, platform: Platform, tool: Toolchain, sources: Iterable[Installation], wanted: str
) -> str:
    logs = []
    for source in sources:
        tool_mount = _build_mount(backend, Platform(platform.python), tool, source)
        if isinstance(tool_mount, str):
            return tool_mount
        logs.append(f"{tool_mount}\n{tool_mount.log}")
    raise MissingToolchain(
        f"{tool.title} {wanted} is neither installed nor could it be downloaded. Install it and put it on the path, "
        "name a copy of conda-forge in COMMITARENA_CONDA_MIRROR, or set `base-image` to an image that has it.",
        "\n".join(logs),
        lasting=False,
    )


def _downloads(backend: Backend, platform: Platform, tool: Toolchain, wanted: str) -> Iterator[Installation]:
    yield Installation(to_download(backend, Platform(platform.python), tool, Version(wanted)), "", in_sandbox=False)


@functools.cache
def to_download(backend: Backend, platform: Platform, tool: Toolchain, wanted: Version) -> Version:
    """Return the version that a download of `wanted` gives. It is `wanted` itself if there is none to be had."""

    def ask_channel() -> bytes:
        with backend.start(platform, None, Limits()) as sandbox:
            return conda.nearest(tool.package, str(wanted), conda.subdir_of(sandbox)).encode()

    # The answer is kept, so that a task goes on with the tool that it has, and needs no network for that.
    path = cache.folder("pins") / cache.digest(backend.identity(platform), conda.channel(), tool.package, str(wanted))
    with suppress(BuildError):
        return Version(cache.once(path, ask_channel).decode())
    return wanted


@functools.cache
def _build_mount(backend: Backend, platform: Platform, tool: Toolchain, found: Installation) -> str | BuildError:
    """Build a tool mount from an installation. Return its key or the error.

    A failure is remembered too, as each commit would otherwise wait for it again.
    """

    def install_toolchain(builder: Builder) -> None:
        home, failure = f"{builder.sandbox.env}/home", f"{tool.title} does not run in the sandbox"
        if not found.folder:
            conda.install(builder.sandbox, [f"{tool.package} =={found.version}"], home)
        elif found.in_sandbox or _is_visible(builder, tool, found):
            home = found.folder
        else:
            _copy_from_host(builder, tool, Path(found.folder), home)
        links = shlex.join(["ln", "-s", *(f"{home}/bin/{name}" for name in tool.programs)])
        builder.step(f'{links} "$COMMITARENA_ENV/bin"\n{tool.finish_command}', failure)

    try:
        identity = (tool.title, tool.finish_command, found)
        # It asks no package registry, so it gets no language's settings for one.
        return building.tool_mount(backend, platform, identity, install_toolchain, Conventions())
    except BuildError as error:
        return error


@functools.cache
def in_sandbox(backend: Backend, platform: Platform, tool: Toolchain) -> Installation | None:
    """Return the installation that a fresh sandbox has on its path, if any."""
    backend.provide(platform, indexes.variables())
    with backend.start(platform, None, Limits()) as sandbox:
        return _parse_probe(printable(sandbox.run(tool.probe_command, timeout=60).output), is_inside=True)


@functools.cache
def _on_host(tool: Toolchain, folder: Path | None = None) -> Installation | None:
    """Return the installation that the host has in `folder`, or else on its path, if any."""
    if not shutil.which(tool.programs[0], path=folder / "bin" if folder else None):
        return None
    prefix = f"PATH={shlex.quote(str(folder))}/bin:$PATH; " if folder else ""
    done = subprocess.run(["sh", "-c", prefix + tool.probe_command], cwd="/", capture_output=True)
    return _parse_probe(printable(done.stdout), is_inside=False)


def _parse_probe(answer: str, is_inside: bool) -> Installation | None:
    found = re.search(r"^[a-z]*(\d+\.\d+(?:\.\d+)?).*\n(/.*)", answer, re.MULTILINE)
    return Installation(Version(found[1]), found[2], is_inside) if found else None


def _is_visible(builder: Builder, tool: Toolchain, found: Installation) -> bool:
    """Return whether the sandbox sees the host's installation, as one that shows the system folders may."""
    done = builder.sandbox.run(f"PATH={shlex.quote(found.folder)}/bin:$PATH; {tool.probe_command}", timeout=60)
    return _parse_probe(printable(done.output), is_inside=False) == found


def _copy_from_host(builder: Builder, tool: Toolchain, folder: Path, home: str) -> None:
    read = _read_through_links if tool.follows_links else disk.read
    for source in (found for pattern in tool.copied_paths for found in sorted(folder.glob(pattern))):
        part = str(source.relative_to(folder))
        if source.is_dir():
            paths = files_to_copy(source, follows_links=tool.follows_links)
            wanted = (path for path in paths if not re.search(tool.uncopied_regex, path))
            builder.sandbox.put(f"{home}/{part}", read(source, wanted))
        else:
            builder.sandbox.put(home, read(folder, [part]))


def files_to_copy(folder: Path, *, follows_links: bool) -> list[str]:
    """Return the paths of the files under a toolchain's `folder`, without any clone, tasks or run that lies in it."""
    private = host_folders.private_inside(folder)
    paths = []
    for top, subfolders, names in os.walk(folder, followlinks=follows_links):
        subfolders[:] = [name for name in subfolders if Path(top, name).resolve() not in private]
        paths += [os.path.relpath(os.path.join(top, name), folder) for name in names]
    return paths


def _read_through_links(folder: Path, paths: Iterable[str]) -> Tree:
    """Read the files at `paths` under `folder`, or those that they link to. Any that cannot be read is left out."""
    return {
        path: File(
            (folder / path).read_bytes(), trees.EXECUTABLE if os.access(folder / path, os.X_OK) else trees.REGULAR
        )
        for path in paths
        if (folder / path).is_file() and os.access(folder / path, os.R_OK)
    }
