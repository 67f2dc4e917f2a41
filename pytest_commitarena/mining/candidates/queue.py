"""Keep a history's commits in order: which candidate is validated next, which outcomes count, and when to stop.

Outcomes count strictly from the newest commit on, so the tasks do not depend on how many are validated at once.
"""

from __future__ import annotations

import dataclasses
import time
from collections import Counter
from collections.abc import Iterator, Mapping

from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.duplicates import Duplicates
from pytest_commitarena.mining.outcome_cache import OutcomeCache
from pytest_commitarena.mining.prompts import intent
from pytest_commitarena.mining.rejections import LIKELY_TO_RECUR, Outcome, Reason
from pytest_commitarena.tasks import selection
from pytest_commitarena.tasks.model import Task

MAX_FAILURES = 20
"""With no `scan`, mining stops when this many candidates have failed for one reason, with no task between them."""
MAX_GAP = 5000
"""With no `scan`, mining stops after this many commits in a row of which none is a candidate."""
_READING_S = 0.5


class CandidateQueue:
    """Reads a history only as far as `max-tasks` needs. It is for one thread."""

    def __init__(self, reader: CommitReader, cache: OutcomeCache, name: str, known: Mapping[str, Task]) -> None:
        """`name` starts each new task's id. `known` are the file's tasks by commit, which are not validated again."""
        self._reader, self._cache, self._name, self._known = reader, cache, name, known
        self._history, self._settings = reader.history, reader.history.settings
        self._selection = selection.for_mining(self._settings.labels)
        self._duplicates = Duplicates(reader, list(known))
        self._unread = self._read_commits()
        self._validated: dict[str, Outcome | None] = {}
        self._decided: dict[str, Outcome] = {}
        self._may_be_wanted: set[str] = set(known)
        self._failures: Counter[str] = Counter()
        self.commits: list[str] = []
        """All that have been read, newest first."""
        self.outcomes: list[Outcome] = []
        """Those that count, newest first."""
        self.tried: list[Outcome] = []
        """Those of `outcomes` whose commits are candidates or known tasks."""
        self.tasks = 0
        self.is_reading = False
        """Reading has paused to let other work go on, and is to be resumed at once."""
        self.is_complete = False
        self.gave_up_on: str | None = None
        """The reason for which `MAX_FAILURES` candidates failed, if that ended the search."""
        self.has_met_gap = False

    def waiting(self, spare: int = 0) -> Iterator[Candidate]:
        """Yield the candidates that have no outcome yet: enough for `max-tasks` if all succeed, and `spare` more."""
        expected, room = self.tasks, self._settings.max_tasks
        if self.is_complete:
            return
        for commit in self._upcoming():
            found = self._decide(commit)
            if isinstance(found, Candidate):
                room = self._settings.max_tasks + spare
                yield found
            if isinstance(found, Candidate) or found.task:
                expected += 1
            if expected >= room:
                return

    def record(self, outcome: Outcome) -> None:
        """Take note of what the pipeline made of a candidate."""
        self._validated[outcome.commit] = outcome

    def advance(self) -> list[Outcome]:
        """Count the outcomes up to the first commit that must wait, and return those that were added to `tried`."""
        start = len(self.tried)
        for commit in self._upcoming():
            found = self._decide(commit)
            if isinstance(found, Candidate):
                return self.tried[start:]
            self._count(found)
            if self._settings.scan is None and self._failures[found.reason] >= MAX_FAILURES:
                self.gave_up_on = found.reason
            if self.gave_up_on or self.tasks >= self._settings.max_tasks:
                break
        self.is_complete = not self.is_reading
        return self.tried[start:]

    def take_finished(self) -> list[Outcome]:
        """At an early end, count the outcomes behind unfinished commits too, if they would have counted in any case."""
        start, unfinished = len(self.tried), 0
        for commit in self.commits[len(self.outcomes) :]:
            if self.is_complete or self.tasks + unfinished >= self._settings.max_tasks:
                break
            found = self._decide(commit)
            if isinstance(found, Candidate):
                unfinished += 1
            else:
                self._count(found)
        return self.tried[start:]

    def _count(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        if not self._is_candidate(outcome.commit):
            return
        self.tried.append(outcome)
        if outcome.task:
            self.tasks += 1
        if outcome.task or (outcome.reason == Reason.UNWANTED and outcome.health):
            self._failures.clear()  # Its tests ran, so the settings work.
        elif outcome.reason in LIKELY_TO_RECUR:
            self._failures[outcome.reason] += 1

    def _is_candidate(self, commit: str) -> bool:
        return commit in self._known or isinstance(self._reader.examine(commit), Candidate)

    def _upcoming(self) -> Iterator[str]:
        """Yield the commits whose outcomes do not count yet, and read more until a pause is due."""
        self.is_reading = False
        yield from self.commits[len(self.outcomes) :]
        pause = time.monotonic() + _READING_S
        for commit in self._unread:
            self.commits.append(commit)
            yield commit
            if time.monotonic() > pause:
                self.is_reading = True
                return

    def _read_commits(self) -> Iterator[str]:
        gap = 0
        for commit in self._history.commits():
            gap = 0 if self._is_candidate(commit) else gap + 1
            yield commit
            if self._settings.scan is None and gap >= MAX_GAP:
                self.has_met_gap = True
                return

    def _decide(self, commit: str) -> Outcome | Candidate:
        """Return a commit's outcome, or else the candidate that must be validated first: itself, or an older one."""
        if commit not in self._decided:
            found = self._unwanted_before_running(commit) or self._decide_for_any_labels(commit)
            if isinstance(found, Candidate):
                return found
            if found.task and not self._selection.wants(found.task.labels):
                detail = ", ".join(found.task.labels) or "no label"
                found = Outcome(commit, None, Reason.UNWANTED, detail, health=found.health)
            self._decided[commit] = found
        return self._decided[commit]

    def _unwanted_before_running(self, commit: str) -> Outcome | None:
        if not self._selection.text or commit in self._may_be_wanted:
            return None
        candidate = self._reader.examine(commit)
        if isinstance(candidate, Candidate):
            parent = self._history.repository.view(candidate.tree)
            certain = intent.Commit(
                candidate.message, parent, candidate.tests, candidate.fix, candidate.conventions
            ).labels()
            if not self._selection.may_want(certain, intent.DECIDED_BEFORE_RUNNING):
                detail = ", ".join(sorted(certain)) or "told from its diff and message"
                return Outcome(commit, None, Reason.UNWANTED, detail)
        self._may_be_wanted.add(commit)
        return None

    def _decide_for_any_labels(self, commit: str, deciding: frozenset[str] = frozenset()) -> Outcome | Candidate:
        """`deciding` are the commits that wait for this answer. They are skipped, which prevents a cycle."""
        if commit in self._known:
            return Outcome(commit, self._known[commit])
        candidate = self._reader.examine(commit)
        if isinstance(candidate, Outcome):
            return candidate
        for reason, other in self._duplicates.ruling_out(candidate):
            if other not in deciding:
                found = self._decide_for_any_labels(other, deciding | {commit})
                if isinstance(found, Candidate):
                    return found
                if found.task:
                    return Outcome(commit, None, reason, other[:8])
        if commit not in self._validated:
            self._validated[commit] = self._cache.read(candidate)
        outcome = self._validated[commit]
        if outcome is None or outcome.task is None:
            return outcome or candidate
        # The cache is shared by all clones and ranges of a repository, and these fields differ between them.
        task = dataclasses.replace(
            outcome.task,
            id=f"{self._name}-{commit[:8]}",
            repo=self._history.repository.location,
            public_date=self._duplicates.first_public(candidate),
        )
        return dataclasses.replace(outcome, task=task)
