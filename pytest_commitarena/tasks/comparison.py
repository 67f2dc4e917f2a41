"""Decide whether two tasks with one id are the same task, and name what differs."""

from __future__ import annotations

import json

from pytest_commitarena.tasks.formats import folder_files, older
from pytest_commitarena.tasks.model import SNAPSHOT, Task
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.util import cache, records, trees


def fingerprint(task: Task) -> str:
    """Return a text that identifies the task's content. Results are comparable only where it is equal."""
    return older.exact_fingerprint(older.normalised(task))


def differences(old: Task, new: Task) -> list[str]:
    """Return the files and fields in which the tasks' fingerprints differ. An empty list means the same task."""
    old, new = older.normalised(old), older.normalised(new)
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


def _snapshot_differences(old: Task, new: Task) -> list[str]:
    """Return the paths at which two task folders' snapshots differ, or the folder itself if they cannot be named."""
    before, after = snapshots.find_or_none(old), snapshots.find_or_none(new)
    if before is None or after is None:
        return [f"{SNAPSHOT}/"]
    changed = trees.compare(folder_files.without_junk(before), folder_files.without_junk(after))
    changed = changed or trees.compare(before, after)
    return [f"{SNAPSHOT}/{path}" for path in sorted(changed)] or [f"{SNAPSHOT}/"]
