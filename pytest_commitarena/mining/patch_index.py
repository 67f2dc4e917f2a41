"""Find the commits that may repeat or revert a candidate's fix, without examining the whole history."""

from __future__ import annotations

import itertools
import re
import string
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pygit2

from pytest_commitarena.mining.history import Candidate, History, has_commit
from pytest_commitarena.mining.same_fix import picked_from
from pytest_commitarena.tasks import git
from pytest_commitarena.util.files import decode_path
from pytest_commitarena.util.text import printable

MAX_DISTANCE = 10_000
"""How many commits older than a candidate another may be, and still be found."""
_BATCH = 1000
_NAMES_AND_SPACES = f"{string.ascii_letters}{string.digits}_ \t".encode() + bytes(range(128, 256))
_RAW_DIFF = re.compile(rb"([0-9a-f]{40})\0|:\d+ \d+ ([0-9a-f]+) ([0-9a-f]+) \w+\0([^\0]*)\0")


@dataclass(frozen=True)
class _FileChange:
    """One commit's change to one file, as the ids of its contents before and after."""

    commit: str
    before: str
    after: str


class PatchIndex:
    """Lists which commits change each file. git writes that list far faster than commits can be examined."""

    def __init__(self, history: History, known: Sequence[str]) -> None:
        """`known` are the commits of existing tasks. They are searched even if they lie outside the range."""
        self._repository, self._unread = history.repository, history.commits()
        self._known = dict.fromkeys(commit for commit in known if has_commit(self._repository, commit))
        self._positions: dict[str, int] = {}
        self._changes: dict[str, list[_FileChange]] = defaultdict(list)
        self._by_origin: dict[str, list[str]] = defaultdict(list)
        """The commits that have a title, or an id, or were picked from that id."""
        self._line_sums: dict[str, int] = {}

    def is_near(self, candidate: Candidate, commit: str) -> bool:
        """Return whether `commit` is an existing task, or lies in the range and within `MAX_DISTANCE`."""
        limit = self._read_beyond(candidate.commit)
        return commit in self._known or self._positions.get(commit, limit + 1) <= limit

    def alike(self, candidate: Candidate) -> list[str]:
        """Return the commits that may be the candidate's fix again, or its revert.

        They have its title, are linked to it by a cherry-pick, or change one of its files alike apart from names.
        Existing tasks come first, then the others from the oldest on. The candidate is among them.
        """
        self._read_beyond(candidate.commit)
        found = {commit for key in _origins(candidate.commit, candidate.message) for commit in self._by_origin[key]}
        for path in {*(path for path, _, _ in candidate.lines), *filter(candidate.split.is_test, candidate.tests)}:
            changes = self._changes[path]
            own = {abs(self._difference(change)) for change in changes if change.commit == candidate.commit}
            found.update(change.commit for change in changes if abs(self._difference(change)) in own)
        found = {commit for commit in found if self.is_near(candidate, commit)}
        older_first = sorted(found - self._known.keys(), key=self._positions.__getitem__, reverse=True)
        return [*(commit for commit in self._known if commit in found), *older_first]

    def _read_beyond(self, commit: str) -> int:
        """Index the history up to `MAX_DISTANCE` commits beyond `commit`, and return that position."""
        if not self._by_origin:
            self._index(list(self._known))
        while len(self._positions) <= (limit := self._positions.get(commit, len(self._positions)) + MAX_DISTANCE):
            if not (batch := list(itertools.islice(self._unread, _BATCH))):
                break
            self._positions.update(zip(batch, itertools.count(len(self._positions))))
            self._index([one for one in batch if one not in self._known])
        return limit

    def _index(self, commits: Sequence[str]) -> None:
        """Add the origins of each of `commits`, and the files that it changes, compared with its first parent."""
        parents = {}
        with self._repository.lock:
            for commit in commits:
                found = self._repository.git[commit].peel(pygit2.Commit)
                parents[commit] = found.parent_ids
                for key in _origins(commit, printable(found.raw_message)):
                    self._by_origin[key].append(commit)
        pairs = "".join(f"{commit} {ids[0]}\n" for commit, ids in parents.items() if ids)
        if not pairs:
            return
        arguments = f"--git-dir={self._repository.git.path}", "diff-tree", "--stdin", "-r", "-z", "--no-renames"
        listing, commit = git.git(self._repository.folder, *arguments, stdin=pairs.encode(), isolated=True), ""
        for header, before, after, path in _RAW_DIFF.findall(listing):
            if header:
                commit = header.decode()
            else:
                self._changes[decode_path(path)].append(_FileChange(commit, before.decode(), after.decode()))

    def _difference(self, change: _FileChange) -> int:
        """Return a number that depends only on the punctuation of the changed lines. A revert has minus that."""
        return self._line_sum(change.after) - self._line_sum(change.before)

    def _line_sum(self, blob: str) -> int:
        """Return the sum of the hashes of a file's lines, without names. It is 0 for a binary file, and for none."""
        if blob not in self._line_sums:
            with self._repository.lock:
                found = self._repository.git.get(blob) if blob.strip("0") else None
                data = found.read_raw() if found is not None else b""
            lines = [] if b"\0" in data[:8000] else data.translate(None, _NAMES_AND_SPACES).splitlines()
            self._line_sums[blob] = sum(map(hash, lines))
        return self._line_sums[blob]


def _origins(commit: str, message: str) -> list[str]:
    """Return what a commit may share with its cherry-picks: its id, its title, and the ids that it was picked from."""
    return [commit, message.strip().partition("\n")[0], *picked_from(message)]
