"""The `Runner` protocol and its three jobs, with the request that a runner gets and the results that it returns.

`tests/languages/test_conformance.py` checks each runner against it.
"""

from __future__ import annotations

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Concatenate, Literal, ParamSpec, Protocol, TypeVar, get_args, runtime_checkable

from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task, TestPaths
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import Changes, File, Tree

P = ParamSpec("P")
T = TypeVar("T")

Outcome = Literal["passed", "skipped", "evaded", "failed", "crashed", "timeout"]
"""How one test ended, from best to worst. A test is evaded if the project's source, not the test, skipped it."""

FAILURES = ("failed", "crashed", "timeout")
STUCK = ("crashed", "timeout")
# A test that fails sooner than this has not failed because the machine was busy.
_SLOW_S = 0.2
_CASE = re.compile(r"(\w+)/.*|([^\[]*[^\[\s])\[.*\]", re.DOTALL)


@dataclass(frozen=True)
class SuiteRequest:
    """What `Runner.run` is asked to do: which tests of a task to run, on which change, and how to get a sandbox."""

    task: Task
    changes: Changes
    """The change under test, by paths from the repository's root. It is empty for a run with no change."""
    only: Sequence[str] | None
    """Paths of test files from the project's root, or the units of test ids. None: the whole suite."""
    protected: Sequence[str]
    """Paths of the tests and of the files that configure them. A change to one during the run is possible tampering."""
    new: Sequence[str]
    """Paths that the changes add. No tests should be collected from them."""
    max_stops: int
    """After this many hangs and crashes the run may be given up."""
    open: Callable[[Changes], AbstractContextManager[Workspace]]
    """Opens a fresh sandbox with `changes` in place. Pass further changes to apply on top, or `{}`."""


@dataclass
class SuiteRun:
    """The results of one run of a test suite, as `Runner.run` returns them.

    A test id is `<unit>::<name>`, where the unit is a file or a package that can be run by itself. Ids must be the same
    in every run. Start from `SuiteRun()`, and call `note` for each test.
    """

    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """The outcome of each test that ran. A test that is missing here has not passed."""
    errors: dict[str, str] = field(default_factory=dict)
    """One line for each failure."""
    details: dict[str, str] = field(default_factory=dict)
    """The longer text of each failure, such as its traceback. Prompts and reports show it."""
    seconds: dict[str, float] = field(default_factory=dict)
    """How long each test took."""
    optional: set[str] = field(default_factory=set)
    """Tests that a change could rewrite or forge, such as examples in its comments. It may remove them, but must not
    make them fail. They show no bug, and a task does not list them."""
    broken: dict[str, str] = field(default_factory=dict)
    """Units that could not be imported or compiled, with the error. The unit "" or "." stands for all."""
    tampering: dict[str, str] = field(default_factory=dict)
    """Interference by the project's source. Each key is the same in every run, and its value is evidence for people."""
    possible_tampering: dict[str, str] = field(default_factory=dict)
    """Interference that a failing test might also leave behind. It counts only against a pass."""
    shadowing_imports: list[str] = field(default_factory=list)
    """Installed copies that were imported in place of a changed file."""
    ended: Literal["complete", "not started", "stopped", "time"] = "complete"
    """Whether the suite ran to its end, never began, was given up after hangs or crashes, or ran out of time."""
    output: str = ""
    """The end of what the test command printed."""
    exit_code: int = 0
    duration: float = 0.0
    """The seconds that the whole run took. `TaskEnv.run` sets it, so a runner need not."""
    is_out_of_memory: bool = False
    """Whether the run hit the sandbox's limit on memory, or filled its folders, which live in memory."""

    def note(self, test: str, outcome: Outcome, detail: str = "", seconds: float = 0) -> None:
        """Record a test's outcome, with the text of its failure. If it is reported twice, the worst outcome wins."""
        self.outcomes[test] = max(outcome, self.outcomes.get(test, outcome), key=get_args(Outcome).index)
        self.seconds[test] = max(seconds, self.seconds.get(test, 0))
        if outcome != "passed" and (detail := printable(detail).strip()):
            self.errors.setdefault(test, detail.partition("\n")[0][:1000])
            self.details.setdefault(test, shorten(detail, 4000))

    @property
    def passed(self) -> list[str]:
        """The tests that passed."""
        return [test for test, outcome in self.outcomes.items() if outcome == "passed"]

    def has_failed(self, test: str) -> bool:
        """Return whether `test` failed. One that did not run has failed if its unit or the suite could not load."""
        if test in self.outcomes:
            return self.outcomes[test] in FAILURES
        return self.ended == "not started" or self.broken_for(test) is not None

    def lacks(self, test: str) -> bool:
        """Return whether there is no test with this id, though its unit could be loaded and the run was completed."""
        return test not in self.outcomes and self.ended == "complete" and self.broken_for(test) is None

    def was_slow(self, tests: Sequence[str]) -> bool:
        """Return whether `tests` are few, and took long enough that load on the machine may be why they failed."""
        return len(tests) <= 20 and (self.ended == "time" or any(self.seconds.get(t, 0) > _SLOW_S for t in tests))

    def unmet(self, tests: Sequence[str]) -> list[str]:
        """Return those of `tests` that were not seen to pass, including any that were skipped or did not run."""
        return [test for test in tests if self.outcomes.get(test) != "passed"]

    def broken_for(self, test: str) -> str | None:
        """Return the error that kept the unit of `test` from being loaded, or None if there was none."""
        inside = (error for unit, error in self.broken.items() if test.startswith((f"{unit}::", f"{unit}/")))
        return next(inside, self.broken.get("") or self.broken.get("."))


