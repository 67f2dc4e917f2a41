"""Tell tests from source by their paths."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.util import trees

PYTHON_NAMES = ("test_*.py", "*_test.py", "*_tests.py", "tests.py", "conftest.py")
OTHER_NAMES = (
    *("*_test.go", "*.test.*", "*.spec.*", "*.snap", "*.bats", "*_test.rb", "*_spec.rb", "*Test.java"),
    *("*Tests.java", "*Test.kt", "*Test.php", "*Tests.cs", "test_*.sh", "*_test.sh", "test_*.c", "*_test.c*"),
)
_TESTS = re.compile(r"(?:\w+[_-])?tests|tests[_-]\w+|unittests|__tests__|__snapshots__", re.IGNORECASE)
_MAYBE_TESTS = re.compile(r"test|testing|testsuite|t|specs?|test[_-]?(?:data|files|cases|project|app)", re.IGNORECASE)

_TESTS_OWN = re.compile(
    r"tests?|e2e|(?:__)?fixtures(?:__)?|golden(?:files)?|_?test[-_]?(?:data|fixtures|utils?|helpers?)|[a-z]+(?:Test|Fixtures)"
)
_NOT_SOURCE = re.compile(
    r"^(?:[^/]+/)?(?:docs?|documentation|changelog[^/]*|changes|news|releasenotes|\.\w+)/|(?:^|/)newsfragments/"
    r"|^[^/]+\.(?:md|rst|txt|adoc)$|(?:^|/)\.[^/]+$|(?:\.lock|-lock\.json|-lock\.yaml|go\.sum|npm-shrinkwrap\.json)$"
    r"|(?:^|/)(?:readme|change(?:s|log)|history|news|authors|contribut\w+|licen[sc]e|notice)(?:\.(?:md|rst|txt))?$",
    re.IGNORECASE,
)


def is_source(path: str) -> bool:
    """Whether a file outside the tests counts as source: it is no documentation, change log or lock file."""
    return not _NOT_SOURCE.search(path)


def is_named_like_tests(folder: str) -> bool:
    name = posixpath.basename(folder)
    return bool(_TESTS.fullmatch(name) or _MAYBE_TESTS.fullmatch(name))


def beyond_python(paths: Collection[str], names: Sequence[str], *, usual: bool = True) -> TestPaths:
    """With the folders in which other languages keep their tests' data and helpers. Java's `src/main` has no tests.

    Without `usual`, a folder such as `spec` or `testing` is taken for source.
    """
    paths = [path for path in paths if not re.search(r"(?:^|/)(?:src/main|node_modules|vendor)/", path)]
    folders = {folder for path in paths for folder in trees.parents(path)}
    found = {folder for folder in folders if _TESTS_OWN.fullmatch(posixpath.basename(folder))}
    return TestPaths(sorted(found.union(by_paths(paths, names).folders if usual else ())), [*names, "*.golden"])


def by_paths(paths: Collection[str], names: Sequence[str]) -> TestPaths:
    """A Python package's `testing` folder is shipped code, unless test files lie directly in it."""
    with_tests = {posixpath.dirname(path) for path in paths if fnmatchcase(posixpath.basename(path), "test_*.py")}
    found: list[str] = []
    for folder in sorted({folder for path in paths for folder in trees.parents(path)}):
        above, _, name = folder.rpartition("/")
        is_shipped = f"{above}/__init__.py" in paths and folder not in with_tests
        is_tests = _TESTS.fullmatch(name) or (_MAYBE_TESTS.fullmatch(name) and not is_shipped)
        if is_tests and not any(parent in found for parent in trees.parents(folder)):
            found.append(folder)
    return TestPaths(found, list(names))
