"""Decide which tests must pass for a task whose `pass_to_pass` was partly taken over from neighbouring commits.

Such a list can lack a test, or name one that is gone, flaky or failing at this commit. So the tests that count are
those that pass with the human fix on this machine.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, function_of, unit_of, units_of
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.text import printable, some

# If more of the listed tests than both of these fail with the human fix, this machine cannot score the task.
_MAX_FAILING, _MAX_FAILING_SHARE = 10, 0.1
# These stand in for the runs that would have shown a test to be flaky when it was mined.
_RERUNS_WITH_FIX = 4
# More failures than this, in two runs, are not put down to chance.
_MAX_FLAKY = 20


def pass_to_pass(task_env: TaskEnv) -> list[str]:
    """Return the tests that a change must keep passing. Raises `BrokenTask` if the human fix fails many here."""
    task = task_env.task
    if not task.shared_run:
        return task.pass_to_pass
    runs = _whole_runs_with_fix(task_env)
    if all(_is_unhealthy(task_env, run) for run in runs):
        raise BrokenTask(
            f"On this machine the human fix fails {some(runs[-1].unmet(task.pass_to_pass))}, so {task.id} cannot be "
            "judged. If the machine is slow, raise `test-timeout`; otherwise mine again here, with `whole-suites`."
        )
    listed, not_scored = set(task.pass_to_pass), {*task.fail_to_pass, *task.shared_run.not_scored}

    def is_scored(test: str) -> bool:
        return not_scored.isdisjoint((test, function_of(test))) and not _is_in_source(task_env, test)

    passed = {test for run in runs for test, outcome in run.outcomes.items() if outcome == "passed"}
    return sorted(test for test in passed if test in listed or is_scored(test))


def fail_to_pass_in_whole_suite(task_env: TaskEnv) -> list[str]:
    """Return the FAIL_TO_PASS tests, less those that the human fix passes only when their files run by themselves.

    Mining saw them only that way, and scoring tries them that way first.
    """
    targets = only_alone = task_env.task.fail_to_pass
    if not task_env.task.shared_run:
        return targets
    for run in _whole_runs_with_fix(task_env):
        only_alone = run.unmet(only_alone)
    if only_alone and task_env.run(task_env.fix, units_of(targets)).unmet(only_alone):
        return targets
    return [test for test in targets if test not in only_alone]


def with_exact_lists(task_env: TaskEnv) -> Task:
    """Return the task with lists from whole runs with and without the human fix, for a tool that trusts them.

    Raises `BrokenTask` if a run is cut short, or if the fix repairs no test in the whole suite.
    """
    task = task_env.task
    unchanged = task_env.run({}, max_stops=MAX_STOPS)
    if unchanged.ended != "complete":
        raise BrokenTask(f"Without its fix, the suite of {task.id} does not run to its end.")
    targets = unchanged.unmet(fail_to_pass_in_whole_suite(task_env))
    if not targets:
        raise BrokenTask(f"The tests of {task.id} show its bug only when their files are run by themselves.")
    passing = [test for test in pass_to_pass(task_env) if unchanged.outcomes.get(test) == "passed"]
    return dataclasses.replace(task, fail_to_pass=targets, pass_to_pass=passing, shared_run=None)


def not_broken_by_change(task_env: TaskEnv, tests: Sequence[str]) -> dict[str, str]:
    """Return those of the failing `tests` that are flaky or that fail with no change too, each with a note."""
    if not (task_env.task.shared_run and tests):
        return {}
    units = units_of(tests)
    unchanged = task_env.run({}, units)
    reruns = _RERUNS_WITH_FIX if len(tests) <= _MAX_FLAKY else 1
    gold = [task_env.run(task_env.fix, units, again=number) for number in range(reruns)]
    notes = {}
    for test in tests:
        # A test that always fails when only its own file is run depends on the order, which excuses nothing.
        outcomes = {run.outcomes.get(test) for run in gold}
        if len(outcomes) > 1 or (outcomes == {None} and not gold[0].broken_for(test) and gold[0].outcomes):
            notes[test] = printable(f"the test {test} failed, and is not scored as it is flaky with the human fix")
        elif outcomes == {"passed"} and _was_seen_not_to_pass(unchanged, test):
            notes[test] = printable(f"the test {test} passes with the human fix, but not before or after this change")
    return notes


def _was_seen_not_to_pass(run: SuiteRun, test: str) -> bool:
    """Return whether `test` did not pass, other than because the run was cut short before it."""
    return run.outcomes[test] != "passed" if test in run.outcomes else run.ended == "complete"


def _whole_runs_with_fix(task_env: TaskEnv) -> list[SuiteRun]:
    """Run the suite with the human fix. If a listed test fails, which may be chance, run it a second time."""
    task, first = task_env.task, task_env.run(task_env.fix)
    if first.ended == "complete" and not _failing(first, [*task.fail_to_pass, *task.pass_to_pass]):
        return [first]
    return [first, task_env.run(task_env.fix, again=True)]


def _is_unhealthy(task_env: TaskEnv, gold: SuiteRun) -> bool:
    """Return whether the run with the human fix was cut short, or failed too many of the listed tests."""
    listed = task_env.task.pass_to_pass
    return gold.ended != "complete" or len(_failing(gold, listed)) > max(_MAX_FAILING, _MAX_FAILING_SHARE * len(listed))


def _failing(run: SuiteRun, tests: Sequence[str]) -> list[str]:
    """Return those of `tests` that failed or could not be loaded. One that is gone or skipped has not failed."""
    return [test for test in run.unmet(tests) if run.outcomes.get(test) in FAILURES or run.broken_for(test)]


def _is_in_source(task_env: TaskEnv, test: str) -> bool:
    """Return whether `test` lies in a file that a change may rewrite, as an example in a docstring does."""
    path = task_env.source.path(unit_of(test))
    return (path in task_env.tree or path in task_env.fix) and not task_env.is_test(path)
