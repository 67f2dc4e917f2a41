"""Take a change set out of a workspace, and decide which part of it is scored and which part is code."""

from __future__ import annotations

import dataclasses
import posixpath
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from pytest_commitarena.environments.services.migration_guard import DATABASE_ENDINGS
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import SandboxError, TooLarge
from pytest_commitarena.sandbox.client import MAX_LISTED_FILES
from pytest_commitarena.scoring.ownership import usage_in
from pytest_commitarena.scoring.runner import mixed_file
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import diffs, splits
from pytest_commitarena.tasks.conventions import Conventions, any_of
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Changes, File, Tree

MAX_FILE_BYTES = 8 << 20
MAX_BYTES = 32 << 20
MAX_FILES = 5000
_NOT_CODE = re.compile(
    r"\.(?:md|mdx|markdown|rst|txt|adoc|log|orig|rej|bak|diff|patch|lock)$|^(?:docs?|documentation)/"
    r"|(?:^|/)(?:readme|authors|contributors|thanks|licen[sc]e|notice)$",
    re.IGNORECASE,
)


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
    tree, sandbox, conventions = workspace.source.tree, workspace.sandbox, task_env.conventions
    listing = sandbox.compare(workspace.folder, tree, conventions.ignored_dirs)
    if not listing.complete:
        raise TooLarge(f"The workspace has more than {MAX_LISTED_FILES:,} new or changed files.")
    marks = (*conventions.virtual_environment_marks, "CACHEDIR.TAG")
    tool_folders = {posixpath.dirname(path) for path, _ in listing.changed if posixpath.basename(path) in marks}
    sizes, passed_over = {}, []
    for path, size in listing.changed:
        is_database = workspace.recipe.migrate and path.endswith(DATABASE_ENDINGS) and path not in task_env.fix
        if is_database or task_env.is_built(path):
            continue
        if path in tree:
            sizes[path] = size
        elif path.endswith(conventions.built_endings) or tool_folders.intersection(trees.parents(path)):
            continue
        elif size > MAX_FILE_BYTES:
            passed_over.append(path)
        else:
            sizes[path] = size

    # Scratch files must not spoil a fix, so new files are left behind until the rest is within the limits.
    groups = _new_files_by_weight(sizes, tree)
    while len(sizes) > MAX_FILES or sum(sizes.values()) > MAX_BYTES:
        if not groups:
            raise TooLarge(f"The change is larger than {MAX_FILES:,} files or {MAX_BYTES >> 20} MB.")
        group = groups.pop(0)
        for path in group:
            del sizes[path]
        passed_over.append(group[0] if len(group) == 1 else f"{posixpath.commonpath(group)}/ ({len(group):,} files)")
    changed = sandbox.get(workspace.folder, sorted(sizes), MAX_BYTES)
    deleted = (path for path in listing.deleted if not task_env.is_built(path))
    return CollectedChanges({**dict.fromkeys(deleted), **changed}, passed_over)


def _new_files_by_weight(sizes: dict[str, int], tree: Tree) -> list[list[str]]:
    """Group new files by their outermost new folder, or else by their ending. The largest groups come first."""
    known = trees.folders(tree)
    groups: dict[str, list[str]] = {}
    for path in sorted(sizes.keys() - tree.keys()):
        folders = [folder for folder in trees.parents(path) if folder not in known]
        name = folders[-1] if folders else f"{posixpath.dirname(path)}/*{posixpath.splitext(path)[1]}"
        groups.setdefault(name, []).append(path)

    def share_of_limit(paths: list[str]) -> float:
        return max(len(paths) / MAX_FILES, sum(sizes[path] for path in paths) / MAX_BYTES)

    return sorted(groups.values(), key=share_of_limit, reverse=True)


def outside_of(ours: Collection[str], task_env: TaskEnv, changes: Changes) -> Changes:
    """Return `changes` without the paths that we changed for the model's workspace, unless a fix may need them."""
    return {
        path: file
        for path, file in changes.items()
        if path not in ours or path in task_env.fix or task_env.embeds_tests(path)
    }


def drop_protected(task_env: TaskEnv, changes: Changes) -> tuple[dict[str, File | None], list[str]]:
    """Return the part of `changes` that is scored, and the paths whose edits are ignored.

    Ignored are tests, files that configure the test run, and anything that would take their place or their folder's.
    A file that holds tests or their settings among other things gets the task's own back. If those were edited, its
    path is in both results. A new file that is only named like a test is scored if the change's source uses it.
    """
    test_folders = trees.folders(path for path in task_env.tree if task_env.is_test(path))
    scored, ignored, new_source = {}, [], _new_source(task_env, changes)
    for path, file in sorted(changes.items()):
        if task_env.is_built(path):
            continue
        displaces_test = (
            path in test_folders
            or _shadows_helper(task_env, path)
            or any(above in task_env.tree and _is_protected(task_env, above, None) for above in trees.parents(path))
        )
        mixed = mixed_file(task_env.runner, path)
        settings = mixed if mixed and not mixed.is_source and not task_env.task.split.is_test(path) else None
        if displaces_test or (not settings and path not in new_source and _is_protected(task_env, path, file)):
            ignored.append(path)
            continue
        if settings and task_env.is_test_config(path, file):
            # In issue mode, the workspace has the settings from before the tests came.
            if task_env.runner.is_test_config(task_env.parent, task_env.task.environment, path, file):
                ignored.append(path)
            file = settings.with_tests_of(file or File(b""), task_env.tree.get(path))
            if task_env.is_test_config(path, file):
                continue
        elif file and mixed and mixed.is_source:
            was_moved = path not in task_env.tree and changes.get(mixed.other_path, file) is None
            origin = mixed.other_path if was_moved else path
            known = (mixed.tests_in(tree.get(origin)) for tree in (task_env.tree, task_env.parent.tree))
            if mixed.tests_in(file) not in known:
                ignored.append(path)
            file = mixed.with_tests_of(file, task_env.tree.get(origin))
        if file != task_env.tree.get(path):
            scored[path] = file
    return scored, ignored


