"""Take a change set out of a workspace, and decide which part of it is scored."""

from __future__ import annotations

import posixpath
from contextlib import suppress
from dataclasses import dataclass, field

from pytest_commitarena.environments.services.migration_guard import DATABASE_ENDINGS
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import SandboxError, TooLarge
from pytest_commitarena.sandbox.client import MAX_LISTED_FILES
from pytest_commitarena.scoring.runner_extras import embedding_runner, sharing_runner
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
    """The change set that was read from a workspace, and the new files that were too large to take."""

    changes: Changes
    passed_over: list[str] = field(default_factory=list)
    """New files that were left behind for their size."""


class Uncollectable(SandboxError):
    """Raised when a workspace's files could not be read twice in a row, though its sandbox still answers."""


def collect(task_env: TaskEnv, workspace: Workspace) -> CollectedChanges:
    """Return how the workspace's files differ from the tree that it was opened with. Git's state plays no part.

    What tools and builds made is left out, and so are new files that would take the change past its size limits. Raises
    `TooLarge` if that is not enough.
    """
    with suppress(SandboxError):
        return _collect(task_env, workspace)
    try:
        return _collect(task_env, workspace)
    except SandboxError as error:
        workspace.sandbox.stop()  # Raises if the sandbox itself is gone.
        raise Uncollectable(str(error)) from None


def _collect(task_env: TaskEnv, workspace: Workspace) -> CollectedChanges:
    """Make one try at what `collect` does."""
    tree, sandbox = workspace.source.tree, workspace.sandbox
    listing = sandbox.compare(workspace.folder, tree, IGNORED_DIRS)
    if not listing.complete:
        raise TooLarge(f"The workspace has more than {MAX_LISTED_FILES:,} new or changed files.")
    marked = {posixpath.dirname(path) for path, _ in listing.changed if posixpath.basename(path) in _IGNORED_DIR_MARKS}
    sizes = {
        path: size
        for path, size in listing.changed
        if not task_env.is_built(path)
        and not (workspace.recipe.migrate and path.endswith(DATABASE_ENDINGS) and path not in task_env.fix)
        and (path in tree or not (path.endswith(ALL.built_endings) or marked.intersection(trees.parents(path))))
    }
    # Scratch files must not spoil a fix: the largest new file goes first, then the most crowded new folder.
    passed_over = [path for path, size in sizes.items() if size > MAX_FILE_BYTES and path not in tree]
    kept = sizes.keys() - set(passed_over)

    def is_within_limits() -> bool:
        return len(kept) <= MAX_FILES and sum(sizes[path] for path in kept) <= MAX_BYTES

    for group in _groups_by_weight({path: sizes[path] for path in kept if path not in tree}, tree):
        if is_within_limits():
            break
        kept -= set(group)
        passed_over.append(group[0] if len(group) == 1 else f"{posixpath.commonpath(group)}/ ({len(group):,} files)")
    if not is_within_limits():
        raise TooLarge(f"The change is larger than {MAX_FILES:,} files or {MAX_BYTES >> 20} MB.")
    changed = sandbox.get(workspace.folder, sorted(kept), MAX_BYTES)
    deleted = (path for path in listing.deleted if not task_env.is_built(path))
    return CollectedChanges({**dict.fromkeys(deleted), **changed}, passed_over)


def drop_protected(task_env: TaskEnv, changes: Changes) -> tuple[dict[str, File | None], list[str]]:
    """Return the part of `changes` that is scored, and the paths whose edits are ignored.

    Ignored are tests, files that configure the test run, and anything that would take their place or their folder's.
    A file that holds tests or their settings among other things gets the task's own back. If those were edited, its
    path is in both results.
    """
    test_folders = {folder for path in task_env.tree if task_env.is_test(path) for folder in trees.parents(path)}
    scored, ignored = {}, []
    for path, file in sorted(changes.items()):
        if task_env.is_built(path):
            continue
        displaces_test = path in test_folders or any(
            above in task_env.tree and _is_protected(task_env, above, None) for above in trees.parents(path)
        )
        sharing = None if task_env.task.split.is_test(path) else sharing_runner(task_env.runner, path)
        if displaces_test or (not sharing and _is_protected(task_env, path, file)):
            ignored.append(path)
            continue
        if sharing and task_env.is_test_config(path, file):
            # In issue mode, the workspace has the settings from before the tests came.
            if task_env.runner.is_test_config(task_env.parent, task_env.task.environment, path, file):
                ignored.append(path)
            file = sharing.with_test_settings_of(path, file or File(b""), task_env.tree.get(path))
            if task_env.is_test_config(path, file):
                continue
        elif file and (runner := embedding_runner(task_env.runner, path)):
            other = runner.other_path(path)
            origin = other if path not in task_env.tree and changes.get(other, file) is None else path
            known = (runner.embedded_tests(tree.get(origin)) for tree in (task_env.tree, task_env.parent.tree))
            if runner.embedded_tests(file) not in known:
                ignored.append(path)
            file = runner.with_tests_of(file, task_env.tree.get(origin))
        if file != task_env.tree.get(path):
            scored[path] = file
    return scored, ignored


def _is_protected(task_env: TaskEnv, path: str, file: File | None) -> bool:
    """Return whether an edit that puts `file` at `path` touches a test or the test run's configuration."""
    return task_env.is_test(path) or task_env.is_test_config(path, file)


def _groups_by_weight(new: dict[str, int], tree: trees.Tree) -> list[list[str]]:
    """Group new files by their outermost new folder, or else by their ending. The largest groups come first."""
    known = {folder for path in tree for folder in trees.parents(path)}
    groups: dict[str, list[str]] = {}
    for path in sorted(new):
        folders = [folder for folder in trees.parents(path) if folder not in known]
        name = folders[-1] if folders else f"{posixpath.dirname(path)}/*{posixpath.splitext(path)[1]}"
        groups.setdefault(name, []).append(path)

    def share_of_limit(paths: list[str]) -> float:
        return max(len(paths) / MAX_FILES, sum(new[path] for path in paths) / MAX_BYTES)

    return sorted(groups.values(), key=share_of_limit, reverse=True)
