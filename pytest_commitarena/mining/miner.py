"""Validate a history's candidates in parallel, and cache each outcome so that no commit is validated twice."""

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
from pytest_commitarena.mining.shared_suite import SharedSuites
from pytest_commitarena.mining.validate import Validation
from pytest_commitarena.scoring import slots
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.model import Task, recipe_from
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.threads import DaemonPool

RULES = 3
"""Part of each cached outcome's key. Raise it when a change to mining makes earlier outcomes wrong."""


class ProgressListener:
    """Receives mining's progress, from any thread. This base class ignores it."""

    def on_scanned(self, commits: int, candidates: int) -> None:
        """Called once, with the numbers of commits examined and of candidates among them."""

    def on_suite_timed(self, seconds: float, measured: bool) -> None:
        """Called with the time that a commit's suite takes, which was either `measured` or estimated."""

    def on_decided(self, outcome: Outcome) -> None:
        """Called when a candidate has become a task or has been rejected."""


class Miner:
    """Decides which commits become tasks: validates candidates in parallel, and drops duplicates and reverts."""

    def __init__(
        self,
        history: History,
        sandbox_config: SandboxConfig,
        settings: Settings,
        listener: ProgressListener,
        known: Sequence[Task],
    ) -> None:
        """`known` are the tasks that the tasks file already holds. They are not validated again."""
        self._history, self._sandbox_config, self._settings, self._listener = (
            history,
            sandbox_config,
            settings,
            listener,
        )
        self._known = {task.commit: task for task in known if task.commit}
        self._examined: dict[str, Candidate | Outcome] = {}
        self._by_patch: dict[str, list[Candidate]] = {}
        self._validated: dict[str, Outcome] = {}
        self._suites = None if settings.whole_suites else SharedSuites()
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

    def outcomes(self) -> Iterator[Outcome]:
        """Yield the outcome of each commit, newest first, until there are `max-tasks` tasks."""
        commits = self._history.commits()
        for commit in dict.fromkeys([*self._known, *reversed(commits)]):
            with suppress(KeyError):  # A known task may come from a history that this clone lacks.
                if isinstance(found := self._examine(commit), Candidate):
                    self._by_patch.setdefault(found.patch, []).append(found)
        waiting = deque(commit for commit in commits if isinstance(self._examined[commit], Candidate))
        self._listener.on_scanned(len(commits), len(waiting))

        jobs = self._settings.jobs or slots.cores()
        wanted = self._settings.max_tasks
        running: dict[str, Future[Outcome]] = {}
        # One more than the cores, so that none is idle while an environment downloads.
        threads = jobs + 1 if self._settings.jobs is None else jobs
        with DaemonPool(threads) as pool:
            for commit in commits:
                while waiting and len(running) < max(wanted, jobs):
                    running[waiting[0]] = pool.submit(self._decide_and_report, waiting[0])
                    waiting.popleft()
                outcome = running.pop(commit).result() if commit in running else self._decide(commit)
                yield outcome
                if outcome.task is not None:
                    wanted -= 1
                if not wanted:
                    return

    def _examine(self, commit: str) -> Candidate | Outcome:
        """Return the commit as a candidate, or its rejection, from its diff alone. The answer is remembered."""
        if commit not in self._examined:
            try:
                self._examined[commit] = self._history.examine(commit)
            except Rejected as rejection:
                self._examined[commit] = rejection.outcome(commit)
        return self._examined[commit]

    def _decide_and_report(self, commit: str) -> Outcome:
        """Return a commit's outcome, and tell the listener of it."""
        outcome = self._decide(commit)
        self._listener.on_decided(outcome)
        return outcome

    def _decide(self, commit: str, deciding: frozenset[str] = frozenset()) -> Outcome:
        """Return a commit's outcome: a task, unless its diff, an older task or its validation rules it out.

        `deciding` are the commits that wait for this answer. They are skipped, which prevents a cycle.
        """
        if commit in self._known:
            return Outcome(commit, self._known[commit])
        candidate = self._examine(commit)
        if isinstance(candidate, Outcome):
            return candidate
        for reason, other in self._excluding_commits(candidate):
            if other not in deciding and self._decide(other, deciding | {commit}).task:
                return Outcome(commit, reason=reason, detail=other[:8])
        outcome = self._validate(candidate)
        if not outcome.task:
            return outcome
        repository = self._history.repository
        same_patch = [candidate, *self._by_patch.get(candidate.patch, [])]
        task = dataclasses.replace(
            outcome.task,
            id=f"{repository.name}-{commit[:8]}",
            repo=repository.location,
            public_date=min(duplicate.public_date for duplicate in same_patch),
        )
        return dataclasses.replace(outcome, task=task)

    def _excluding_commits(self, candidate: Candidate) -> Iterator[tuple[str, str]]:
        """Yield (reason, commit) for each older commit that, if it is a task, rules this candidate out.

        Those are the commits that it merges, repeats or reverts.
        """
        yield from ((outcomes.IN_BRANCH, commit) for commit in candidate.branch)
        same_patch = self._by_patch.get(candidate.patch, [])
        for duplicate in same_patch[: same_patch.index(candidate)] if candidate in same_patch else []:
            yield outcomes.REPEAT, duplicate.commit
        for reverted in self._by_patch.get(candidate.reverse_patch, []):
            if reverted.date <= candidate.date:
                yield outcomes.REVERT, reverted.commit
        for commit in re.findall(r"This reverts commit ([0-9a-f]{40})", candidate.message):
            if commit in self._examined and not candidate.branch:
                yield outcomes.REVERT, commit

    def _validate(self, candidate: Candidate) -> Outcome:
        """Return the candidate's cached outcome, or else run its validation and cache that."""
        key = cache.digest(self._key, candidate.commit, candidate.runner.name, candidate.root)
        path = cache.folder("mined") / f"{candidate.commit}-{key}.json"
        with cache.lock(key):
            if candidate.commit not in self._validated:
                stored = None
                with suppress(FileNotFoundError, ValueError):
                    stored = records.loads(Outcome, path.read_bytes())
                if not (stored and stored.lasting and (stored.task or not self._settings.retry)):
                    validation = Validation(
                        self._history,
                        self._sandbox_config,
                        self._settings,
                        candidate,
                        self._listener.on_suite_timed,
                        self._suites,
                    )
                    stored = validation.outcome()
                    records.write_atomically(path, records.dumps(stored).encode())
                self._validated[candidate.commit] = stored
        return self._validated[candidate.commit]


def stored_outcome(prefix: str) -> Outcome | None:
    """Return the latest cached outcome, under any settings, of the commit whose id starts with `prefix`."""
    paths = [path for path in cache.folder("mined").iterdir() if path.name.startswith(prefix)]
    return records.loads(Outcome, max(paths, key=lambda path: path.stat().st_mtime).read_bytes()) if paths else None
