"""Find the commits that merge, repeat or revert another's fix, so that one fix gives one task."""

from __future__ import annotations

import datetime
import functools
import itertools
import re
import string
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

import pygit2

from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.history import History, has_commit
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.repos import git
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.util.files import decode_path
from pytest_commitarena.util.text import printable

MAX_DISTANCE = 10_000
"""How many commits older than a candidate another may be, and still be found."""
_BATCH = 1000
_NAMES_AND_SPACES = f"{string.ascii_letters}{string.digits}_ \t".encode() + bytes(range(128, 256))
_RAW_DIFF = re.compile(rb"([0-9a-f]{40})\0|:\d+ \d+ ([0-9a-f]+) ([0-9a-f]+) \w+\0([^\0]*)\0")
_NAME = re.compile(r"[^\W\d]\w*")
_PICKED_FROM = re.compile(r"\(cherry picked from commit ([0-9a-f]{40})\)")


class Duplicates:
    """Compares the candidates of one history with each other, and with the `known` commits of existing tasks."""

    def __init__(self, reader: CommitReader, known: Sequence[str]) -> None:
        self._reader, self._index = reader, _SimilarCommits(reader.history, known)
        self._found: dict[str, tuple[list[Candidate], list[Candidate]]] = {}
        self._known = set(known)
        self._requests: dict[str, str] = {}
        """For each commit inside a pull request that is a candidate or a task, its merge."""
        for merge in known:
            self._requests |= dict.fromkeys(list(reader.history.commit_messages(merge))[1:], merge)

    def note(self, candidate: Candidate) -> None:
        """Take note of a candidate, before any older commit is judged."""
        if candidate.is_request:
            self._requests = dict.fromkeys(candidate.branch, candidate.commit) | self._requests

    def ruling_out(self, candidate: Candidate) -> Iterator[tuple[Reason, str]]:
        """Yield each other commit that, if it is a task, rules this candidate out, with the reason."""
        if candidate.commit in self._requests:
            yield Reason.IN_REQUEST, self._requests[candidate.commit]
        for commit in candidate.branch:
            if commit in self._known or (not candidate.is_request and self._index.is_near(candidate, commit)):
                yield Reason.IN_BRANCH, commit
        same, reverted = self._same_and_reverted(candidate)
        commits = [other.commit for other in same]
        if candidate.commit in commits:
            for commit in commits[: commits.index(candidate.commit)]:
                yield Reason.REPEAT, commit
        for other in reverted:
            yield Reason.REVERT, other.commit
        for commit in re.findall(r"This reverts commit ([0-9a-f]{40})", candidate.message):
            if not candidate.branch and self._index.is_near(candidate, commit):
                yield Reason.REVERT, commit

    def first_public(self, candidate: Candidate) -> datetime.datetime:
        """Return the earliest time at which any commit with the candidate's fix may have been public."""
        same, _ = self._same_and_reverted(candidate)
        return min(other.public_date for other in (candidate, *same))

    def _same_and_reverted(self, candidate: Candidate) -> tuple[list[Candidate], list[Candidate]]:
        if candidate.commit not in self._found:
            similar = []
            for commit in self._index.find(candidate):
                if commit in candidate.branch:  # `ruling_out` has its own rule for these.
                    continue
                with suppress(KeyError):  # A known task may come from a history of which this clone lacks a part.
                    if isinstance(found := self._reader.examine(commit), Candidate):
                        similar.append(found)
            repository = self._reader.history.repository
            same = [other for other in similar if _is_same_fix(repository, candidate, other)]
            self._found[candidate.commit] = same, [other for other in similar if _reverts(candidate, other)]
        return self._found[candidate.commit]


def _reverts(one: Candidate, other: Candidate) -> bool:
    if other.commit == one.commit or other.date > one.date:
        return False
    reverse = [(path, "+" if sign == "-" else "-", text) for path, sign, text in one.lines]
    return sorted(reverse) == sorted(other.lines)


def _is_same_fix(repository: Repository, one: Candidate, other: Candidate) -> bool:
    """Return whether two candidates make the same fix.

    They do if they have one patch, or if `git cherry-pick -x` says so. Otherwise they must not change two places that
    exist side by side, and must either have one title and author's date, or differ only by renaming, tests included.
    """
    if sorted(one.lines) == sorted(other.lines) or _origins(one) & _origins(other):
        return True
    is_picked = (one.title, one.public_date) == (other.title, other.public_date)
    if not (is_picked or _differ_only_in_names(repository, one, other)):
        return False
    return not (_has_second_place(repository, one, other) or _has_second_place(repository, other, one))


def _origins(candidate: Candidate) -> set[str]:
    # A merge has the messages of its whole branch, of which a cherry-pick is only a part.
    return {candidate.commit, *([] if candidate.branch else _PICKED_FROM.findall(candidate.message))}


