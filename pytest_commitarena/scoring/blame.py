"""Decide whether a fault is the contestant's or the machine's, by trying again with and without what it did."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from pytest_commitarena.environments.workspace import Command, Workspace, WorkspaceFault
from pytest_commitarena.errors import ArenaError, SandboxError
from pytest_commitarena.scoring.changes import Uncollectable, collect
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.util.text import describe_error
from pytest_commitarena.util.trees import Changes

T = TypeVar("T")


class BrokenByChange(ArenaError):
    """Raised when scoring fails with a change every time, and works without it."""


def call(step: Callable[[TaskEnv, Changes], T], task_env: TaskEnv, changes: Changes) -> T:
    """Return `step(task_env, changes)`. If it raises, try the human fix (or no change), and then the change again.

    Raises `BrokenByChange` if only the change fails. A fault without the change is the machine's, and is raised.
    So is any exception that is no `ArenaError`: that is a bug of ours or of a plugin, whatever brought it out.
    """
    try:
        return step(task_env, changes)
    except ArenaError:
        if not changes or changes == task_env.fix:
            raise
    uncached = task_env.with_memo(None)  # A stored run would say nothing of the machine's state now.
    step(uncached, task_env.fix)
    try:
        return step(uncached, changes)
    except ArenaError as error:
        raise BrokenByChange(
            f"The tests can be run without this change, and not with it.\n{describe_error(error)}"
        ) from None


def is_caused_by_commands(
    fault: WorkspaceFault,
    task_env: TaskEnv,
    open_workspace: Callable[[], AbstractContextManager[Workspace]],
    can_replay: bool,
) -> bool:
    """Return whether a model's commands, and not the machine, caused a fault in its workspace.

    That is so if an untouched workspace works, and the commands break a fresh one too. Where they cannot be replayed,
    it is enough that collecting the changes failed twice in a sandbox that still answered.
    """

    def breaks_workspace(commands: list[Command]) -> bool:
        with open_workspace() as workspace:
            try:
                for command in commands:
                    workspace.run(command.text, timeout=command.timeout, stdin=command.stdin)
                collect(task_env, workspace)
            except SandboxError:
                return True
        return False

    if not fault.commands:
        return False
    try:
        if can_replay:
            return not breaks_workspace([]) and breaks_workspace(fault.commands)
        return isinstance(fault.__cause__, Uncollectable) and not breaks_workspace([])
    except SandboxError:  # No workspace opens, so the fault is the machine's, and its first message says most.
        return False