class MixedFile(ABC):
    """A file of which only a part is the tests'. A contestant's edits to the rest count."""

    is_source = False
    """Whether that part is test code inside source code, which `tests_in` finds. Otherwise it is the tests' settings
    in a file such as pyproject.toml, and the runner's `is_test_config` tells whether an edit touches it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.other_path = path
        """The other path at which the same module may stand, so that its tests follow if it is moved there."""

    @abstractmethod
    def with_tests_of(self, file: File, other: File | None) -> File | None:
        """Return `file` with the tests' part of `other`, which is another version of it.

        For settings, return `other` itself if either cannot be read, or if they differ in nothing else.
        """

    def tests_in(self, file: File | None) -> Sequence[object]:
        """Return the test code in `file`, in a form that is equal for equal tests."""
        return []

    def without_tests(self, file: File) -> object:
        """Return `file` without its test code, in a form that is equal for equal code."""
        return file


@dataclass(frozen=True)
class Shown:
    """What a model gets in issue mode, where nothing may name the tests that came with the fix."""

    environment: Environment
    """It gives the test command in the prompt, and the workspace's variables. It is not built."""
    files: Changes = field(default_factory=dict)
    """The workspace's versions of manifests that came with the tests."""


class Detector(Protocol):
    """A runner's first job: find a project, and tell its tests from its source. It only reads files."""

    test_command_regex: str = ""
    """Finds the command that runs such tests in a line of a CI job. This is optional."""

    @abstractmethod
    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the folder of the project that the test file `path` belongs to, or None if it is not for this runner.

        The repository's root is "".
        """

    @abstractmethod
    def split(self, tree: Tree) -> TestPaths:
        """Return which of the tree's paths are tests. A contestant's edits to them are ignored."""

    @abstractmethod
    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        """Return whether putting `file` at `path` could change how tests are found, run or reported.

        `file` is None for a deletion. A contestant's edit for which this is true is ignored.
        """

    def mixed_file(self, path: str) -> MixedFile | None:
        """Return how to take the file at `path` apart, if only a part of it is the tests'. This is optional."""
        return None

    def without_hidden_tests(self, task: Task, parent: Tree) -> Shown:
        """Return the task's environment and manifests with the fix's dependencies, and no name of its new tests.

        `parent` is the tree before the fix. This is optional, unless manifests or stored options may name tests.
        """
        return Shown(task.environment)


class Provisioner(Protocol):
    """A runner's second job: propose environments for a project, and build one."""

    @abstractmethod
    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        """Yield environments for mining to try in turn, and a `BuildError` for each that could not be had."""

    @abstractmethod
    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        """Build the environment, or reuse it if it is cached. Raise `BuildError` if it cannot be built.

        `source` is the tree before the fix. `tests` are the fix's changes to tests and to the files that configure
        them.
        """


