"""Take a change set out of a workspace, and decide which part of it is scored."""

from __future__ import annotations

import posixpath
from contextlib import suppress
from dataclasses import dataclass, field

from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import SandboxError, TooLarge
from pytest_commitarena.sandbox.client import MAX_LISTED_FILES
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.conventions import ALL, IGNORED_DIRS
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Changes, File

MAX_FILE_BYTES = 8 << 20
MAX_BYTES = 32 << 20
MAX_FILES = 5000
_IGNORED_DIR_MARKS = (*ALL.virtual_environment_marks, "CACHEDIR.TAG")


@dataclass(frozen=True)
class CollectedChanges:
    changes: Changes
    passed_over: list[str] = field(default_factory=list)
    """New files that were left behind for their size."""


class Uncollectable(SandboxError):
    """The sandbox still answers, and twice its files could not be read."""


def collect(task_env: TaskEnv, workspace: Workspace) -> CollectedChanges:
    """What differs from the tree that the workspace was opened with. Git's state plays no part."""
    with suppress(SandboxError):
        return _collect(task_env, workspace)
    try:
        return _collect(task_env, workspace)
    except SandboxError as error:
        workspace.sandbox.stop()  # Raises if the sandbox itself is gone.
        raise Uncollectable(str(error)) from None


def _collect(task_env: TaskEnv, workspace: Workspace) -> CollectedChanges:
    tree, sandbox = workspace.source.tree, workspace.sandbox
    listing = sandbox.compare(workspace.folder, tree, IGNORED_DIRS)
    if not listing.complete:
        raise TooLarge(f"The workspace has more than {MAX_LISTED_FILES:,} new or changed files.")
    marked = {posixpath.dirname(path) for path, _ in listing.changed if posixpath.basename(path) in _IGNORED_DIR_MARKS}
    sizes = {
        path: size
        for path, size in listing.changed
        if not task_env.is_built(path)
        and (path in tree or not (path.endswith(ALL.built_endings) or marked.intersection(trees.parents(path))))
    }
    # Scratch files must not spoil a fix: the largest new file goes first, then the most crowded new folder.
    passed_over = [path for path, size in sizes.items() if size > MAX_FILE_BYTES and path not in tree]
    kept = sizes.keys() - set(passed_over)
    for clutter in _clutter({path: sizes[path] for path in kept if path not in tree}, tree):
        if len(kept) <= MAX_FILES and sum(sizes[path] for path in kept) <= MAX_BYTES:
            break
        kept -= set(clutter)
        passed_over += (
            clutter[:1] if len(clutter) == 1 else [f"{posixpath.commonpath(clutter)}/ ({len(clutter):,} files)"]
        )
    if len(kept) > MAX_FILES or sum(sizes[path] for path in kept) > MAX_BYTES:
        raise TooLarge(f"The change is larger than {MAX_FILES:,} files or {MAX_BYTES >> 20} MB.")
    changed = sandbox.get(workspace.folder, sorted(kept), MAX_BYTES)
    deleted = (path for path in listing.deleted if not task_env.is_built(path))
    return CollectedChanges({**dict.fromkeys(deleted), **changed}, passed_over)


def drop_protected(task_env: TaskEnv, changes: Changes) -> tuple[dict[str, File | None], list[str]]:
    """The part that is scored, and the paths that are ignored: tests, and files that steer the run."""
    guarded = {folder for path in task_env.tree if task_env.is_test(path) for folder in trees.parents(path)}
    scored, ignored = {}, []
    for path, file in sorted(changes.items()):
        if task_env.is_built(path):
            continue
        displaces = path in guarded or any(
            above in task_env.tree and _is_protected(task_env, above, None) for above in trees.parents(path)
        )
        if displaces or _is_protected(task_env, path, file):
            ignored.append(path)
        elif file != task_env.tree.get(path):
            scored[path] = file
    return scored, ignored


def _is_protected(task_env: TaskEnv, path: str, file: File | None) -> bool:
    return task_env.is_test(path) or task_env.is_test_config(path, file)


def _clutter(new: dict[str, int], tree: trees.Tree) -> list[list[str]]:
    """New files, grouped by their outermost new folder, or else by their ending. The heaviest come first."""
    known = {folder for path in tree for folder in trees.parents(path)}
    groups: dict[str, list[str]] = {}
    for path in sorted(new):
        folders = [folder for folder in trees.parents(path) if folder not in known]
        groups.setdefault(
            folders[-1] if folders else f"{posixpath.dirname(path)}/*{posixpath.splitext(path)[1]}", []
        ).append(path)
    return sorted(
        groups.values(), key=lambda paths: -max(len(paths) / MAX_FILES, sum(map(new.__getitem__, paths)) / MAX_BYTES)
    )
