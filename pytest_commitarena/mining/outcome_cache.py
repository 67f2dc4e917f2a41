"""Cache each candidate's outcome, so that none is validated twice. A full disk is never held against one."""

from __future__ import annotations

import dataclasses
import errno
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from pytest_commitarena.errors import DiskFull, SandboxError
from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.rejections import Outcome, Reason
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.recipe import recipe_from
from pytest_commitarena.util import cache, records

RULES = 5
"""Part of each cached outcome's key. Raise it when a change to mining makes earlier outcomes wrong."""
_MIN_FREE_BYTES = 20 << 20
_NO_SPACE = re.compile(r"no space left|disk quota exceeded|\bENOSPC\b|disk is full", re.IGNORECASE)


class OutcomeCache:
    """The outcomes under one choice of settings. Any number of threads and processes may use it."""

    def __init__(self, settings: Settings, sandbox_config: SandboxConfig) -> None:
        self._retry = settings.retry
        self._key = cache.digest(
            settings.whole_suites,
            metadata.version("pytest-commitarena"),
            RULES,
            recipe_from(settings),
            settings.test_timeout,
            settings.suite_timeout,
            sandbox_config.backend.name,
            settings.base_image,
            sandbox_config.limits,
        )

    def read(self, candidate: Candidate) -> Outcome | None:
        """Return the candidate's cached outcome, unless there is none or it is to be tried again."""
        with suppress(FileNotFoundError, ValueError):
            stored = records.loads(Outcome, self._path(candidate).read_bytes())
            if stored.lasting and (stored.task or not self._retry):
                return stored
        return None

    def once(self, candidate: Candidate, make: Callable[[], Outcome]) -> Outcome:
        """Cache and return `make()`, unless another process has done so. Raises `DiskFull` if that is why it failed."""
        path = self._path(candidate)
        try:
            with cache.lock(path.stem):
                outcome = self.read(candidate)
                if outcome is None:
                    outcome = _checked_for_full_disk(make())
                    records.write_atomically(path, records.dumps(outcome).encode())
                return outcome
        except (OSError, SandboxError) as error:
            if _full_folder() or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)):
                raise _disk_full() from None
            raise

    def _path(self, candidate: Candidate) -> Path:
        key = cache.digest(self._key, candidate.commit, candidate.runner.name, candidate.root)
        return cache.folder("mined") / f"{candidate.commit}-{key}.json"


def latest(prefix: str) -> Outcome | None:
    """Return the latest cached outcome, under any settings, of the commit whose id starts with `prefix`."""
    paths = [path for path in cache.folder("mined").iterdir() if path.name.startswith(prefix)]
    if not paths:
        return None
    return records.loads(Outcome, max(paths, key=lambda path: path.stat().st_mtime).read_bytes())


def _checked_for_full_disk(outcome: Outcome) -> Outcome:
    if outcome.task:
        return outcome
    is_mentioned = _NO_SPACE.search(f"{outcome.detail}\n{outcome.log}")
    if _full_folder() or (is_mentioned and outcome.reason == Reason.NO_ENVIRONMENT):
        raise _disk_full()
    if is_mentioned:  # A test may speak of a full disk for other reasons.
        return dataclasses.replace(outcome, lasting=False)
    return outcome


def _full_folder() -> Path | None:
    for folder in filter(Path.exists, [cache.root(), Path(tempfile.gettempdir())]):
        usage = shutil.disk_usage(folder)
        if usage.total and usage.free < _MIN_FREE_BYTES:  # Some network file systems give 0 for both.
            return folder
    return None


def _disk_full() -> DiskFull:
    where = _full_folder() or f"{cache.root()} (or Docker's, if that is the sandbox)"
    return DiskFull(
        f"The disk is full: there was no room left in {where}. No commit was blamed for it. Make room, as "
        "`commitarena clean` does, or set COMMITARENA_CACHE to a larger disk. Then run the same command again."
    )
