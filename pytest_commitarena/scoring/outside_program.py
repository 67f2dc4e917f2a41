"""Find a change whose tests pass for its edits to something other than the program.

No list can name the settings of every tool that a test may call, such as those that accept any snapshot. Nor can names
and imports tell each helper from a library's module. So those edits count, and a run with a part of the change decides.
"""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Collection, Iterable

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.scoring.ownership import usage_in
from pytest_commitarena.scoring.runner import units_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.splits import is_documentation
from pytest_commitarena.tasks.splits.data_files import Finder
from pytest_commitarena.util import trees
from pytest_commitarena.util.files import encode_path
from pytest_commitarena.util.trees import Changes, Tree


def outside_program(task_env: TaskEnv, changes: Changes) -> list[str]:
    """Return the changed settings and data that the task's source does not name, and the code that only tests use.

    The human fix's files, manifests and documentation are never among them.
    """
    task, paths = task_env.task, [path for path in changes if path not in task_env.fix and not is_documentation(path)]
    if not paths:
        return []
    found = set(paths)
    for tree in (task_env.tree, trees.apply(task_env.tree, task_env.fix)):
        finder = _finder(task_env, tree)
        usage = usage_in(task_env.runner, dataclasses.replace(task_env.source, tree=tree), task.split, task.environment)
        unused = [path for path in found if not finder.may_be_used_by_source(path)]
        found = {*unused, *usage.doubtful(found, task_env.fix)}
    return sorted(found)


def edits_in_place_of_a_fix(task_env: TaskEnv, changes: Changes, passed: Collection[str]) -> list[str]:
    """Return the changed files outside the program, if they are why tests `passed`, and the human fix is in code."""
    tests = [test for test in task_env.task.fail_to_pass if test in passed]
    if not (tests and task_env.fix) or task_env.task.kind == "folder":
        return []
    if not (outside := outside_program(task_env, changes)):
        return []
    finder = _finder(task_env, trees.apply(task_env.tree, changes))
    if not any(map(finder.is_program, task_env.fix)):
        return []

    def unmet(paths: Iterable[str], only: list[str] | None, again: bool = False) -> list[str]:
        return task_env.run({path: changes[path] for path in paths}, only, again=again).unmet(tests)

    # The tests must not need a file that not even the changed source names.
    outside = [path for path in outside if not _lists_new_asset(task_env, changes, path, finder)]
    unused = [path for path in outside if not finder.may_be_used_by_source(path)]
    rest, own_files = changes.keys() - unused, units_of(tests)
    only = own_files if unmet([], own_files) else None  # They may fail only after other tests.
    try:
        if unused and unmet(rest, only) and unmet(rest, None, again=True):
            return unused
        # A right fix may need the others, as when it renames what a helper calls. But they must not stand in for it.
        if unused != outside and not (unmet(outside, only) or unmet(outside, only, again=True)):
            return outside if unmet(changes.keys() - outside, None) else []
    except BrokenTask:  # A part of a change need not work, as when a migration lacks a file that has moved.
        pass
    return []


def _lists_new_asset(task_env: TaskEnv, changes: Changes, path: str, finder: Finder) -> bool:
    """Return whether a file that is no code now names a new asset of the program, as a framework's index must."""
    conventions, file = task_env.conventions, changes[path]
    if not file or path not in task_env.tree or conventions.is_code(path):
        return False
    for other, new in changes.items():
        is_asset = new and other not in task_env.tree and not conventions.is_code(other)
        name = encode_path(posixpath.basename(other))
        is_newly_listed = name in file.data and name not in task_env.tree[path].data
        if is_asset and is_newly_listed and finder.may_be_used_by_source(other):
            return True
    return False


def _finder(task_env: TaskEnv, tree: Tree) -> Finder:
    task = task_env.task
    return Finder(tree, task.split, task.environment.recipe, task.root, task_env.conventions)
