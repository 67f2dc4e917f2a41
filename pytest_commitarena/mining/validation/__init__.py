"""The third stage: prove that a candidate's fix repairs some tests and breaks none, and list the tests that count.

`suite_runs.py` chooses which tests are run, with the help of `shared_suites.py`. This module draws the conclusions.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pytest_commitarena.mining import diagnosis
from pytest_commitarena.mining.recipes.repair import trust
from pytest_commitarena.mining.recipes.search import RecipeSearch
from pytest_commitarena.mining.rejections import Reason, Rejected, SuiteHealth
from pytest_commitarena.mining.stage import CandidateProgress
from pytest_commitarena.mining.trial import SuiteSetup, TestLists, Trial, as_scored
from pytest_commitarena.mining.validation.shared_suites import SharedSuites
from pytest_commitarena.mining.validation.suite_runs import RunMaker, SuiteRuns, fixed_tests
from pytest_commitarena.scoring import leaks
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.required import tests_outside_source, with_found_test_files
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, flaky_functions, function_of, units_of
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.util.text import some

_NO_BUG_SHOWN = (Reason.PASSES_BEFORE, Reason.NOT_RUN, Reason.FAILS_AFTER)


@dataclass(frozen=True)
class Proof:
    """What the runs of a valid candidate have shown."""

    lists: TestLists
    setup: SuiteSetup
    before: SuiteRun
    """The run without the fix."""
    health: SuiteHealth | None
    task_env: TaskEnv
    """The trial, in the environment that worked."""


def validate(trial: Trial, search: RecipeSearch, suites: SharedSuites, progress: CandidateProgress) -> Proof:
    """Run the tests with and without the fix, and return the proof, or raise `Rejected`.

    If they show no bug, the test that does may be switched off. So environments that run more tests are tried too.
    """
    try:
        return _prove(trial, search, suites, progress)
    except Rejected as rejection:
        if rejection.reason in _NO_BUG_SHOWN:
            for _ in search.widen():
                with suppress(Rejected):
                    return _prove(trial, search, suites, progress)
        raise


def _prove(trial: Trial, search: RecipeSearch, suites: SharedSuites, progress: CandidateProgress) -> Proof:
    maker = RunMaker(trial, search, suites, progress)
    try:
        changed = maker.try_changed_tests()
        runs = maker.run_suite(changed)
        progress.stage = "checking and labelling its task"
        split = with_found_test_files(runs.task_env, [*runs.second.outcomes, *runs.also_passing])
        lists = _list_tests(runs, changed.run, split)
        setup = dataclasses.replace(runs.setup, split=split)
        task_env = as_scored(runs.task_env, setup, lists)
        if found := leaks.find(task_env):
            raise Rejected(Reason.LEAK, some(found))
        trust.require_real_results(task_env, lists.fail_to_pass)
    except Rejected as rejection:
        if rejection.reason == Reason.PASSES_BEFORE and maker.skipped:
            rejection = diagnosis.not_run(maker.skipped)
        raise dataclasses.replace(rejection, health=maker.health) from None
    return Proof(lists, setup, runs.before, maker.health, task_env)


def _list_tests(runs: SuiteRuns, changed: SuiteRun, split: TestPaths) -> TestLists:
    """`changed` is the first run of all: the changed tests without the fix."""
    before, first, second = runs.before, runs.first, runs.second
    conventions = runs.task_env.conventions
    flaky = flaky_functions([first, second], conventions)
    changing_ids = (first.outcomes.keys() ^ second.outcomes.keys()) - set(runs.setup.left_out)
    unstable = flaky | {function_of(test, conventions) for test in changing_ids}
    fixed = [test for test in fixed_tests(before, second) if function_of(test, conventions) not in unstable]
    # A second failure is needed, unless the first run saw it. Tests that hang beside a proven hang are not waited for.
    failed_once = [test for test in fixed if before is changed or not changed.has_failed(test)]
    if runs.without_fix is not runs.task_env:
        failed_once = [test for test in failed_once if before.outcomes.get(test) != "timeout"]
    unstable |= {function_of(test, conventions) for test in _passing_by_chance(runs, failed_once)}

    scorable = tests_outside_source(runs.task_env, split, [*second.outcomes, *runs.also_passing])
    stable = {test for test in scorable if function_of(test, conventions) not in unstable} - second.optional
    passed_before = stable.intersection(before.passed)
    if broken := sorted(test for test in passed_before if second.outcomes.get(test) in FAILURES):
        raise Rejected(Reason.BREAKS, some(broken), failure_output(second, broken, 8000))
    fail_to_pass = stable.intersection(fixed)
    if not fail_to_pass:
        raise Rejected(Reason.UNSTABLE, some(fixed_tests(before, first)))
    pass_to_pass = passed_before.intersection(second.passed) | stable.intersection(runs.also_passing)
    return TestLists(sorted(fail_to_pass), sorted(pass_to_pass), sorted(flaky))


def _passing_by_chance(runs: SuiteRuns, fixed: Sequence[str]) -> list[str]:
    """Run the `fixed` tests without the fix again, and return those that pass this time.

    A test that passes when only its own file is run gets another run with the whole suite, if the lists come from that.
    """
    if not fixed:
        return []
    run = runs.without_fix.run({}, units_of(fixed), again=True, max_stops=MAX_STOPS)
    if len(run.unmet(fixed)) < len(fixed) and not runs.setup.shared_run:
        run = runs.without_fix.run({}, again=True, max_stops=MAX_STOPS)
    return [test for test in fixed if run.outcomes.get(test) == "passed"]
