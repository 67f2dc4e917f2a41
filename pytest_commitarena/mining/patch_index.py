"""Find the commits that may repeat or revert a candidate's patch, without examining the whole history."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pygit2

from pytest_commitarena.mining.history import Candidate, History, has_commit
from pytest_commitarena.tasks import git
from pytest_commitarena.util.files import decode_path

MAX_DISTANCE = 10_000
"""How many commits older than a candidate another may be, and still be found."""
_BATCH = 1000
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
        self._line_sums: dict[str, int] = {}
        self._has_known = False

    def is_near(self, candidate: Candidate, commit: str) -> bool:
        """Return whether `commit` is an existing task, or lies in the range and within `MAX_DISTANCE`."""
        limit = self._read_beyond(candidate.commit)
        return commit in self._known or self._positions.get(commit, limit + 1) <= limit

    def alike(self, candidate: Candidate) -> list[str]:
        """Return the commits that change one of the candidate's files by the same lines, or by their reverse.

        Existing tasks come first, then the others from the oldest on. The candidate is among them.
        """
        self._read_beyond(candidate.commit)
        changes = min((self._changes[path] for path, _, _ in candidate.lines), key=len)
        own = {abs(self._difference(change)) for change in changes if change.commit == candidate.commit}
        found = {
            change.commit
            for change in changes
            if self.is_near(candidate, change.commit) and abs(self._difference(change)) in own
        }
        older_first = sorted(found - self._known.keys(), key=self._positions.__getitem__, reverse=True)
        return [*(commit for commit in self._known if commit in found), *older_first]

    def _read_beyond(self, commit: str) -> int:
        """Index the history up to `MAX_DISTANCE` commits beyond `commit`, and return that position."""
        if not self._has_known:
            self._has_known = True
            self._index(list(self._known))
        while len(self._positions) <= (limit := self._positions.get(commit, len(self._positions)) + MAX_DISTANCE):
            if not (batch := list(itertools.islice(self._unread, _BATCH))):
                break
            self._positions.update(zip(batch, itertools.count(len(self._positions))))
            self._index([one for one in batch if one not in self._known])
        return limit

    def _index(self, commits: Sequence[str]) -> None:
        """Add the files that each of `commits` changes, compared with its first parent."""
        with self._repository.lock:
            parents = {one: self._repository.git[one].peel(pygit2.Commit).parent_ids for one in commits}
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
        """Return a number that depends only on the lines which a change adds and removes. Its revert has minus that."""
        return self._line_sum(change.after) - self._line_sum(change.before)

    def _line_sum(self, blob: str) -> int:
        """Return the sum of the hashes of a file's lines. It is 0 for a binary file, and for none."""
        if blob not in self._line_sums:
            with self._repository.lock:
                found = self._repository.git.get(blob) if blob.strip("0") else None
                data = found.read_raw() if found is not None else b""
            self._line_sums[blob] = 0 if b"\0" in data[:8000] else sum(hash(b"." + one) for one in data.splitlines())
        return self._line_sums[blob]
