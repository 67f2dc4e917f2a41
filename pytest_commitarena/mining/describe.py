"""TEMPORARY: call `prompts.describe.describe`."""

import dataclasses

from pytest_commitarena.mining.prompts.describe import describe
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.model import Task


def with_prompt_and_labels(task_env: TaskEnv, before: SuiteRun, message: str | None = None) -> Task:
    """Return the task with its description."""
    found = describe(task_env, before, message or task_env.task.title or "")
    return dataclasses.replace(task_env.task, **vars(found))
