"""Apply `tasks/splits/usage.py` to a commit, to a task and to a change.

Who owns a file that the task has is decided on the task's own trees, so no change can free a test by importing it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.scoring.runner import Runner, mixed_file
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.model import Task, TestPaths, to_changes
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.tasks.splits.usage import Usage
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Tree


def usage_in(runner: Runner, source: ProjectTree, split: TestPaths, environment: Environment) -> Usage:
    def is_test_config(path: str) -> bool:
        return runner.is_test_config(source, environment, path, source.tree.get(path))

    stripped = {}
    for path in filter(source.conventions.may_hold_tests, source.tree):
        if (mixed := mixed_file(runner, path)) and mixed.tests_in(source.tree[path]):
            stripped[path] = mixed.with_tests_of(source.tree[path], None)
    without_tests = trees.apply(source.tree, stripped) if stripped else source.tree
    return Usage(source.tree, without_tests, split, is_test_config, source.conventions)


class Owners:
    """Who owns the files of a project before and after a fix. What the program uses at either time is source."""

    def __init__(
        self, runner: Runner, before: ProjectTree, after: Tree, split: TestPaths, environment: Environment
    ) -> None:
        self._split, self._conventions, self._after = split, before.conventions, after
        fixed = dataclasses.replace(before, tree=after)
        self._old, self._new = (usage_in(runner, source, split, environment) for source in (before, fixed))

    def with_source(self, paths: Iterable[str]) -> TestPaths:
        """Return the split, in which those of `paths` that the program uses are no tests, whatever their names."""
        found = [path for path in paths if self._new.is_source(path) or self._old.is_source(path)]
        return dataclasses.replace(self._split, source=sorted({*(self._split.source or ()), *found}))

    def support(self, paths: Iterable[str], fix: Collection[str]) -> list[str]:
        """Return those of `paths` that are there only for the tests, whatever their names.

        There are none if `fix` has no other source. The tests are then about those files, as in a library of mocks.
        """
        found = list(filter(self._is_support, paths))
        source = [path for path in fix if splits.is_source(path, self._conventions)]
        code = list(filter(self._conventions.is_code, source)) or source
        return [] if found and all(map(self._is_support, code)) else found

    def _is_support(self, path: str) -> bool:
        if path not in self._after:
            return self._old.is_support(path)
        return self._new.is_support(path) and not self._old.is_used_by_program(path)


def with_unchanged_files(task: Task, runner: Runner, parent: ProjectTree) -> Task:
    """Return `task` with the owners of the files that its commit leaves alone."""
    changes = to_changes([*task.tests, *task.fix])
    fixed = trees.apply(parent.tree, changes)
    unchanged = [path for path in fixed if path not in changes]
    owners = Owners(runner, parent, fixed, task.split, task.environment)
    split, support = owners.with_source(unchanged), owners.support(unchanged, to_changes(task.fix))
    if support:
        split = dataclasses.replace(split, data=sorted({*(split.data or ()), *support}))
    return dataclasses.replace(task, split=split)
