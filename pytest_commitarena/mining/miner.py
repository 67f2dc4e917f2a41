"""Decide what becomes of one commit, and cache each validation so that no commit is validated twice."""

from __future__ import annotations

import dataclasses
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from pytest_commitarena.environments import failures
from pytest_commitarena.mining import disk_space, outcomes
from pytest_commitarena.mining.history import Candidate, History
from pytest_commitarena.mining.labels import DECIDED_BEFORE_RUNNING, known_labels_before_running
from pytest_commitarena.mining.outcomes import Outcome, Rejected
from pytest_commitarena.mining.patch_index import PatchIndex
from pytest_commitarena.mining.same_fix import is_same_fix
from pytest_commitarena.mining.selection import UNWANTED, Selection
from pytest_commitarena.mining.shared_suite import SharedSuites
from pytest_commitarena.mining.stopping import StoppableBackend, Stopped
from pytest_commitarena.mining.validate import Validation
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.recipe import recipe_from
from pytest_commitarena.util import cache, records

RULES = 4
"""Part of each cached outcome's key. Raise it when a change to mining makes earlier outcomes wrong."""


@dataclass(frozen=True)
class Activity:
    """A validation that is running."""

    commit: str
    stage: str
    seconds: float


class Miner:
    """Decides which commits of one history are tasks, and drops duplicates, reverts and those not asked for.

    `validate` and `activities` are for any thread, and the other methods for one alone.
    """

    def __init__(
        self, history: History, sandbox_config: SandboxConfig, settings: Settings, name: str, known: Sequence[Task]
    ) -> None:
        """`name` starts each new task's id. `known` are the tasks of the tasks file, which are not validated again."""
        self.backend = StoppableBackend(sandbox_config.backend)
        self._sandbox_config = dataclasses.replace(sandbox_config, backend=self.backend)
        self._history, self._settings, self._name = history, settings, name
        self._selection = Selection(settings.labels)
        self.known = {task.commit: task for task in known if task.commit}
        self._index = PatchIndex(history, list(self.known))
        self._examined: dict[str, Candidate | Outcome] = {}
        self._alike: dict[str, list[Candidate]] = {}
        self._repeats: dict[str, list[Candidate]] = {}
        self._unwanted: dict[str, Outcome | None] = {}
        self._validated: dict[str, Outcome | None] = {}
        self._decided: dict[str, Outcome] = {}
        self._running: dict[str, tuple[Validation, float]] = {}
        self._suites = None if settings.whole_suites else SharedSuites()
        if settings.retry:
            failures.forget_all()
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

    def examine(self, commit: str) -> Candidate | Outcome:
        """Return the commit as a candidate, or its rejection, from its diff alone. The answer is remembered."""
        if commit not in self._examined:
            try:
                self._examined[commit] = self._history.examine(commit)
            except Rejected as rejection:
                self._examined[commit] = rejection.outcome(commit)
        return self._examined[commit]

    def decide(self, commit: str) -> Outcome | Candidate:
        """Return a commit's outcome, or else the candidate that must be validated first: itself, or an older one."""
        if commit not in self._decided:
            found = self._unwanted_before_running(commit) or self._decide(commit)
            if isinstance(found, Candidate):
                return found
            if found.task and not self._selection.wants(found.task.labels):
                detail = ", ".join(found.task.labels) or "no label"
                found = dataclasses.replace(found, task=None, reason=UNWANTED, detail=detail)
            self._decided[commit] = found
        return self._decided[commit]

    def validate(self, candidate: Candidate, on_suite_timed: Callable[[float, bool], None]) -> Outcome:
        """Run the candidate's validation, and cache and return its outcome. Pass that to `record`."""
        path = self._cache_path(candidate)
        validation = Validation(
            self._history, self._sandbox_config, self._settings, candidate, on_suite_timed, self._suites
        )
        self._running[candidate.commit] = validation, time.monotonic()
        try:
            with disk_space.naming_a_full_disk(), cache.lock(path.stem):
                if stored := self._read_cache(candidate):  # Another process has validated it meanwhile.
                    return stored
                outcome = validation.outcome()
                if self.backend.is_stopped:
                    raise Stopped
                outcome = disk_space.checked(outcome)
                records.write_atomically(path, records.dumps(outcome).encode())
                return outcome
        finally:
            del self._running[candidate.commit]

    def record(self, outcome: Outcome) -> None:
        """Take note of what `validate` returned, for `decide`."""
        self._validated[outcome.commit] = outcome

    def activities(self) -> list[Activity]:
        """Return the validations that are running, the longest first."""
        running, now = self._running.copy(), time.monotonic()
        return [Activity(commit, one.stage, now - start) for commit, (one, start) in running.items()]

    def _unwanted_before_running(self, commit: str) -> Outcome | None:
        """Return the rejection of a candidate whose diff and message alone show that its labels cannot match."""
        if self._selection.text and commit not in self.known and commit not in self._unwanted:
            self._unwanted[commit] = None
            if isinstance(candidate := self.examine(commit), Candidate):
                certain = known_labels_before_running(candidate, self._history.repository.view(candidate.tree))
                if not self._selection.may_want(certain, DECIDED_BEFORE_RUNNING):
                    detail = ", ".join(sorted(certain)) or "told from its diff and message"
                    self._unwanted[commit] = Outcome(commit, reason=UNWANTED, detail=detail)
        return self._unwanted.get(commit)

    def _decide(self, commit: str, deciding: frozenset[str] = frozenset()) -> Outcome | Candidate:
        """Do as `decide`, whatever the labels. It is a task unless its diff, an older task or its tests rule it out.

        `deciding` are the commits that wait for this answer. They are skipped, which prevents a cycle.
        """
        if commit in self.known:
            return Outcome(commit, self.known[commit])
        candidate = self.examine(commit)
        if isinstance(candidate, Outcome):
            return candidate
        for reason, other in self._excluding_commits(candidate):
            if other not in deciding:
                found = self._decide(other, deciding | {commit})
                if isinstance(found, Candidate):
                    return found
                if found.task:
                    return Outcome(commit, reason=reason, detail=other[:8])
        if commit not in self._validated:
            self._validated[commit] = self._read_cache(candidate)
        outcome = self._validated[commit]
        if outcome is None or outcome.task is None:
            return outcome or candidate
        same_fix = [candidate, *self._with_same_fix(candidate)]
        task = dataclasses.replace(
            outcome.task,
            id=f"{self._name}-{commit[:8]}",
            repo=self._history.repository.location,
            public_date=min(duplicate.public_date for duplicate in same_fix),
        )
        return dataclasses.replace(outcome, task=task)

    def _excluding_commits(self, candidate: Candidate) -> Iterator[tuple[str, str]]:
        """Yield (reason, commit) for each older commit that, if it is a task, rules this candidate out.

        Those are the commits that it merges, repeats or reverts.
        """
        yield from ((outcomes.IN_BRANCH, commit) for commit in candidate.branch)
        same_fix = [duplicate.commit for duplicate in self._with_same_fix(candidate)]
        if candidate.commit in same_fix:
            yield from ((outcomes.REPEAT, commit) for commit in same_fix[: same_fix.index(candidate.commit)])
        for reverted in self._alike_candidates(candidate):
            is_reverse = reverted.patch == candidate.reverse_patch
            if is_reverse and reverted.date <= candidate.date and reverted.commit != candidate.commit:
                yield outcomes.REVERT, reverted.commit
        for commit in re.findall(r"This reverts commit ([0-9a-f]{40})", candidate.message):
            if not candidate.branch and self._index.is_near(candidate, commit):
                yield outcomes.REVERT, commit

    def _with_same_fix(self, candidate: Candidate) -> list[Candidate]:
        """Return the candidates that make this one's fix, itself included: existing tasks, then from the oldest on."""
        if candidate.commit not in self._repeats:
            repository, alike = self._history.repository, self._alike_candidates(candidate)
            self._repeats[candidate.commit] = [other for other in alike if is_same_fix(repository, candidate, other)]
        return self._repeats[candidate.commit]

    def _alike_candidates(self, candidate: Candidate) -> list[Candidate]:
        """Return the candidates among the commits of `PatchIndex.alike`."""
        if candidate.commit not in self._alike:
            self._alike[candidate.commit] = []
            for commit in self._index.alike(candidate):
                with suppress(KeyError):  # A known task may come from a history of which this clone lacks a part.
                    if isinstance(other := self.examine(commit), Candidate):
                        self._alike[candidate.commit].append(other)
        return self._alike[candidate.commit]

    def _cache_path(self, candidate: Candidate) -> Path:
        """Return the file that holds the candidate's outcome under these settings."""
        key = cache.digest(self._key, candidate.commit, candidate.runner.name, candidate.root)
        return cache.folder("mined") / f"{candidate.commit}-{key}.json"

    def _read_cache(self, candidate: Candidate) -> Outcome | None:
        """Return the candidate's cached outcome, unless there is none or it is to be tried again."""
        with suppress(FileNotFoundError, ValueError):
            stored = records.loads(Outcome, self._cache_path(candidate).read_bytes())
            if stored.lasting and (stored.task or not self._settings.retry):
                return stored
        return None


def stored_outcome(prefix: str) -> Outcome | None:
    """Return the latest cached outcome, under any settings, of the commit whose id starts with `prefix`."""
    paths = [path for path in cache.folder("mined").iterdir() if path.name.startswith(prefix)]
    return records.loads(Outcome, max(paths, key=lambda path: path.stat().st_mtime).read_bytes()) if paths else None