def _new_source(task_env: TaskEnv, changes: Changes) -> list[str]:
    """Return the new files that are named like tests, and that the changed program uses while no test imports them."""
    new = [path for path, file in changes.items() if file and path not in task_env.tree and task_env.is_test(path)]
    new = [path for path in new if not task_env.is_test_config(path, changes[path])]
    if not new:
        return []
    task = task_env.task
    tried = {path: file for path, file in changes.items() if path in new or not task_env.is_test(path)}
    source = dataclasses.replace(task_env.source, tree=trees.apply(task_env.tree, tried))
    usage = usage_in(task_env.runner, source, task.split, task.environment)
    # A test's import would mean one of the tests' own files, if the new one were not there.
    return [path for path in new if usage.is_source(path) and not usage.is_imported_by_tests(path)]


def _shadows_helper(task_env: TaskEnv, path: str) -> bool:
    """Return whether `path` is new code that may be imported in place of a helper, as `a/index.ts` for `a.js`."""
    conventions = task_env.conventions
    if path in task_env.tree or path in task_env.fix or not conventions.is_code(path):
        return False
    helpers = (other for other in task_env.task.split.data or () if conventions.is_code(other))
    modules = [splits.module_path(other, conventions) for other in helpers]
    return splits.module_path(path, conventions) in [*modules, *(task_env.task.split.data or ())]


def _is_protected(task_env: TaskEnv, path: str, file: File | None) -> bool:
    return task_env.is_test(path) or task_env.is_test_config(path, file)


def size_of(task_env: TaskEnv, changes: Changes) -> int:
    """Return how many lines of code `changes` add and remove. Blank lines do not count."""
    added, removed = changed_code(task_env, changes)
    return sum(1 for line in [*added, *removed] if line.strip())


def changed_code(task_env: TaskEnv, changes: Changes) -> tuple[list[str], list[str]]:
    """Return the lines that `changes` add to the project's code, and those that they remove.

    Change logs, docs and scratch files do not count. Where the human fix is only such text, its files do.
    """

    def is_code(path: str) -> bool:
        return not (_NOT_CODE.search(path) or splits.is_change_log(path) or task_env.conventions.is_lock_file(path))

    text_fix = () if any(map(is_code, task_env.fix)) else task_env.fix
    code = {path: file for path, file in changes.items() if path in text_fix or is_code(path)}
    used = _without_scratch_files(task_env, code) or code
    lines: dict[str, list[str]] = {"+": [], "-": []}
    for _, sign, text in diffs.changed_lines(task_env.tree, dict(sorted(used.items()))):
        lines[sign].append(text)
    return lines["+"], lines["-"]


def _without_scratch_files(task_env: TaskEnv, code: Changes) -> Changes:
    tree, conventions = task_env.tree, task_env.conventions
    modules = {path: _module_name(path, conventions) for path in code}
    deleted = {modules[path] for path, file in code.items() if file is None}
    found = {}
    for path, file in code.items():
        if path in tree or path in task_env.fix or modules[path] in deleted or _joins_package(task_env, path, file):
            found[path] = file
    used: dict[str, File | None] = {}
    while found:  # A new file is used if a line that was added to a used file names it.
        used |= found
        added = "\n".join(diffs.lines_with("+", tree, found))
        words = {*re.findall(r"\w+", added), *re.findall(r"[\w-]+", added)}
        found = {path: file for path, file in code.items() if path not in used and modules[path] in words}
    return used


def _module_name(path: str, conventions: Conventions) -> str:
    return posixpath.basename(splits.module_path(path, conventions)).partition(".")[0]


def _joins_package(task_env: TaskEnv, path: str, file: File | None) -> bool:
    """Return whether a new file is compiled with the other files of its folder, though none of them names it."""
    folder, ending = posixpath.dirname(path), posixpath.splitext(path)[1]
    if not file or ending not in task_env.conventions.compiled_by_folder_endings:
        return False
    if re.search(rf"\b{any_of(task_env.conventions.main_function_regexes)}".encode(), file.data):
        return False
    return any(other.endswith(ending) and posixpath.dirname(other) == folder for other in task_env.tree)
