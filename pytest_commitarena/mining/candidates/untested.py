"""Choose the commits without a test for which a model is asked to write one, and find the tests to start from."""

from __future__ import annotations

import posixpath
import re

from pytest_commitarena.mining.prompts import intent
from pytest_commitarena.mining.rejections import Reason, Rejected
from pytest_commitarena.tasks import code, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.tasks.splits.imports import queries_by_ending
from pytest_commitarena.util.trees import Changes, Tree

_MAX_NEAREST = 2


def nearest_tests(message: str, parent: Tree, changes: Changes, conventions: Conventions) -> list[str]:
    """Return the test files whose paths are most like those of a fix. Raises `Rejected` if it is not worth a test.

    It is if its author calls it a fix, and it changes a template, SQL, or code of a language that has tests.
    """
    is_test_file = TestPaths(names=[*conventions.test_files, *conventions.possible_test_files]).is_test
    fixed = [path for path in code.source_of(changes, conventions) if conventions.is_program(path)]
    if not (fixed and intent.Commit(message, parent, {}, changes, conventions).declared_kind() == "fix"):
        raise Rejected(Reason.NO_TESTS)
    tests = []
    for path in parent:
        is_own = conventions.is_code(path) and not splits.is_inside(path, conventions.third_party_folders)
        is_test = is_own and (is_test_file(path) or splits.is_in_tests_folder(path))
        if is_test and any(_may_test(path, source, conventions) for source in fixed):
            tests.append(path)
    if not tests:
        raise Rejected(Reason.NO_TESTS)
    words = _words(" ".join(fixed))

    def likeness(path: str) -> tuple[bool, int, int]:
        depth = max(len(posixpath.commonpath([path, source]).split("/")) for source in fixed)
        is_no_helper = not _words(posixpath.basename(path)).isdisjoint(["test", "spec"])
        return is_no_helper, len(words & _words(path)), depth

    return sorted(tests, key=likeness, reverse=True)[:_MAX_NEAREST]


def _may_test(test: str, source: str, conventions: Conventions) -> bool:
    """Return whether both files are in one language, or `source` is a template or SQL, which any code may use."""
    if not conventions.is_code(source):
        return True
    grammars = queries_by_ending(conventions.import_queries)
    own, other = (posixpath.splitext(path)[1] for path in (test, source))
    return grammars.get(own, own) == grammars.get(other, other)


def _words(path: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+", path)}
