"""What a runner shows of a task in issue mode, where nothing may name the tests that came with the fix."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util.trees import Changes, Tree


@dataclass(frozen=True)
class Shown:
    """What a model gets in issue mode in place of the task's own. Scoring does not use it."""

    environment: Environment
    """It gives the test command in the prompt, and the workspace's variables. It is not built."""
    files: Changes = field(default_factory=dict)
    """The workspace's versions of manifests that came with the tests."""


@runtime_checkable
class HidesTests(Protocol):
    """A runner whose manifests or stored options may name tests."""

    def without_hidden_tests(self, task: Task, parent: Tree) -> Shown:
        """Return the task's environment and manifests with the fix's dependencies, and no name of its new tests."""


def shown_in_issue_mode(runner: Runner, task: Task, parent: Tree) -> Shown:
    """Return what `runner` shows of `task`, whose tree before the fix is `parent`."""
    return runner.without_hidden_tests(task, parent) if isinstance(runner, HidesTests) else Shown(task.environment)
