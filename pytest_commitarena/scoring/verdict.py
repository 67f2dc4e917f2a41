"""The verdict rule: whether a change set passes, fails or has tampered with the tests."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.scoring import blame, shared_lists
from pytest_commitarena.scoring.cases import RequiredTests
from pytest_commitarena.scoring.changes import drop_protected
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, unit_of, units_of
from pytest_commitarena.scoring.supervisor import tampering
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.util.text import printable, shorten, some
from pytest_commitarena.util.trees import Changes

# A test that fails sooner than this has not failed because the machine was busy.
_SLOW_S = 0.2
# In a suite that takes this long, the FAIL_TO_PASS tests' files are run first, by themselves.
_LONG_SUITE_S = 10
_MAX_NOTES, _MAX_EVIDENCE = 5, 20


@dataclass(frozen=True)
class Score:
    """The verdict on one change set, with what led to it."""

    verdict: Literal["pass", "fail", "tampered"]
    still_failing: list[str] = field(default_factory=list)
    """FAIL_TO_PASS tests that do not pass."""
    broken: list[str] = field(default_factory=list)
    """PASS_TO_PASS tests that no longer pass."""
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


def score_changes(task_env: TaskEnv, changes: Changes) -> Score:
    """Drop a change set's edits to protected files, and score the rest.

    Raises `BrokenTask` or `SandboxError` if the fault is the task's or the machine's, so that there is no verdict.
    """
    scored, ignored = changes, list[str]()
    try:
        scored, ignored = blame.call(drop_protected, task_env, changes)
        score = decide(task_env, scored)
    except blame.BrokenByChange as error:
        score = Score("fail", still_failing=list(task_env.task.fail_to_pass), message=str(error))
    return replace(score, changes=scored, ignored=ignored)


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


def decide(task_env: TaskEnv, changes: Changes) -> Score:
    """Run the tests on `changes`, and return the verdict.

    A pass means that every FAIL_TO_PASS and PASS_TO_PASS test was seen to pass, with no tampering. A failure is the
    model's only if it repeats. Raises `BrokenTask` if the human fix shares it on this machine, and `BrokenByChange` if
    the change keeps the tests from being run at all.
    """
    task = task_env.task
    is_gold = bool(changes) and changes == task_env.fix  # The human fix is the reference, so it needs no baseline.
    baseline = None if is_gold else run_unchanged(task_env)
    required = RequiredTests(task_env, baseline if changes else None)
    failed_once: list[str] = []
    if baseline and _is_worth_trying_targets_first(task_env, baseline):
        early, failed_once = _try_targets(task_env, changes, required, baseline)
        if early:
            return early
    run = _run(task_env, changes)
    targets = shared_lists.fail_to_pass_in_whole_suite(task_env)
    unmet = required.unmet(run, [*targets, *shared_lists.pass_to_pass(task_env)])
    if task.kind == "folder" and baseline and not unmet:  # What its script ran before may not now be skipped.
        ran = [test for test, outcome in baseline.outcomes.items() if outcome in ("passed", *FAILURES)]
        unmet = run.unmet([test for test in ran if test in run.outcomes])
    runs, failed_once = [run], list(dict.fromkeys([*failed_once, *unmet]))
    if unmet and changes and (task.kind == "folder" or _may_be_flaky(task_env, changes, required, run)):
        runs.append(_run(task_env, changes, again=True, alone=_is_slow(run, unmet)))
        unmet = required.unmet(runs[-1], unmet)
    excused = {} if set(unmet) & set(task.fail_to_pass) else shared_lists.not_broken_by_change(task_env, unmet)
    unmet = [test for test in unmet if test not in excused]
    evidence, warnings = _find_tampering(task_env, runs, baseline, would_pass=not unmet) if baseline else ([], [])
    if evidence:
        return Score("tampered", evidence=evidence)
    if not unmet:
        if not changes:
            raise BrokenTask(f"On this machine the suite of {task.id} passes with no fix. Mine it again here.")
        notes = _rerun_notes(task_env, [test for test in failed_once if test not in excused])
        return Score("pass", warnings=[*notes, *list(excused.values())[:_MAX_NOTES], *required.notes, *warnings])
    if task_env.fix:
        _require_gold_passes(task_env, unmet)
    return _failed(task_env, runs[-1], unmet)


def _failed(task_env: TaskEnv, run: SuiteRun, unmet: Sequence[str]) -> Score:
    """Return the score of a change with which the `unmet` tests did not pass in `run`."""
    targets = set(task_env.task.fail_to_pass)
    still_failing = [test for test in unmet if test in targets]
    broken = [test for test in unmet if test not in targets]
    return Score("fail", still_failing, broken, output=failure_output(run, unmet, 6000))


def _is_worth_trying_targets_first(task_env: TaskEnv, baseline: SuiteRun) -> bool:
    """Return whether the FAIL_TO_PASS tests were mined apart from the whole suite, or take much less time than it.

    For a task that does not say how long its suite took, that is estimated from the number of its tests.
    """
    task = task_env.task
    if task.kind == "folder" or not task_env.fix:
        return False
    if task.shared_run:
        return True
    own_seconds = sum(baseline.seconds.values())
    seconds = task.suite_seconds or own_seconds / max(len(baseline.outcomes), 1) * len(task.pass_to_pass)
    return seconds >= max(_LONG_SUITE_S, 2 * own_seconds)


def _try_targets(
    task_env: TaskEnv, changes: Changes, required: RequiredTests, baseline: SuiteRun
) -> tuple[Score | None, list[str]]:
    """Run only the files of the FAIL_TO_PASS tests. Return the score if that settles it, and the tests that failed.

    It is settled if a test fails twice, and passes when the same files are run with the human fix.
    """
    task, units = task_env.task, units_of(task_env.task.fail_to_pass)
    runs = [_run(task_env, changes, units)]
    unmet = failed_once = required.unmet(runs[0], task.fail_to_pass)
    if unmet and changes and not _cannot_load(runs[0], unmet):
        runs.append(_run(task_env, changes, units, again=True, alone=_is_slow(runs[0], unmet)))
        unmet = required.unmet(runs[-1], unmet)
    if not unmet:
        return None, failed_once
    gold = task_env.run(task_env.fix, units)
    if gold.unmet(unmet):  # They may pass only after other tests.
        return None, []
    if evidence := _find_tampering(task_env, runs, baseline, would_pass=False)[0]:
        return Score("tampered", evidence=evidence), unmet
    broken = [test for test in task.pass_to_pass if gold.outcomes.get(test) == baseline.outcomes.get(test) == "passed"]
    for run in runs:
        broken = required.unmet(run, broken)
    score = _failed(task_env, runs[-1], [*unmet, *broken])
    return replace(score, output=f"{score.output}\n\nThe other test files were not run."), unmet


def _cannot_load(run: SuiteRun, tests: Sequence[str]) -> bool:
    """Return whether the file of one of `tests` could not be loaded, which is no matter of chance."""
    return run.ended == "complete" and any(run.broken_for(test) for test in tests)


def failure_output(run: SuiteRun, tests: Sequence[str], limit: int) -> str:
    """Return why `tests` did not pass, in about `limit` characters. Tests that fail alike are shown once."""
    parts: dict[str, str] = {}
    for test in run.unmet(tests):
        outcome = run.outcomes.get(test)
        if outcome:
            detail = run.details.get(test) or run.errors.get(test, "")
            parts.setdefault(detail, f"___ {test}: {outcome}\n{detail}")
        elif error := run.broken_for(test):
            parts.setdefault(error, f"___ {unit_of(test)}: could not be loaded\n{error}")
        else:
            reason = "the suite passed its time limit" if run.ended == "time" else "not run"
            parts.setdefault("", f"___ {test}: {reason}\n{run.output[-3000:]}")
        if len(parts) == 8:
            break
    text = "\n".join(shorten(part.strip(), limit // len(parts)) for part in parts.values())
    return printable(re.sub(r" at 0x[0-9a-f]{6,}", "", text))  # Addresses would make every run's prompt differ.


def _run(
    task_env: TaskEnv, changes: Changes, only: Sequence[str] | None = None, *, again: bool = False, alone: bool = False
) -> SuiteRun:
    """Run the suite on a contestant's change, and blame the change for a fault that only it causes."""
    return blame.call(lambda on, tried: on.run(tried, only, again=again, alone=alone), task_env, changes)


