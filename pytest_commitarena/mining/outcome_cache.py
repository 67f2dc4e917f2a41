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

from pytest_commitarena.environments import failures
from pytest_commitarena.errors import DiskFull, SandboxError
from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.known_recipes import KnownRecipes
from pytest_commitarena.mining.rejections import FOR_WANT_OF_SOMETHING, Outcome, Reason
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.recipe import Recipe, recipe_from
from pytest_commitarena.util import cache, records

RULES = 8
"""Part of each cached outcome's key. Raise it when a change to mining makes earlier outcomes wrong."""
_MIN_FREE_BYTES = 20 << 20
_NO_SPACE = re.compile(r"no space left|disk quota exceeded|\bENOSPC\b|disk is full", re.IGNORECASE)


class OutcomeCache:
    """The outcomes under one choice of settings. Any number of threads and processes may use it."""

    def __init__(self, settings: Settings, sandbox_config: SandboxConfig, recipes: KnownRecipes) -> None:
        """`recipes` is told of each task, and knows the hints with which a candidate would be tried now."""
        self._retry, self._recipes, self._machine = settings.retry, recipes, failures.machine_state()
        self._setup_model, self._test_writer = settings.setup_with, settings.write_tests_with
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
            if self._still_holds(stored, self._recipes.hints_for(candidate)):
                if stored.task:
                    self._recipes.add(stored.task)
                return stored
        return None

    def _still_holds(self, stored: Outcome, hints: Recipe) -> bool:
        if stored.needs_repair and self._setup_model not in (None, stored.setup_model):
            return False
        if stored.task:  # Another tasks file's hints, such as a narrower suite, must not come with it.
            return stored.hints in (Recipe(), hints)
        if stored.reason in FOR_WANT_OF_SOMETHING and (stored.hints, stored.machine) != (hints, self._machine):
            return False
        return stored.lasting and not self._retry

    def once(self, candidate: Candidate, make: Callable[[Recipe, Path], Outcome]) -> Outcome:
        """Cache and return `make(hints, memo)`, unless another process has. Raises `DiskFull` if that is why it failed.

        `memo` is a folder for the finished runs of the tests. It outlasts only a `make` that was cut short.
        """
        path = self._path(candidate)
        memo = cache.folder("unfinished") / cache.digest(path.stem, self._machine)
        try:
            with cache.lock(path.stem):
                outcome = self.read(candidate)
                if outcome is None:
                    hints = self._recipes.hints_for(candidate)
                    if self._retry:
                        shutil.rmtree(memo, ignore_errors=True)
                    memo.mkdir(exist_ok=True)
                    outcome = make(hints, memo)
                    shutil.rmtree(memo, ignore_errors=True)
                    outcome = dataclasses.replace(_checked_for_full_disk(outcome), hints=hints, machine=self._machine)
                    if outcome.task:
                        self._recipes.add(outcome.task)
                    records.write_atomically(path, records.dumps(outcome).encode())
                return outcome
        except (OSError, SandboxError) as error:
            if _full_folder() or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)):
                raise _disk_full() from None
            raise

    def _path(self, candidate: Candidate) -> Path:
        writer = self._test_writer if candidate.neighbours else None
        key = cache.digest(self._key, candidate.commit, candidate.runner.name, candidate.root, writer)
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
