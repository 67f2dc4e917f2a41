"""Tell tests from source by their paths."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from pytest_commitarena.tasks.conventions import ALL, any_of, any_text_of
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.util import trees

_TESTS = re.compile(r"(?:\w+[_-])?tests|tests[_-]\w+|unittests|__tests__|__snapshots__", re.IGNORECASE)
_MAYBE_TESTS = re.compile(r"test|testing|testsuite|t|specs?|test[_-]?(?:data|files|cases|project|app)", re.IGNORECASE)

_TESTS_OWN = re.compile(
    r"tests?|e2e|(?:__)?fixtures(?:__)?|golden(?:files)?|_?test[-_]?(?:data|fixtures|utils?|helpers?)|[a-z]+(?:Test|Fixtures)"
)
_WITHOUT_TESTS = re.compile(rf"(?:^|/){any_text_of([*ALL.shipped_folders, *ALL.third_party_folders])}/")
_DOCUMENTS = (
    r"^(?:[^/]+/)?(?:docs?|documentation|changelog[^/]*|changes|news|releasenotes)/|(?:^|/)newsfragments/"
    r"|^[^/]+\.(?:md|rst|adoc)$"
    r"|(?:^|/)(?:readme|change(?:s|log)|history|news|authors|contribut\w+|licen[sc]e|notice)(?:\.(?:md|rst|txt))?$"
)
_DOCUMENTATION = re.compile(_DOCUMENTS, re.IGNORECASE)
_NOT_SOURCE = re.compile(
    rf"{_DOCUMENTS}|^(?:[^/]+/)?\.\w+/|^[^/]+\.txt$|(?:^|/)\.[^/]+$|\.lock$|{any_of(ALL.lock_file_regexes)}$",
    re.IGNORECASE,
)
_PROSE_ENDINGS = ("", ".md", ".mdx", ".rst", ".adoc", ".txt", ".html")


def is_source(path: str) -> bool:
    """Return whether a file outside the tests counts as source: it is no documentation, change log or lock file."""
    return not _NOT_SOURCE.search(path)


def is_documentation(path: str) -> bool:
    """Return whether `path` is prose about the project: a README, a change log or a page of its manual."""
    return posixpath.splitext(path)[1].lower() in _PROSE_ENDINGS and bool(_DOCUMENTATION.search(path))


def is_package(folder: str, paths: Collection[str]) -> bool:
    """Return whether `folder` holds a file that makes it a package."""
    return any(f"{folder}/{mark}" in paths for mark in ALL.package_marks)


def is_named_like_tests(folder: str) -> bool:
    """Return whether the folder's name suggests tests, as `tests`, `spec` and `testdata` do."""
    name = posixpath.basename(folder)
    return bool(_TESTS.fullmatch(name) or _MAYBE_TESTS.fullmatch(name))


def outermost_test_folder(path: str) -> str | None:
    """Return the outermost folder above `path` that is named like a folder of tests, if there is one."""
    return next(filter(is_named_like_tests, reversed(list(trees.parents(path)))), None)


def with_support_folders(paths: Collection[str], names: Sequence[str], *, usual: bool = True) -> TestPaths:
    """Return the test paths, including folders of tests' data and helpers, such as `testdata` and `fixtures`.

    Shipped and third-party folders have no tests. Without `usual`, a folder such as `spec` is taken for source.
    """
    paths = [path for path in paths if not _WITHOUT_TESTS.search(path)]
    folders = {folder for path in paths for folder in trees.parents(path)}
    found = {folder for folder in folders if _TESTS_OWN.fullmatch(posixpath.basename(folder))}
    return TestPaths(sorted(found.union(by_paths(paths, names).folders if usual else ())), [*names, "*.golden"])


def by_paths(paths: Collection[str], names: Sequence[str]) -> TestPaths:
    """Return the test paths: files that match `names`, and folders that are named like tests.

    A package's `testing` folder is shipped code, unless test files lie directly in it.
    """
    with_tests = {
        posixpath.dirname(path)
        for pattern in ALL.tests_in_folder_marks
        for path in paths
        if fnmatchcase(posixpath.basename(path), pattern)
    }
    found: list[str] = []
    for folder in sorted({folder for path in paths for folder in trees.parents(path)}):
        above, _, name = folder.rpartition("/")
        is_shipped = is_package(above, paths) and folder not in with_tests
        is_tests = _TESTS.fullmatch(name) or (_MAYBE_TESTS.fullmatch(name) and not is_shipped)
        if is_tests and not any(parent in found for parent in trees.parents(folder)):
            found.append(folder)
    return TestPaths(found, list(names))
