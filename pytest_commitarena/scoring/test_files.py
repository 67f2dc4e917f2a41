"""Tell from the ids that a runner reports which tests lie in test files, and which in the source."""

from __future__ import annotations

import dataclasses
import posixpath
import re
from collections.abc import Iterable

from pytest_commitarena.scoring.runner import function_of, unit_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.model import TestPaths


def with_found_test_files(task_env: TaskEnv, tests: Iterable[str]) -> TestPaths:
    """Return the task's test paths, plus the files of `tests` that no name pattern matches."""
    paths = {task_env.source.path(unit_of(test)) for test in tests}
    more = [
        p for p in paths if p in task_env.tree and posixpath.basename(p).startswith("test") and p not in task_env.fix
    ]
    split = task_env.task.split
    return dataclasses.replace(split, folders=[*split.folders, *sorted(p for p in more if not split.is_test(p))])


def tests_outside_source(task_env: TaskEnv, split: TestPaths, tests: Iterable[str]) -> list[str]:
    """Return those of `tests` that do not lie in source files.

    A test inside source, such as an example in a docstring or a unit test that the fix brings, lies in code that a
    model writes. It can prove nothing, unless the runner puts such tests back into the model's files.
    """
    paths = {test: task_env.source.path(unit_of(test)) for test in tests}
    # These ids name no file, so the function's name decides.
    unplaced = {test for test, path in paths.items() if path not in task_env.tree and path not in task_env.fix}
    only_in_fix: set[bytes] = set()
    if unplaced:
        only_in_fix = {word for file in task_env.fix.values() if file for word in re.findall(rb"\w+", file.data)}
        for path, file in task_env.tree.items():
            if split.is_test(path):
                only_in_fix.difference_update(re.findall(rb"\w+", file.data))

    def is_outside_source(test: str) -> bool:
        if test not in unplaced:
            return split.is_test(paths[test]) or task_env.embeds_tests(paths[test])
        words = re.findall(rb"\w+", function_of(test).encode(errors="replace"))
        return not words or words[-1] not in only_in_fix

    return list(filter(is_outside_source, paths))
