"""Read what `cargo test` prints: Cargo's messages about the build, and each test program's about its tests."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pytest_commitarena.scoring.runner import FAILURES, Outcome
from pytest_commitarena.util.untrusted import table

BUSY = r'^commitarena-start (?!doc)|\{ "type": "test", .*"event": "(?:started|ok|failed|ignored)"|^test .* \.\.\. '
"""Matches the lines after which a test is running, so that the next such line is due within its time limit."""
IDLE = r'^commitarena-end |\{ "type": "suite", "event": "(?:ok|failed)"'
"""Matches the lines after which the compiler may be running."""

_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "failed": "failed", "ignored": "skipped"}
_EVENT_START = '{ "type": "'
_START = re.compile(r"commitarena-start (libtest|custom|doc) (.*)")
_END = re.compile(r"commitarena-end (\d+)")
_PLAIN_RESULT = re.compile(r"test (.*\S) +\.\.\. (ok|FAILED|ignored)\b")
_EXAMPLE = re.compile(r"(.*?) - (.*?) ?\(line (\d+)\).*")
_BACKTRACE_HINT = re.compile(r"note: run with `RUST_BACKTRACE=1`.*")
_PANIC = re.compile(r"thread '.*' (?:\(\d+\) )?(panicked at .*:)\n")


@dataclass
class Build:
    """What Cargo has said about the targets that it built. Each is known by the absolute path of its first file."""

    test_programs: dict[str, str] = field(default_factory=dict)
    """The target of each test program, by the program's path."""
    plain: set[str] = field(default_factory=set)
    """The targets that were built as they are shipped."""
    errors: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    """Each target's errors, in order and without repeats."""

    def read(self, messages: Iterable[dict[str, Any]]) -> bool | None:
        """Record the messages of one command. Return whether its build succeeded, or None if it began none."""
        for message in messages:
            reason, target = message.get("reason"), str(table(message, "target").get("src_path"))
            if reason == "build-finished":  # What follows is printed by the tests.
                return bool(message.get("success"))
            if table(message, "profile").get("test"):
                self.test_programs[str(message.get("executable"))] = target
            elif reason == "compiler-artifact":
                self.plain.add(target)
            elif str(table(message, "message").get("level")).startswith("error"):
                self.errors[target][str(message["message"].get("rendered"))] = None
        return None


class End(NamedTuple):
    """How one test ended."""

    outcome: Outcome
    detail: str = ""
    seconds: float = 0


@dataclass
class Program:
    """What one start of a test program reported, by the names of its tests."""

    kind: str
    """`libtest` for Rust's own harness, `custom` for any other, or `doc` for rustdoc."""
    path: str
    """The program, or for rustdoc the library's first file."""
    places: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The file and line at which each test is defined. Only Rust's own harness tells."""
    ended: dict[str, End] = field(default_factory=dict)
    running: set[str] = field(default_factory=set)
    has_summary: bool = False
    exit_code: int | None = None
    """None if it was killed with Cargo."""
    printed: list[str] = field(default_factory=list)

    @property
    def has_failed_test(self) -> bool:
        return any(end.outcome in FAILURES for end in self.ended.values())

    def read(self, line: str) -> None:
        if self.kind == "custom":
            self.printed.append(line)
            if found := _PLAIN_RESULT.match(line):
                self.ended[found[1]] = End(_OUTCOMES[found[2].lower()])
            return
        # An event may follow on the line of what a test wrote to the real output.
        with suppress(ValueError, TypeError, RecursionError):
            self._read_event(json.loads(line[line.rindex(_EVENT_START) :]))

    def _read_event(self, event: dict[str, Any]) -> None:
        name, what = str(event.get("name", "")), str(event.get("event"))
        if event.get("type") == "suite":
            self.has_summary = what in _OUTCOMES
        elif what == "discovered":
            self.places[name] = str(event.get("source_path")), int(event.get("start_line", 0))
        elif what == "started":
            self.running.add(name)
        elif what in _OUTCOMES:
            self.ended[name] = End(_OUTCOMES[what], _detail(event), float(event.get("exec_time", 0)))
            self.running.discard(name)


def programs_in(lines: Iterable[str]) -> list[Program]:
    """Return the test programs that `test-wrapper.sh` started, in their order."""
    programs: list[Program] = []
    current = None
    for line in lines:
        if current is None:
            if start := _START.fullmatch(line):
                current = Program(start[1], start[2])
                programs.append(current)
        elif end := _END.fullmatch(line):
            current.exit_code, current = int(end[1]), None
        else:
            current.read(line)
    return programs


def numbered_examples(program: Program) -> Iterator[tuple[str, End]]:
    """Yield the documentation tests that ran, as `item#number`. rustdoc's own names change whenever a line moves."""
    by_item: dict[str, list[tuple[str, int, End]]] = defaultdict(list)
    for name, end in program.ended.items():
        if end.outcome != "skipped" and (found := _EXAMPLE.fullmatch(name)):
            by_item[found[2] or "crate"].append((found[1], int(found[3]), end))
    for item, examples in by_item.items():
        for number, (_, _, end) in enumerate(sorted(examples), start=1):
            yield f"{item}#{number}", end


def _detail(event: dict[str, Any]) -> str:
    """Return what a test printed, with a panic's place and message on one line, and without the thread's number."""
    text = f"{event.get('stdout', '')}\n{event.get('message', '')}"
    return _PANIC.sub(r"\1 ", _BACKTRACE_HINT.sub("", text))
