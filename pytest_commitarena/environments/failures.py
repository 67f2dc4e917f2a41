"""Remember builds that failed, so that they are not repeated for each commit.

A failure is forgotten after a day, and when the machine's packages or its index settings change.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pytest_commitarena.environments import indexes
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.text import redact

_KEPT_S = 86_400
# Installing a program, a library or its headers changes one of these.
_SYSTEM_PATHS = (
    *("/var/lib/dpkg/status", "/usr/bin", "/usr/include", "/usr/lib"),
    *("/usr/local/bin", "/usr/local/include", "/usr/local/lib", "/opt/homebrew/opt"),
)


class TransientError(BuildError):
    """A build failed for want of network, credentials, disk, memory or time. That is never remembered."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message, log, lasting=False)


@dataclass(frozen=True)
class _Failure:
    """A `BuildError`, as it is stored."""

    message: str
    log: str
    lasting: bool


@contextmanager
def remembered(backend: Backend, platform: Platform, key: object) -> Iterator[None]:
    """Raise the failure that is remembered under `key`, or else run the block and remember its `BuildError`.

    Of several threads or processes with one key, one runs the block at a time.
    """
    with cache.lock(f"failure-{_path(backend, platform, key).name}"):
        if error := recall(backend, platform, key):
            raise error
        try:
            yield
        except BuildError as error:
            remember(backend, platform, key, error)
            raise


def recall(backend: Backend, platform: Platform, key: object) -> BuildError | None:
    """Return the failure that is remembered under `key`, if there is one."""
    path = _path(backend, platform, key)
    with suppress(OSError, ValueError):
        if time.time() - path.stat().st_mtime < _KEPT_S:
            failure = records.loads(_Failure, path.read_bytes())
            return BuildError(failure.message, failure.log, lasting=failure.lasting)
    return None


def remember(backend: Backend, platform: Platform, key: object, error: BuildError) -> None:
    """Store `error` under `key`, unless it is transient."""
    if not isinstance(error, TransientError):
        failure = _Failure(str(error), error.log, error.lasting)
        records.write_atomically(_path(backend, platform, key), records.dumps(failure).encode(), sync=False)


def forget_all() -> None:
    """Forget every failure, as the setting `retry` asks."""
    for path in cache.folder("failures").iterdir():
        path.unlink(missing_ok=True)


def _path(backend: Backend, platform: Platform, key: object) -> Path:
    """Return the file for the failure of `key`, on this machine as it now is."""
    machine = [os.stat(path).st_mtime_ns for path in _SYSTEM_PATHS if os.path.exists(path)]
    name = cache.digest(backend.identity(platform), platform.packages, machine, redact(indexes.summary()), key)
    return cache.folder("failures") / name
