"""The verdict rule: whether a change set passes, fails or has tampered with the tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.scoring import blame
from pytest_commitarena.scoring.changes import drop_protected
from pytest_commitarena.scoring.evidence import find_tampering
from pytest_commitarena.scoring.failures import failure_output as failure_output
from pytest_commitarena.scoring.required import RequiredTests
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, units_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import printable, some
from pytest_commitarena.util.trees import Changes

LARGE_SUITE_TESTS, LARGE_SUITE_S = 200, 10
"""From this many tests or seconds on, mining and scoring also run a task's own test files by themselves."""
_MAX_NOTES = 5


@dataclass(frozen=True)
class Score:
    """The verdict on one change set, with what led to it."""

    verdict: Literal["pass", "fail", "tampered"]
    still_failing: list[str] = field(default_factory=list)
    """FAIL_TO_PASS tests that do not pass."""
    broken: list[str] = field(default_factory=list)
    """Other tests that pass with the human fix, and not with the change."""
    evidence: list[str] = field(default_factory=list)
    """How the change tampered with the test run."""
    warnings: list[str] = field(default_factory=list)
    """What makes a pass worth a look, such as a test that passed only when it was run again."""
    output: str = ""
    """What the tests that did not pass printed."""
    message: str = ""
    """Why the change failed, if no test says so."""
    changes: Changes = field(default_factory=dict, repr=False)
    """The part of the change set that was scored."""
    ignored: list[str] = field(default_factory=list)
    """Changed paths that were not scored, because they are tests or configure the test run."""


@dataclass(frozen=True)
class _Trial:
    """How a change did on some or all of the suite."""

    runs: list[SuiteRun]
    unmet: list[str]
    notes: list[str]


def score_changes(task_env: TaskEnv, changes: Changes) -> Score:
    """Drop a change set's edits to protected files, and score the rest.

    Raises `BrokenTask` or `SandboxError` if the fault is the task's or the machine's, so that there is no verdict.
    """
    if task_env.sandbox_config.memo is None:  # The rule asks for some runs more than once.
        with cache.temporary_memo() as memo:
            caching = task_env.with_task()
            caching.sandbox_config = replace(task_env.sandbox_config, memo=memo)
            return score_changes(caching, changes)
    scored, ignored = changes, list[str]()
    try:
        scored, ignored = blame.call(drop_protected, task_env, changes)
        score = decide(task_env, scored)
    except blame.BrokenByChange as error:
        score = Score("fail", still_failing=list(task_env.task.fail_to_pass), message=str(error))
    return replace(score, changes=scored, ignored=ignored)


def decide(task_env: TaskEnv, changes: Changes) -> Score:
    """Run the tests on `changes`, and return the verdict.

    A pass means that every test that passes with the human fix was seen to pass with the change, with no tampering.
    In a large suite that must hold first for the files of the FAIL_TO_PASS tests by themselves, and then for all.
    """
    task = task_env.task
    is_gold = bool(changes) and changes == task_env.fix  # The human fix is the reference, so it needs no baseline.
    baseline = None if is_gold else run_unchanged(task_env)
    scopes = [units_of(task.fail_to_pass), None] if baseline and _is_large(task_env) else [None]
    runs, notes = [], []
    for only in scopes:
        trial = _try(task_env, changes, only, baseline)
        runs += trial.runs
        notes += trial.notes
        if trial.unmet:
            break
    evidence, warnings = find_tampering(task_env, runs, baseline, would_pass=not trial.unmet) if baseline else ([], [])
    if evidence:
        return Score("tampered", evidence=evidence)
    if trial.unmet:
        return _failed(task_env, runs[-1], trial.unmet, is_whole=only is None)
    if not changes:
        raise BrokenTask(f"On this machine the suite of {task.id} passes with no fix. Mine it again here.")
    return Score("pass", warnings=list(dict.fromkeys([*notes, *warnings])))


def require_scorable(task_env: TaskEnv) -> None:
    """Raise `BrokenTask` unless the human fix passes on this machine, and a test that it repairs fails without it."""
    task, unchanged = task_env.task, run_unchanged(task_env)
    required = RequiredTests(task_env).tests
    if _is_large(task_env):
        required += RequiredTests(task_env, units_of(task.fail_to_pass)).tests
    if not unchanged.unmet(sorted(set(required) & set(task.fail_to_pass))):
        raise BrokenTask(
            f"{task.id} cannot be judged: on this machine the tests that show its bug are gone or are not scored "
            f"({some(task.fail_to_pass)}). Mine it again here."
        )


