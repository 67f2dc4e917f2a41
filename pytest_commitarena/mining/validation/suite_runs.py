"""Run as few of a candidate's tests as are needed to list those that its fix repairs and those that keep passing.

The changed tests run first. A small suite then runs whole three times: once without the fix, and twice with it. One of
`LARGE_SUITE_TESTS` runs whole once, with the fix. One that takes `LARGE_SUITE_S` runs whole at only one commit, which
its neighbours share. In each case, a test to fix is seen to fail twice and to pass twice at its own commit.
"""

from __future__ import annotations

import dataclasses
import math
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_commitarena.mining import diagnosis
from pytest_commitarena.mining.diagnosis import has_failures
from pytest_commitarena.mining.recipes.search import RecipeSearch
from pytest_commitarena.mining.recipes.services import with_services_of
from pytest_commitarena.mining.rejections import Reason, Rejected, SuiteHealth
from pytest_commitarena.mining.stage import CandidateProgress
from pytest_commitarena.mining.trial import SuiteSetup, Trial, with_setup, with_timeouts
from pytest_commitarena.mining.validation.shared_suites import SharedSuite, SharedSuites, is_worth_sharing
from pytest_commitarena.scoring.required import with_found_test_files
from pytest_commitarena.scoring.runner import FAILURES, STUCK, SuiteRun, unit_of, units_of
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv
from pytest_commitarena.tasks.model import SharedRun, TestPaths
from pytest_commitarena.tasks.recipe import Recipe

# The stored limits leave room for a machine this many times slower than the one that mined.
_MARGIN = 3
# The changed tests are not tried with the fix by themselves if the whole suite is hardly longer.
_SHORT_SUITE_S = 20
_MAX_NEWER_RUNTIMES = 2
_SHORTEST_LIMIT_S = 2
_FIRST_HANGS = 1


@dataclass(frozen=True)
class ChangedTests:
    """The run of a candidate's changed test files without the fix."""

    paths: Sequence[str]
    run: SuiteRun
    """It stops at the first test that hangs or crashes."""
    is_conclusive: bool
    """False if the run was stopped, or if a helper or a data file changed too, which may make other tests fail."""
    task_env: TaskEnv

    @property
    def may_fail_elsewhere(self) -> bool:
        """Whether a helper or data of the tests changed, so that tests in other files may fail."""
        return not self.is_conclusive and self.run.ended != "stopped"


@dataclass(frozen=True)
class SuiteRuns:
    """The runs from which a task's lists are made: one without the fix, and two with it."""

    setup: SuiteSetup
    task_env: TaskEnv
    """The trial with that set-up."""
    without_fix: TaskEnv
    """The same, with the limits for further runs without the fix."""
    before: SuiteRun
    first: SuiteRun
    second: SuiteRun
    """The same as `first` if a whole run has already confirmed that one."""
    also_passing: Sequence[str] = ()
    """If those runs were of a part of the suite, the other tests that passed in one whole run with the fix."""


