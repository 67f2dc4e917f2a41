"""Check that a task works on this machine, for `verify` and `capture`."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring import leaks
from pytest_commitarena.scoring.checks.base import Findings, run_checks
from pytest_commitarena.scoring.checks.confirmation import ConfirmationCheck
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import snapshots
from pytest_commitarena.tasks.model import Task, with_limits
from pytest_commitarena.util import cache, private_paths
from pytest_commitarena.util.trees import Changes


class TaskEnvFactory:
    """Opens tasks for scoring outside a run. It reuses no outcome of a suite from another task or run."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._registry = settings, Registry(settings)
        self.sandbox_config = self._registry.sandbox_config()

    def open(self, task: Task, memo: Path | None = None) -> TaskEnv:
        """Return `task` with its built environment. With `memo`, suite outcomes are cached in that folder."""
        task = snapshots.checked(task, self._settings.repo)
        private_paths.add(task.repo, task.folder)
        tree = snapshots.read(task, self._settings.repo)
        sandbox_config = dataclasses.replace(self.sandbox_config, memo=memo)
        runner, conventions = self._registry.runner(task.runner), self._registry.conventions
        return TaskEnv(sandbox_config, runner, with_limits(task, self._settings), tree, conventions=conventions)

    def confirm(self, task_env: TaskEnv, changes: Changes) -> Findings | None:
        """Compare passing `changes` with the human fix. Return None if `no-confirm` is set."""
        checks = [check for check in self._registry.checks if check.name == ConfirmationCheck.name]
        return run_checks(checks, task_env, changes) if checks else None


def verify_task(task_envs: TaskEnvFactory, task: Task) -> str:
    """Check that doing nothing fails, that the human fix passes and is not doubted, and that it cannot be read.

    Returns a line on what was checked, or raises `ArenaError`.
    """
    # Scoring no change runs the human fix too. A cache for this call alone saves running it a second time.
    with cache.temporary_memo() as memo:
        task_env = task_envs.open(task, memo)
        if score_changes(task_env, {}).verdict != "fail":
            raise BrokenTask("With no change it does not simply fail.")
        if not task_env.fix:
            return "noop fails; there is no known fix to try"
        if (gold := score_changes(task_env, task_env.fix).verdict) != "pass":
            raise BrokenTask(f"The human fix gets the verdict {gold}.")
        leaks.require_none(task_env, everywhere=True)
        line = "gold passes, noop fails, the fix is hidden"
        findings = task_envs.confirm(task_env, task_env.fix)
        if findings is None:
            return line
        if findings.confirmed is False:
            raise BrokenTask(
                "The human fix is doubted when it is compared with itself, so its tests are not repeatable. "
                f"Leave the task out, or run with `no-confirm`. {' '.join(findings.counterexamples[:1])}"
            )
        answer = "gold is confirmed" if findings.confirmed else "a pass cannot be confirmed"
        return "; ".join([line, answer, *findings.worth_a_look])
