"""Keep the names of a fix's tests out of `package.json`, the test command and the variables that a model sees."""

from __future__ import annotations

import dataclasses
import json
import posixpath
from collections.abc import Collection

from pytest_commitarena.environments.base import read_text
from pytest_commitarena.languages.javascript import manifests, siblings
from pytest_commitarena.scoring.hidden_tests import Shown
from pytest_commitarena.tasks.model import Task, to_changes
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File, Tree

_IMPORT_KEYS = ("version", "type", "main", "module", "types", "exports", "imports", "bin")
"""They say how the package is loaded. If the tests came with them, scoring uses those, whatever a model writes."""


def shown(task: Task, parent: Tree) -> Shown:
    """Return the task with the scripts and settings of `parent`, and the dependencies of the fix."""
    tests = to_changes(task.tests)
    with_tests = trees.apply(parent, tests)
    hidden = {posixpath.basename(path) for path in tests if path not in parent and task.split.is_test(path)}
    own = posixpath.join(task.root, manifests.NAME)
    files: dict[str, File | None] = {}
    for path, file in tests.items():
        name = posixpath.basename(path)
        if name in (manifests.NAME, *manifests.LOCKS) and task.split.is_test(path) and path != own:
            files[path] = parent.get(path)  # It belongs to a sample package of the tests.
        elif name == manifests.NAME and file:
            files[path] = _manifest(parent, with_tests, path, hidden - {manifests.NAME})
    return Shown(dataclasses.replace(task.environment, recipe=_recipe(task, parent, with_tests)), files)


def _manifest(parent: Tree, with_tests: Tree, path: str, hidden: Collection[str]) -> File:
    """Return the parent's `package.json` with what the fix's says of dependencies and of loading the package."""
    old, new = (manifests.parse(read_text(tree, path)) for tree in (parent, with_tests))
    taken = [key for key in _IMPORT_KEYS if not any(name in json.dumps(new.get(key)) for name in hidden)]
    taken += manifests.INSTALL_KEYS
    merged = {key: value for key, value in old.items() if key in new or key not in taken}
    merged |= {key: value for key, value in new.items() if key in taken}
    if merged == old and path in parent:
        return parent[path]
    return with_tests[path] if merged == new else File(f"{json.dumps(merged, indent=2)}\n".encode())


def _recipe(task: Task, parent: Tree, with_tests: Tree) -> Recipe:
    """Return the task's recipe with what the parent's test script says, in place of what the fix's says."""
    recipe = task.environment.recipe
    old, new = (manifests.invocation_of(task.runner, tree, task.root) for tree in (parent, with_tests))
    if old == new:
        return recipe
    users = {name: value for name, value in recipe.test_env.items() if new.variables.get(name) != value}
    before = siblings.join(siblings.split(recipe.before)[0], old.before)
    return dataclasses.replace(
        recipe, command=old.program, options=old.options, before=before, test_env=old.variables | users
    )