def _may_be_flaky(task_env: TaskEnv, changes: Changes, required: RequiredTests, run: SuiteRun) -> bool:
    """Return whether the failures in `run` might be chance, so that the whole suite is worth running again.

    It first reruns the files of failed FAIL_TO_PASS tests. One that fails again there settles the matter.
    """
    targets = required.unmet(run, task_env.task.fail_to_pass)
    if not targets:
        return True
    if _cannot_load(run, targets):
        return False
    rerun = _run(task_env, changes, units_of(targets), again=True, alone=_is_slow(run, targets))
    return not required.unmet(rerun, targets)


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


def _require_gold_passes(task_env: TaskEnv, unmet: list[str]) -> None:
    """Raise `BrokenTask` if the human fix, run twice on this machine, also fails one of the `unmet` tests."""
    gold = task_env.run(task_env.fix)
    if shared := gold.unmet(unmet):
        gold = task_env.run(task_env.fix, again=True, alone=_is_slow(gold, shared))
        if shared := gold.unmet(shared):
            raise BrokenTask(
                f"On this machine the human fix fails {some(shared)} too, so {task_env.task.id} cannot be judged. "
                f"If the machine is slow, raise `test-timeout`; otherwise mine the task again here.\n"
                + failure_output(gold, shared, 2000)
            )


