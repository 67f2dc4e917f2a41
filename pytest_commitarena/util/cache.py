"""The cache folder, which any number of runs may share."""

from __future__ import annotations

import atexit
import fcntl
import functools
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock
from platformdirs import user_cache_path

from pytest_commitarena.errors import InputError
from pytest_commitarena.util.records import write_atomically


def root() -> Path:
    """A folder that is wholly ours, even if `COMMITARENA_CACHE` names one with other things in it."""
    chosen = Path(os.environ.get("COMMITARENA_CACHE") or user_cache_path("commitarena"))
    return chosen.expanduser().absolute() / "commitarena-1"


def folder(name: str) -> Path:
    path = root() / name
    _hold(root())
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def exclusively() -> Iterator[None]:
    """For removing things, while no other process uses the cache."""
    with _in_use(root()) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("Another commitarena process is using the cache. Try again when it has ended.") from None
        yield


@functools.cache
def _hold(path: Path) -> IO[bytes]:
    """Until this process ends."""
    file = _in_use(path)
    atexit.register(file.close)
    fcntl.flock(file, fcntl.LOCK_SH)
    return file


def _in_use(path: Path) -> IO[bytes]:
    try:
        path.mkdir(parents=True, exist_ok=True)
        return (path / "in-use").open("a+b")
    except OSError as error:
        raise InputError(f"The cache {path} cannot be written: {error.strerror}. Set COMMITARENA_CACHE.") from None


def digest(*parts: object) -> str:
    """A short key for anything that has a stable JSON or `repr` form."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()[:24]


def lock(name: str) -> FileLock:
    """Held across threads and processes, and released by the kernel when its holder dies."""
    return FileLock(folder("locks") / name)


def once(path: Path, make: Callable[[], bytes]) -> bytes:
    """The bytes at `path`. Whoever asks first makes them, while the others wait."""
    with FileLock(path.with_name(path.name + ".lock")):
        if not path.exists():
            # No later run reads a run's memo files, so they need not survive a power cut.
            write_atomically(path, make(), sync=not path.is_relative_to(root() / "memo"))
    return path.read_bytes()


def for_run(token: str) -> Path:
    """A folder for one run's workers on this machine. Those that runs left a day ago are removed."""
    for old in folder("memo").iterdir():
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > 86_400:
                shutil.rmtree(old)
    return folder(f"memo/{token}")


def end_run(token: str) -> None:
    shutil.rmtree(root() / "memo" / token, ignore_errors=True)
