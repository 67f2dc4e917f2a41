"""Find what a task's tests need of the way in which the human happened to arrange the fix.

A test needs a name if it no longer passes when the fix calls that thing something else. A run shows that, so it also
finds the tests that only share a file or a package with such a test, and cannot be loaded without the name.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Mapping

from pytest_commitarena.scoring.hidden_tests import workspace
from pytest_commitarena.scoring.hidden_tests.terms import NewTerms
from pytest_commitarena.scoring.runner import function_of, mixed_file, unit_of, units_of
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv
from pytest_commitarena.tasks import code, diffs, splits
from pytest_commitarena.tasks.conventions import Conventions, any_text_of
from pytest_commitarena.tasks.model import Structure, Task, to_changes
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File, Tree


def may_have_structure(task: Task, parent: Tree, conventions: Conventions) -> bool:
    """Return whether `find` could find anything. This needs no sandbox."""
    settings = {edit.path: edit.file() for edit in task.tests if not task.split.is_test(edit.path)}
    return bool(_private_names(task, parent, conventions) or _naming_new_paths(settings, task, parent, conventions))


def find(task_env: TaskEnv) -> Structure:
    """Return the task's structure. Its tests are run, once or twice, only if they use a private name of the fix."""
    task, parent, conventions = task_env.task, task_env.parent.tree, task_env.conventions
    settings = {}
    for path, file in workspace.files(task_env.runner, task, parent, conventions).items():
        if file == parent.get(path) and not (task.split.is_test(path) or task_env.embeds_tests(path)):
            settings[path] = task_env.tree.get(path)
    names = _private_names(task, parent, conventions)
    tests = tests_needing(task_env, names)
    return Structure(names if tests else [], tests, _naming_new_paths(settings, task, parent, conventions))


def tests_needing(task_env: TaskEnv, names: Collection[str]) -> list[str]:
    """Return the test functions that pass with the human fix, and not if it has other names in place of `names`.

    A test that fails even with the same renaming in the tests is not returned: one of the names is then a library's.
    """
    if not names:
        return []
    task, pattern = task_env.task, re.compile(rf"\b{any_text_of(names)}\b".encode())

    def renamed(file: File | None) -> File | None:
        return file and File(pattern.sub(rb"\g<0>Other", file.data), file.mode)

    everywhere = {path: renamed(file) for path, file in {**to_changes(task.tests), **task_env.fix}.items()}
    in_fix = {path: everywhere[path] for path in task_env.fix}
    for path, file in in_fix.items():
        if file and task_env.embeds_tests(path) and (mixed := mixed_file(task_env.runner, path)):
            in_fix[path] = mixed.with_tests_of(file, task_env.fix[path])
    only = units_of(task.fail_to_pass)
    listed = [test for test in [*task.fail_to_pass, *task.pass_to_pass] if unit_of(test) in only]
    lost = task_env.run(in_fix, only, max_stops=MAX_STOPS).unmet(listed)
    if not lost:
        return []
    control = task_env.run(everywhere, only, max_stops=MAX_STOPS)
    functions = {function_of(test, task_env.conventions) for test in control.passed}
    return sorted(functions.intersection(function_of(test, task_env.conventions) for test in lost))


def _private_names(task: Task, parent: Tree, conventions: Conventions) -> list[str]:
    """Return the new names that the tests use, and that their language does not offer to other code."""
    terms, private = NewTerms(task, parent, "", conventions), set[str]()
    new = {term.text for term in terms.find() if not terms.is_in_start(term.text)}
    for path, tokens in terms.fix.items():
        own = {token.text for token in tokens if token.text in new and not token.is_string}
        text = code.text_of(to_changes(task.fix)[path]) if own else ""
        private.update(name for name in own if conventions.is_private(name, path, text))
    return sorted(private)


def _naming_new_paths(
    settings: Mapping[str, File | None], task: Task, parent: Tree, conventions: Conventions
) -> list[str]:
    """Return the `settings` whose new lines name a folder or a file of source that only the fix has."""
    old = {*parent, *trees.folders(parent)}
    new = set()
    for edit in task.fix:
        if edit.mode and splits.is_source(edit.path, conventions):
            outermost = min({edit.path, *trees.parents(edit.path)} - old, key=len, default="")
            new.add(posixpath.splitext(posixpath.basename(outermost))[0])
    as_path = re.compile(rf"(?<![\w-]){any_text_of(new - {''})}(?![\w-])")
    found = []
    for path, file in settings.items():
        added, removed = ("\n".join(diffs.lines_with(sign, parent, {path: file})) for sign in "+-")
        if not conventions.is_lock_file(path) and len(as_path.findall(added)) > len(as_path.findall(removed)):
            found.append(path)
    return found
