"""Decide which of the host's folders bubblewrap shows, and what it covers inside them."""

from __future__ import annotations

import functools
import glob
import os
import subprocess
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.util import cache, private_paths

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# What programs need from /etc. The rest of it may hold credentials.
_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "os-release", "debian_version"),
    *("mime.types", "protocols", "services", "fonts", "terminfo", "locale.alias", "magic", "java-*"),
    *("ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "ca-certificates"),
    *("maven/m2.conf", "maven/logging"),
)
# Where a later version of the project may be lying, under a system folder or an interpreter's.
_MASKED = ("src", "etc", "envs", "pkgs", "lib*/python*/*-packages")
_NEEDED_FOLDERS = {
    Path(top, name)
    for top in ("/", "/usr", "/usr/local")
    for name in ("", "bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
}
_INTERPRETER_PARTS = ("lib/*python3*", "lib/*.so*", "include/python3*")


def bwrap_flags(python: Path) -> list[str]:
    """Return the `bwrap` flags that show the system folders and `python` read-only, without what may hold a fix."""
    prefix = interpreters.prefix(python)
    hidden = _hidden_paths() | _masked_folders(prefix)
    shown = {Path(path) for path in SYSTEM_FOLDERS if not os.path.islink(path)}
    shown |= {Path(path) for pattern in _ETC for path in glob.glob(f"/etc/{pattern}")}
    if prefix in hidden or Path.home().is_relative_to(prefix):
        shown |= {python, *(path for pattern in _INTERPRETER_PARTS for path in prefix.glob(pattern))}
    else:
        shown.add(prefix)

    flags, last_flags = [], []
    for link in filter(os.path.islink, SYSTEM_FOLDERS):
        flags += ["--symlink", os.readlink(link), link]
    # Outer paths come first, so an interpreter is shown inside a hidden clone, and a clone is hidden inside that.
    is_visible: dict[Path, bool] = {}
    tops = tuple(map(str, shown))
    for path in sorted(path for path in shown | hidden if str(path).startswith(tops)):
        is_in_sight = next((is_visible[parent] for parent in path.parents if parent in is_visible), False)
        if is_in_sight == (path in shown) or not os.path.exists(path):
            continue
        is_visible[path] = path in shown
        if path in shown:
            flags += ["--dir", str(path.parent), "--ro-bind", str(path), str(path)]
        elif path.is_dir():
            flags += ["--tmpfs", str(path)]
            last_flags += ["--remount-ro", str(path)]
        else:
            flags += ["--ro-bind", os.devnull, str(path)]
    return flags + last_flags


def private_inside(folder: Path) -> list[Path]:
    """Return the real paths below `folder` that no sandbox may see."""
    return [path for path in _hidden_paths() if folder.resolve() in path.parents]


def _hidden_paths() -> set[Path]:
    """Return the real paths of all that may hold a fix. Raises `SandboxError` if one is a folder that programs need."""
    named = _with_related(private_paths.listed())
    if needed := named & (_NEEDED_FOLDERS - {Path("/")}):
        raise SandboxError(
            f"{min(needed)} holds a repository, tasks or a run, and bubblewrap cannot hide it, as programs need it. "
            "Move those into a folder of their own, or set `sandbox` to docker."
        )
    usual = _with_related([os.path.abspath(path) for path in (".", "tasks", "runs", Path.home(), cache.root())])
    # A file that is replaced, as a tasks file is, loses its cover in running sandboxes. Its folder does not.
    folders = {path.parent for path in named if os.path.isfile(path)}
    return (named | usual | folders) - _NEEDED_FOLDERS


def _with_related(paths: Collection[str]) -> set[Path]:
    found: set[Path] = set()
    for path in filter(os.path.exists, paths):
        found |= _related(os.path.realpath(path))
    return found


@functools.cache
def _related(path: str) -> set[Path]:
    """Return `path`, the tasks files that it links to, the runs beside it, and all folders of its repository."""
    found = [path, *glob.glob("tasks.json", root_dir=path), *glob.glob("*/tasks.json", root_dir=path)]
    if os.path.exists(f"{path}/run.json"):
        found += map(os.path.dirname, glob.glob(f"{glob.escape(os.path.dirname(path))}/*/run.json"))
    for folder in (Path(path), *Path(path).parents):
        if os.path.exists(folder / ".git") or os.path.exists(folder / "objects/info"):
            found += _repository_folders(str(folder))
            break
    return {Path(os.path.realpath(os.path.join(path, one))) for one in found}


@functools.cache
def _repository_folders(top: str) -> list[str]:
    """Return the repository `top`, with its git folder, its other work trees, and those it borrows or pulls from."""
    found = [top, *_git(top, "rev-parse", "--git-common-dir")]
    for line in _git(top, "worktree", "list", "--porcelain") + _git(top, "count-objects", "-v"):
        key, _, value = line.partition(" ")
        if key in ("worktree", "alternate:"):
            found.append(value.removesuffix("/objects"))
    for line in _git(top, "config", "--get-regexp", r"^remote\..*\.url$"):
        found.append(line.partition(" ")[2].removeprefix("file://"))
    return [os.path.join(top, folder.removesuffix("/.git")) for folder in found]


def _git(folder: str, *arguments: str) -> list[str]:
    """Return the lines that git prints in `folder`. There are none if it fails."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or "CONFIG" in name}
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "-c", "core.quotePath=false", *arguments]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True)
        return [os.fsdecode(line) for line in done.stdout.splitlines()]
    return []


@functools.cache
def _masked_folders(prefix: Path) -> set[Path]:
    """Return the folders in which the system, or the interpreter in `prefix`, keeps sources and installed packages."""
    tops = {Path("/usr"), Path("/usr/local"), prefix}
    return {path.resolve() for top in tops for pattern in _MASKED for path in top.glob(pattern) if path.is_dir()}
