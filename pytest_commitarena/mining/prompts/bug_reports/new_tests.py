"""Read what a task's new tests are called, say and use. Nothing here knows the fix, so a writer may see all of it."""

from __future__ import annotations

import functools
import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator

from pytest_commitarena.mining.prompts import code
from pytest_commitarena.scoring.runner import function_of, unit_of
from pytest_commitarena.tasks import diffs, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task, in_prompt_order, to_changes
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Changes, File, Tree

_SHORTEST_TEXT = 8
_TEST_NAME = re.compile(r"(?:test_|[Tt]est[A-Z0-9_])\w+|\w+(?:Tests?|TestCase)")
_TEST_FILE = re.compile(r"test|spec", re.IGNORECASE)
# What differs between a message, its template and a pattern for it: placeholders, values and regular expressions.
_VARIABLE_PART = re.compile(r"\$?\{[^{}]*\}|%(?:\(\w+\))?[a-z]|\\[A-Za-z][*+]?|\.[*+]\??|-?\b\d+\b|[\n'\"`^$|]")
_REGEX_LITERAL = re.compile(r"[(,:]\s*/((?:\\.|[^/\\])+)/[a-z]*\s*[,)}]")


class NewTests:
    """The tests that decide a task, with the code before the fix and their failure on it."""

    def __init__(self, task: Task, parent: Tree, failures: str, conventions: Conventions) -> None:
        self.parent, self.failures, self.root, self.conventions = parent, failures, task.root, conventions
        self.failing = in_prompt_order(task)
        self.failing_functions = list(dict.fromkeys(function_of(test, conventions) for test in self.failing))
        self._is_test = task.split.is_test
        self.changes = {
            path: file
            for path, file in to_changes(task.tests).items()
            if self._is_test(path) or conventions.may_hold_tests(path)
        }
        """The commit's changes to tests. Manifests and lock files are left out, as they may hint at the fix."""

    @functools.cached_property
    def files(self) -> dict[str, str]:
        """The text of each file of test code, with the changes applied."""
        tree = trees.apply({path: self.parent[path] for path in self.parent if self._is_test(path)}, self.changes)
        units = {posixpath.join(self.root, unit_of(test)) for test in self.failing}
        return {
            path: text
            for path in sorted(tree)
            if (self.conventions.is_code(path) or path in units) and (text := _text(tree[path]))
        }

    @functools.cached_property
    def added_lines(self) -> list[str]:
        """The lines that the commit adds to test code."""
        test_code = {path: file for path, file in self.changes.items() if path in self.files}
        return list(diffs.lines_with("+", self.parent, test_code))

    @functools.cached_property
    def statements(self) -> list[list[str]]:
        """The tokens of each statement that the commit adds to the tests."""
        return list(new_statements(self.parent, self.changes, self.conventions))

    @functools.cached_property
    def new_names(self) -> set[str]:
        """The words that the new tests use and do not define, and that the code lacks or the failure calls missing."""
        used = code.words(token for tokens in self.statements for token in tokens)
        missing = code.words(filter(self.conventions.is_missing_name_error, self.failures.splitlines()))
        own = self._declared | set(self.own_names)
        return set(filter(code.DISTINCTIVE_NAME.search, (used - self._old_words) | (used & missing))) - own

    @functools.cached_property
    def new_texts(self) -> list[str]:
        """The fixed parts of the new tests' strings and patterns that the source lacks."""
        found = texts_in(self.statements)
        for line in self.added_lines:
            found += fixed_parts(_REGEX_LITERAL.findall(line))
        return [text for text in dict.fromkeys(found) if text not in self._old_source]

    @functools.cached_property
    def new_terms(self) -> list[str]:
        """The new names and texts that a report may have to state, those that the failure shows first."""
        in_texts = code.words(self.new_texts)
        in_code = {token for tokens in self.statements for token in tokens}
        terms = [*sorted(self.new_names - (in_texts - in_code)), *self.new_texts]
        return sorted(terms, key=lambda term: term not in self.failures)

    @functools.cached_property
    def own_names(self) -> list[str]:
        """The paths and names of the failing and the new tests and of their files, longest first.

        A name that the project's source has too is left out, as a report may need it.
        """
        paths = {path for path, file in self.changes.items() if file}
        paths |= {posixpath.join(self.root, unit_of(test)) for test in self.failing} & self.files.keys()
        files = {posixpath.basename(path) for path in paths & self.files.keys()}
        files = set(filter(_TEST_FILE.search, files))
        in_ids = {part for test in self.failing_functions for part in test.split("::")[1:]}
        functions = {name for name in in_ids & self._declared if re.search(r"_|[a-z][A-Z]", name)}
        stems = {name.partition(".")[0] for name in files}
        functions |= set(filter(_TEST_NAME.fullmatch, in_ids | self._declared | stems))
        from_root = {path.removeprefix(f"{self.root}/") for path in paths}
        found = {path for path in paths | from_root if "/" in path} | files | (functions - self._source_words)
        return sorted(found, key=lambda name: (-len(name), name))

    @functools.cached_property
    def _declared(self) -> set[str]:
        pairs = (pair for tokens in self.statements for pair in itertools.pairwise(tokens))
        keywords = (*self.conventions.definition_keywords, "void", "fun")
        return {name for keyword, name in pairs if keyword in keywords}

    @functools.cached_property
    def _old_source(self) -> str:
        """The project's source before the fix, without tests and documentation, with each run of spaces as one."""
        paths = (path for path in self.parent if splits.is_source(path, self.conventions) and not self._is_test(path))
        return "\n".join(" ".join(_text(self.parent[path]).split()) for path in paths)

    @functools.cached_property
    def _source_words(self) -> set[str]:
        return code.words([self._old_source])

    @functools.cached_property
    def _old_words(self) -> set[str]:
        """The words of the source, of the old tests' code and of all paths."""
        old_tests = (_text(self.parent[path]) for path in self.files if path in self.parent)
        return self._source_words | code.words([*old_tests, *self.parent])


def new_statements(parent: Tree, changes: Changes, conventions: Conventions) -> Iterator[list[str]]:
    """Yield the tokens of each statement that `changes` add. A line of a file that is no code is one string."""

    def statements(path: str, file: File | None) -> list[tuple[str, ...]]:
        if conventions.is_code(path):
            return [tuple(one.tokens) for one in code.statements(path, _text(file), conventions)]
        return [(f'"{line}"',) for line in _text(file).splitlines()]

    for path, file in changes.items():
        old = set(statements(path, parent.get(path)))
        yield from (list(tokens) for tokens in statements(path, file) if tokens not in old)


def texts_in(statements: Iterable[list[str]]) -> list[str]:
    """Return the fixed parts of the strings in `statements`."""
    return fixed_parts(token[1:-1] for tokens in statements for token in tokens if code.is_string(token))


def fixed_parts(strings: Iterable[str]) -> list[str]:
    """Return the parts of `strings` that have several words and no placeholder, number or quoted value."""
    parts = (part for text in strings for part in _VARIABLE_PART.split(text))
    plain = (" ".join(part.replace("\\", "").split()).strip(" .,:;!?()") for part in parts)
    return [part for part in plain if len(part) >= _SHORTEST_TEXT and " " in part]


def _text(file: File | None) -> str:
    """Return a file's text, or nothing if it is missing, binary or very long."""
    if file is None or len(file.data) > code.MAX_BYTES or b"\0" in file.data:
        return ""
    return file.data.decode(errors="replace")
