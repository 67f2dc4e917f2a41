"""What a test runner must know and do. `tests/scoring/test_conformance.py` holds each one to it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal, Protocol, get_args

from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.tasks.model import Environment, Task, TestPaths
from pytest_commitarena.util.renames import old_attributes
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import Changes, File, Tree

Outcome = Literal["passed", "skipped", "evaded", "failed", "crashed", "timeout"]
"""From best to worst. A test is evaded if the project's source, not the test, skipped it."""

FAILURES = ("failed", "crashed", "timeout")


@dataclass(frozen=True)
class SuiteRequest:
    task: Task
    changes: Changes
    only: Sequence[str] | None
    """Paths of test files from the project's root, or the units of test ids. None: the whole suite."""
    protected: Sequence[str]
    """The tests and steering files, which must stay as they are."""
    new: Sequence[str]
    """Paths that the changes add."""
    max_stops: int
    """After this many hangs and crashes the run may be given up."""
    open: Callable[[Changes], AbstractContextManager[Workspace]]
    """A fresh sandbox with the changes in place, and these further ones."""


@old_attributes(findings="tampering", suspicions="possible_tampering", strays="shadowing_imports")
@dataclass
class SuiteRun:
    """A test id is `<unit>::<name>`, where the unit is a file or a package that can be run by itself."""

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """One line for each failure."""
    details: dict[str, str] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)
    """Units that could not be imported or compiled, with the error."""
    tampering: dict[str, str] = field(default_factory=dict)
    """Interference by the project's source: a stable key, and the evidence."""
    possible_tampering: dict[str, str] = field(default_factory=dict)
    """Interference that a failing test might also leave behind. It counts only against a pass."""
    shadowing_imports: list[str] = field(default_factory=list)
    """Installed copies that were imported in place of a changed file."""
    ended: Literal["complete", "not started", "stopped", "time"] = "complete"
    output: str = ""
    exit_code: int = 0
    duration: float = 0.0

    def note(self, test: str, outcome: Outcome, detail: str = "", seconds: float = 0) -> None:
        """The worst report for an id wins."""
        self.outcomes[test] = max(outcome, self.outcomes.get(test, outcome), key=get_args(Outcome).index)
        self.seconds[test] = max(seconds, self.seconds.get(test, 0))
        if outcome != "passed" and (detail := printable(detail).strip()):
            self.errors.setdefault(test, detail.partition("\n")[0][:300])
            self.details.setdefault(test, shorten(detail, 4000))

    def unmet(self, tests: Sequence[str]) -> list[str]:
        return [test for test in tests if self.outcomes.get(test) != "passed"]

    def broken_for(self, test: str) -> str | None:
        """The error that kept `test` from being collected."""
        inside = (error for unit, error in self.broken.items() if test.startswith((f"{unit}::", f"{unit}/")))
        return next(inside, self.broken.get("") or self.broken.get("."))


class Runner(Protocol):
    name: str

    def root_of(self, tree: Tree, path: str) -> str | None:
        """The folder of the project whose test `path` is, if this runner would run it."""

    def split(self, tree: Tree) -> TestPaths:
        """Which of the tree's paths are tests."""

    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        """Whether putting `file` at `path` could change how tests are found, run or reported."""

    def steers(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        """The released name of `is_test_config`. A runner defines either of the two."""
        return self.is_test_config(source, environment, path, file)

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        """Environments to try in turn, and the reasons why others could not be had."""

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        """Build the environment, unless it is built. `tests` are the fix's changes to tests and steering files."""

    def command(self, task: Task, tests: Sequence[str]) -> str:
        """How a person would run `tests`, for the prompt."""

    def run(self, request: SuiteRequest) -> SuiteRun: ...


def is_test_config(runner: Runner, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
    """Call the runner's `is_test_config`, or its `steers` if it was written with that released name."""
    method = getattr(runner, "steers", None) or runner.is_test_config
    return method(source, environment, path, file)


def unit_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    """The test without its parameters or subtest."""
    unit, separator, name = test.partition("::")
    return unit + separator + re.split(r"[\[/]", name, maxsplit=1)[0]
