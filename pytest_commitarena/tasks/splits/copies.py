"""Find a copy of the human fix among the tests, as when a commit refreshes the source that a test page loads."""

from __future__ import annotations

import posixpath
import re

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task, to_changes
from pytest_commitarena.tasks.splits import mentions
from pytest_commitarena.util.text import some
from pytest_commitarena.util.trees import Changes, File, Tree

_TOKEN = re.compile(r"\w+|[^\w\s;]")
_Phrases = set[tuple[str, ...]]


def require_none(task: Task, parent: Tree, conventions: Conventions) -> None:
    """Raise `BrokenTask` if the task's tests hold a copy of its fix."""
    tests = to_changes(task.tests)
    if task.kind == "folder":  # Its snapshot has the new tests already.
        tests = {path: file for path, file in parent.items() if task.split.is_test(path)} | tests
        parent = {path: file for path, file in parent.items() if path not in tests}
    if found := find(parent, tests, to_changes(task.fix), conventions):
        raise BrokenTask(f"The fix of {task.id} can be read among its tests, in {some(found)}. Remove the task.")


def find(parent: Tree, tests: Changes, fix: Changes, conventions: Conventions) -> list[str]:
    """Return the files of `tests` that the commit turns into a copy of a fixed file.

    A copy has most of that file and gains most of what the fix adds to it, in any layout. A quoted line is no copy,
    and a copy with other names is missed.
    """
    before = splits.before_fix(parent, tests, fix)
    others = {path: file for path, file in tests.items() if file and path not in fix}
    found = set()
    for source, fixed in fix.items():
        if not (fixed and splits.is_source(source, conventions)):
            continue
        is_code = conventions.is_code(source) and b"\n" in fixed.data.strip()
        whole = _phrases(source, fixed, conventions)
        added = whole - _phrases(source, before.get(source), conventions)
        words = {phrase[0].encode() for phrase in whole}
        for path, file in others.items():
            if not (added and (is_code or posixpath.basename(path) == posixpath.basename(source))):
                continue
            if sum(word in file.data for word in words) <= len(words) / 2:  # This spares most files the slow part.
                continue
            phrases = _phrases(path, file, conventions)
            gained = phrases - _phrases(path, parent.get(path), conventions)
            if _has_most(gained, added) and _has_most(phrases, whole - added or whole):
                found.add(path)
    return sorted(found)


def _has_most(phrases: _Phrases, wanted: _Phrases) -> bool:
    return len(phrases & wanted) > len(wanted) * 2 / 3


def _phrases(path: str, file: File | None, conventions: Conventions) -> _Phrases:
    """Return each run of four tokens in a file, without its comments and layout. A binary file has none."""
    if file is None or b"\0" in file.data:
        return set()
    text = mentions.without_comments(path, file.data.decode(errors="replace"), conventions)
    tokens = _TOKEN.findall(text.replace("'", '"'))
    return set(zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False))
