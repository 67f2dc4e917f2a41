"""Index `results.jsonl` for a resume: which attempts are finished, and what their changes cost."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.util.journal import Journal


@dataclass
class ResultsIndex:
    """What a resume looks up about each attempt, without reading the results again."""

    finished: dict[Attempt, int] = field(default_factory=dict)
    """For each attempt whose last line is finished, the offset of that line."""
    change_costs: dict[Attempt, float] = field(default_factory=dict)
    """For each attempt, the whole cost on its last line that has a change."""

    def add(self, offset: int, result: Result) -> None:
        """Take in the line at `offset`, which replaces any earlier line of its attempt."""
        if result.is_finished:
            self.finished[result.key] = offset
        else:
            self.finished.pop(result.key, None)
        if result.changes_file:
            self.change_costs[result.key] = result.price_usd


class _FileVersion(NamedTuple):
    """Tells one state of a file from another, without reading it."""

    inode: int
    size: int
    modified_ns: int
    ends_with_newline: bool


def read_index(path: Path, *, repair: bool) -> ResultsIndex:
    """Return the index of a results file as it is now. `repair` also cuts off a torn last line.

    A resume asks several times before it starts. The file is parsed again only if it has changed meanwhile.
    """
    version = _version(path)
    if version is None:
        return ResultsIndex()
    if repair and not version.ends_with_newline:
        return _parse(path, repair=True)
    shared = _parse_once(path, version)
    return ResultsIndex(dict(shared.finished), dict(shared.change_costs))


def _version(path: Path) -> _FileVersion | None:
    """Return the file's present version, or None if it is missing or empty."""
    if not path.exists():
        return None
    with path.open("rb") as file:  # On a network file system, only opening a file makes its status current.
        status = os.fstat(file.fileno())
        if not status.st_size:
            return None
        file.seek(status.st_size - 1)
        return _FileVersion(status.st_ino, status.st_size, status.st_mtime_ns, file.read(1) == b"\n")


@functools.lru_cache(maxsize=1)
def _parse_once(path: Path, version: _FileVersion) -> ResultsIndex:
    """Return the file's index, from the cache if `version` is the one that was parsed last."""
    return _parse(path, repair=False)


def _parse(path: Path, *, repair: bool) -> ResultsIndex:
    """Read every line of a results file into a new index."""
    index = ResultsIndex()
    for offset, result in Journal(path, Result).read(repair=repair):
        index.add(offset, result)
    return index
