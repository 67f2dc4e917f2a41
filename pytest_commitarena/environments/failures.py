"""The ways in which a build fails, the cause in its log, and the memory that keeps it from being repeated."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pytest_commitarena.environments import indexes
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.text import redact

_LACKING = {
    r"fatal error: '?([\w./+-]+\.h\w*)'?(?:: No such file| file not found)": "the header {}",
    r"\bld: (?:cannot find|library not found for) -l([\w.+-]+)": "the library lib{}",
    r"(?:No package|Package) '([\w.+-]+)'.* (?:not )?found|pkg-config --exists ([\w.+-]+)' returned": (
        "the library that pkg-config calls {}"
    ),
    r"([\w.+-]+) executable not found|([\w.+-]+): (?:command )?not found"
    r"|No such file or directory: '([\w+]+[-_]config|cmake|swig|make)'|can't find (\w+ compiler)": "the program {}",
}
_CONFLICT = re.compile(r"Because .*(?:\n[ \t│]+\S.*)*")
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


class Note(BuildError):
    """A failure that the search for an environment goes on past. It is the reason only if there is no other."""

    @classmethod
    def of(cls, error: BuildError) -> Note:
        return cls(str(error), error.log, lasting=error.lasting)


class MissingToolchain(BuildError):
    """A compiler, runtime or build tool is not installed in the wanted version, and could not be downloaded."""


class LeftOut(Note):
    """A dependency could not be had, and the environments that follow lack it."""

    def __init__(self, package: str, error: BuildError, *, is_needed: bool) -> None:
        super().__init__(str(error), error.log, lasting=error.lasting)
        self.package = package
        self.is_needed = is_needed
        """Whether it provides a module that the tests could not import."""


def most_telling(errors: Sequence[BuildError]) -> BuildError:
    """Return the error that best says why there is no environment: a transient one, or the first that is no note."""
    return min(errors, key=lambda error: (isinstance(error, Note), not isinstance(error, TransientError)))


def lacking(log: str) -> str:
    """Return the header, library or program for want of which a build failed, or "" if the log names none."""
    for regex, words in _LACKING.items():
        if names := [found[found.lastindex or 0] for found in re.finditer(regex, log)]:
            return words.format(" or ".join(list(dict.fromkeys(names))[:4]))
    return ""


def conflict(log: str) -> str:
    """Return the resolver's whole account of why no versions fit, on one line, or "" if the log has none."""
    found = _CONFLICT.search(log)
    return " ".join(found[0].replace("│", " ").split()) if found else ""


@dataclass(frozen=True)
class _Failure:
    """A `BuildError`, as it is stored."""

    message: str
    log: str
    lasting: bool


class Failures:
    """The remembered failures of builds for one platform, on this machine as it now is.

    A failure is forgotten after a day, and when the machine's packages or its index settings change.
    """

    def __init__(self, backend: Backend, platform: Platform) -> None:
        self._machine = [backend.identity(platform), platform.packages, machine_state()]
        self._folder = cache.folder("failures")

    @contextmanager
    def once(self, key: object) -> Iterator[None]:
        """Raise the failure that is remembered under `key`, or else run the block and remember its `BuildError`.

        Of several threads or processes with one key, one runs the block at a time.
        """
        with cache.lock(f"failure-{self._path(key).name}"):
            if known := self.recall(key):
                raise known
            try:
                yield
            except BuildError as error:
                self.remember(key, error)
                raise

    def recall(self, key: object) -> BuildError | None:
        path = self._path(key)
        with suppress(OSError, ValueError):
            if time.time() - path.stat().st_mtime < _KEPT_S:
                failure = records.loads(_Failure, path.read_bytes())
                return BuildError(failure.message, failure.log, lasting=failure.lasting)
        return None

    def remember(self, key: object, error: BuildError) -> None:
        """Store `error` under `key`, unless it is transient or a failure is stored there already."""
        if not (isinstance(error, TransientError) or self.recall(key)):
            failure = _Failure(str(error), error.log, error.lasting)
            records.write_atomically(self._path(key), records.dumps(failure).encode(), sync=False)

    def _path(self, key: object) -> Path:
        return self._folder / cache.digest(self._machine, key)


def machine_state() -> str:
    """Return a hash that changes with this machine's packages and index settings."""
    system = [os.stat(path).st_mtime_ns for path in _SYSTEM_PATHS if os.path.exists(path)]
    return cache.digest(system, redact(indexes.summary()))


def forget_all() -> None:
    """Forget every failure, as the setting `retry` asks."""
    for path in cache.folder("failures").iterdir():
        if "." not in path.name:  # Another process may be writing this one.
            path.unlink(missing_ok=True)
