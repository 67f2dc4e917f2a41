"""Tell whether two commits make one fix, as a fix and its backport do."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from pytest_commitarena.mining.history import Candidate
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.repository import Repository

_NAME = re.compile(r"[^\W\d]\w*")
_PICKED_FROM = re.compile(r"\(cherry picked from commit ([0-9a-f]{40})\)")


def is_same_fix(repository: Repository, one: Candidate, other: Candidate) -> bool:
    """Return whether two candidates make the same fix.

    They do if they have one patch, or if `git cherry-pick -x` says so. Otherwise they must not change two places that
    exist side by side, and must either have one title and author's date, or differ only by renaming, tests included.
    """
    if one.patch == other.patch or _origins(one) & _origins(other):
        return True
    is_picked = (one.title, one.public_date) == (other.title, other.public_date)
    if not (is_picked or _differ_only_in_names(repository, one, other)):
        return False
    return not (_has_second_place(repository, one, other) or _has_second_place(repository, other, one))


def picked_from(message: str) -> list[str]:
    """Return the commits that `git cherry-pick -x` has named in a commit's message."""
    return _PICKED_FROM.findall(message)


def _origins(candidate: Candidate) -> set[str]:
    # A merge has the messages of its whole branch, of which a cherry-pick is only a part.
    return {candidate.commit, *([] if candidate.branch else picked_from(candidate.message))}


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
    """Return the names in the lines that a fix changes, and in their paths."""
    return {name for path, _, text in candidate.lines for name in _NAME.findall(f"{path} {text}")}


def _without(names: Collection[str], lines: Iterable[str]) -> list[str]:
    """Return the lines that are not blank, sorted, with `_` in place of each of `names`."""
    stripped = filter(None, map(str.strip, lines))
    return sorted(_NAME.sub(lambda name: "_" if name[0] in names else name[0], line) for line in stripped)