class SuiteRunner(Protocol):
    """A runner's third job: run the tests in an environment that has been built."""

    @abstractmethod
    def command(self, task: Task, tests: Sequence[str]) -> str:
        """Return the shell command with which a person would run `tests`. The model's prompt shows it."""

    def command_notes(self, task: Task) -> str:
        """Return sentences for the prompt on any part of `command` that a team would not know. This is optional."""
        return ""

    @abstractmethod
    def run(self, request: SuiteRequest) -> SuiteRun:
        """Run the tests in a sandbox from `request.open`, and return their outcomes.

        Keep to the task's `test_timeout` and `suite_timeout`. Tests that fail, hang or do not compile belong in the
        result. Raise only if the sandbox or the runner itself fails.
        """

    def check_commands(self, task: Task) -> list[str]:
        """Return shell commands that must succeed too, such as a build of what no test uses. This is optional."""
        return []

    @contextmanager
    def open_ready(self, request: SuiteRequest) -> Iterator[Workspace]:
        """Open a sandbox for check commands, with all that `run` prepares before the tests. This is optional."""
        with request.open({}) as workspace:
            workspace.start_services()
            yield workspace


class Runner(Detector, Provisioner, SuiteRunner, Protocol):
    """Support for one test framework: it finds a project's tests, builds their environment, and runs them.

    Mining calls `root_of` to choose a runner for a commit, `split` to tell its tests from its fix, and `environments`
    for candidates to try. After that, each process that uses the task calls `prepare`, and `run` for every suite. One
    instance serves all tasks, on several threads, so it should keep no state. It must run the project's code only in a
    sandbox. Register it with the hook `pytest_commitarena_runners`.
    """

    name: str
    """Stored in each task that this runner mines. A plugin's runner replaces a built-in one of the same name."""


@runtime_checkable
class DescribingRunner(Protocol):
    """A runner that has its own words for an environment, for the output of `commitarena mine`."""

    def describe_environment(self, recipe: Recipe) -> str:
        """Return a few words that name the toolchain and its version."""


def optional_method(runner: Runner, default: Callable[Concatenate[Runner, P], T]) -> Callable[P, T]:
    """Return the runner's own version of the method `default`, if any. A plugin's need not derive from `Runner`."""
    return getattr(runner, default.__name__, functools.partial(default, runner))


def mixed_file(runner: Runner, path: str) -> MixedFile | None:
    """Return how to take the file at `path` apart, if only a part of it is the tests' for `runner`."""
    return optional_method(runner, Runner.mixed_file)(path)


def describe_environment(runner: Runner, recipe: Recipe) -> str:
    """Return the runner's own description of an environment, or else its name and its toolchain's version."""
    if isinstance(runner, DescribingRunner):
        return runner.describe_environment(recipe)
    return f"{runner.name} {recipe.toolchain}".strip()


def unit_of(test: str) -> str:
    """Return the file or package part of a test id."""
    return test.partition("::")[0]


def units_of(tests: Iterable[str]) -> list[str]:
    """Return the files or packages that hold `tests`, sorted."""
    return sorted(set(map(unit_of, tests)))


def function_of(test: str, conventions: Conventions) -> str:
    """Return a test id without its parameters or subtest.

    Only the name of a function is cut, as in `test_a[1]` or `TestA/1`. In a title, `[` and `/` are just text.
    """
    unit, separator, name = test.partition("::")
    case = None if unit.endswith(conventions.templated_title_endings) else _CASE.fullmatch(name)
    return unit + separator + (case[1] or case[2]) if case else test


def flaky_functions(runs: Sequence[SuiteRun], conventions: Conventions) -> set[str]:
    """Return the test functions of which one id has different outcomes in these runs of the same code."""
    first_outcomes: dict[str, Outcome] = {}
    flaky = set()
    for run in runs:
        for test, outcome in run.outcomes.items():
            if first_outcomes.setdefault(test, outcome) != outcome:
                flaky.add(function_of(test, conventions))
    return flaky
