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
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock
from platformdirs import user_cache_path

from pytest_commitarena.errors import InputError
from pytest_commitarena.util.records import write_atomically


def root() -> Path:
    """Return the path of the cache, without creating it.

    It is a subfolder that is wholly ours, even if `COMMITARENA_CACHE` names a folder with other things in it.
    """
    chosen = Path(os.environ.get("COMMITARENA_CACHE") or user_cache_path("commitarena"))
    return chosen.expanduser().absolute() / "commitarena-1"


def folder(name: str) -> Path:
    """Return the path of the cache's subfolder `name`, creating it if needed.

    This also marks the cache as in use until the process ends, so that no other process clears it.
    """
    path = root() / name
    _hold_shared_lock(root())
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def exclusively() -> Iterator[None]:
    """Lock the whole cache, so that things can be removed. Raises `InputError` if another process is using it."""
    with _open_lock_file(root()) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("Another commitarena process is using the cache. Try again when it has ended.") from None
        yield


@functools.cache
def _hold_shared_lock(path: Path) -> IO[bytes]:
    """Mark the cache at `path` as in use until this process ends. Return the locked file."""
    file = _open_lock_file(path)
    atexit.register(file.close)
    fcntl.flock(file, fcntl.LOCK_SH)
    return file


def _open_lock_file(path: Path) -> IO[bytes]:
    """Open the file whose lock says that the cache at `path` is in use. Raises `InputError` if it is not writable."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        return (path / "in-use").open("a+b")
    except OSError as error:
        raise InputError(f"The cache {path} cannot be written: {error.strerror}. Set COMMITARENA_CACHE.") from None


def digest(*parts: object) -> str:
    """Return a hash of `parts` in 24 hex digits. Each part must have a stable JSON or `repr` form."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()[:24]


def lock(name: str) -> FileLock:
    """Return the lock called `name`, not yet acquired.

    It works across threads and processes, and the kernel releases it when its holder dies.
    """
    return FileLock(folder("locks") / name)


def once(path: Path, make: Callable[[], bytes]) -> bytes:
    """Return the bytes of the file `path`. If it does not exist, first write the result of `make()` to it.

    Of several threads or processes, only the first calls `make`, while the others wait.
    """
    with FileLock(path.with_name(path.name + ".lock")):
        if not path.exists():
            # No later run reads a run's memo files, so they need not survive a power cut.
            write_atomically(path, make(), sync=not path.is_relative_to(root() / "memo"))
    return path.read_bytes()


def for_run(token: str) -> Path:
    """Return the folder that the workers of the run `token` share on this machine.

    Such folders that other runs left more than a day ago are removed.
    """
    for old in folder("memo").iterdir():
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > 86_400:
                shutil.rmtree(old)
    return folder(f"memo/{token}")


def end_run(token: str) -> None:
    shutil.rmtree(root() / "memo" / token, ignore_errors=True)


@contextmanager
def temporary_memo() -> Iterator[Path]:
    """Make a folder in which the threads of one command share their suite runs, and remove it afterwards."""
    token = uuid.uuid4().hex
    try:
        yield for_run(token)
    finally:
        end_run(token)
