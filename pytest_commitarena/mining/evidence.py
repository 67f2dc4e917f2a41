"""Run as few of a commit's tests as are needed to list those that its fix repairs and those that it keeps passing."""

from __future__ import annotations

import dataclasses
import math
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.comparing import explain_nothing_fixed, fixed_tests, has_failures, require_complete
from pytest_commitarena.mining.environment_search import EnvironmentSearch, suite_health
from pytest_commitarena.mining.history import Candidate
from pytest_commitarena.mining.outcomes import Rejected, SuiteHealth
from pytest_commitarena.mining.service_search import with_services_of
from pytest_commitarena.mining.shared_suite import SharedSuite, SharedSuites, is_worth_sharing
from pytest_commitarena.mining.skipped import skipped_new_tests
from pytest_commitarena.scoring.runner import FAILURES, STUCK, SuiteRun, unit_of, units_of
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv
from pytest_commitarena.scoring.test_files import with_found_test_files
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.model import SharedRun, TestPaths

# The stored limits leave room for a machine this many times slower than the one that mined.
_MARGIN = 3
# The changed tests are not tried with the fix by themselves if the whole suite is hardly longer.
_SHORT_SUITE_S = 20
_MAX_NEWER_RUNTIMES = 2
_SHORTEST_LIMIT_S = 2


@dataclass(frozen=True)
class ChangedTests:
    """The run of a commit's changed test files without the fix."""

    paths: Sequence[str]
    run: SuiteRun
    """It stops at the first test that hangs or crashes."""
    is_conclusive: bool
    """False if the run was stopped, or if a helper or a data file changed too, which may make other tests fail."""
    task_env: TaskEnv
    """The environment that they were run in."""


@dataclass(frozen=True)
class Evidence:
    """The outcomes from which a task's lists are made: once without the fix, and twice with it."""

    task_env: TaskEnv
    """With the time limits that fit the runs."""
    without_fix: TaskEnv
    """The same, with the limits for further runs without the fix."""
    before: SuiteRun
    first: SuiteRun
    second: SuiteRun
    also_passing: Sequence[str] = ()
    """If those runs were of a part of the suite, the other tests that passed in one whole run with the fix."""


