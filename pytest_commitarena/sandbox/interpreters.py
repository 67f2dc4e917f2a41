"""Find the host's Python interpreters, and let uv download one that is missing."""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from pytest_commitarena.errors import BuildError
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import redact

RUNNING = f"{sys.version_info.major}.{sys.version_info.minor}"


def find(version: str) -> Path:
    """Return the real path of the interpreter for a minor version, outside any virtual environment.

    One that is not installed is downloaded. Raises `BuildError` if that fails.
    """
    if version == RUNNING:
        return Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    if version in installed():
        return installed()[version]
    log = _try_download(version)
    if version not in installed():
        raise BuildError(
            f"Python {version} is not installed, and uv could not download it. Install it (with "
            f"`uv python install {version}`, pyenv or your package manager), or choose another with `python`.",
            log,
            lasting=False,
        )
    return installed()[version]


@functools.cache
def installed() -> dict[str, Path]:
    """Return the path of each CPython on this machine, by minor version."""
    # pyenv's shims answer only for the active version, so uv is shown the versions' own folders.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    folders = [*pyenv.glob("versions/3.*/bin"), *cache.root().glob("pythons/cpython-*/bin")]
    folders += [Path(entry) for entry in os.get_exec_path() if Path(entry).name != "shims"]
    listing = _uv_python("list", "--only-installed", "--output-format=json", PATH=os.pathsep.join(map(str, folders)))
    found = {RUNNING: find(RUNNING)}
    for entry in json.loads(listing.stdout or "[]"):
        if entry["implementation"] == "cpython" and entry["variant"] == "default":
            found.setdefault("{major}.{minor}".format(**entry["version_parts"]), Path(entry["path"]).resolve())
    return found


def prefix(python: Path) -> Path:
    """Return the folder in which the interpreter `python` is installed: the parent of its `bin`."""
    return python.parent.parent


@functools.cache
def _try_download(version: str) -> str:
    """Have uv download a Python into the cache, at most once in this process. Return uv's log."""
    with cache.lock("pythons"):
        done = _uv_python("install", "--no-bin", f"--install-dir={cache.folder('pythons')}", version)
    installed.cache_clear()
    return redact(done.stderr)


def _uv_python(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    command = [find_uv_bin(), "python", *arguments]
    return subprocess.run(command, env=os.environ | variables, cwd="/", capture_output=True, text=True)