class RunMaker:
    """Runs one candidate's changed tests, then as much of the suite as is needed. Each step may raise `Rejected`."""

    def __init__(self, trial: Trial, search: RecipeSearch, suites: SharedSuites, progress: CandidateProgress) -> None:
        self._trial, self._candidate, self._settings = trial, trial.candidate, trial.settings
        self._search, self._suites, self._progress = search, suites, progress
        self.health: SuiteHealth | None = None
        """How the suite did with the fix, once that is known."""
        self.skipped: dict[str, str] = {}
        """The tests that the commit adds or changes and that were skipped, each with the reason that it gave."""

    def try_changed_tests(self) -> ChangedTests:
        """Run only the changed tests, which is enough to reject most candidates."""
        search = self._search
        only = self._trial.changed_test_files(search.task_env)
        before = self._run_changed_tests(only)
        units = {unit_of(test) for test in before.outcomes} | before.broken.keys()
        are_all_tests = all(path in units or (posixpath.dirname(path) or ".") in units for path in only)
        changed = ChangedTests(only, before, are_all_tests and before.ended != "stopped", search.task_env)
        if before.passed:
            if changed.is_conclusive and not has_failures(before):
                raise Rejected(Reason.PASSES_BEFORE)
            if _estimate_suite_seconds(search.task_env, before, only) < _SHORT_SUITE_S:
                return changed
        # With a whole run to share, the next run is short anyway.
        if before.outcomes and self._suites.near(self._candidate, self._recipe):
            return changed
        after = search.best_run(lambda task_env: _run_unless_all_hang(task_env, only), good_enough=0.01)
        self._require_complete(after)
        self._progress.on_suite_timed(_estimate_suite_seconds(search.task_env, after, only), False)
        if search.task_env is not changed.task_env:
            before = search.task_env.run({}, only, max_stops=MAX_STOPS)
        if changed.is_conclusive:
            self._require_fixed(before, after)
        return ChangedTests(only, before, changed.is_conclusive, search.task_env)

    def run_suite(self, changed: ChangedTests) -> SuiteRuns:
        # If nothing starts without the fix, every test is one to fix, and that list must be exact.
        if self._settings.whole_suites or changed.run.ended == "not started":
            return self._from_whole_runs(changed, self._run_whole_suite())
        whole = None
        self._progress.stage = "waiting for a neighbouring commit's whole suite"
        group = self._suites.group(self._candidate, self._recipe)
        with group.lock:
            shared = self._suites.near(self._candidate, self._recipe)
            if not (shared or group.is_unshared):
                whole = self._run_whole_suite()
                shared = self._share(whole)
                group.is_unshared = shared is None
        if shared is None:
            return self._from_whole_runs(changed, whole or self._run_whole_suite())
        self._search.task_env = with_services_of(self._search.task_env, shared.recipe)
        if shared.is_long:
            return self._from_own_files(changed, shared)
        whole = whole or self._run_whole_suite()
        return self._from_one_whole_run(changed, whole) or self._from_whole_runs(changed, whole)

    @property
    def _recipe(self) -> Recipe:
        return self._search.task_env.task.environment.recipe

    def _run_changed_tests(self, only: Sequence[str]) -> SuiteRun:
        """Run the changed tests without the fix. If none fails and a new one is skipped, try a newer runtime."""
        self._progress.stage = "running its changed tests"
        search, first_choice = self._search, self._search.task_env
        run = first_choice.run({}, only, max_stops=0)
        self.skipped = diagnosis.skipped_new_tests(first_choice, run)
        if has_failures(run) or not self.skipped:
            return run
        self._progress.stage = "trying a newer runtime for its skipped tests"
        for _ in range(_MAX_NEWER_RUNTIMES):
            if not search.try_newer_runtime(run):
                break
            newer = search.task_env.run({}, only, max_stops=MAX_STOPS)
            ran = [test for test, outcome in newer.outcomes.items() if outcome in ("passed", *FAILURES)]
            if any(test in self.skipped or unit_of(test) in self.skipped for test in ran):
                self.skipped = diagnosis.skipped_new_tests(search.task_env, newer)
                return newer
        search.task_env = first_choice
        return run

    def _run_whole_suite(self) -> SuiteRun:
        self._progress.stage = "running the whole suite with the fix"
        whole = self._best_run_with_fix(None)
        self.health = diagnosis.suite_health(whole)
        self._progress.on_suite_timed(whole.duration, True)
        self._require_complete(whole)
        return whole

    def _best_run_with_fix(self, only: Sequence[str] | None) -> SuiteRun:
        limit = _MARGIN * self._settings.test_timeout
        return self._search.best_run(lambda env: _run_with_fix(with_timeouts(env, test=limit), only), good_enough=0.5)

    def _share(self, whole: SuiteRun) -> SharedSuite | None:
        """If the suite is large, tell other commits what its `whole` run showed about it."""
        candidate, task_env = self._candidate, self._search.task_env
        if not is_worth_sharing(task_env, whole):
            return None
        setup = dataclasses.replace(self._setup_for(whole), split=with_found_test_files(task_env, whole.outcomes))
        shared = SharedSuite(candidate.commit, candidate.date, self._recipe, setup, diagnosis.suite_health(whole))
        self._suites.group(candidate, self._recipe).suites.append(shared)
        self._suites.missing_modules[candidate.root] = self._search.missing_modules
        return shared

    def _from_whole_runs(self, changed: ChangedTests, first: SuiteRun) -> SuiteRuns:
        """Add to `first`, the whole suite with the fix, one run without the fix and another with it."""
        self._progress.stage = "running the whole suite without the fix"
        runs = self._compared_with_no_fix(changed, self._setup_for(first), first, None)
        self._progress.stage = "running the whole suite with the fix again"
        return dataclasses.replace(runs, second=_run_with_fix(runs.task_env, again=True))

    def _from_one_whole_run(self, changed: ChangedTests, whole: SuiteRun) -> SuiteRuns | None:
        """Add runs of the changed tests to `whole`. Return None if the other tests must be run again too."""
        if changed.may_fail_elsewhere:
            return None
        self._progress.stage = "running its changed tests with the fix"
        setup = dataclasses.replace(self._setup_for(whole), shared_run=SharedRun(self._candidate.commit))
        own = _run_with_fix(with_setup(self._search.task_env, setup), changed.paths, again=True)
        if own.ended != "complete" or not own.outcomes.items() <= whole.outcomes.items():
            return None  # They are flaky, or depend on other files.
        failing = [test for test, outcome in whole.outcomes.items() if outcome == "failed" and test not in own.outcomes]
        runs = self._compared_with_no_fix(changed, setup, own, changed.paths)
        if failing and runs.without_fix.run({}, units_of(failing), max_stops=MAX_STOPS).unmet(failing) != failing:
            return None  # The fix may have broken them.
        return dataclasses.replace(runs, also_passing=[test for test in whole.passed if test not in own.outcomes])

    def _from_own_files(self, changed: ChangedTests, shared: SharedSuite) -> SuiteRuns:
        """Run only the changed tests of a long suite, or those that a changed helper makes fail."""
        self._progress.stage, self.health = "running its changed tests with the fix", shared.health
        only = list(changed.paths)
        if changed.may_fail_elsewhere and not has_failures(changed.run):
            whole = with_timeouts(self._search.task_env, suite=shared.setup.suite_timeout).run({}, max_stops=MAX_STOPS)
            only = sorted({*only, *units_of(diagnosis.failed_tests(whole)), *whole.broken})
        first = self._best_run_with_fix(only)
        self._require_complete(first)
        own, task_env = self._setup_for(first), self._search.task_env
        known = [path for path in shared.setup.split.folders if path in task_env.tree and path not in task_env.fix]
        setup = SuiteSetup(
            test_timeout=max(own.test_timeout, shared.setup.test_timeout),
            suite_timeout=max(own.suite_timeout, shared.setup.suite_timeout),
            left_out=own.left_out,
            seconds=shared.setup.seconds,
            split=dataclasses.replace(own.split, folders=list(dict.fromkeys([*own.split.folders, *known]))),
            shared_run=SharedRun(shared.commit),
        )
        runs = self._compared_with_no_fix(changed, setup, first, only)
        second = _run_with_fix(runs.task_env, only, again=True)
        self._require_complete(second)
        return dataclasses.replace(runs, second=second)

    def _setup_for(self, run: SuiteRun) -> SuiteSetup:
        """Return time limits that fit `run`, and leave out the tests that hung, crashed or did not load in it."""
        stuck = [test for test, outcome in run.outcomes.items() if outcome in STUCK]
        return SuiteSetup(
            test_timeout=max(self._settings.test_timeout, math.ceil(_MARGIN * _slowest(run))),
            suite_timeout=max(self._settings.suite_timeout, math.ceil(_MARGIN * run.duration)),
            left_out=sorted([*run.broken, *stuck]),
            seconds=round(run.duration, 1),
            split=self._search.task_env.task.split,
        )

    def _compared_with_no_fix(
        self, changed: ChangedTests, setup: SuiteSetup, fixed: SuiteRun, only: Sequence[str] | None
    ) -> SuiteRuns:
        """Run the same tests as in `fixed` without the fix, unless the run of the changed tests was just that."""
        task_env = without_fix = with_setup(self._search.task_env, setup)
        before = changed.run
        # A repaired test that used up the full limit proves that doing nothing fails. Other hangs are not worth it.
        is_proven = any(before.outcomes.get(test) == "timeout" for test in fixed.passed)
        if is_proven and setup.test_timeout == self._settings.test_timeout:
            limit = max(_SHORTEST_LIMIT_S, math.ceil(_MARGIN * _slowest(fixed)))
            without_fix = with_timeouts(task_env, test=min(setup.test_timeout, limit))
        if before.ended != "complete" or only != changed.paths or self._search.task_env is not changed.task_env:
            before = without_fix.run({}, only, max_stops=MAX_STOPS)
        self._require_fixed(before, fixed)
        return SuiteRuns(setup, task_env, without_fix, before, fixed, fixed)

    def _require_fixed(self, before: SuiteRun, after: SuiteRun) -> None:
        if not fixed_tests(before, after):
            raise self._search.blame_left_out(after) or diagnosis.nothing_fixed(after)

    def _require_complete(self, run: SuiteRun) -> None:
        if run.ended == "time":
            raise Rejected(Reason.TOO_SLOW, f"{len(run.outcomes):,} tests ran in {run.duration:.0f} s", run.output)
        if run.ended == "stopped" and not run.passed:
            raise diagnosis.nothing_fixed(run)
        if run.ended != "complete":
            log = f"{run.output}\n\n{self._search.log}".strip()
            raise Rejected(Reason.NO_START, diagnosis.error_line(run.output), log)


def fixed_tests(before: SuiteRun, after: SuiteRun) -> list[str]:
    return [test for test in after.passed if before.has_failed(test) and test not in after.optional]


def _run_with_fix(task_env: TaskEnv, only: Sequence[str] | None = None, again: bool = False) -> SuiteRun:
    return task_env.run(task_env.fix, only, again=again)


def _run_unless_all_hang(task_env: TaskEnv, only: Sequence[str]) -> SuiteRun:
    """Run tests with the fix, and give up if the first few hang and none passes, as when each waits for a server."""
    run = task_env.run(task_env.fix, only, max_stops=_FIRST_HANGS)
    return _run_with_fix(task_env, only) if run.ended == "stopped" and run.passed else run


def _slowest(run: SuiteRun) -> float:
    """Return the seconds of the slowest test that did not hang."""
    return max((run.seconds[test] for test in run.seconds if run.outcomes.get(test) != "timeout"), default=0)


def _estimate_suite_seconds(task_env: TaskEnv, run: SuiteRun, only: Sequence[str]) -> float:
    test_files = sum(map(TestPaths(names=task_env.task.split.names).is_test, task_env.source.paths()))
    return run.duration + sum(run.seconds.values()) * test_files / len(only)