def _differ_only_in_names(repository: Repository, one: Candidate, other: Candidate) -> bool:
    """Return whether both change the same lines and add the same tests, but for names that only one fix has."""
    renamed = _names(one) ^ _names(other)
    own_fix, other_fix = (
        _without(renamed, [sign + text.strip() for _, sign, text in side.lines]) for side in (one, other)
    )
    if own_fix != other_fix:
        return False
    own_tests, other_tests = (
        _without(renamed, diffs.lines_with("+", repository.view(side.tree), side.tests)) for side in (one, other)
    )
    return bool(own_tests) and own_tests == other_tests


def _has_second_place(repository: Repository, own: Candidate, other: Candidate) -> bool:
    """Return whether the tree that `own` fixes also has the file or lines that only `other` changes, fixed or not."""
    tree = repository.view(own.tree)
    own_paths, other_paths = ({path for path, _, _ in side.lines} for side in (own, other))
    if own_paths - other_paths and any(path in tree for path in other_paths - own_paths):
        return True
    present = {
        (path, text)
        for path in other_paths
        if path in tree
        for text in tree[path].data.decode(errors="replace").splitlines()
    }
    only_other = set(other.lines) - set(own.lines)
    removed, added = ({(path, text) for path, sign, text in only_other if sign == wanted} for wanted in "-+")
    return any(lines and lines <= present for lines in (removed, added))


def _names(candidate: Candidate) -> set[str]:
    return {name for path, _, text in candidate.lines for name in _NAME.findall(f"{path} {text}")}


def _without(names: Collection[str], lines: Iterable[str]) -> list[str]:
    """Return the lines that are not blank, sorted, with `_` in place of each of `names`."""
    stripped = filter(None, map(str.strip, lines))
    return sorted(_NAME.sub(lambda name: "_" if name[0] in names else name[0], line) for line in stripped)


class _SimilarCommits:
    """Finds the few commits that are worth comparing with a candidate, without examining the whole history.

    `git patch-id` cannot do this. It needs the text of every diff, which takes about ten times as long as the list of
    changed files, and it misses a backport in which a file or a variable has another name.
    """

    def __init__(self, history: History, known: Sequence[str]) -> None:
        """`known` commits are searched even if they lie outside the range."""
        self._repository, self._unread = history.repository, history.commits()
        self._known = dict.fromkeys(commit for commit in known if has_commit(self._repository, commit))
        self._positions: dict[str, int] = {}
        self._by_origin: dict[str, list[str]] = defaultdict(list)
        self._blobs: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
        """For each path and each commit that changes it, the ids of its contents before and after."""
        self._line_sum = functools.cache(self._sum_lines)

    def is_near(self, candidate: Candidate, commit: str) -> bool:
        """Return whether `commit` is an existing task, or lies in the range and within `MAX_DISTANCE`."""
        limit = self._read_beyond(candidate.commit)
        return commit in self._known or self._positions.get(commit, limit + 1) <= limit

    def find(self, candidate: Candidate) -> list[str]:
        """Return the commits that have the candidate's title, share a cherry-pick, or change one of its files alike.

        Existing tasks come first, then the others from the oldest on. The candidate is among them.
        """
        self._read_beyond(candidate.commit)
        found = {commit for key in _marks(candidate.commit, candidate.message) for commit in self._by_origin[key]}
        for path in {*(path for path, _, _ in candidate.lines), *filter(candidate.split.is_test, candidate.tests)}:
            changes = self._blobs[path]
            if candidate.commit in changes:
                own = self._shape(*changes[candidate.commit])
                found.update(commit for commit, blobs in changes.items() if self._shape(*blobs) == own)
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
        parents = {}
        with self._repository.lock:
            for commit in commits:
                found = self._repository.git[commit].peel(pygit2.Commit)
                parents[commit] = found.parent_ids
                for key in _marks(commit, printable(found.raw_message)):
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
                self._blobs[decode_path(path)][commit] = before.decode(), after.decode()

    def _shape(self, before: str, after: str) -> int:
        """Return a number that depends only on the punctuation of the changed lines. A revert has the same."""
        return abs(self._line_sum(after) - self._line_sum(before))

    def _sum_lines(self, blob: str) -> int:
        with self._repository.lock:
            found = self._repository.git.get(blob) if blob.strip("0") else None
            data = found.read_raw() if found is not None else b""
        if b"\0" in data[:8000]:
            return 0
        return sum(map(hash, data.translate(None, _NAMES_AND_SPACES).splitlines()))


def _marks(commit: str, message: str) -> list[str]:
    """Return what a commit may share with its cherry-picks: its id, its title, and the ids that it was picked from."""
    return [commit, message.strip().partition("\n")[0], *_PICKED_FROM.findall(message)]
