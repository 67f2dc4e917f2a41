"""Name the build system of tests that no runner knows, and say which settings would run them.

The systems are data, in `languages/other/build_systems.toml`.
"""

from __future__ import annotations

import fnmatch
import functools
import posixpath
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

from pytest_commitarena.environments.base import read_text
from pytest_commitarena.mining.rejections import Reason, Rejected, remedy_for
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.tasks.splits import by_paths
from pytest_commitarena.util import records, trees
from pytest_commitarena.util.trees import Tree


@dataclass(frozen=True)
class BuildSystem:
    """A build system or test framework, and what is known of running its tests with `test-command`."""

    name: str
    files: tuple[str, ...]
    """Patterns for the names of the files that show it, in a folder above the tests."""
    content_regex: str = ""
    """What such a file must hold."""
    endings: tuple[str, ...] = ()
    """Of its tests' files. With none, it builds any language."""
    settings: str = ""
    """Flags for `commitarena mine` that work for a plain project."""
    hint: str = ""
    """Where no such flags are known, a sentence on how to get JUnit XML."""


def no_runner(tree: Tree, paths: Sequence[str], conventions: Conventions) -> Rejected:
    """Return the rejection of a commit that writes `paths`, none of which a runner takes for a test."""
    tests = list(filter(by_paths(paths, conventions.test_files, conventions).is_test, paths))
    possible = filter(TestPaths(names=list(conventions.possible_test_files)).is_test, paths)
    if found := _find_system(tree, [*tests, *possible], conventions):
        system, path = found
        hint = f"For a plain {system.name} project: {system.settings}" if system.settings else system.hint
        remedy = f"{remedy_for(Reason.NO_RUNNER, '', conventions)}\n{hint}".strip()
        return Rejected(Reason.NO_RUNNER, f"they use {system.name} ({path})", remedy=remedy)
    if any(path.endswith(conventions.test_command_endings) for path in tests):
        return Rejected(Reason.NO_RUNNER)
    return Rejected(Reason.NO_TESTS)


def _find_system(tree: Tree, tests: Sequence[str], conventions: Conventions) -> tuple[BuildSystem, str] | None:
    marks = None
    for system in _systems():
        own = [path for path in tests if path.endswith(system.endings or conventions.test_command_endings)]
        if not own:
            continue
        if marks is None:
            any_mark = re.compile("|".join(fnmatch.translate(name) for one in _systems() for name in one.files))
            marks = sorted((path for path in tree if any_mark.match(path.rpartition("/")[2])), key=len)
        above = {folder for path in own for folder in (*trees.parents(path), "")}
        for path in marks:
            folder, name = posixpath.split(path)
            is_mark = folder in above and any(fnmatch.fnmatchcase(name, pattern) for pattern in system.files)
            if is_mark and re.search(system.content_regex, read_text(tree, path)):
                return system, path
    return None


@functools.cache
def _systems() -> list[BuildSystem]:
    """Return the known systems, in the order in which they are looked for."""
    file = resources.files("pytest_commitarena").joinpath("languages/other/build_systems.toml")
    return records.load(list[BuildSystem], tomllib.loads(file.read_text("utf-8"))["systems"])
