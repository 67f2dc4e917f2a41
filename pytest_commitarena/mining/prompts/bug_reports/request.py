"""Read what a task's new tests are called, say and use, and build the request to the writer from that.

Nothing here knows the fix or the commit, so a writer may see all of it.
"""

from __future__ import annotations

import functools
import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from string import Template

from pytest_commitarena.mining.prompts import code
from pytest_commitarena.scoring.runner import function_of, unit_of
from pytest_commitarena.tasks import diffs, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task, in_prompt_order, to_changes
from pytest_commitarena.util import trees
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import Changes, File, Tree

_SHORTEST_TEXT = 8
_TEST_NAME = re.compile(r"(?:test_|[Tt]est[A-Z0-9_])\w+|\w+(?:Tests?|TestCase)")
_TEST_FILE = re.compile(r"test|spec", re.IGNORECASE)
# What differs between a message, its template and a pattern for it: placeholders, values and regular expressions.
_VARIABLE_PART = re.compile(r"\$?\{[^{}]*\}|%(?:\(\w+\))?[a-z]|\\[A-Za-z][*+]?|\.[*+]\??|-?\b\d+\b|[\n'\"`^$|]")
_REGEX_LITERAL = re.compile(r"[(,:]\s*/((?:\\.|[^/\\])+)/[a-z]*\s*[,)}]")
MAX_MATERIAL = 40_000
"""The most characters of tests and failures in one request."""
WHICH_TERMS = (
    "State those that the project must provide or produce, exactly as they are written. Leave out those that belong to "
    "the test framework or a library, or that are only example input."
)
_MAX_TESTS, _MAX_TERMS = 30, 40
_HEAD_LINES, _LINES_BEFORE, _TEST_LINES, _HELPER_LINES = 40, 5, 50, 25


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


def first_request(tests: NewTests, room: int) -> str:
    """Return the prompt that asks for a report, with about `room` characters of tests and failures at most."""
    template = Template(resources.files(__package__).joinpath("request.txt").read_text("utf-8"))
    text = template.substitute(
        tests=shorten("\n".join(test[:300] for test in tests.failing[:_MAX_TESTS]), room // 20),
        diff=diffs.display(tests.parent, tests.changes, room * 3 // 10),
        source=_source(tests, room * 4 // 10),
        failures=shorten(tests.failures, room // 5),
        which_terms=WHICH_TERMS,
        terms=shorten(listed(tests.new_terms), room // 20) or "(none)",
    )
    return printable(text)


def listed(terms: Sequence[str]) -> str:
    return "\n".join(f"- {term[:200]}" for term in terms[:_MAX_TERMS])


def _source(tests: NewTests, room: int) -> str:
    """Return the failing tests' code, then their files' imports, then the helpers they use, as far as `room` allows."""
    lines = {path: text.splitlines() for path, text in tests.files.items()}
    shown: dict[str, set[int]] = {}

    def show(ranges: Iterable[tuple[str, range]]) -> None:
        nonlocal room
        for path, numbers in ranges:
            new = {number for number in numbers if 0 <= number < len(lines[path])} - shown.get(path, set())
            size = sum(len(lines[path][number]) + 1 for number in new) + len(path)
            if new and size <= room:
                shown.setdefault(path, set()).update(new)
                room -= size

    show(_failing_tests(tests, lines))
    show([(path, range(_HEAD_LINES)) for path in shown])
    folders = {posixpath.dirname(path) for path in shown}
    near = [path for path in lines if any(f"{one}/".startswith(posixpath.dirname(path)) for one in folders)]
    near.sort(key=lambda path: path not in shown)
    used = code.words(lines[path][number] for path in shown for number in shown[path])
    show(_helpers(near, lines, used, tests.conventions))
    return "\n\n".join(f"File: {path}\n{_excerpt(lines[path], numbers)}" for path, numbers in shown.items())


def _failing_tests(tests: NewTests, lines: dict[str, list[str]]) -> Iterator[tuple[str, range]]:
    """Yield the file and the lines of each failing test: those around its name, or else the start of its file."""
    for test in tests.failing_functions[:_MAX_TESTS]:
        own = posixpath.join(tests.root, unit_of(test))
        name = re.split(r"::| > ", test)[-1]
        named = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        # Where the id names a package or a class and no file, the changed files are searched first.
        paths = [own] if own in lines else sorted(lines, key=lambda path: path not in tests.changes)
        places = ((path, number) for path in paths for number, line in enumerate(lines[path]) if named.search(line))
        if place := next(places, (own, 0) if own in lines else None):
            yield place[0], range(place[1] - _LINES_BEFORE, place[1] + _TEST_LINES)


def _helpers(
    paths: Sequence[str], lines: dict[str, list[str]], used: set[str], conventions: Conventions
) -> Iterator[tuple[str, range]]:
    """Yield the file and the lines of the first definition, in `paths`, of each of the names that are `used`."""
    wanted = set(filter(code.DISTINCTIVE_NAME.search, used))
    for path in paths:
        for number, line in enumerate(lines[path]):
            if defined := conventions.defined_names(line) & wanted:
                wanted -= defined
                yield path, range(number - _LINES_BEFORE, number + _HELPER_LINES)


def _excerpt(lines: Sequence[str], numbers: set[int]) -> str:
    """Return the lines with these numbers, and a mark wherever some are left out."""
    parts = []
    for number in sorted(numbers):
        parts.append(lines[number] if number == 0 or number - 1 in numbers else f"[...]\n{lines[number]}")
    return "\n".join(parts)
