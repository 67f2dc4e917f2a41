"""Decide whether two tasks with one id are the same task, and name what differs."""

from __future__ import annotations

import dataclasses
import json

from pytest_commitarena.tasks import cleanup, legacy, snapshots
from pytest_commitarena.tasks.model import SNAPSHOT, Task, to_changes, to_edits
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util import cache, records, trees
from pytest_commitarena.util.trees import Tree


def fingerprint(task: Task) -> str:
    """Return a text that identifies the task's content. Results are comparable only where it is equal."""
    return exact_fingerprint(_normalised(task))


def exact_fingerprint(task: Task) -> str:
    """Return the fingerprint as the first release made it, with any junk files and CRLF in the check."""
    return json.dumps(
        [task.tree, task.prompt, task.fail_to_pass, task.pass_to_pass, records.dumps([task.tests, task.check])]
    )


def differences(old: Task, new: Task) -> list[str]:
    """Return the files and fields in which the tasks' fingerprints differ. An empty list means the same task."""
    old, new = _normalised(old), _normalised(new)
    found = []
    if old.prompt != new.prompt:
        found.append("task.md" if new.kind == "folder" else "`prompt`")
    if old.tree != new.tree:
        found += _snapshot_differences(old, new) if old.kind == new.kind == "folder" else ["`tree`"]
    found += [f"`{name}`" for name in ("fail_to_pass", "pass_to_pass") if getattr(old, name) != getattr(new, name)]
    for name in ("tests", "check"):
        before, after = getattr(old, name), getattr(new, name)
        if before != after:
            found += sorted({edit.path for edit in set(before) ^ set(after)}) or [f"`{name}`"]
    return found


def environment_hash(environment: Environment) -> str:
    """Return a hash of an environment's pins and recipe. Empty fields are left out, so a new one changes no hash."""
    return cache.digest(_defining_parts(environment))[:12]


def environment_differences(old: Environment, new: Environment) -> list[str]:
    """Return the fields in which two environments differ, such as `pins` and `setup`."""
    before, after = _defining_parts(old), _defining_parts(new)
    return [f"`{name}`" for name in sorted(before.keys() | after.keys()) if before.get(name) != after.get(name)]


def _defining_parts(environment: Environment) -> dict[str, object]:
    """Return the pins and the non-empty recipe fields that determine what an environment holds."""
    parts = json.loads(records.dumps(environment.recipe)) | {"pins": sorted(environment.pins)}
    return {name: value for name, value in parts.items() if value and name != "sources"}


def as_stored(task: Task, stored: Task) -> Task:
    """Return `task` with the tree of `stored`, if junk files are all that sets the two trees apart.

    The first release kept such files in a snapshot, so they are part of the hash that its run folders hold.
    """
    if task.tree == stored.tree or not task.kind == stored.kind == "folder":
        return task
    old = snapshots.find_or_none(dataclasses.replace(stored, folder=task.folder))
    if old is None or cleanup.without_junk(old) != snapshots.find_or_none(task):
        return task
    snapshots.store(stored, old)
    return dataclasses.replace(task, tree=stored.tree)


def scripts_with_crlf(task: Task) -> list[str]:
    """Return the scripts beside `test.sh` that are stored with CRLF, as only the first release left them."""
    check = _check_files(task)
    return sorted(trees.compare(check, cleanup.with_unix_scripts(check)))


def _normalised(task: Task) -> Task:
    """Return the task as this release would read its source, for comparing it with one that was stored earlier.

    A task folder's `tests` are dropped, as they follow from its snapshot.
    """
    if task.kind != "folder":
        return dataclasses.replace(task, prompt=legacy.convert_prompt(task.prompt))
    check = cleanup.with_unix_scripts(cleanup.without_junk(_check_files(task)))
    return dataclasses.replace(task, check=to_edits(check), tests=[])


def _check_files(task: Task) -> Tree:
    """Return a task folder's `test.sh` and the files beside it, as a tree."""
    return {path: file for path, file in to_changes(task.check).items() if file}


def _snapshot_differences(old: Task, new: Task) -> list[str]:
    """Return the paths at which two task folders' snapshots differ, or the folder itself if they cannot be named."""
    before, after = snapshots.find_or_none(old), snapshots.find_or_none(new)
    if before is None or after is None:
        return [f"{SNAPSHOT}/"]
    changed = trees.compare(cleanup.without_junk(before), cleanup.without_junk(after)) or trees.compare(before, after)
    return [f"{SNAPSHOT}/{path}" for path in sorted(changed)] or [f"{SNAPSHOT}/"]
