"""Validate a history's candidates on every core, and never one twice."""

from __future__ import annotations

import dataclasses
import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from importlib import metadata

from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.history import Candidate, History
from pytest_commitarena.mining.outcomes import Outcome, Rejected
from pytest_commitarena.mining.validate import Validation
from pytest_commitarena.scoring import slots
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.model import Task, recipe_from
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.threads import DaemonPool

RULES = 2
"""Part of each cached outcome's key. Raise it when a change to mining makes earlier outcomes wrong."""


class Watcher:
    """Told of progress, from any thread. This one says nothing."""

    def scanned(self, commits: int, candidates: int) -> None:
        pass

    def timed(self, seconds: float, measured: bool) -> None:
        pass

    def decided(self, outcome: Outcome) -> None:
        pass


class Miner:
    def __init__(
        self,
        history: History,
        sandbox_config: SandboxConfig,
        settings: Settings,
        watcher: Watcher,
        known: Sequence[Task],
    ) -> None:
        """`known` are the tasks that the file holds already."""
        self._history, self._sandbox_config, self._settings, self._watcher = history, sandbox_config, settings, watcher
        self._known = {task.commit: task for task in known if task.commit}
        self._examined: dict[str, Candidate | Outcome] = {}
        self._twins: dict[str, list[Candidate]] = {}
        self._decided: dict[str, Outcome] = {}
        self._key = cache.digest(
            metadata.version("pytest-commitarena"),
            RULES,
            *(recipe_from(settings), settings.test_timeout, settings.suite_timeout),
            *(sandbox_config.backend.name, settings.base_image, sandbox_config.limits),
        )

    def outcomes(self) -> Iterator[Outcome]:
        """For each commit, newest first, until there are enough tasks."""
        commits = self._history.commits()
        for commit in dict.fromkeys([*self._known, *reversed(commits)]):
            with suppress(KeyError):  # A known task may come from a history that this clone lacks.
                if isinstance(found := self._examine(commit), Candidate):
                    self._twins.setdefault(found.patch, []).append(found)
        waiting = deque(commit for commit in commits if isinstance(self._examined[commit], Candidate))
        self._watcher.scanned(len(commits), len(waiting))

        jobs = self._settings.jobs or slots.cores()
        wanted = self._settings.max_tasks
        running: dict[str, Future[Outcome]] = {}
        # One more than the cores, so that none is idle while an environment downloads.
        with DaemonPool(jobs + (self._settings.jobs is None)) as pool:
            for commit in commits:
                while waiting and len(running) < max(wanted, jobs):
                    running[waiting[0]] = pool.submit(self._decide_and_tell, waiting[0])
                    waiting.popleft()
                outcome = running.pop(commit).result() if commit in running else self._decide(commit)
                yield outcome
                wanted -= outcome.task is not None
                if not wanted:
                    return

    def _examine(self, commit: str) -> Candidate | Outcome:
        if commit not in self._examined:
            try:
                self._examined[commit] = self._history.examine(commit)
            except Rejected as rejection:
                self._examined[commit] = rejection.outcome(commit)
        return self._examined[commit]

    def _decide_and_tell(self, commit: str) -> Outcome:
        outcome = self._decide(commit)
        self._watcher.decided(outcome)
        return outcome

    def _decide(self, commit: str, asking: frozenset[str] = frozenset()) -> Outcome:
        if commit in self._known:
            return Outcome(commit, self._known[commit])
        candidate = self._examine(commit)
        if isinstance(candidate, Outcome):
            return candidate
        for reason, other in self._rivals(candidate):
            if other not in asking and self._decide(other, asking | {commit}).task:
                return Outcome(commit, reason=reason, detail=other[:8])
        outcome = self._validate(candidate)
        if not outcome.task:
            return outcome
        repository = self._history.repository
        twins = [candidate, *self._twins.get(candidate.patch, [])]
        task = dataclasses.replace(
            outcome.task,
            id=f"{repository.name}-{commit[:8]}",
            repo=repository.location,
            public_date=min(twin.public_date for twin in twins),
        )
        return dataclasses.replace(outcome, task=task)

    def _rivals(self, candidate: Candidate) -> Iterator[tuple[str, str]]:
        """Older commits that, if they are tasks, leave no room for this one."""
        yield from ((outcomes.IN_BRANCH, commit) for commit in candidate.branch)
        twins = self._twins.get(candidate.patch, [])
        for twin in twins[: twins.index(candidate)] if candidate in twins else []:
            yield outcomes.REPEAT, twin.commit
        for undone in self._twins.get(candidate.reverse_patch, []):
            if undone.date <= candidate.date:
                yield outcomes.REVERT, undone.commit
        for commit in re.findall(r"This reverts commit ([0-9a-f]{40})", candidate.message):
            if commit in self._examined and not candidate.branch:
                yield outcomes.REVERT, commit

    def _validate(self, candidate: Candidate) -> Outcome:
        key = cache.digest(self._key, candidate.commit, candidate.runner.name, candidate.root)
        path = cache.folder("mined") / f"{candidate.commit}-{key}.json"
        with cache.lock(key):
            if candidate.commit not in self._decided:
                stored = None
                with suppress(FileNotFoundError, ValueError):
                    stored = records.loads(Outcome, path.read_bytes())
                if not (stored and stored.lasting and (stored.task or not self._settings.retry)):
                    validation = Validation(
                        self._history, self._sandbox_config, self._settings, candidate, self._watcher.timed
                    )
                    stored = validation.outcome()
                    records.write_atomically(path, records.dumps(stored).encode())
                self._decided[candidate.commit] = stored
        return self._decided[candidate.commit]


def stored_outcome(prefix: str) -> Outcome | None:
    """The latest validation, under any settings, of the commit that starts with `prefix`."""
    paths = [path for path in cache.folder("mined").iterdir() if path.name.startswith(prefix)]
    return records.loads(Outcome, max(paths, key=lambda path: path.stat().st_mtime).read_bytes()) if paths else None
