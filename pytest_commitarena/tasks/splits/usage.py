"""Decide who owns a file from who imports it, where its name misleads.

The *program* is all code that shows no sign of serving tests or developers, and what that imports. So a public module
is part of it, though only tests import it. A sign is a word such as `mock` in the path, or an import of a test library.
It does not count for a file that has a test of its own.

- A file that is named like a test is source if the program imports it.
- A file with a sign is the tests' if they import it, and the program neither imports nor names it.
- Other code that only tests import is doubtful, unless it calls the fix. Scoring finds out by running.
"""

from __future__ import annotations

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.tasks.splits import data_files, mentions
from pytest_commitarena.tasks.splits.imports import Imports
from pytest_commitarena.util.trees import Tree

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SIGN = re.compile(r"\b(?:mock(?:s|ed)?|fakes?|stubs?|testing|tests? ?(?:utils?|helpers?|support|kit|data))\b")
_WEAK_SIGN = re.compile(r"\b(?:factory|factories|fixtures?|helpers?|support|assert\w*|expected)\b")
_FOR_DEVELOPERS = re.compile(
    r"(?:^|/)(?:\.[^/]+|scripts?|hack|docs?|examples?|demos?|bench\w*|fuzz|cypress|playwright)/|^tools?/"
    r"|(?:^|/)(?:\.[^/]+|\w*tests\.\w+|\w+file\.\w+|[^/]+\.(?:conf|config|stories|bench|cy|e2e)\.\w+)$"
)
"""Such code may import the tests' files without making them source."""


