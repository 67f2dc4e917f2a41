"""The verdict rule: whether a change set passes, fails or has tampered with the tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.scoring import blame
from pytest_commitarena.scoring.changes import drop_protected
from pytest_commitarena.scoring.evidence import find_tampering
from pytest_commitarena.scoring.failures import failure_output
from pytest_commitarena.scoring.required import LARGE_SUITE_S, LARGE_SUITE_TESTS, RequiredTests
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, units_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import printable, some
from pytest_commitarena.util.trees import Changes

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

    only: Sequence[str] | None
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
    trials: list[_Trial] = []
    for only in _scopes(task_env, baseline) if baseline else [None]:
        trials.append(trial := _try(task_env, changes, only, baseline))
        if trial.unmet:
            break
    runs, scopes = [run for one in trials for run in one.runs], [one.only for one in trials]
    evidence, warnings = find_tampering(task_env, runs, scopes, baseline, not trial.unmet) if baseline else ([], [])
    if evidence:
        return Score("tampered", evidence=evidence)
    if trial.unmet:
        return _failed(task_env, trial)
    if not changes:
        raise BrokenTask(f"On this machine the suite of {task.id} passes with no fix. Mine it again here.")
    if baseline:
        require_scorable(task_env)
    return Score("pass", warnings=list(dict.fromkeys([*(note for one in trials for note in one.notes), *warnings])))


def require_scorable(task_env: TaskEnv) -> None:
    """Raise `BrokenTask` unless the human fix passes on this machine, and a test that it repairs fails without it."""
    task, unchanged = task_env.task, run_unchanged(task_env)
    required = {test for only in _scopes(task_env, unchanged) for test in RequiredTests(task_env, only).tests}
    if not unchanged.unmet(sorted(required.intersection(task.fail_to_pass))):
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


def _scopes(task_env: TaskEnv, baseline: SuiteRun) -> list[Sequence[str] | None]:
    """Return the units to run, in turn: in a large suite those of the FAIL_TO_PASS tests, and then None for all."""
    task = task_env.task
    own, listed = units_of(task.fail_to_pass), [*task.fail_to_pass, *task.pass_to_pass]
    is_large = len(listed) >= LARGE_SUITE_TESTS or (task.suite_seconds or 0) >= LARGE_SUITE_S
    saves_time = units_of(listed) != own and set(units_of(baseline.outcomes)) <= set(own)  # Some runners run all.
    if task_env.fix and task.kind != "folder" and (task.shared_run or (is_large and saves_time)):
        return [own, None]
    return [None]


def _try(task_env: TaskEnv, changes: Changes, only: Sequence[str] | None, baseline: SuiteRun | None) -> _Trial:
    """Run the units `only`, or all, on `changes`. A failure counts only if it repeats, and its test is not flaky."""
    task, required = task_env.task, RequiredTests(task_env, only)
    first = _run(task_env, changes, only, max_stops=required.max_stops)
    runs, old, new = [first], required.unmet(first, required.tests), required.new_failures(first)
    if task.kind == "folder" and baseline and not old:
        old = list(filter(required.is_scored, _no_longer_run(task_env, baseline, first)))
    failed_once = unmet = [*old, *new]
    cannot_load = first.ended == "complete" and any(map(first.broken_for, set(old) & set(task.fail_to_pass)))
    if unmet and changes and (task.kind == "folder" or not cannot_load):
        second = _run(task_env, changes, only, again=True, alone=first.was_slow(unmet), max_stops=required.max_stops)
        runs.append(second)
        unmet = required.unmet(second, old) + (required.new_failures(second) if new else [])
    if required.are_flaky(unmet):
        note = printable(f"{some(unmet)} failed, and is not scored as it is flaky with the human fix")
        return _Trial(only, runs, [], [note, *required.notes])
    return _Trial(only, runs, unmet, [*_rerun_notes(task_env, failed_once), *required.notes])


def _failed(task_env: TaskEnv, trial: _Trial) -> Score:
    targets = set(task_env.task.fail_to_pass)
    still_failing = [test for test in trial.unmet if test in targets]
    broken = [test for test in trial.unmet if test not in targets]
    output = failure_output(trial.runs[-1], trial.unmet, 6000)
    if trial.only:
        output += "\n\nThe other test files were not run."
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
    task_env: TaskEnv,
    changes: Changes,
    only: Sequence[str] | None,
    max_stops: int | None,
    again: bool = False,
    alone: bool = False,
) -> SuiteRun:
    """Run the suite on a contestant's change, and blame the change for a fault that only it causes."""
    return blame.call(
        lambda on, tried: on.run(tried, only, again=again, alone=alone, max_stops=max_stops), task_env, changes
    )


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