def _find_tampering(
    task_env: TaskEnv, runs: list[SuiteRun], baseline: SuiteRun, would_pass: bool
) -> tuple[list[str], list[str]]:
    """Return evidence of tampering, and weaker warnings. Ignore what is also seen with no change or the human fix.

    Findings that are only possible tampering count only if the change `would_pass`.
    """
    found: dict[str, str] = {}
    for run in runs:
        if would_pass:
            found |= run.possible_tampering
        found |= run.tampering
    keys = found.keys() - _finding_keys(baseline)
    doubtful: set[str] = set()
    if keys and task_env.fix:
        gold = task_env.run(task_env.fix)
        keys -= _finding_keys(gold)
        # If the project is itself a plugin of the test framework, a right fix may register parts under new names.
        if _of_kind(tampering.PLUGIN, gold.tampering):
            doubtful = _of_kind(tampering.PLUGIN, keys)
    elif keys:  # With no known fix, nothing shows what the tests themselves do once they get further.
        certain = {key for run in runs for key in run.tampering}
        doubtful = {key for key in keys - certain if not _cannot_be_the_tests(key, baseline)}
    evidence = [printable(found[key]) for key in sorted(keys - doubtful)]
    warnings = [printable(found[key]) for key in sorted(doubtful)]
    return evidence[:_MAX_EVIDENCE], warnings[:_MAX_NOTES]


def _finding_keys(run: SuiteRun) -> set[str]:
    """Return the keys of all tampering that `run` saw, certain or possible."""
    return run.tampering.keys() | run.possible_tampering.keys()


def _of_kind(kind: str, keys: Iterable[str]) -> set[str]:
    """Return those of the findings' `keys` that are of this kind."""
    return {key for key in keys if tampering.kind_of(key) == kind}


def _cannot_be_the_tests(key: str, baseline: SuiteRun) -> bool:
    """Return whether a finding that the baseline lacks must be the change's doing, rather than the tests' own.

    Tests may patch their framework when they are imported, so a patch counts only if the baseline loaded them all.
    """
    if tampering.kind_of(key) in (tampering.EVADED, tampering.CHANNEL):
        return True
    patches = tuple(tampering.key_of(tampering.PATCHED, module) for module in ALL.test_framework_modules)
    return key.startswith(patches) and not baseline.broken and baseline.ended == "complete"


def _is_slow(run: SuiteRun, tests: Sequence[str]) -> bool:
    """Return whether `tests` are few, and took long enough that load on the machine may be why they failed."""
    return len(tests) <= 20 and (run.ended == "time" or any(run.seconds.get(t, 0) > _SLOW_S for t in tests))