class TestRuns:
    """Makes the runs of one candidate's tests: first of the changed ones, then of as much of the suite as is needed."""

    __test__ = False

    def __init__(
        self,
        settings: Settings,
        candidate: Candidate,
        on_suite_timed: Callable[[float, bool], None],
        suites: SharedSuites | None,
    ) -> None:
        self._settings, self._candidate = settings, candidate
        self._on_suite_timed, self._suites = on_suite_timed, suites
        self._estimated_seconds = 0.0
        self.stage = "building its environment"
        """What is being done now, for a line of progress."""
        self.health: SuiteHealth | None = None
        """How the suite did with the fix, once that is known."""
        self.skipped: dict[str, str] = {}
        """The tests that the commit adds or changes and that were skipped, each with the reason that it gave."""

    def try_changed_tests(self, search: EnvironmentSearch) -> ChangedTests:
        """Run only the changed tests, which is enough to reject most candidates."""
        candidate = self._candidate
        written = [
            path
            for path, file in candidate.tests.items()
            if file and (candidate.split.is_test(path) or search.task_env.embeds_tests(path))
        ]
        written += [reader for file in candidate.data.values() for reader in file.readers]
        only = [posixpath.relpath(path, candidate.root or ".") for path in dict.fromkeys(written)]
        before = self._run_changed_tests(search, only)
        first_task_env = search.task_env
        units = {unit_of(test) for test in before.outcomes} | before.broken.keys()
        # A changed helper or data file may be what makes a test in another file fail.
        is_conclusive = all(path in units or (posixpath.dirname(path) or ".") in units for path in only)
        is_conclusive = is_conclusive and before.ended != "stopped"
        if suite_health(before).passed:
            if is_conclusive and not has_failures(before):
                raise Rejected(outcomes.PASSES_BEFORE)
            if _estimate_suite_seconds(first_task_env, before, only) < _SHORT_SUITE_S:
                return ChangedTests(only, before, is_conclusive, search.task_env)
        # With a whole run to share, the next run is short anyway.
        if before.outcomes and self._suites and self._suites.group(first_task_env.task).near(first_task_env.task):
            return ChangedTests(only, before, is_conclusive, search.task_env)
        after = search.best_run(lambda task_env: _run_with_fix(task_env, only), good_enough=0.01)
        require_complete(after, search.log)
        self._estimated_seconds = _estimate_suite_seconds(search.task_env, after, only)
        self._on_suite_timed(self._estimated_seconds, False)
        if search.task_env is not first_task_env:
            before = search.task_env.run({}, only, max_stops=MAX_STOPS)
        if is_conclusive and not fixed_tests(before, after):
            raise search.blame_left_out(after) or explain_nothing_fixed(before, after)
        return ChangedTests(only, before, is_conclusive, search.task_env)

    def _run_changed_tests(self, search: EnvironmentSearch, only: Sequence[str]) -> SuiteRun:
        """Run the changed tests without the fix. If none fails and a new one is skipped, try a newer runtime."""
        self.stage = "running its changed tests"
        first_choice = search.task_env
        run = first_choice.run({}, only, max_stops=0)
        self.skipped = skipped_new_tests(first_choice, run)
        for _ in range(_MAX_NEWER_RUNTIMES):
            if has_failures(run) or not self.skipped:
                break
            self.stage = "trying a newer runtime for its skipped tests"
            if not search.try_newer_runtime(run):
                break
            newer = search.task_env.run({}, only, max_stops=MAX_STOPS)
            ran = [test for test, outcome in newer.outcomes.items() if outcome in ("passed", *FAILURES)]
            if any(test in self.skipped or unit_of(test) in self.skipped for test in ran):
                self.skipped = skipped_new_tests(search.task_env, newer)
                return newer
        search.task_env = first_choice
        return run

    def gather_evidence(self, search: EnvironmentSearch, changed: ChangedTests) -> Evidence:
        """Run as little of the suite as will do: a small one three times, a large one once, and a long one in part."""
        # If nothing starts without the fix, every test is one to fix, and that list must be exact.
        if self._suites is None or changed.run.ended == "not started":
            return self._from_whole_runs(search, changed, self._run_whole_suite(search))
        whole = None
        self.stage = "waiting for a neighbouring commit's whole suite"
        group = self._suites.group(search.task_env.task)
        with group.lock:
            shared = group.near(search.task_env.task)
            if not (shared or group.is_unshared):
                whole = self._run_whole_suite(search)
                shared = self._share(search, whole, self._suites)
                group.is_unshared = shared is None
        if shared is None:
            return self._from_whole_runs(search, changed, whole or self._run_whole_suite(search))
        search.task_env = with_services_of(search.task_env, shared.task.environment.recipe)
        if shared.is_long:
            return self._from_own_files(search, changed, shared)
        whole = whole or self._run_whole_suite(search)
        return self._from_one_whole_run(search, changed, whole) or self._from_whole_runs(search, changed, whole)

    def _run_whole_suite(self, search: EnvironmentSearch) -> SuiteRun:
        """Run the whole suite with the fix, in the environment where it does best."""
        self.stage = "running the whole suite with the fix"
        whole = self._best_run_with_fix(search, None)
        self.health = suite_health(whole)
        self._on_suite_timed(whole.duration, True)
        require_complete(whole, search.log)
        return whole

    def _best_run_with_fix(self, search: EnvironmentSearch, only: Sequence[str] | None) -> SuiteRun:
        limit = _MARGIN * self._settings.test_timeout
        return search.best_run(lambda env: _run_with_fix(env.with_task(test_timeout=limit), only), good_enough=0.5)

    def _share(self, search: EnvironmentSearch, whole: SuiteRun, suites: SharedSuites) -> SharedSuite | None:
        """If the suite is large, tell other commits what its `whole` run showed about it."""
        if not is_worth_sharing(search.task_env, whole):
            return None
        task_env = self._with_measured_limits(search.task_env, whole)
        task = dataclasses.replace(task_env.task, split=with_found_test_files(task_env, whole.outcomes))
        shared = SharedSuite(task, suite_health(whole))
        suites.group(task).suites.append(shared)
        suites.missing_modules[task.root] = search.missing_modules
        return shared

    def _from_whole_runs(self, search: EnvironmentSearch, changed: ChangedTests, first: SuiteRun) -> Evidence:
        """Add to `first`, the whole suite with the fix, one run without the fix and another with it."""
        task_env = self._with_measured_limits(search.task_env, first)
        self.stage = "running the whole suite without the fix"
        without_fix = self._for_runs_without_fix(task_env, changed, first)
        before = without_fix.run({}, max_stops=MAX_STOPS)
        if not fixed_tests(before, first):
            raise search.blame_left_out(first) or explain_nothing_fixed(before, first)
        self.stage = "running the whole suite with the fix again"
        return Evidence(task_env, without_fix, before, first, _run_with_fix(task_env, again=True))

    def _from_one_whole_run(self, search: EnvironmentSearch, changed: ChangedTests, whole: SuiteRun) -> Evidence | None:
        """Add runs of the changed tests to `whole`. Return None if the other tests must be run again too."""
        if _may_fail_elsewhere(changed):
            return None
        self.stage = "running its changed tests with the fix"
        task_env = self._with_measured_limits(search.task_env, whole)
        task_env = task_env.with_task(shared_run=SharedRun(task_env.task.commit or ""))
        own = _run_with_fix(task_env, changed.paths, again=True)
        if own.ended != "complete" or not own.outcomes.items() <= whole.outcomes.items():
            return None  # They are flaky, or depend on other files.
        failing = [test for test, outcome in whole.outcomes.items() if outcome == "failed" and test not in own.outcomes]
        evidence = self._compared_with_no_fix(search, changed, task_env, own, changed.paths)
        if failing and evidence.without_fix.run({}, units_of(failing), max_stops=MAX_STOPS).unmet(failing) != failing:
            return None  # The fix may have broken them.
        return dataclasses.replace(evidence, also_passing=[test for test in whole.passed if test not in own.outcomes])

    def _from_own_files(self, search: EnvironmentSearch, changed: ChangedTests, shared: SharedSuite) -> Evidence:
        """Run only the changed tests of a long suite, or those that a changed helper makes fail."""
        self.stage, self.health = "running its changed tests with the fix", shared.health
        only = list(changed.paths)
        if _may_fail_elsewhere(changed) and not has_failures(changed.run):
            whole = search.task_env.with_task(suite_timeout=shared.task.suite_timeout).run({}, max_stops=MAX_STOPS)
            only = sorted({*only, *units_of(filter(whole.has_failed, whole.outcomes)), *whole.broken})
        first = self._best_run_with_fix(search, only)
        require_complete(first, search.log)
        task_env = self._with_measured_limits(search.task_env, first)
        task = task_env.task
        known = [path for path in shared.task.split.folders if path in task_env.tree and path not in task_env.fix]
        task_env = task_env.with_task(
            test_timeout=max(task.test_timeout, shared.task.test_timeout),
            suite_timeout=max(task.suite_timeout, shared.task.suite_timeout),
            suite_seconds=shared.task.suite_seconds,
            split=dataclasses.replace(task.split, folders=list(dict.fromkeys([*task.split.folders, *known]))),
            shared_run=SharedRun(shared.task.commit or ""),
        )
        evidence = self._compared_with_no_fix(search, changed, task_env, first, only)
        second = _run_with_fix(task_env, only, again=True)
        require_complete(second, search.log)
        return dataclasses.replace(evidence, second=second)

    def _compared_with_no_fix(
        self, search: EnvironmentSearch, changed: ChangedTests, task_env: TaskEnv, fixed: SuiteRun, only: Sequence[str]
    ) -> Evidence:
        """Run `only` those files without the fix, and raise `Rejected` unless their `fixed` run repairs a test."""
        without_fix, before = self._for_runs_without_fix(task_env, changed, fixed), changed.run
        if before.ended != "complete" or only != changed.paths or search.task_env is not changed.task_env:
            before = without_fix.run({}, only, max_stops=MAX_STOPS)
        if not fixed_tests(before, fixed):
            raise search.blame_left_out(fixed) or explain_nothing_fixed(before, fixed)
        return Evidence(task_env, without_fix, before, fixed, fixed)

    def _for_runs_without_fix(self, task_env: TaskEnv, changed: ChangedTests, fixed: SuiteRun) -> TaskEnv:
        """Return `task_env`, with a shorter limit for each test if one that the fix repairs has used up the full one.

        That test proves that doing nothing fails, so further hangs are not worth the full wait. `fixed` is a run with
        the fix of the tests that are to be run.
        """
        is_proven = any(fixed.outcomes.get(test) == "passed" for test in _hung_tests(changed.run))
        if not is_proven or task_env.task.test_timeout != self._settings.test_timeout:
            return task_env
        limit = max(_SHORTEST_LIMIT_S, math.ceil(_MARGIN * _slowest(fixed)))
        return task_env.with_task(test_timeout=min(task_env.task.test_timeout, limit))

    def _with_measured_limits(self, task_env: TaskEnv, run: SuiteRun) -> TaskEnv:
        """Return `task_env` with time limits that fit `run`, leaving out tests that hung, crashed or did not load."""
        stuck = [test for test, outcome in run.outcomes.items() if outcome in STUCK]
        return task_env.with_task(
            test_timeout=max(self._settings.test_timeout, math.ceil(_MARGIN * _slowest(run))),
            suite_timeout=max(self._settings.suite_timeout, math.ceil(_MARGIN * run.duration)),
            left_out=sorted([*run.broken, *stuck]),
            suite_seconds=round(run.duration, 1),
        )


