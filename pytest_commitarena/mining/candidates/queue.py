"""Keep a history's commits in order: which candidate is validated next, which outcomes count, and when to stop.

The result is that of taking the candidates one by one, newest first. An outcome behind an unfinished candidate counts
only if it would do so whatever becomes of that one, so the tasks do not depend on how many are validated at once.
"""

from __future__ import annotations

import dataclasses
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping

from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.duplicates import Duplicates
from pytest_commitarena.mining.candidates.selection import LabelFilter
from pytest_commitarena.mining.outcome_cache import OutcomeCache
from pytest_commitarena.mining.prompts import intent
from pytest_commitarena.mining.rejections import LIKELY_TO_RECUR, Outcome, Reason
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
        self._selection = LabelFilter(self._settings.labels)
        self._duplicates = Duplicates(reader, list(known))
        self._unread = self._history.commits()
        self._were_read: set[str] = set()
        self._validated: dict[str, Outcome | None] = {}
        self._decided: dict[str, Outcome] = {}
        self._may_be_wanted: set[str] = set(known)
        self._places: dict[str, int] = {}
        """For each candidate and known task, the number of commits up to and including it."""
        self._counted: dict[str, Outcome] = {}
        self._reached = 0
        """How many of `commits` are within the search. The others were read in case they would be needed."""
        self.commits: list[str] = []
        """All that have been read, newest first."""
        self.needed: dict[str, Candidate] = {}
        """The unfinished candidates that must be validated even if all before them become tasks."""
        self.spare: dict[str, Candidate] = {}
        """Those that are needed only if an earlier one fails."""
        self.tasks = 0
        self.is_reading = False
        """Reading has paused to let other work go on, and is to be resumed at once."""
        self.is_complete = False
        self.gave_up_on: str | None = None
        """The reason for which `MAX_FAILURES` candidates failed, if that ended the search."""
        self.has_met_gap = False

    @property
    def tried(self) -> list[Outcome]:
        """The outcomes that count, of candidates and known tasks, newest first."""
        return [self._counted[commit] for commit in self._places if commit in self._counted]

    @property
    def outcomes(self) -> list[Outcome]:
        """The same, with the rejections of the commits that are no candidates."""
        found = (self._counted.get(commit) or self._reader.examine(commit) for commit in self.commits[: self._reached])
        return [one for one in found if isinstance(one, Outcome)]

    def record(self, outcome: Outcome) -> None:
        """Take note of what the pipeline made of a candidate."""
        self._validated[outcome.commit] = outcome

    def advance(self, limit: int, max_spare: int) -> list[Outcome]:
        """Return the outcomes that have come to count, and list up to `limit` candidates as `needed` or `spare`."""
        wanted = self._settings.max_tasks
        max_failures = MAX_FAILURES if self._settings.scan is None else math.inf
        self.needed, self.spare, new = {}, {}, []
        failures: Counter[str] = Counter()
        tasks = unfinished = 0
        is_certain = True  # The search gets this far, whether the unfinished candidates become tasks or fail.
        for commit in self._candidates():
            found = self._decide(commit)
            if is_certain:
                self._reached = max(self._reached, self._places[commit])
            if isinstance(found, Candidate):
                if tasks + unfinished < wanted:
                    self.needed[found.commit] = found
                elif found.commit not in self.needed and not found.neighbours:  # No model is paid just in case.
                    self.spare[found.commit] = found
                unfinished += 1
            else:
                tasks += bool(found.task)
                _count_failure(failures, found)
                if is_certain and commit not in self._counted:
                    self._counted[commit] = found
                    self.tasks += bool(found.task)
                    new.append(found)
            most_failures = max(failures.values(), default=0)
            if tasks + unfinished >= wanted or most_failures + unfinished >= max_failures:
                is_certain = False
            if most_failures >= max_failures:
                if not unfinished:
                    self.gave_up_on = failures.most_common(1)[0][0]
                break
            listed = len(self.needed) + len(self.spare)
            if tasks >= wanted or tasks + unfinished >= wanted + max_spare or listed >= limit:
                break
        else:
            if is_certain:
                self._reached = len(self.commits)
        self.is_complete = not (unfinished or self.is_reading)
        return new

    def _candidates(self) -> Iterator[str]:
        """Yield the candidates and known tasks from the newest on, and read more commits until a pause is due."""
        self.is_reading = False
        yield from list(self._places)
        pause = time.monotonic() + _READING_S
        while time.monotonic() < pause:
            gap = len(self.commits) - next(reversed(self._places.values()), 0)
            self.has_met_gap = self._settings.scan is None and gap >= MAX_GAP
            if self.has_met_gap or (commit := next(self._unread, None)) is None:
                return
            yield from self._read(commit)
        self.is_reading = True

    def _read(self, commit: str) -> list[str]:
        """Add a commit, and return the new candidates and known tasks.

        Those that may take its place come right after it, so that `max-tasks` cannot drop a fix for one of them.
        """
        if commit in self._were_read:
            return []
        self._were_read.add(commit)
        self.commits.append(commit)
        candidate = None if commit in self._known else self._reader.examine(commit)
        if isinstance(candidate, Outcome):
            return []
        self._places[commit] = len(self.commits)
        found = [commit]
        if candidate:
            self._duplicates.note(candidate)
            for reason, other in self._duplicates.ruling_out(candidate):
                if reason != Reason.REVERT and other not in self._known:
                    found += self._read(other)
        return found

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
            if candidate.neighbours:
                certain.append("written_test")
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


def _count_failure(failures: Counter[str], outcome: Outcome) -> None:
    """Update the numbers of failures since the last commit that showed the settings to work."""
    if outcome.task or (outcome.reason == Reason.UNWANTED and outcome.health):
        failures.clear()
    elif outcome.reason in LIKELY_TO_RECUR:
        failures[outcome.reason] += 1
