"""Decide whether a fault in scoring is the change's or the machine's, by trying with and without the change."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TypeVar

from pytest_commitarena.errors import ArenaError
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.util.tracebacks import describe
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
    uncached = task_env.with_task()  # A stored run would say nothing of the machine's state now.
    uncached.sandbox_config = dataclasses.replace(task_env.sandbox_config, memo=None)
    step(uncached, task_env.fix)
    try:
        return step(uncached, changes)
    except ArenaError as error:
        raise BrokenByChange(f"The tests can be run without this change, and not with it.\n{describe(error)}") from None
