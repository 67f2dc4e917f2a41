"""Decide which tests must pass for a task whose `pass_to_pass` was partly taken over from neighbouring commits.

Such a list can lack a test, or name one that is gone, flaky or failing at this commit. So the tests that count are
those that pass with the human fix on this machine.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, function_of, unit_of, units_of
from pytest_commitarena.scoring.task_env import TaskEnv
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
    gold = task_env.run(task_env.fix)
    if _is_unhealthy(task_env, gold):
        gold = task_env.run(task_env.fix, again=True)
        if _is_unhealthy(task_env, gold):
            raise BrokenTask(
                f"On this machine the human fix fails {some(gold.unmet(task.pass_to_pass))}, so {task.id} cannot be "
                "judged. If the machine is slow, raise `test-timeout`; otherwise mine again here, with `whole-suites`."
            )
    listed, not_scored = set(task.pass_to_pass), {*task.fail_to_pass, *task.shared_run.not_scored}

    def is_scored(test: str) -> bool:
        return not_scored.isdisjoint((test, function_of(test))) and not _is_in_source(task_env, test)

    passed = (test for test, outcome in gold.outcomes.items() if outcome == "passed")
    return sorted(test for test in passed if test in listed or is_scored(test))


def with_exact_lists(task_env: TaskEnv) -> Task:
    """Return the task with the tests that pass both with and without the human fix, for a tool that trusts the list."""
    task = task_env.task
    unchanged = task_env.with_task(left_out=[*task.left_out, *task.fail_to_pass]).run({})
    passing = [test for test in pass_to_pass(task_env) if unchanged.outcomes.get(test) == "passed"]
    return dataclasses.replace(task, pass_to_pass=passing, shared_run=None)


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


def _is_unhealthy(task_env: TaskEnv, gold: SuiteRun) -> bool:
    """Return whether the run with the human fix was cut short, or failed too many of the listed tests."""
    listed = task_env.task.pass_to_pass
    failing = [test for test in gold.unmet(listed) if gold.outcomes.get(test) in FAILURES or gold.broken_for(test)]
    return gold.ended != "complete" or len(failing) > max(_MAX_FAILING, _MAX_FAILING_SHARE * len(listed))


def _is_in_source(task_env: TaskEnv, test: str) -> bool:
    """Return whether `test` lies in a file that a change may rewrite, as an example in a docstring does."""
    path = task_env.source.path(unit_of(test))
    return (path in task_env.tree or path in task_env.fix) and not task_env.is_test(path)
