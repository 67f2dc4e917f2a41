"""Tell a repository's tests, source, documentation and CI files apart by their paths.

`usage` corrects that by who imports a file, `data_files` finds the data that only tests read, and `copies` finds a copy
of the fix among the tests.
"""

from __future__ import annotations

import posixpath
import re
from collections import ChainMap
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import cast

from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Changes, File, Tree

_TESTS = re.compile(r"(?:\w+[_-])?tests|tests[_-]\w+|unittests|__tests__|__snapshots__", re.IGNORECASE)
_MAYBE_TESTS = re.compile(r"test|testing|testsuite|t|specs?|test[_-]?(?:data|files|cases|project|app)", re.IGNORECASE)

_TESTS_OWN = re.compile(
    r"tests?|e2e|(?:__)?fixtures(?:__)?|golden(?:files)?|_?test[-_]?(?:data|fixtures|utils?|helpers?)|[a-z]+(?:Test|Fixtures)"
)
_CHANGE_LOG = re.compile(
    r"(?:^|/)(?:change(?:s|log)|history|news|release[-_]?notes)(?:\.(?:md|rst|txt|adoc))?$"
    r"|(?:^|/)(?:newsfragments|\.changeset|(?:changelog|changes|news)\.d)/"
    # Deeper down, folders with these names are often code or migrations.
    r"|^(?:[^/]+/)?(?:releasenotes/|(?:change(?:s|logs?)|news)/(?:[^/]*/)*[+\d][^/]*$)",
    re.IGNORECASE,
)
_OTHER_DOCUMENT = re.compile(
    r"^(?:[^/]+/)?(?:docs?|documentation|changelog[^/]*|changes|news)/|^[^/]+\.(?:md|rst|adoc)$"
    r"|(?:^|/)(?:readme|authors|contribut\w+|licen[sc]e|notice)(?:\.(?:md|rst|txt))?$",
    re.IGNORECASE,
)
_APPLICATION_TEMPLATE = re.compile(r"^(?!doc|change)(?:.*/)?templates/.*\.html$")
_FOR_TOOLS = re.compile(r"^(?:[^/]+/)?\.\w+/|^[^/]+\.txt$|(?:^|/)\.[^/]+$", re.IGNORECASE)
_CI_FILE = re.compile(
    r"(?:\.(?:github|gitea|forgejo)/workflows/[^/]+|\.gitlab(?:-ci|/.+)|\.travis|\.circleci/config|\.woodpecker(?:/.+)?"
    r"|\.drone|\.?azure-pipelines(?:/.+)?|bitbucket-pipelines)\.ya?ml",
    re.IGNORECASE,
)
_PROSE_ENDINGS = ("", ".md", ".mdx", ".rst", ".adoc", ".txt", ".html")


def is_source(path: str, conventions: Conventions) -> bool:
    """Return whether a file outside the tests counts as source: it is no documentation, change log or lock file."""
    return not (_is_document(path) or _FOR_TOOLS.search(path) or conventions.is_lock_file(path))


def is_documentation(path: str) -> bool:
    """Return whether `path` is prose about the project: a README, a change log or a page of its manual."""
    return posixpath.splitext(path)[1].lower() in _PROSE_ENDINGS and _is_document(path)


def _is_document(path: str) -> bool:
    if _APPLICATION_TEMPLATE.search(path):
        return False
    return bool(_OTHER_DOCUMENT.search(path)) or is_change_log(path)


def is_change_log(path: str) -> bool:
    """Return whether `path` is a change log, or one of the fragments from which a tool makes one."""
    return bool(_CHANGE_LOG.search(path))


def is_ci_file(path: str) -> bool:
    """Return whether `path`, from the repository's top, is the YAML of a CI service."""
    return bool(_CI_FILE.fullmatch(path))


def is_package(folder: str, paths: Collection[str], conventions: Conventions) -> bool:
    return any(f"{folder}/{mark}" in paths for mark in conventions.package_marks)


def module_path(path: str, conventions: Conventions) -> str:
    """Return the path by which a file is imported: `a/b` for both `a/b.js` and `a/b/index.ts`."""
    folder, name = posixpath.split(path)
    stem = posixpath.splitext(name)[0]
    return folder if stem in conventions.package_file_stems else posixpath.join(folder, stem)


def is_inside(path: str, folders: Sequence[str]) -> bool:
    """Return whether `path` lies in one of `folders`, which may be at any depth."""
    return any(f"/{folder}/" in f"/{path}" for folder in folders)


def outermost_test_folder(path: str) -> str | None:
    """Return the outermost folder above `path` whose name suggests tests, as `tests`, `spec` and `testdata` do."""
    for folder in reversed(list(trees.parents(path))):
        name = posixpath.basename(folder)
        if _TESTS.fullmatch(name) or _MAYBE_TESTS.fullmatch(name):
            return folder
    return None


def is_in_tests_folder(path: str) -> bool:
    """Return whether a folder above `path` has a name that nearly always means tests, unlike `spec` or `fixtures`."""
    return any(_TESTS.fullmatch(name) or name.lower() in ("test", "testdata") for name in path.split("/")[:-1])


def with_support_folders(
    paths: Collection[str], names: Sequence[str], conventions: Conventions, *, usual: bool = True
) -> TestPaths:
    """Return the test paths, including folders of tests' data and helpers, such as `testdata` and `fixtures`.

    Shipped and third-party folders have no tests. Without `usual`, a folder such as `spec` is taken for source.
    """
    without_tests = (*conventions.shipped_folders, *conventions.third_party_folders)
    paths = [path for path in paths if not is_inside(path, without_tests)]
    folders = trees.folders(paths)
    found = {folder for folder in folders if _TESTS_OWN.fullmatch(posixpath.basename(folder))}
    if usual:
        found.update(by_paths(paths, names, conventions).folders)
    return TestPaths(sorted(found), [*names, "*.golden"])


def by_paths(paths: Collection[str], names: Sequence[str], conventions: Conventions) -> TestPaths:
    """Return the test paths: files that match `names`, and folders that are named like tests.

    A package's `testing` folder is shipped code, unless test files lie directly in it.
    """
    with_tests = {
        posixpath.dirname(path)
        for pattern in conventions.tests_in_folder_marks
        for path in paths
        if fnmatchcase(posixpath.basename(path), pattern)
    }
    found: list[str] = []
    for folder in sorted(trees.folders(paths)):
        above, _, name = folder.rpartition("/")
        is_shipped = is_package(above, paths, conventions) and folder not in with_tests
        is_tests = _TESTS.fullmatch(name) or (_MAYBE_TESTS.fullmatch(name) and not is_shipped)
        if is_tests and not any(parent in found for parent in trees.parents(folder)):
            found.append(folder)
    return TestPaths(found, list(names))


def before_fix(parent: Tree, tests: Changes, fix: Changes) -> Tree:
    """Return the tree to compare `fix` with: `parent`, with the new tests in the files that the fix changes too.

    Where one file holds both source and tests, a task has it twice. Under `tests` it has the old source with the new
    tests, and under `fix` the new source with the new tests.
    """
    shared = {path: file for path, file in tests.items() if file and path in fix}
    return ChainMap(shared, cast(dict[str, File], parent)) if shared else parent
