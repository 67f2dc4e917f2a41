"""A task, as `tasks.json` stores it."""

from __future__ import annotations

import base64
import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from pytest_commitarena.settings import OPTIONS, Settings
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Changes, File

CHECK, SNAPSHOT = "test.sh", "repo_snapshot"
NO_ISSUE = "{} issue to be the prompt. Store the issues with `commitarena mine --issues=origin`."
LABELS = {
    "feature": "the change is more feature than fix",
    "hidden_name": "the tests need a name that the prompt never shows",
    "blocked_suite": "without the fix, no test can be loaded",
    "undated": "the dependencies could not be resolved as of the commit's date",
    "issue_edited": "the issue was written or edited after the fix",
    "issue_quotes_fix": "the issue quotes a line of the fix",
    "issue_hidden_name": "the tests need a name that the issue never shows",
}
_MODES = {"100644": trees.REGULAR, "100755": trees.EXECUTABLE, "120000": trees.LINK}


@dataclass(frozen=True)
class Edit:
    """What one path holds after a change: `text` if that is UTF-8, else `base64`. No mode: it is deleted."""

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
        if self.mode is None:
            return None
        data = base64.b64decode(self.base64 or "", validate=True) if self.text is None else self.text.encode()
        return File(data, _MODES[self.mode])


def to_edits(changes: Changes) -> list[Edit]:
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
    """Which paths are tests. Mining decides it once, and scoring uses the same answer."""

    __test__ = False  # pytest would otherwise collect it, for its name, from any test module that imports it.

    folders: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """Patterns for a file's name, in any folder."""
    data: list[str] | None = None
    """Files and folders elsewhere that only the tests read. None: nobody has looked, so scoring does."""

    def is_test(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        inside = not {path, *trees.parents(path)}.isdisjoint([*self.folders, *(self.data or ())])
        return inside or any(fnmatchcase(name, pattern) for pattern in self.names)


@dataclass(frozen=True)
class Recipe:
    """What the tests need, as the project and the user declared it."""

    python: str = ""
    requirements: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """Where the requirements were read, for people."""
    indexes: list[str] = field(default_factory=list)
    """Package indexes that the project itself names, without credentials."""
    install: list[str] = field(default_factory=list)
    """The repository's folders that are installed as editable projects."""
    provides: list[str] = field(default_factory=list)
    """Their names. No index's copy of these is installed, for it might hold the fix."""
    tag: str | None = None
    """The last tag before the task, for builds that take their version from git."""
    build_tools: list[str] = field(default_factory=list)
    """What compiles the project's extensions again, if it has any."""
    options: list[str] = field(default_factory=list)
    """Arguments for the runner that detection found necessary."""
    as_of: datetime.date | None = None
    """The last day whose releases were considered. None: the pins are undated."""
    setup: str | None = None
    test_args: list[str] = field(default_factory=list)
    system_packages: list[str] = field(default_factory=list)
    test_env: dict[str, str] = field(default_factory=dict)
    services: list[str] = field(default_factory=list)
    toolchain: str = ""
    """The version of Go or Node.js."""
    lock: str = ""
    """The lock file from which JavaScript packages are installed."""
    before: str = ""
    """A shell command that builds what the tests import. It runs before each suite."""
    command: str = ""
    """What runs the tests: the user's shell command, or the program that a package's script names."""
    reports: list[str] = field(default_factory=list)
    """Patterns for the JUnit XML files that `command` writes."""


@dataclass(frozen=True)
class Environment:
    recipe: Recipe
    pins: list[str] = field(default_factory=list)
    platform: str = ""
    """Where the pins were resolved, such as linux-x86_64."""


@dataclass(frozen=True)
class Issue:
    source: str
    """For readers. No model sees it."""
    title: str
    body: str
    is_edited: bool | None = None
    """After the fix. None: the tracker would not say."""


@dataclass(frozen=True, kw_only=True)
class Task:
    id: str
    kind: Literal["commit", "folder"]
    runner: str
    root: str = ""
    prompt: str
    issue: Issue | None = None
    repo: str | None = None
    folder: str | None = None
    """Where a task folder was read."""
    commit: str | None = None
    parent: str | None = None
    title: str | None = None
    """For readers. No model sees it."""
    date: datetime.datetime | None = None
    public_date: datetime.datetime | None = None
    labels: list[str] = field(default_factory=list)
    tree: str
    """The hash of the tree that the task starts from: git's, for a commit."""
    submodules: dict[str, str] = field(default_factory=dict)
    """The submodules that are part of that tree, each path with its URL."""
    fail_to_pass: list[str] = field(default_factory=list)
    pass_to_pass: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """Test files that cannot be collected, and tests that hang, even with the human fix."""
    tests: list[Edit] = field(default_factory=list, repr=False)
    check: list[Edit] = field(default_factory=list, repr=False)
    """A task folder's test.sh and the files beside it. No model sees them."""
    fix: list[Edit] = field(default_factory=list, repr=False)
    fix_diff: str = field(default="", repr=False)
    """The fix as capped text, so that a report needs no clone."""
    split: TestPaths
    environment: Environment
    test_timeout: float = Settings.test_timeout
    suite_timeout: float = Settings.suite_timeout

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


def in_prompt_order(task: Task) -> list[str]:
    """The FAIL_TO_PASS tests, with those of the changed files first."""
    changed = tuple(edit.path.removeprefix(f"{task.root}/") for edit in task.tests)
    words = {word for edit in task.tests for word in re.findall(r"\w+", edit.text or "")}

    def is_changed(test: str) -> bool:
        """Where an id names no file, its function's name tells."""
        return test.startswith(changed) or not words.isdisjoint(re.findall(r"::(\w{6,})", test)[-1:])

    return sorted(task.fail_to_pass, key=lambda test: (not test.startswith(changed), not is_changed(test)))


def with_limits(task: Task, settings: Settings) -> Task:
    """Limits that the user set for this run can lengthen the stored ones, which the human fix needs."""
    names = [name for name in ("test_timeout", "suite_timeout") if name in settings.given]
    return replace(task, **{name: max(getattr(settings, name), getattr(task, name)) for name in names})


def recipe_from(settings: Settings) -> Recipe:
    """Return the part of a recipe that the user set. Each setting's declaration names the field that it fills."""
    recipe = Recipe()
    for name, option in OPTIONS.items():
        value: Any = getattr(settings, name)
        if option.recipe and value is not None:
            value = list(value) if isinstance(value, tuple) else value
            recipe = replace(recipe, **{option.recipe: value})
    return recipe
