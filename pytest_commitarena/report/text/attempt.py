"""Describe one attempt: its size, its counterexamples, and the assertion that failed.

Workers import this module, so it imports none of the statistics.
"""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from pytest_commitarena.runs.result import Result
from pytest_commitarena.util.text import count, printable, shorten

_HEADING = re.compile(r"^___ (.+?): [a-z' ]+$", re.MULTILINE)
"""The line with which scoring starts each test's part of a result's `output`."""
_PYTEST_ERROR = re.compile(r"E(\s|$)")
_PYTEST_UNDERLINE = re.compile(r"[\s^~]*")
_LIKE_A_FAILURE = re.compile(r"assert|expect|error|panic|\b(got|want)\b", re.IGNORECASE)
_MAX_LINES, _MAX_LINE_LENGTH = 6, 200
_MAX_DIFF_LENGTH = 4000


def describe_size(result: Result) -> str:
    """Return a phrase such as "12 lines changed, against 4 in the human fix", or "" if the size is unknown."""
    if result.changed_lines is None:
        return ""
    own = f"{count(result.changed_lines, 'line')} changed"
    if result.human_changed_lines is None:
        return own
    return f"{own}, against {result.human_changed_lines:,} in the human fix"


def explain_counterexamples(result: Result) -> str:
    """Return a pass's counterexamples, followed by the size of its change and its diff, as plain text."""
    parts = [
        "\n".join("- " + example.replace("\n", "\n  ") for example in result.counterexamples),
        describe_size(result),
        shorten(result.patch, _MAX_DIFF_LENGTH).rstrip(),
    ]
    return printable("\n\n".join(filter(None, parts)))


class Failure(NamedTuple):
    """A test that failed, and the few lines that say how."""

    test: str
    lines: str


def first_failure(output: str) -> Failure | None:
    """Return the first failure in a result's `output` or in a prompt that quotes one, or None if it has none."""
    _, *parts = _HEADING.split(output, maxsplit=2)
    if not parts:
        return None
    test, text = parts[:2]
    lines = text.partition("\n```")[0].splitlines()  # A prompt goes on after the quote.
    chosen = _pytest_assertion(lines) or _other_assertion(lines)
    return Failure(test, "\n".join(line[:_MAX_LINE_LENGTH] for line in chosen[:_MAX_LINES]).rstrip())


def _pytest_assertion(lines: Sequence[str]) -> list[str]:
    """Return the first lines that pytest marks with "E", after the line of code that raised. Empty if it marks none."""
    start = next((number for number, line in enumerate(lines) if _PYTEST_ERROR.match(line)), None)
    if start is None:
        return []
    above = [line for line in lines[:start] if not _PYTEST_UNDERLINE.fullmatch(line)]
    code = [line.lstrip("> ") for line in above[-1:] if line.startswith((" ", ">"))]
    message = "\n".join(line[1:] for line in itertools.takewhile(_PYTEST_ERROR.match, lines[start:]))
    return [*code, *textwrap.dedent(message).splitlines()]


def _other_assertion(lines: Sequence[str]) -> list[str]:
    """Return the lines from the first that reads like a failure, or from the top if none does."""
    start = next((number for number, line in enumerate(lines) if _LIKE_A_FAILURE.search(line)), 0)
    return textwrap.dedent("\n".join(filter(str.strip, lines[start:]))).splitlines()
