"""`commitarena verify`: check tasks again on this machine, or score and confirm a run's changes again."""

from __future__ import annotations

import argparse
import functools
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path

from rich.console import Console

from pytest_commitarena.attempt import sizes
from pytest_commitarena.cli import report
from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.cli.verification import TaskEnvFactory, verify_task
from pytest_commitarena.errors import ArenaError, BrokenTask, InputError
from pytest_commitarena.runs.amending import Amendment, amend_results
from pytest_commitarena.runs.stored import Stored, StoredRun
from pytest_commitarena.scoring import slots
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.tasks import diffs, sources
from pytest_commitarena.tasks.git import GitFailed
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import cache, private_paths, terminal
from pytest_commitarena.util.text import count, printable
from pytest_commitarena.util.threads import DaemonPool

Verification = Callable[[], str]
"""Verifies one task or stored change. It returns a line on what it found, or raises `ArenaError`."""


def command(arguments: argparse.Namespace) -> int:
    """Verify the tasks and run folders that the arguments name. Return 1 if any fails."""
    console, settings = terminal.console(), settings_of(arguments)[0]
    paths = [Path(name) for name in arguments.paths]
    if arguments.tasks or not paths:
        paths += settings.tasks or [Path("tasks")]
    runs = [StoredRun([path]) for path in dict.fromkeys(paths) if (path / "run.json").exists()]
    tasks = sources.load([path for path in paths if not (path / "run.json").exists()], settings)
    private_paths.add(*paths)
    for task in itertools.chain(tasks, *(run.tasks.values() for run in runs)):
        private_paths.add(task.repo, task.folder)
    task_envs = TaskEnvFactory(settings)
    failures = sum(_verify_run(console, run, task_envs) for run in runs)
    if tasks:
        failures += _verify_tasks(console, tasks, task_envs)
    return int(bool(failures))


def _verify_run(console: Console, run: StoredRun, task_envs: TaskEnvFactory) -> int:
    """Score a run's stored changes again, store what its results lack, and return how many verdicts differ."""
    finished = [stored for stored in run.attempts if stored.result.is_finished and stored.result.changes_file]
    with cache.temporary_memo() as memo:  # The attempts at one task share its runs with the human fix.
        rescoring = _Rescoring(run, task_envs, memo)
        jobs = {stored.result.key.name: functools.partial(rescoring.verify, stored) for stored in finished}
        failures = _run_and_print(console, jobs)
    console.print(
        f"{count(len(jobs), 'stored change')} scored again: {failures or 'no'} "
        f"verdict{'s differ' if failures > 1 else ' differs'}."
    )
    if rescoring.amendments:
        [folder] = run.folders
        try:
            amend_results(folder, rescoring.amendments)
        except ArenaError as error:
            console.print(printable(f"The findings were not stored. {error}"), style="yellow")
            return failures
        console.print(
            printable(f"Added the findings to {count(len(rescoring.amendments), 'result')} in {folder.path}.")
        )
        report.replay([folder.path], [f"--commitarena-out={folder.path}"])
    return failures


def _verify_tasks(console: Console, tasks: list[Task], task_envs: TaskEnvFactory) -> int:
    """Verify each task, and return how many failed."""
    failures = _run_and_print(console, {task.id: functools.partial(verify_task, task_envs, task) for task in tasks})
    console.print(
        f"{len(tasks) - failures} of {count(len(tasks), 'task')} verified on {task_envs.sandbox_config.backend.name}."
    )
    return failures


class _Rescoring:
    """Scores the stored changes of one run folder again, and collects the findings that its results lack."""

    def __init__(self, run: StoredRun, task_envs: TaskEnvFactory, memo: Path) -> None:
        self._run, self._task_envs, self._memo = run, task_envs, memo
        self.amendments: list[Amendment] = []

    def verify(self, stored: Stored) -> str:
        """Score one stored change and confirm a pass. Raise `BrokenTask` if the verdict differs from the stored one."""
        result = stored.result
        diff = stored.folder.read(result.changes_file)
        if diff is None:
            raise InputError(f"{result.changes_file} is missing from the run folder.")
        task_env = self._task_envs.open(self._run.tasks[result.task_id], self._memo)
        try:
            score = score_changes(task_env, diffs.from_diff(task_env.tree, diff))
        except GitFailed as error:
            raise InputError(f"{result.changes_file} does not apply: {error}") from None
        if score.verdict != result.verdict:
            raise BrokenTask(f"The run says {result.verdict}; it is now {score.verdict}.")
        fields: dict[str, object] = {**sizes(task_env, score.changes)}
        lines = [f"{score.verdict} again"]
        findings = self._task_envs.confirm(task_env, score.changes) if score.verdict == "pass" else None
        if findings and (findings.confirmed is not None or not findings.worth_a_look):  # A note tells of a fault.
            fields |= {"confirmed": findings.confirmed, "counterexamples": findings.counterexamples}
        if findings and findings.confirmed is not None:
            lines = [f"{lines[0]}, {'confirmed' if findings.confirmed else 'but doubted'}", *findings.counterexamples]
        if changed := {name: value for name, value in fields.items() if getattr(result, name) != value}:
            self.amendments.append(Amendment(stored, changed))
        return "\n      ".join([*lines, *(findings.worth_a_look if findings else ())])


def _run_and_print(console: Console, verifications: Mapping[str, Verification]) -> int:
    """Run the verifications in parallel, print a line for each, and return how many failed."""
    failures = 0
    with DaemonPool(slots.cores() + 1) as pool:
        for name, future in [(name, pool.submit(verify)) for name, verify in verifications.items()]:
            try:
                console.print(printable(f"ok    {name}: {future.result()}"), soft_wrap=True)
            except ArenaError as error:
                failures += 1
                console.print(printable(f"FAIL  {name}: {error}"), style="red", soft_wrap=True)
    return failures