def _may_fail_elsewhere(changed: ChangedTests) -> bool:
    """Return whether the commit changes a helper or data of the tests, so that tests in other files may fail."""
    return not changed.is_conclusive and changed.run.ended != "stopped"


def _run_with_fix(task_env: TaskEnv, only: Sequence[str] | None = None, again: bool = False) -> SuiteRun:
    """Run the suite, or `only` some of its files, with the human fix applied."""
    return task_env.run(task_env.fix, only, again=again)


def _slowest(run: SuiteRun) -> float:
    """Return the seconds of the slowest test that did not hang."""
    return max((run.seconds[test] for test in run.seconds if run.outcomes.get(test) != "timeout"), default=0)


def _hung_tests(run: SuiteRun) -> list[str]:
    """Return the tests that passed their time limit."""
    return [test for test, outcome in run.outcomes.items() if outcome == "timeout"]


def _estimate_suite_seconds(task_env: TaskEnv, run: SuiteRun, only: Sequence[str]) -> float:
    """Estimate how long the whole suite takes, from a run of `only` some of its files."""
    return run.duration + sum(run.seconds.values()) * _count_test_files(task_env) / len(only)


def _count_test_files(task_env: TaskEnv) -> int:
    """Return how many of the project's files are named like tests."""
    return sum(map(TestPaths(names=task_env.task.split.names).is_test, task_env.source.paths()))
