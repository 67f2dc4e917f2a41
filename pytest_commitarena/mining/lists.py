"""Make a task's lists of tests from the runs with and without its fix."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.comparing import fixed_tests
from pytest_commitarena.mining.evidence import ChangedTests, Evidence
from pytest_commitarena.mining.outcomes import Rejected
from pytest_commitarena.scoring.failures import failure_output
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, flaky_functions, function_of, units_of
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv
from pytest_commitarena.scoring.test_files import tests_outside_source, with_found_test_files
from pytest_commitarena.util.text import some


def with_test_lists(evidence: Evidence, changed: ChangedTests) -> TaskEnv:
    """Return the task with its lists filled in, or raise `Rejected` if the runs show no fix."""
    task_env, before, first, second = evidence.task_env, evidence.before, evidence.first, evidence.second
    flaky = flaky_functions([first, second])
    changing_ids = (first.outcomes.keys() ^ second.outcomes.keys()) - set(task_env.task.left_out)
    unstable = flaky | set(map(function_of, changing_ids))
    fixed = [test for test in fixed_tests(before, second) if function_of(test) not in unstable]
    # A second failure is needed, unless the first run saw it. Tests that hang beside a proven hang are not waited for.
    failed_once = [test for test in fixed if before is changed.run or not changed.run.has_failed(test)]
    if evidence.without_fix is not task_env:
        failed_once = [test for test in failed_once if before.outcomes.get(test) != "timeout"]
    unstable |= _passing_by_chance(evidence.without_fix, failed_once)

    seen = [*second.outcomes, *evidence.also_passing]
    split = with_found_test_files(task_env, seen)
    stable = {test for test in tests_outside_source(task_env, split, seen) if function_of(test) not in unstable}
    passed_before = stable.intersection(before.passed)
    if broken := sorted(test for test in passed_before if second.outcomes.get(test) in FAILURES):
        raise Rejected(outcomes.BREAKS, some(broken), failure_output(second, broken, 8000))
    fail_to_pass = stable.intersection(fixed)
    if not fail_to_pass:
        raise Rejected(outcomes.UNSTABLE, some(fixed_tests(before, first)))
    pass_to_pass = passed_before.intersection(second.passed) | stable.intersection(evidence.also_passing)
    return task_env.with_task(
        fail_to_pass=sorted(fail_to_pass), pass_to_pass=sorted(pass_to_pass), not_scored=sorted(flaky), split=split
    )


def _passing_by_chance(task_env: TaskEnv, fixed: Sequence[str]) -> set[str]:
    """Run the `fixed` tests without the fix again, and return the functions that pass this time.

    A test that passes when only its own file is run gets another run with the whole suite, if the lists come from that.
    """
    run = task_env.run({}, units_of(fixed), again=True, max_stops=MAX_STOPS) if fixed else SuiteRun()
    if len(run.unmet(fixed)) < len(fixed) and not task_env.task.shared_run:
        run = task_env.run({}, again=True, max_stops=MAX_STOPS)
    return {function_of(test) for test in fixed if run.outcomes.get(test) == "passed"}
