"""`commitarena verify`: prove tasks again on this machine, or score a run's stored changes again."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console

from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.cli.verification import TaskEnvFactory, verify_task
from pytest_commitarena.errors import ArenaError, BrokenTask, InputError
from pytest_commitarena.runs.stored import Stored, StoredRun
from pytest_commitarena.scoring import slots
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.tasks import diffs, sources
from pytest_commitarena.tasks.git import GitFailed
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import terminal
from pytest_commitarena.util.text import count, printable
from pytest_commitarena.util.threads import DaemonPool

Check = Callable[[], str]
"""Says what was proven, or raises `ArenaError`."""


def command(arguments: argparse.Namespace) -> int:
    console, settings = terminal.console(), settings_of(arguments)[0]
    paths = [Path(name) for name in arguments.paths]
    if arguments.tasks or not paths:
        paths += settings.task_paths or [Path("tasks")]
    runs = [StoredRun([path]) for path in dict.fromkeys(paths) if (path / "run.json").exists()]
    tasks = sources.load([path for path in paths if not (path / "run.json").exists()], settings)
    task_envs = TaskEnvFactory(settings)
    faults = sum(_verify_run(console, run, task_envs) for run in runs)
    if tasks:
        faults += _verify_tasks(console, tasks, task_envs)
    return int(bool(faults))


def _verify_run(console: Console, run: StoredRun, task_envs: TaskEnvFactory) -> int:
    checks = dict(_rescorings(run, task_envs))
    faults = _run_all(console, checks)
    console.print(
        f"{count(len(checks), 'stored change')} scored again: {faults or 'no'} "
        f"verdict{'s differ' if faults > 1 else ' differs'}."
    )
    return faults


def _verify_tasks(console: Console, tasks: list[Task], task_envs: TaskEnvFactory) -> int:
    faults = _run_all(console, {task.id: functools.partial(verify_task, task_envs, task) for task in tasks})
    console.print(
        f"{len(tasks) - faults} of {count(len(tasks), 'task')} verified on {task_envs.sandbox_config.backend.name}."
    )
    return faults


def _rescorings(run: StoredRun, task_envs: TaskEnvFactory) -> Iterator[tuple[str, Check]]:
    def rescore(stored: Stored) -> str:
        result = stored.result
        diff = stored.folder.read(result.changes_file)
        if diff is None:
            raise InputError(f"{result.changes_file} is missing from the run folder.")
        task_env = task_envs.open(run.tasks[result.task_id])
        try:
            verdict = score_changes(task_env, diffs.from_diff(task_env.tree, diff)).verdict
        except GitFailed as error:
            raise InputError(f"{result.changes_file} does not apply: {error}") from None
        if verdict != result.verdict:
            raise BrokenTask(f"The run says {result.verdict}; it is now {verdict}.")
        return f"{verdict} again"

    for stored in run.attempts:
        if stored.result.is_finished and stored.result.changes_file:
            yield stored.result.key.name, functools.partial(rescore, stored)


def _run_all(console: Console, checks: dict[str, Check]) -> int:
    """Returns how many failed."""
    faults = 0
    with DaemonPool(slots.cores() + 1) as pool:
        for name, future in [(name, pool.submit(check)) for name, check in checks.items()]:
            try:
                console.print(printable(f"ok    {name}: {future.result()}"), soft_wrap=True)
            except ArenaError as error:
                faults += 1
                console.print(printable(f"FAIL  {name}: {error}"), style="red", soft_wrap=True)
    return faults
