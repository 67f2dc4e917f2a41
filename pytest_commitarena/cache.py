"""The cache folder, which any number of runs may share."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from pytest_commitarena.records import write_atomically


def root() -> Path:
    return Path(os.environ.get("COMMITARENA_CACHE") or user_cache_path("commitarena")).expanduser().absolute()


def folder(name: str) -> Path:
    path = root() / name
    path.mkdir(parents=True, exist_ok=True)
    return path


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
            write_atomically(path, make())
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