class Usage:
    """Who uses each file of one tree."""

    def __init__(
        self,
        tree: Tree,
        without_tests: Tree,
        split: TestPaths,
        is_test_config: Callable[[str], bool],
        conventions: Conventions,
    ) -> None:
        """`without_tests` is `tree` without the tests that stand inside source files."""
        self._tree, self._without_tests, self._split, self._conventions = tree, without_tests, split, conventions
        self._imports = Imports(without_tests, conventions)
        self._is_test_config = functools.cache(is_test_config)
        self._is_test = functools.cache(split.is_test)

    def is_source(self, path: str) -> bool:
        """Return whether `path` is named like a test, and yet is part of the program."""
        return self._is_test(path) and self._may_be_source(path) and path in self._program

    def is_support(self, path: str) -> bool:
        """Return whether `path` is not named like a test, and yet is there only for the tests."""
        if self._is_test(path) or not self._has_sign(path) or self._is_test_config(path):
            return False
        return not self.is_used_by_program(path) and path in self._used_by_tests

    def is_used_by_program(self, path: str) -> bool:
        return path in self._used_by_program

    def is_imported_by_tests(self, path: str) -> bool:
        return path in self._imported_by_tests

    def doubtful(self, paths: Iterable[str], fix: Collection[str]) -> list[str]:
        """Return the code among `paths` that only tests use, and that nothing ties to the program that `fix` is in."""
        asked = [path for path in paths if path in self._imports.code and not self._is_test(path)]
        if not asked:
            return []
        importers = defaultdict(list)
        for path in self._own_code:
            for used in self._imports.of(path):
                importers[used].append(path)
        callers, loose = _closure(fix, importers.__getitem__), set()
        for path in self._used_by_tests.intersection(self._own_code).difference(fix):
            if not self._has_own_test(path) and (_WEAK_SIGN.search(_words(path)) or path not in callers):
                loose.add(path)
        others = [path for path in self._own_code if path not in loose and not _FOR_DEVELOPERS.search(path)]
        return sorted(loose.intersection(asked) - self._with_named(others, loose))

    def _may_be_source(self, path: str) -> bool:
        if path not in self._tree or path in self._split.folders or TestPaths(self._split.data or []).is_test(path):
            return False
        if splits.is_in_tests_folder(path):
            in_src = "src" in (splits.outermost_test_folder(path) or "").split("/")
            if not in_src or path.endswith(self._conventions.compiled_by_folder_endings):
                return False
            # A command that fills a demo's database from the tests' factories does not make them source.
            if self.is_imported_by_tests(path) and not self._has_own_test(path):
                return False
        return not (self._imports.uses_test_library(path) or self._is_test_config(path))

    def _has_sign(self, path: str) -> bool:
        if path not in self._imports.code and not path.endswith(self._conventions.implied_import_endings):
            return False
        has_sign = _SIGN.search(_words(path)) or self._imports.uses_test_library(path)
        return bool(has_sign) and path in self._tree and not self._has_own_test(path)

    def _has_own_test(self, path: str) -> bool:
        """Return whether `path` holds tests, or a test is named after it. A test of `api` is none of `mocks/api`."""
        if self._tree[path] != self._without_tests[path]:
            return True
        signs = set(_SIGN.findall(_words(path)))
        for test in self._tests_by_subject.get(self._subject(path), ()):
            if signs <= set(_SIGN.findall(_words(test))) and path in self._imports.of(test):
                return True
        return False

    def _subject(self, path: str) -> tuple[str, ...]:
        """Return the words of a module's name, which its test's name has too."""
        words = _words(posixpath.basename(splits.module_path(path, self._conventions))).split()
        return tuple(word for word in words if word not in ("test", "tests", "spec"))

    def _with_named(self, starts: Iterable[str], candidates: Iterable[str]) -> set[str]:
        """Return what `starts` import, and the candidates that they or the settings name, as a plugin is named."""
        used, strings = _closure(starts, self._imports.of), set[str]()
        for path in used.union(self._settings):
            strings |= mentions.paths_in(path, self._tree[path].data, self._conventions)
        text = "/" + re.sub(r"[.:]|/src/", "/", "/\n/".join(strings)) + "/"
        named = [path for path in candidates if f"/{'/'.join(self._imports.module_of(path)[-2:])}/" in text]
        return _closure([*used, *named], self._imports.of)

    @functools.cached_property
    def _own_code(self) -> list[str]:
        """The code that is neither a test nor the tests' configuration."""
        return [path for path in self._imports.code if not (self._is_test(path) or self._is_test_config(path))]

    @functools.cached_property
    def _settings(self) -> list[str]:
        """Files such as pyproject.toml, which may name a plugin or a command."""
        found = []
        for path in self._tree:
            is_settings = path.endswith(data_files.SETTINGS_ENDINGS) or self._conventions.is_manifest(path)
            if is_settings and splits.is_source(path, self._conventions) and not self._is_test(path):
                found.append(path)
        return [path for path in found if not self._is_test_config(path)]

    @functools.cached_property
    def _tests_by_subject(self) -> dict[tuple[str, ...], list[str]]:
        found = defaultdict(list)
        for path in filter(self._is_test, self._imports.code):
            found[self._subject(path)].append(path)
        return found

    @functools.cached_property
    def _program(self) -> set[str]:
        def imports(path: str) -> list[str]:
            return [used for used in self._imports.of(path) if not self._is_test(used) or self._may_be_source(used)]

        plain = [path for path in self._own_code if not (_FOR_DEVELOPERS.search(path) or self._has_sign(path))]
        return _closure(plain, imports)

    @functools.cached_property
    def _used_by_program(self) -> set[str]:
        """A name in a string is enough to keep a file in the source, but not to take one from the tests."""
        return self._with_named(self._program, [path for path in self._tree if self._has_sign(path)])

    @functools.cached_property
    def _imported_by_tests(self) -> set[str]:
        """What tests import directly, and not by way of the program."""
        found = set()
        for path in self._imports.code.difference(self._own_code):
            found |= self._imports.of(path)
        with_tests = Imports(self._tree, self._conventions)
        for path in self._own_code:
            if self._tree[path] != self._without_tests[path]:
                found |= with_tests.of(path) - self._imports.of(path)
        return found

    @functools.cached_property
    def _used_by_tests(self) -> set[str]:
        return _closure(self._imported_by_tests, self._imports.of)


def _closure(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """Return `starts` and all that can be reached from them."""
    found = set(starts)
    pending = list(found)
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += new
    return found


def _words(path: str) -> str:
    """Return the words of a path in lower case, as `src mock clock ts` for `src/MockClock.ts`."""
    return " ".join(_WORD.findall(path)).lower()
