"""A task, as `tasks.json` stores it. The names of these classes' fields are the file's keys."""

from __future__ import annotations

import base64
import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal

from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Changes, File

CHECK, SNAPSHOT = "test.sh", "repo_snapshot"
NO_ISSUE = (
    "{} issue to be the prompt. Store the linked issues with `commitarena mine --issues=origin`, or have a model write "
    "bug reports with `commitarena mine --describe-with MODEL`."
)
WRITTEN_BY = "written by "
"""Starts the `source` of an issue that a model wrote. The model's name follows."""
LABELS = {
    "feature": "the change is more feature than fix",
    "giveaway": "the fix only swaps a value that the failure shows",
    "untested_part": "the tests pass without a part of the human fix",
    "library_swap": "the change replaces one dependency with another",
    "refactoring": "the commit's message calls it a refactoring",
    "hidden_name": "the tests need a name that the prompt never shows",
    "blocked_suite": "without the fix, no test can be loaded",
    "undated": "the dependencies could not be resolved as of the commit's date",
    "written_test": "the fix came without a test, and a model wrote one",
    "issue_edited": "the issue was written or edited after the fix",
    "issue_quotes_fix": "the issue quotes the fix",
    "issue_hidden_name": "the tests need a name or a text that the issue lacks, so the prompt adds it",
    "issue_copies_tests": "the model that wrote the issue copied from the tests",
    "issue_unchecked": "the model that wrote the issue did not check it against each test",
}
_MODES = {"100644": trees.REGULAR, "100755": trees.EXECUTABLE, "120000": trees.LINK}


@dataclass(frozen=True)
class Edit:
    """The state of one path after a change, in a form that JSON can hold.

    The content is in `text` if it is UTF-8, and else in `base64`. A `mode` of None means that the path is deleted.
    """

    path: str
    mode: Literal["100644", "100755", "120000"] | None
    text: str | None = None
    base64: str | None = None

    def __post_init__(self) -> None:
        if not trees.is_safe_path(self.path):
            raise ValueError(f"{self.path!r} is not a path inside the repository")
        if self.mode and (self.text is None) == (self.base64 is None):
            raise ValueError(f"{self.path!r} needs either `text` or `base64`")
        self.file()

    def file(self) -> File | None:
        """Return the file that the path holds, or None if it is deleted."""
        if self.mode is None:
            return None
        data = base64.b64decode(self.base64 or "", validate=True) if self.text is None else self.text.encode()
        return File(data, _MODES[self.mode])


def to_edits(changes: Changes) -> list[Edit]:
    """Convert a change set to a list of `Edit`, sorted by path, for storing."""

    def edit(path: str, file: File | None) -> Edit:
        if file is None:
            return Edit(path, None)
        mode = f"{file.mode:o}"
        try:
            return Edit(path, mode, text=file.data.decode())  # type: ignore[arg-type]
        except UnicodeDecodeError:
            return Edit(path, mode, base64=base64.b64encode(file.data).decode())  # type: ignore[arg-type]

    return [edit(path, changes[path]) for path in sorted(changes)]


def to_changes(edits: Sequence[Edit]) -> dict[str, File | None]:
    return {edit.path: edit.file() for edit in edits}


@dataclass(frozen=True)
class TestPaths:
    """Says which paths of a repository are tests. Mining decides it once, and scoring uses the same answer."""

    __test__ = False  # pytest would otherwise collect it, for its name, from any test module that imports it.

    folders: list[str] = field(default_factory=list)
    """Folders whose whole content is tests, and single test files, as paths from the repository's top."""
    names: list[str] = field(default_factory=list)
    """Shell-style patterns for a test file's name, in any folder."""
    data: list[str] | None = None
    """Files and folders elsewhere that only the tests read or import. None: nobody has looked, so scoring does."""
    source: list[str] | None = None
    """Files that are no tests in spite of all that, as the program uses them. None: nobody has looked."""

    def is_test(self, path: str) -> bool:
        """Return whether `path`, given from the repository's top, is a test or test data."""
        if self.source and path in self.source:
            return False
        name = path.rpartition("/")[2]
        inside = not {path, *trees.parents(path)}.isdisjoint([*self.folders, *(self.data or ())])
        return inside or any(fnmatchcase(name, pattern) for pattern in self.names)


