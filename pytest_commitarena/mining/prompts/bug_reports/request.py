"""Build the request to the writer from a task's tests and their failure. The fix and the commit play no part."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from string import Template

from pytest_commitarena.mining.prompts import code
from pytest_commitarena.mining.prompts.bug_reports.new_tests import NewTests
from pytest_commitarena.scoring.runner import unit_of
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.util.text import printable, shorten

MAX_MATERIAL = 40_000
"""The most characters of tests and failures in one request."""
WHICH_TERMS = (
    "State those that the project must provide or produce, exactly as they are written. Leave out those that belong to "
    "the test framework or a library, or that are only example input."
)
_MAX_TESTS, _MAX_TERMS = 30, 40
_HEAD_LINES, _LINES_BEFORE, _TEST_LINES, _HELPER_LINES = 40, 5, 50, 25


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
    """Return the first of `terms` as a list with one on each line."""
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
