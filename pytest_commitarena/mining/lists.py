"""Make a task's lists of tests from the runs with and without its fix."""

from __future__ import annotations

import dataclasses
import posixpath
import re
from collections.abc import Sequence

from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.comparing import fixed_tests, has_failed
from pytest_commitarena.mining.evidence import ChangedTests, Evidence
from pytest_commitarena.mining.outcomes import Rejected
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, function_of, unit_of
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv
from pytest_commitarena.scoring.verdict import failure_output
from pytest_commitarena.tasks.model import SharedRun, TestPaths
from pytest_commitarena.util.text import some


def with_test_lists(evidence: Evidence, changed: ChangedTests) -> TaskEnv:
    """Return the task with its lists filled in, or raise `Rejected` if the runs show no fix."""
    task_env, before, first, second = evidence.task_env, evidence.before, evidence.first, evidence.second

    unstable = _unstable_functions(first, second, task_env.task.left_out)
    if evidence.shared:
        unstable |= evidence.shared.unstable
    fixed = [test for test in fixed_tests(before, second) if function_of(test) not in unstable]
    failed_once = [test for test in fixed if not has_failed(changed.run, test)]
    if evidence.without_fix is not task_env:  # One test has hung for the full limit, and others hang with it.
        failed_once = [test for test in failed_once if before.outcomes.get(test) != "timeout"]
    unstable |= _passing_by_chance(evidence.without_fix, failed_once)
    split = _with_all_test_files(task_env, second)
    scored = [t for t in _tests_outside_source(task_env, split, second) if function_of(t) not in unstable]
    if broken := [t for t in scored if before.outcomes.get(t) == "passed" and second.outcomes[t] in FAILURES]:
        raise Rejected(outcomes.BREAKS, some(broken), failure_output(second, broken, 8000))
    fail_to_pass = sorted(set(fixed) & set(scored))
    if not fail_to_pass:
        raise Rejected(outcomes.UNSTABLE, some(fixed_tests(before, first)))
    pass_to_pass = [test for test in scored if before.outcomes.get(test) == second.outcomes[test] == "passed"]
    task_env = task_env.with_task(fail_to_pass=fail_to_pass, pass_to_pass=sorted(pass_to_pass), split=split)
    if evidence.shared:
        failing = {test for test, outcome in second.outcomes.items() if outcome in FAILURES}
        shared_run = SharedRun(evidence.shared.commit or "", sorted(unstable | failing))
        task_env = task_env.with_task(shared_run=shared_run)
    return task_env


def _unstable_functions(first: SuiteRun, second: SuiteRun, left_out: Sequence[str]) -> set[str]:
    """Return the test functions of which any id or outcome differs between two runs of the same code."""
    differing = first.outcomes.items() ^ second.outcomes.items()
    return {function_of(test) for test, _ in differing if test not in left_out}


def _passing_by_chance(task_env: TaskEnv, fixed: Sequence[str]) -> set[str]:
    """Run the `fixed` tests without the fix again, and return the functions that pass this time.

    A test that passes when only its own file is run gets another run with the whole suite, which decides.
    """
    run = task_env.run({}, sorted(set(map(unit_of, fixed))), again=True, max_stops=MAX_STOPS) if fixed else SuiteRun()
    if len(run.unmet(fixed)) < len(fixed):
        run = task_env.run({}, again=True, max_stops=MAX_STOPS)
    return {function_of(test) for test in fixed if run.outcomes.get(test) == "passed"}


def _with_all_test_files(task_env: TaskEnv, run: SuiteRun) -> TestPaths:
    """Return the task's test paths, plus the test files that the runner found and that no name pattern matches."""
    paths = {task_env.source.path(unit_of(test)) for test in run.outcomes}
    more = [
        p for p in paths if p in task_env.tree and posixpath.basename(p).startswith("test") and p not in task_env.fix
    ]
    split = task_env.task.split
    return dataclasses.replace(split, folders=[*split.folders, *sorted(p for p in more if not split.is_test(p))])


def _tests_outside_source(task_env: TaskEnv, split: TestPaths, run: SuiteRun) -> list[str]:
    """Return the tests of `run` that do not lie in source files.

    A test inside source, such as an example in a docstring or a unit test that the fix brings, lies in code that a
    model writes. It can prove nothing, unless the runner puts such tests back into the model's files.
    """
    paths = {test: task_env.source.path(unit_of(test)) for test in run.outcomes}
    # These ids name no file, so the function's name decides.
    unplaced = {test for test, path in paths.items() if path not in task_env.tree and path not in task_env.fix}
    only_in_fix: set[bytes] = set()
    if unplaced:
        only_in_fix = {word for file in task_env.fix.values() if file for word in re.findall(rb"\w+", file.data)}
        for path, file in task_env.tree.items():
            if split.is_test(path):
                only_in_fix.difference_update(re.findall(rb"\w+", file.data))

    def is_outside_source(test: str) -> bool:
        if test not in unplaced:
            return split.is_test(paths[test]) or task_env.embeds_tests(paths[test])
        words = re.findall(rb"\w+", function_of(test).encode(errors="replace"))
        return not words or words[-1] not in only_in_fix

    return list(filter(is_outside_source, paths))