@dataclass(frozen=True)
class Issue:
    """The bug report that a task's fix answers. With `--prompt=issue`, a model gets its title and body."""

    source: str
    """Where the issue was found, such as its URL, or which model wrote it. No model sees it."""
    title: str
    body: str
    is_edited: bool | None = None
    """Whether it was written or changed after the fix. None: the tracker would not say."""
    open_tests: list[str] = field(default_factory=list)
    """Test functions whose behaviour it does not determine. They are not scored when it is the prompt."""

    @property
    def text(self) -> str:
        return f"{self.title}\n{self.body}"

    @property
    def writer(self) -> str | None:
        """The model that wrote this report, or None if it comes from a tracker."""
        return self.source.removeprefix(WRITTEN_BY) if self.source.startswith(WRITTEN_BY) else None


@dataclass(frozen=True)
class Structure:
    """What a task's tests need of the way in which the human arranged the fix. It matters only if they are hidden."""

    private_names: list[str] = field(default_factory=list)
    """The fix's new private names that the tests use."""
    tests: list[str] = field(default_factory=list)
    """The test functions that fail if those have other names."""
    settings: list[str] = field(default_factory=list)
    """Hidden files of settings that name a path which only the fix has."""


@dataclass(frozen=True)
class SharedRun:
    """Marks a task of a large suite, whose lists come from runs of only a part of it and so are not exact."""

    commit: str
    """The commit at which the whole suite was run."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """One bug to fix: the code to start from, the problem, the tests that decide, and the human fix if it is known.

    Paths are from the repository's top. A contestant must not show `fix`, `fix_diff`, `title` or `check` to a model.
    """

    id: str
    """The unique name: `<repository>-<short hash>` for a commit, and the folder's name for a task folder."""
    kind: Literal["commit", "folder"]
    """Whether the task was mined from a commit or read from a task folder."""
    runner: str
    """The name of the `Runner` that runs its tests."""
    root: str = ""
    """The project's folder in the repository, in which the tests run. Empty for the top."""
    prompt: str
    """The problem as a model is told it. `AttemptContext.problem` adds the tests' output."""
    issue: Issue | None = None
    """The bug report for the fix, if one was found or a model wrote one."""
    repo: str | None = None
    """The URL or path of the repository that it was mined from."""
    folder: str | None = None
    """The path of the task folder that it was read from."""
    commit: str | None = None
    """The hash of the commit with the human fix."""
    parent: str | None = None
    """The hash of that commit's first parent, which has the bug."""
    title: str | None = None
    """The first line of the commit's message. No model sees it."""
    date: datetime.datetime | None = None
    """When the fix was committed, or the `date` in a task folder's `task.yaml`."""
    public_date: datetime.datetime | None = None
    """The earliest time at which the fix may have been public. It is compared with a model's cutoff."""
    labels: list[str] = field(default_factory=list)
    """The keys of `LABELS` that apply. Each becomes a pytest marker."""
    size: int | None = None
    """How many source lines the human fix adds and removes. None if mining did not count them."""
    tree: str
    """The hash of the tree that the task starts from: git's, for a commit."""
    submodules: dict[str, str] = field(default_factory=dict)
    """The submodules that are part of that tree, each path with its URL."""
    stand_ins: list[Edit] | None = field(default=None, repr=False)
    """What replaces the files of the tree whose credentials the team has since removed. None: nobody has looked."""
    fail_to_pass: list[str] = field(default_factory=list)
    """The ids of the tests that fail without the fix, and must pass after a change."""
    pass_to_pass: list[str] = field(default_factory=list)
    """The ids of other tests that mining saw pass. Scoring requires all that pass with the human fix, listed or not."""
    not_scored: list[str] = field(default_factory=list)
    """Tests and test functions that decide no verdict: those that mining saw to be flaky, and any that a user adds."""
    structure: Structure | None = None
    """What the tests need of the human fix's private names and layout. None: nobody has looked."""
    left_out: list[str] = field(default_factory=list)
    """Test files that cannot be collected, and tests that hang, even with the human fix."""
    tests: list[Edit] = field(default_factory=list, repr=False)
    """The changes to tests that came with the fix. They are applied to the tree before an attempt."""
    test_writer: str | None = None
    """The model that wrote those changes, for a fix that came without a test."""
    check: list[Edit] = field(default_factory=list, repr=False)
    """A task folder's test.sh and the files beside it. No model sees them."""
    fix: list[Edit] = field(default_factory=list, repr=False)
    """The human fix, without its changes to tests. Empty for a task folder with no `fix.diff`."""
    fix_diff: str = field(default="", repr=False)
    """The fix as a diff of limited length, so that a report needs no clone."""
    split: TestPaths
    """Which paths are tests. A contestant's edits to them are discarded."""
    environment: Environment
    """What the tests run in."""
    test_timeout: float = Settings.test_timeout
    """The time limit for one test, in seconds."""
    suite_timeout: float = Settings.suite_timeout
    """The time limit for one run of the suite, in seconds."""
    suite_seconds: float | None = None
    """How long the whole suite took when the task was mined. None if that was not measured."""
    shared_run: SharedRun | None = None
    """Set if mining did not run the whole suite both with and without the fix."""

    def __post_init__(self) -> None:
        if not self.id or not self.id.isprintable() or "/" in self.id:
            raise ValueError(f"{self.id!r} cannot be a task's id")
        if not re.fullmatch(r"[0-9a-f]{40}", self.tree):
            raise ValueError("`tree` is not a git hash")
        if self.kind == "folder" and not any(edit.path == CHECK and edit.mode for edit in self.check):
            raise ValueError(f"`check` lacks {CHECK}")
        folders = [self.root, *self.environment.recipe.install, *self.submodules]
        if not all(trees.is_safe_path(folder) for folder in folders if folder):
            raise ValueError("a folder is named that is not inside the repository")


