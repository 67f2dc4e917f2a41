"""Prove a task on this machine."""

from __future__ import annotations

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring import leaks
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import snapshots
from pytest_commitarena.tasks.model import Task, with_limits


class TaskEnvFactory:
    """Their host has no memo, so no outcome is ever reused."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._registry = settings, Registry(settings)
        self.sandbox_config = self._registry.sandbox_config()

    def open(self, task: Task) -> TaskEnv:
        tree = snapshots.read(task, self._settings.repo)
        return TaskEnv(self.sandbox_config, self._registry.runner(task.runner), with_limits(task, self._settings), tree)


def verify_task(task_envs: TaskEnvFactory, task: Task) -> str:
    """Says what was proven, or raises `ArenaError`."""
    task_env = task_envs.open(task)
    if score_changes(task_env, {}).verdict != "fail":
        raise BrokenTask("With no change it does not simply fail.")
    if not task_env.fix:
        return "noop fails; there is no known fix to try"
    if (gold := score_changes(task_env, task_env.fix).verdict) != "pass":
        raise BrokenTask(f"The human fix gets the verdict {gold}.")
    leaks.require_none(task_env, everywhere=True)
    return "gold passes, noop fails, the fix is hidden"
