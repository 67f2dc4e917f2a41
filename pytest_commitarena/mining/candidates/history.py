"""List a repository's commits, within the range that the settings choose."""

from __future__ import annotations

import datetime
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pygit2
from pygit2.enums import DescribeStrategy, SortMode

from pytest_commitarena.errors import InputError
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import Tree

LONGEST_BRANCH = 100
_SQUASHED_REQUEST = re.compile(rb"\([#!]\d+\)\s*$")
_CATCHING_UP = re.compile(
    rb"Merge (?:branch '[^']+' of |remote-tracking branch |tag "
    rb"|(?:branch )?'?(?:main|master|trunk|dev|develop|stable|release\S*|v?\d+\.[\w.-]*)'?(?: into |\s*$))",
    re.MULTILINE,
)


class History:
    """The commits that `rev`, `since`, `until` and `scan` choose. Any thread may use it."""

    def __init__(self, repository: Repository, settings: Settings) -> None:
        """Raises `InputError` for a partial clone, or if `rev` names no commit."""
        self.repository, self.settings, self._git = repository, settings, repository.git
        if any(entry.name.endswith((".promisor", ".partialclone")) for entry in self._git.config):
            raise InputError(
                f"{repository.location} is a partial clone, which lacks the contents of old files. Mine its URL "
                "instead, or clone it without `--filter` (in GitHub Actions: `fetch-depth: 0` and no `filter`)."
            )
        self._head = self._resolve(settings.rev)

    @property
    def is_shallow(self) -> bool:
        return self._git.is_shallow

    @functools.cached_property
    def tip(self) -> Tree:
        """The tree of the commit that `rev` names."""
        with self.repository.lock:
            return self.repository.view(str(self._git[self._head].peel(pygit2.Commit).tree_id))

    def commits(self) -> Iterator[str]:
        """Yield the ids of the commits to examine, newest first, within `rev`, `since`, `until` and `scan`.

        The history is read only as far as they are asked for.
        """
        return itertools.islice(self._commits_in_range(), self.settings.scan)

    def is_cut_by_scan(self) -> bool:
        """Return whether `scan` keeps out a commit that is otherwise in the range."""
        scan = self.settings.scan
        return scan is not None and any(itertools.islice(self._commits_in_range(), scan, scan + 1))

    def _commits_in_range(self) -> Iterator[str]:
        settings, too_old = self.settings, 0
        with self.repository.lock:
            walker = self._git.walk(self._head, SortMode.NONE)
        while too_old <= 100:  # Clocks are sometimes wrong, but not for long.
            with self.repository.lock:
                if (commit := next(walker, None)) is None:
                    return
                name, day = str(commit.id), utc(commit.commit_time).date()
            if settings.since and day < settings.since:
                too_old += 1
            elif not (settings.until and day > settings.until):
                yield name

    def _resolve(self, revision: str) -> pygit2.Oid:
        for name in (revision, f"origin/{revision}"):
            with suppress(KeyError, ValueError, pygit2.GitError):
                return self._git.revparse_single(name).peel(pygit2.Commit).id
        if self._git.head_is_unborn and revision == "HEAD":
            raise InputError(f"{self.repository.location} has no commits yet, so there is nothing to mine.")
        remedy = "run `git fetch --unshallow`" if self.is_shallow else "fetch it first"
        raise InputError(
            f"{self.repository.location} has no branch, tag or commit `{revision}`. Check `rev`, or {remedy}."
        )

    def last_tag(self, commit: str) -> str | None:
        """Return the nearest tag at or before `commit` that has a digit in its name, or None."""
        with self.repository.lock, suppress(KeyError, pygit2.GitError):
            tag = self._git.describe(
                commit, describe_strategy=DescribeStrategy.TAGS, pattern="*[0-9]*", abbreviated_size=0
            )
            return None if tag.startswith("-") else tag
        return None

    def commit_messages(self, name: str) -> dict[str, str]:
        """Return the messages of a commit and of the branch that it merges, by commit id.

        The result is empty if the clone lacks the commit.
        """
        with self.repository.lock, suppress(KeyError):
            commit = self._git[name].peel(pygit2.Commit)
            return {str(one.id): printable(one.raw_message) for one in (commit, *self.merged_commits(commit))}
        return {}

    def merged_commits(self, commit: pygit2.Commit) -> list[pygit2.Commit]:
        """Return the commits that a merge brings in, up to one more than `LONGEST_BRANCH`. Hold the lock for this."""
        if len(commit.parents) < 2:
            return []
        walker = self._git.walk(commit.parent_ids[1], SortMode.NONE)
        walker.hide(commit.parent_ids[0])
        return list(itertools.islice(walker, LONGEST_BRANCH + 1))


def joins_separate_work(merge: pygit2.Commit, branch: Sequence[pygit2.Commit]) -> bool:
    """Return whether a merge is a `git pull`, or that of a lasting branch or of one that holds pull requests."""
    ids = {one.id for one in branch}
    has_merged_requests = any(not ids.isdisjoint(one.parent_ids[1:]) and not _catches_up(one) for one in branch)
    squashed = [one for one in branch if _SQUASHED_REQUEST.search(one.raw_message.partition(b"\n")[0])]
    return _catches_up(merge) or has_merged_requests or len(squashed) > 1


def _catches_up(merge: pygit2.Commit) -> bool:
    return bool(_CATCHING_UP.match(merge.raw_message))


def has_commit(repository: Repository, commit: str | None) -> bool:
    with repository.lock:
        return bool(commit and re.fullmatch("[0-9a-f]{40}", commit) and commit in repository.git)


def utc(seconds: int) -> datetime.datetime:
    """Convert a git timestamp to a UTC datetime, clamped to a valid range."""
    return datetime.datetime.fromtimestamp(min(max(seconds, 0), 1 << 34), datetime.UTC)
