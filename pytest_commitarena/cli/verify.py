"""`commitarena verify`: check tasks again on this machine, or score and confirm a run's changes again."""

from __future__ import annotations

import argparse
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rich.console import Console

from pytest_commitarena.attempt import sizes
from pytest_commitarena.cli import report
from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.errors import ArenaError, BrokenTask, InputError
from pytest_commitarena.plugin.options import as_pytest_flags
from pytest_commitarena.registry import Registry
from pytest_commitarena.report.analysis.provenance import uses_issues
from pytest_commitarena.runs.stored import Amendment, Stored, StoredRun, amend_results
from pytest_commitarena.scoring import hidden_tests, leaks, slots
from pytest_commitarena.scoring.beyond_tests import notes_on_unused_checks
from pytest_commitarena.scoring.checks import ConfirmationCheck, Findings, run_checks
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import diffs, sources
from pytest_commitarena.tasks.model import Task, with_limits
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.tasks.repos.credentials import TaskCleaner
from pytest_commitarena.tasks.repos.git import GitFailed
from pytest_commitarena.util import cache, private_paths, terminal
from pytest_commitarena.util.text import count, printable
from pytest_commitarena.util.threads import DaemonPool
from pytest_commitarena.util.trees import Changes


def command(arguments: argparse.Namespace) -> int:
    console, settings = terminal.console(), settings_of(arguments)[0]
    paths = [Path(name) for name in arguments.paths]
    if arguments.tasks or not paths:
        paths += settings.tasks or [Path("tasks")]
    runs = [StoredRun([path]) for path in dict.fromkeys(paths) if (path / "run.json").exists()]
    others = [path for path in paths if not (path / "run.json").exists()]
    tasks = sources.load(others, settings, Registry(settings).conventions)
    private_paths.add(*paths)
    for run in runs:
        for task in run.tasks.values():
            private_paths.add(task.repo, task.folder)
    task_envs = TaskEnvFactory(settings)
    failures = sum(_verify_run(console, run, task_envs, arguments.plugins) for run in runs)
    if tasks:
        failed = _run_and_print(console, {task.id: functools.partial(verify_task, task_envs, task) for task in tasks})
        backend = task_envs.sandbox_config.backend.name
        console.print(f"{len(tasks) - failed} of {count(len(tasks), 'task')} verified on {backend}.")
        failures += failed
    return int(bool(failures))


class TaskEnvFactory:
    """Opens tasks for scoring outside a run. It reuses no outcome of a suite from another task or run."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._registry = settings, Registry(settings)
        self.conventions, self.sandbox_config = self._registry.conventions, self._registry.sandbox_config()
        self._cleaner = TaskCleaner(self.conventions, settings.repo)

    def open(self, task: Task, memo: Path | None = None) -> TaskEnv:
        """Return `task` with its built environment. With `memo`, suite outcomes are cached in that folder."""
        task = with_limits(self._cleaner.clean(task), self._settings)
        tree = snapshots.read(task, self._settings.repo)
        sandbox_config = dataclasses.replace(self.sandbox_config, memo=memo)
        return TaskEnv(sandbox_config, self._registry.runner(task.runner), task, tree, conventions=self.conventions)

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
        line = "; ".join([line, *notes_on_unused_checks(task_env)])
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


def _verify_run(console: Console, run: StoredRun, task_envs: TaskEnvFactory, plugins: Sequence[str] | None) -> int:
    """Score a run's stored changes again, store what its results lack, and return how many verdicts differ."""
    finished = [stored for stored in run.attempts if stored.result.is_finished and stored.result.changes_file]
    with cache.temporary_memo() as memo:  # The attempts at one task share its runs with the human fix.
        rescoring = _Rescoring(run, task_envs, memo)
        verifications = {stored.result.key.name: functools.partial(rescoring.verify, stored) for stored in finished}
        failures = _run_and_print(console, verifications)
    console.print(
        f"{count(len(verifications), 'stored change')} scored again: {failures or 'no'} "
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
        report.replay([folder.path], as_pytest_flags({"out": [str(folder.path)], "plugins": plugins}))
    return failures


class _Rescoring:
    """Scores the stored changes of one run folder again, and collects the findings that its results lack."""

    def __init__(self, run: StoredRun, task_envs: TaskEnvFactory, memo: Path) -> None:
        self._run, self._task_envs, self._memo = run, task_envs, memo
        self.amendments: list[Amendment] = []

    def verify(self, stored: Stored) -> str:
        """Score one stored change and confirm a pass. Raise `BrokenTask` if the verdict differs from the stored one."""
        result = stored.result
        diff = stored.read(result.changes_file)
        if diff is None:
            raise InputError(f"{result.changes_file} is missing from the run folder.")
        task = self._run.tasks[result.task_id]
        if uses_issues(self._run.contestants[result.contestant]):
            task = hidden_tests.as_scored(dataclasses.replace(task, issue=stored.issue), self._task_envs.conventions)
        task_env = self._task_envs.open(task, self._memo)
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


def _run_and_print(console: Console, verifications: Mapping[str, Callable[[], str]]) -> int:
    """Run the verifications in parallel, print the line that each returns or its error, and count those that failed."""
    failures = 0
    with DaemonPool(slots.cores() + 1) as pool:
        for name, future in [(name, pool.submit(verify)) for name, verify in verifications.items()]:
            try:
                console.print(printable(f"ok    {name}: {future.result()}"), soft_wrap=True)
            except ArenaError as error:
                failures += 1
                console.print(printable(f"FAIL  {name}: {error}"), style="red", soft_wrap=True)
    return failures
