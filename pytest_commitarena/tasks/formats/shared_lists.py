"""Store the test ids of a large suite once in a tasks file, and each task's lists as positions among them.

Both directions work on the file's JSON. A `Task` always has whole lists.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_commitarena.errors import InputError, TooLarge
from pytest_commitarena.tasks.formats import unknown_keys
from pytest_commitarena.util import records

KEY = "shared_test_ids"
MAX_WHOLE = 5_000
"""A task with no list longer than this keeps all its lists whole."""
MAX_IDS = 50_000_000
"""The most ids that the references of one file may stand for, together."""
_MAX_SHORT = 50
_LISTS = ("fail_to_pass", "pass_to_pass", "left_out")
_RANGE = re.compile(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*")
_REMEDY = (
    f"Restore the file, or mine again into a new one. `{KEY}` must not be edited, and a task that refers to it cannot "
    "be copied to another file. To drop a test from a task, add its id to `without`."
)


@dataclass(frozen=True)
class Reference:
    """Stands in a task for a list of test ids."""

    positions: str
    """Where the ids are in the shared list, from 0 and in the task's order, as in "0-511,513,515-9000"."""
    crc32: str
    """A checksum of those ids. Without it, an edit to the shared list would silently give a task other tests."""
    without: list[str] = field(default_factory=list)
    """Ids that a person has taken out of the list. Loading moves them to the task's `not_scored`."""


def share(tasks: Sequence[dict[str, Any]]) -> list[str]:
    """Replace the long lists of each task that has a large suite by references, and return the ids they refer to."""
    places = []
    for task in tasks:
        if any(len(task[key]) > MAX_WHOLE for key in _LISTS):
            places += [(task, key) for key in _LISTS if len(task[key]) > _MAX_SHORT]
    shared = sorted(set[str]().union(*(task[key] for task, key in places)))
    position_of = {test: position for position, test in enumerate(shared)}
    for task, key in places:
        task[key] = Reference(_positions(task[key], position_of), _checksum(task[key]))
    return shared


def expand(path: Path, content: dict[str, Any]) -> None:
    """Replace each reference in the JSON of the file at `path` by its whole list, and remove the shared ids.

    Raises `InputError` if one is damaged. Other faults in the tasks are left for the caller to find.
    """
    shared, tasks = content.pop(KEY, None), content.get("tasks")
    if not (isinstance(shared, list) and all(isinstance(test, str) for test in shared)):
        raise InputError(f"{path}, at {KEY}: this must be a list of test ids. {_REMEDY}")
    room = MAX_IDS
    for number, task in enumerate(tasks if isinstance(tasks, list) else []):
        for name, holder, key in _places(task):
            if not isinstance(holder[key], dict):
                continue
            place = f"tasks.{number}.{name}"
            try:
                reference = records.load(Reference, holder[key])
                unknown_keys.check(path, holder[key], reference, f"{place}.")
                ranges = _ranges(reference.positions, len(shared))
                if (room := room - sum(map(len, ranges))) < 0:
                    raise TooLarge(f"{path} lists more than the limit of {MAX_IDS:,} tests in all. Split it.")
                holder[key] = _whole_list(reference, ranges, shared)
                if reference.without and key in ("fail_to_pass", "pass_to_pass"):
                    task["not_scored"] = [*records.load(list[str], task.get("not_scored", [])), *reference.without]
            except ValueError as error:
                raise InputError(f"{path}, at {place}: the reference is damaged ({error}). {_REMEDY}") from None


def _places(task: object) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yield each list of test ids in a task's JSON, as its name, the object that holds it, and its key there."""
    if isinstance(task, dict):
        yield from ((key, task, key) for key in _LISTS if key in task)
        if isinstance(shared_run := task.get("shared_run"), dict) and "not_scored" in shared_run:
            yield "shared_run.not_scored", shared_run, "not_scored"  # Only older files have it.


def _positions(tests: Sequence[str], position_of: Mapping[str, int]) -> str:
    """Return the positions of `tests` as text, with each run of consecutive ones as a range."""
    parts = []
    first, *rest = map(position_of.__getitem__, tests)
    last = first
    for position in (*rest, -1):  # No position follows -1, so it ends the last run.
        if position != last + 1:
            parts.append(f"{first}-{last}" if last > first else str(first))
            first = position
        last = position
    return ",".join(parts)


def _ranges(positions: str, size: int) -> list[range]:
    """Parse the text of `_positions`. Raises `ValueError` unless each range lies in a list of `size` ids."""
    ranges = []
    for part in positions.split(","):
        found = _RANGE.fullmatch(part)
        if not found or not int(found[1]) <= int(found[2] or found[1]) < size:
            raise ValueError(f"{part[:30]!r} is no position or range among the {size:,} shared ids")
        ranges.append(range(int(found[1]), int(found[2] or found[1]) + 1))
    return ranges


def _whole_list(reference: Reference, ranges: Sequence[range], shared: list[str]) -> list[str]:
    """Return the ids that `reference` stands for. Raises `ValueError` if they are not those it was written for."""
    tests: list[str] = []
    for one in ranges:
        tests += shared[one.start : one.stop]
    if _checksum(tests) != reference.crc32:
        raise ValueError("the ids at its `positions` do not match its `crc32`")
    if not reference.without:
        return tests
    dropped = set(reference.without)
    if unknown := dropped.difference(tests):
        raise ValueError(f"`without` names {min(unknown)!r}, which is not in the list")
    return [test for test in tests if test not in dropped]


def _checksum(tests: Sequence[str]) -> str:
    text = "\n".join(tests)
    return f"{zlib.crc32(text.encode(errors='surrogatepass')):08x}"
