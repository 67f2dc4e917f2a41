"""Run as few of a commit's tests as are needed to list those that its fix repairs and those that it keeps passing."""

from __future__ import annotations

import math
import posixpath
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.comparing import explain_nothing_fixed, fixed_tests, has_failures, require_complete
from pytest_commitarena.mining.environment_search import EnvironmentSearch, suite_health
from pytest_commitarena.mining.history import Candidate
from pytest_commitarena.mining.outcomes import Rejected, SuiteHealth
from pytest_commitarena.mining.service_search import with_services_of
from pytest_commitarena.mining.shared_suite import (
    LONG_SUITE_S,
    SharedSuite,
    SharedSuites,
    is_worth_sharing,
    overlay,
    part_of,
)
from pytest_commitarena.mining.skipped import skipped_new_tests
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, unit_of
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.model import Environment, TestPaths
from pytest_commitarena.util.threads import DaemonPool

# The stored limits leave room for a machine this many times slower than the one that mined.
_MARGIN = 3
# The changed tests are not tried with the fix by themselves if the whole suite is hardly longer.
_SHORT_SUITE_S = 20
_MANY_FILES = 8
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


@dataclass(frozen=True)
class Evidence:
    """The suite's outcomes from which a task's lists are made: once without the fix, and twice with it."""

    task_env: TaskEnv
    """With the time limits that fit the runs."""
    without_fix: TaskEnv
    """The same, with the limits for further runs without the fix."""
    before: SuiteRun
    first: SuiteRun
    second: SuiteRun
    shared: SharedSuite | None = None
    """The whole run that some outcomes were taken over from, if any."""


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
                return ChangedTests(only, before, is_conclusive)
        # With a whole run to share, the next run is of little more than these files anyway.
        if before.outcomes and self._suites and self._suites.group(first_task_env).near(first_task_env, candidate.date):
            return ChangedTests(only, before, is_conclusive)
        after = search.best_run(lambda task_env: _run_with_fix(task_env, only), good_enough=0.01)
        require_complete(after, search.log)
        self._estimated_seconds = _estimate_suite_seconds(search.task_env, after, only)
        self._on_suite_timed(self._estimated_seconds, False)
        if search.task_env is not first_task_env:
            before = search.task_env.run({}, only, max_stops=MAX_STOPS)
        if is_conclusive and not fixed_tests(before, after):
            raise search.blame_left_out(after) or explain_nothing_fixed(before, after)
        return ChangedTests(only, before, is_conclusive)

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
        """Run as little of the suite as will do: a part, if a whole run can be shared, and otherwise all of it."""
        # If nothing starts without the fix, every test is one to fix, and that list must be exact.
        if self._suites is None or changed.run.ended == "not started":
            return self._from_whole_runs(search, changed, self._run_whole_suite(search))
        first = None
        self.stage = "waiting for a neighbouring commit's whole suite"
        with self._suites.claim(search.task_env) as group:
            shared = group.near(search.task_env, self._candidate.date)
            if not (shared or group.is_unshared):
                first, shared = self._share_whole_run(search, self._suites)
                group.is_unshared = shared is None
        if shared:
            return self._from_shared_run(search, changed, shared)
        return self._from_whole_runs(search, changed, first or self._run_whole_suite(search))

    def _run_whole_suite(self, search: EnvironmentSearch, second_runs: _SecondRuns | None = None) -> SuiteRun:
        """Run the whole suite with the fix, in the environment where it does best."""

        def run(task_env: TaskEnv) -> SuiteRun:
            task_env = task_env.with_task(test_timeout=_MARGIN * self._settings.test_timeout)
            if second_runs:
                second_runs.start(task_env)
            return _run_with_fix(task_env)

        self.stage = "running the whole suite with the fix"
        whole = search.best_run(run, good_enough=0.5)
        self.health = suite_health(whole)
        self._on_suite_timed(whole.duration, True)
        require_complete(whole, search.log)
        return whole

    def _share_whole_run(self, search: EnvironmentSearch, suites: SharedSuites) -> tuple[SuiteRun, SharedSuite | None]:
        """Run the whole suite with the fix. If it is large, run it a second time, and offer it to other commits."""
        seems_large = self._estimated_seconds >= _SHORT_SUITE_S or _count_test_files(search.task_env) >= _MANY_FILES
        second_runs = _SecondRuns() if seems_large else None
        first = self._run_whole_suite(search, second_runs)
        if not is_worth_sharing(search.task_env, first):
            return first, None
        task_env = self._with_measured_limits(search.task_env, first)
        second = (second_runs and second_runs.result(task_env)) or _run_with_fix(task_env, again=True)
        require_complete(second, search.log)
        shared = SharedSuite(task_env, first, second)
        suites.group(task_env).suites.append(shared)
        suites.missing_modules[task_env.task.root] = search.missing_modules
        return first, shared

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

    def _from_shared_run(self, search: EnvironmentSearch, changed: ChangedTests, shared: SharedSuite) -> Evidence:
        """Run the test files that the commit may affect or that are new to `shared`, and take over the others."""
        self.stage = "running the test files that it may affect"
        search.task_env = with_services_of(search.task_env, shared.recipe)  # Tests taken over may need them.
        task_env = first_choice = search.task_env
        changed_units = {unit_of(test) for test in changed.run.outcomes} | changed.run.broken.keys()
        if changed.run.ended == "stopped":
            changed_units |= shared.units_of(changed.paths)
        affected = changed_units | shared.units_named_after_fix(task_env)
        stuck = sorted(test for test in shared.stuck if unit_of(test) not in changed_units)
        whole_before = None
        may_fail_elsewhere = not changed.is_conclusive and changed.run.ended != "stopped"
        if may_fail_elsewhere and (shared.seconds < LONG_SUITE_S or not has_failures(changed.run)):
            whole_before = task_env.with_task(left_out=stuck).run({}, max_stops=MAX_STOPS)
            affected |= {unit_of(test) for test, outcome in whole_before.outcomes.items() if outcome in FAILURES}
            affected |= whole_before.broken.keys()

        def run_own_units(task_env: TaskEnv) -> SuiteRun:
            slow_env = task_env.with_task(test_timeout=_MARGIN * self._settings.test_timeout, left_out=stuck)
            return _run_with_fix(slow_env, units)

        inherited, units = shared.inherit(task_env, affected)
        own = search.best_run(run_own_units, good_enough=0.5)
        require_complete(own, search.log)
        first = overlay(inherited, own, units)
        first.duration = max(shared.seconds, own.duration)
        self.health = suite_health(first)
        task_env = self._with_measured_limits(search.task_env, first)
        task_env = task_env.with_task(left_out=sorted({*task_env.task.left_out, *stuck}))

        compared = sorted(affected | shared.newly_failing_units(own))
        without_fix = self._for_runs_without_fix(task_env, changed, own)
        if whole_before and search.task_env is first_choice:
            before = whole_before
        else:
            before = overlay(first, without_fix.run({}, compared, max_stops=MAX_STOPS), compared)
        if not (fixed := fixed_tests(before, first)):
            of_commit = part_of(own, changed_units) if changed_units else own
            raise search.blame_left_out(of_commit) or explain_nothing_fixed(before, of_commit)
        repeated = sorted(shared.surprising_units(own) | set(map(unit_of, fixed)))
        again = _run_with_fix(task_env, repeated, again=True)
        require_complete(again, search.log)
        second = overlay(first, again, repeated)
        shared.remember(task_env, units, first, second)
        return Evidence(task_env, without_fix, before, first, second, shared)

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
        stuck = [test for test, outcome in run.outcomes.items() if outcome in ("timeout", "crashed")]
        return task_env.with_task(
            test_timeout=max(self._settings.test_timeout, math.ceil(_MARGIN * _slowest(run))),
            suite_timeout=max(self._settings.suite_timeout, math.ceil(_MARGIN * run.duration)),
            left_out=sorted([*run.broken, *stuck]),
            suite_seconds=round(run.duration, 1),
        )


class _SecondRuns:
    """Makes the second run of a long suite beside the first, on a core that would otherwise wait for it."""

    def __init__(self) -> None:
        self._started: list[tuple[Environment, Future[SuiteRun]]] = []

    def start(self, task_env: TaskEnv) -> None:
        """Start a whole run with the fix in `task_env`, without waiting for it."""
        self._started.append((task_env.task.environment, DaemonPool(1).submit(_run_with_fix, task_env, again=True)))

    def result(self, task_env: TaskEnv) -> SuiteRun | None:
        """Wait for the run that was started in the environment of `task_env`, and return it."""
        return next((run.result() for started, run in self._started if started == task_env.task.environment), None)


def _run_with_fix(task_env: TaskEnv, only: Sequence[str] | None = None, again: bool = False) -> SuiteRun:
    """Run the suite, or `only` some of its files, with the human fix applied."""
    return task_env.run(task_env.fix, only, again=again, max_stops=MAX_STOPS)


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
