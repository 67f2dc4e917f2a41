"""Methods that a runner may have beyond `Runner`. Those for exporting are in `environments/exporting.py`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.tasks.model import Recipe


@runtime_checkable
class DescribingRunner(Protocol):
    """A runner that has its own words for an environment, for the output of `commitarena mine`."""

    def describe_environment(self, recipe: Recipe) -> str:
        """Return a few words that name the toolchain and its version."""


class FolderRunner(Runner, Protocol):
    """The runner of task folders, which also helps `commitarena capture` to write one."""

    def suggest_checks(self, changed_tests: Sequence[str]) -> list[str]:
        """Return shell commands to try as a new task folder's check, the best first."""


def describe_environment(runner: Runner, recipe: Recipe) -> str:
    """Return the runner's own description of an environment, or else its name and its toolchain's version."""
    if isinstance(runner, DescribingRunner):
        return runner.describe_environment(recipe)
    return f"{runner.name} {recipe.toolchain}".strip()
