"""Choose the files that a model gets when the new tests are hidden."""

from __future__ import annotations

import difflib
import posixpath
import re

from pytest_commitarena.scoring.runner import Runner, function_of, optional_method
from pytest_commitarena.tasks import code, splits
from pytest_commitarena.tasks.conventions import Conventions, any_of, any_text_of
from pytest_commitarena.tasks.model import Task, TestPaths, to_changes
from pytest_commitarena.util.trees import File, Tree


def files(runner: Runner, task: Task, parent: Tree, conventions: Conventions) -> dict[str, File | None]:
    """Return the changes that take the fix's tests out of the tree that is scored.

    The environment was built from the fix's manifests, so those stay, without any line that names a new test.
    """
    is_kept = re.compile(rf"(?:^|/)(?:{any_of(conventions.dependency_file_regexes)}|[^/]*[-.]lock(?:\.json|\.yaml)?)$")
    hidden = re.compile(rf"(?<!\w){any_text_of(_new_test_names(task, parent, conventions))}(?!\w)".encode())
    found = {}
    for path, file in to_changes(task.tests).items():
        is_own = not (conventions.is_lock_file(path) or splits.is_inside(path, conventions.third_party_folders))
        if not is_kept.search(path):
            found[path] = parent.get(path)
        elif file and is_own and hidden.search(file.data):
            found[path] = _without_edits_that_name(hidden, parent.get(path), file)
    return found | dict(optional_method(runner, Runner.without_hidden_tests)(task, parent).files)


def _new_test_names(task: Task, parent: Tree, conventions: Conventions) -> set[str]:
    """Return the names of the new test files, without their endings, and of the new test functions."""
    is_test_file = TestPaths(names=[*task.split.names, *conventions.test_files]).is_test
    tests = {path: file for path, file in to_changes(task.tests).items() if task.split.is_test(path)}
    names = set()
    for path in tests:
        if path not in parent and (is_test_file(path) or path.endswith(conventions.compiled_by_folder_endings)):
            names.add(posixpath.splitext(posixpath.basename(path))[0])
    functions = {function_of(test, conventions).rpartition("::")[2] for test in task.fail_to_pass}
    new_words = code.words(map(code.text_of, tests.values())) - code.existing_words(parent, tests)
    return names | (functions & new_words)


def _without_edits_that_name(hidden: re.Pattern[bytes], old: File | None, new: File) -> File:
    """Undo each run of changed lines that names a hidden test. Single lines could leave a bracket or a tag open."""
    before, after = (old.data if old else b"").splitlines(keepends=True), new.data.splitlines(keepends=True)
    lines = []
    for _, old_start, old_end, start, end in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if not any(map(hidden.search, after[start:end])):
            lines += after[start:end]
        elif old:
            lines += before[old_start:old_end]
        else:  # A new module needs its build file.
            lines += [line for line in after[start:end] if not hidden.search(line)]
    return File(b"".join(lines), new.mode)