def with_issue_of(task: Task, other: Task) -> Task:
    """Return `task` with the issue of `other` and the labels that describe it. If `other` has none, nothing changes."""
    if not other.issue:
        return task
    own = [label for label in task.labels if not label.startswith("issue_")]
    taken = [label for label in other.labels if label.startswith("issue_")]
    return replace(task, issue=other.issue, labels=[*own, *taken])


def tests_for_building(task: Task) -> dict[str, File | None]:
    """Return the task's changes to tests, without any that a model wrote. A build has a network, and may run tests."""
    return to_changes([edit for edit in task.tests if not (task.test_writer and task.split.is_test(edit.path))])


def in_prompt_order(task: Task) -> list[str]:
    """Return the task's `fail_to_pass` tests, with those in the changed test files first."""
    changed = tuple(edit.path.removeprefix(f"{task.root}/") for edit in task.tests)
    words = {word for edit in task.tests for word in re.findall(r"\w+", edit.text or "")}

    def is_changed(test: str) -> bool:
        """Return whether the commit changed this test. Where an id names no file, its function's name decides."""
        return test.startswith(changed) or not words.isdisjoint(re.findall(r"::(\w{6,})", test)[-1:])

    return sorted(task.fail_to_pass, key=lambda test: (not test.startswith(changed), not is_changed(test)))


def with_limits(task: Task, settings: Settings) -> Task:
    """Return `task` with the time limits that the user set, where longer. The human fix needs the stored ones."""
    names = [name for name in ("test_timeout", "suite_timeout") if name in settings.given]
    return replace(task, **{name: max(getattr(settings, name), getattr(task, name)) for name in names})