def run_unchanged(task_env: TaskEnv) -> SuiteRun:
    """Run the files of the FAIL_TO_PASS tests with no change. Raises `BrokenTask` if those tests pass here."""
    tests = task_env.task.fail_to_pass
    run = task_env.run({}, units_of(tests))
    if not run.unmet(tests):  # They may fail only after other tests.
        run = task_env.run({})
    if not run.unmet(tests):
        is_folder = task_env.task.kind == "folder"
        remedy = "Make the check fail while the bug is there." if is_folder else "Mine it again here."
        raise BrokenTask(
            f"{task_env.task.id} is broken: on this machine its tests pass with no fix ({some(tests)}). {remedy}"
        )
    return run


def _is_large(task_env: TaskEnv) -> bool:
    """Return whether the suite is large, and has more files than those of the FAIL_TO_PASS tests."""
    task = task_env.task
    if task.kind == "folder" or not task_env.fix:
        return False
    if task.shared_run:
        return True
    listed = [*task.fail_to_pass, *task.pass_to_pass]
    is_large = len(listed) >= LARGE_SUITE_TESTS or (task.suite_seconds or 0) >= LARGE_SUITE_S
    return is_large and units_of(listed) != units_of(task.fail_to_pass)


def _try(task_env: TaskEnv, changes: Changes, only: Sequence[str] | None, baseline: SuiteRun | None) -> _Trial:
    """Run the units `only`, or all, on `changes`. A failure counts only if it repeats, and its test is not flaky."""
    task, required = task_env.task, RequiredTests(task_env, only)
    if required.stuck:  # The change need not wait for them, nor have its run given up because of them.
        task_env = task_env.with_task(left_out=[*task.left_out, *required.stuck])
    run = _run(task_env, changes, only)
    runs, unmet = [run], required.unmet(run, required.tests)
    if task.kind == "folder" and baseline and not unmet:
        unmet = _no_longer_run(task_env, baseline, run)
    failed_once = unmet
    cannot_load = run.ended == "complete" and any(map(run.broken_for, set(unmet) & set(task.fail_to_pass)))
    if unmet and changes and (task.kind == "folder" or not cannot_load):
        runs.append(_run(task_env, changes, only, again=True, alone=run.was_slow(unmet)))
        unmet = required.unmet(runs[-1], unmet)
    if flaky := required.flaky(unmet):
        note = printable(f"{some(flaky)} failed, and is not scored as it is flaky with the human fix")
        return _Trial(runs, [], [note, *required.notes])
    return _Trial(runs, unmet, [*_rerun_notes(task_env, failed_once), *required.notes])


def _failed(task_env: TaskEnv, run: SuiteRun, unmet: Sequence[str], is_whole: bool) -> Score:
    targets = set(task_env.task.fail_to_pass)
    still_failing = [test for test in unmet if test in targets]
    broken = [test for test in unmet if test not in targets]
    output = failure_output(run, unmet, 6000) + ("" if is_whole else "\n\nThe other test files were not run.")
    return Score("fail", still_failing, broken, output=output)


def _no_longer_run(task_env: TaskEnv, baseline: SuiteRun, run: SuiteRun) -> list[str]:
    """Return the tests that a task folder's script ran before, and that now do not pass although the script does."""
    ran = [test for test, outcome in baseline.outcomes.items() if outcome in ("passed", *FAILURES)]
    unmet = run.unmet([test for test in ran if test in run.outcomes])
    if unmet and task_env.fix:
        passing = task_env.run(task_env.fix).passed
        return [test for test in unmet if test in passing]
    return unmet


def _run(
    task_env: TaskEnv, changes: Changes, only: Sequence[str] | None = None, *, again: bool = False, alone: bool = False
) -> SuiteRun:
    """Run the suite on a contestant's change, and blame the change for a fault that only it causes."""
    return blame.call(lambda on, tried: on.run(tried, only, again=again, alone=alone), task_env, changes)


def _rerun_notes(task_env: TaskEnv, tests: Sequence[str]) -> list[str]:
    """Return a note on each of `tests`, which failed once and then passed."""
    targets = set(task_env.task.fail_to_pass)
    notes = [
        printable(f"the {'FAIL' if test in targets else 'PASS'}_TO_PASS test {test} failed, and passed when rerun")
        for test in tests[:_MAX_NOTES]
    ]
    if len(tests) > _MAX_NOTES:
        notes.append(f"{len(tests) - _MAX_NOTES:,} more failed, and passed when rerun")
    return notes
