"""Methods that a runner may have beyond `Runner`. Those for exporting are in `environments/exporting.py`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.tasks.embedded_tests import may_hold_tests
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import File


@runtime_checkable
class DescribingRunner(Protocol):
    """A runner that has its own words for an environment, for the output of `commitarena mine`."""

    def describe_environment(self, recipe: Recipe) -> str:
        """Return a few words that name the toolchain and its version."""


@runtime_checkable
class EmbeddedTestsRunner(Protocol):
    """A runner for a language whose source files hold tests too. `embedded_test_endings` names such files."""

    def embedded_tests(self, file: File | None) -> Sequence[object]:
        """Return the tests in a source file, in a form that is equal for equal tests."""

    def with_tests_of(self, source: File, tests: File | None) -> File:
        """Return `source` with its tests replaced by those of the file `tests`. If they are equal, it is unchanged."""

    def other_path(self, path: str) -> str:
        """Return the other path at which the same module may stand, so that its tests follow if it is moved there."""

    def without_tests(self, file: File) -> object:
        """Return the rest of a source file, in a form that is equal for equal code."""


def embedding_runner(runner: Runner, path: str) -> EmbeddedTestsRunner | None:
    """Return `runner` if it looks for tests inside a source file at `path`, and else None."""
    return runner if may_hold_tests(path) and isinstance(runner, EmbeddedTestsRunner) else None


@runtime_checkable
class SharedFilesRunner(Protocol):
    """A runner for which some files hold the tests' settings among other things, as pyproject.toml does."""

    def is_shared_file(self, path: str) -> bool:
        """Return whether `path` is such a file."""

    def with_test_settings_of(self, path: str, file: File, other: File | None) -> File | None:
        """Return `file` with the tests' settings from `other`, which is another version of `path`.

        Return `other` itself if either cannot be read, or if they differ in nothing else.
        """


def sharing_runner(runner: Runner, path: str) -> SharedFilesRunner | None:
    """Return `runner` if only a part of the file at `path` is the tests' settings for it, and else None."""
    return runner if isinstance(runner, SharedFilesRunner) and runner.is_shared_file(path) else None


class FolderRunner(Runner, Protocol):
    """The runner of task folders, which also helps `commitarena capture` to write one."""

    def suggest_checks(self, changed_tests: Sequence[str]) -> list[str]:
        """Return shell commands to try as a new task folder's check, the best first."""


def describe_environment(runner: Runner, recipe: Recipe) -> str:
    """Return the runner's own description of an environment, or else its name and its toolchain's version."""
    if isinstance(runner, DescribingRunner):
        return runner.describe_environment(recipe)
    return f"{runner.name} {recipe.toolchain}".strip()
