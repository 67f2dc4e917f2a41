"""Check that a candidate is a task by running its tests, with the same code that scores attempts."""

from __future__ import annotations

import dataclasses
import math
import posixpath
import re
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BrokenTask, BuildError, SandboxError, TooLarge
from pytest_commitarena.mining import describe, outcomes
from pytest_commitarena.mining.environment_search import EnvironmentSearch, error_line, suite_health
from pytest_commitarena.mining.history import Candidate, History
from pytest_commitarena.mining.outcomes import Outcome, Rejected, SuiteHealth
from pytest_commitarena.mining.shared_suite import LONG_SUITE_S, SharedSuite, SharedSuites, is_worth_sharing, overlay
from pytest_commitarena.scoring import leaks
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, function_of, unit_of
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv, source_of
from pytest_commitarena.scoring.verdict import failure_output
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import data_files, snapshots
from pytest_commitarena.tasks.model import Environment, SharedRun, Task, TestPaths, recipe_from, to_edits
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.text import some
from pytest_commitarena.util.threads import DaemonPool

# The stored limits leave room for a machine this many times slower than the one that mined.
_MARGIN = 3
_MAX_STOPS = 25
# The changed tests are not tried with the fix by themselves if the whole suite is hardly longer.
_SHORT_SUITE_S = 20


@dataclass(frozen=True)
class _ChangedTests:
    """The run of a commit's changed test files without the fix."""

    run: SuiteRun
    is_conclusive: bool
    """False if a helper or a data file changed too, which may make a test in another file fail."""


@dataclass(frozen=True)
class _Evidence:
    """The suite's outcomes from which a task's lists are made: once without the fix, and twice with it."""

    task_env: TaskEnv
    """With the time limits that fit the runs."""
    before: SuiteRun
    first: SuiteRun
    second: SuiteRun
    shared: SharedSuite | None = None
    """The whole run that some outcomes were taken over from, if any."""


class Validation:
    """Runs one candidate's tests with and without its fix, and makes a task of it or rejects it."""

    def __init__(
        self,
        history: History,
        sandbox_config: SandboxConfig,
        settings: Settings,
        candidate: Candidate,
        on_suite_timed: Callable[[float, bool], None],
        suites: SharedSuites | None = None,
    ) -> None:
        """`on_suite_timed` is told how long the suite takes, and whether that was measured or only estimated.

        With `suites`, a large suite is run whole for one commit, and its neighbours take over what they can.
        """
        self._suites = suites
        self._history = history
        self._sandbox_config = sandbox_config
        self._settings = settings
        self._candidate = candidate
        self._on_suite_timed = on_suite_timed
        self._health: SuiteHealth | None = None
        self._estimated_seconds = 0.0

    def outcome(self) -> Outcome:
        """Validate the candidate, and return its task or the reason for rejecting it.

        Only faults of the sandbox and of the operating system are raised.
        """
        commit = self._candidate.commit
        try:
            return Outcome(commit, self._validate_either_split(), health=self._health)
        except Rejected as rejection:
            return rejection.outcome(commit, self._health)
        except TooLarge as error:
            return Outcome(commit, reason=outcomes.TOO_LARGE, detail=str(error))
        except BuildError as error:
            return Outcome(commit, None, outcomes.NO_ENVIRONMENT, str(error), error.log, error.lasting)
        except BrokenTask as error:
            return Outcome(commit, None, outcomes.NO_START, str(error).partition("\n")[0], str(error), lasting=False)
        except (SandboxError, OSError):
            raise
        except Exception as error:  # One odd commit must not cost the user all the others.
            return Outcome(commit, None, outcomes.OUR_FAULT, repr(error), traceback.format_exc(), lasting=False)

    def _validate_either_split(self) -> Task:
        """Validate the candidate.

        If its tests pass with the changed data alone, try again with the uncertain data files as part of the fix.
        """
        try:
            return self._validate()
        except Rejected as rejection:
            candidate = self._candidate
            if rejection.reason != outcomes.PASSES_BEFORE or not candidate.data:
                raise
            doubtful = data_files.doubtful(candidate.data, self._history.repository.view(candidate.tree))
            if not doubtful:
                raise
        self._candidate = self._history.examine(candidate.commit, as_source=doubtful)
        return self._validate()

    def _validate(self) -> Task:
        """Run the tests with and without the fix, and return the task, or raise `Rejected`."""
        search = self.search_environments()
        changed = self._try_changed_tests(search)
        evidence = self._gather_evidence(search, changed)
        task_env, before, first, second = evidence.task_env, evidence.before, evidence.first, evidence.second

        unstable = _unstable_functions(first, second, task_env.task.left_out)
        if evidence.shared:
            unstable |= evidence.shared.unstable
        fixed = [test for test in _fixed_tests(before, second) if function_of(test) not in unstable]
        unstable |= _passing_by_chance(task_env, [test for test in fixed if not _has_failed(changed.run, test)])
        split = _with_all_test_files(task_env, second)
        scored = [t for t in _tests_outside_source(task_env, split, second) if function_of(t) not in unstable]
        if broken := [t for t in scored if before.outcomes.get(t) == "passed" and second.outcomes[t] in FAILURES]:
            raise Rejected(outcomes.BREAKS, some(broken), failure_output(second, broken, 8000))
        fail_to_pass = sorted(set(fixed) & set(scored))
        if not fail_to_pass:
            raise Rejected(outcomes.UNSTABLE, some(_fixed_tests(before, first)))
        pass_to_pass = [test for test in scored if before.outcomes.get(test) == second.outcomes[test] == "passed"]
        if found := leaks.find(task_env):
            raise Rejected(outcomes.LEAK, some(found))
        snapshots.store(task_env.task, task_env.parent.tree)
        task_env = task_env.with_task(fail_to_pass=fail_to_pass, pass_to_pass=sorted(pass_to_pass), split=split)
        if evidence.shared:
            failing = {test for test, outcome in second.outcomes.items() if outcome in FAILURES}
            shared_run = SharedRun(evidence.shared.commit or "", sorted(unstable | failing))
            task_env = task_env.with_task(shared_run=shared_run)
        return describe.with_prompt_and_labels(task_env, before)

    def _gather_evidence(self, search: EnvironmentSearch, changed: _ChangedTests) -> _Evidence:
        """Run as little of the suite as will do: a part, if a whole run can be shared, and otherwise all of it."""
        # If nothing starts without the fix, every test is one to fix, and that list must be exact.
        if self._suites is None or changed.run.ended == "not started":
            return self._from_whole_runs(search, changed, self._run_whole_suite(search))
        first = None
        with self._suites.claim(search.task_env) as group:
            shared = group.near(self._candidate.date)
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

        whole = search.best_run(run, good_enough=0.5)
        self._health = suite_health(whole)
        self._on_suite_timed(whole.duration, True)
        _require_complete(whole, search.log)
        return whole

    def _share_whole_run(self, search: EnvironmentSearch, suites: SharedSuites) -> tuple[SuiteRun, SharedSuite | None]:
        """Run the whole suite with the fix. If it is large, run it a second time, and offer it to other commits."""
        second_runs = _SecondRuns() if self._estimated_seconds >= _SHORT_SUITE_S else None
        first = self._run_whole_suite(search, second_runs)
        if not is_worth_sharing(search.task_env, first):
            return first, None
        task_env = self._with_measured_limits(search.task_env, first)
        second = (second_runs and second_runs.result(task_env)) or _run_with_fix(task_env, again=True)
        _require_complete(second, search.log)
        shared = SharedSuite(task_env, first, second)
        suites.group(task_env).suites.append(shared)
        suites.missing_modules[task_env.task.root] = search.missing_modules
        return first, shared

    def _from_whole_runs(self, search: EnvironmentSearch, changed: _ChangedTests, first: SuiteRun) -> _Evidence:
        """Add to `first`, the whole suite with the fix, one run without the fix and another with it."""
        task_env = self._with_measured_limits(search.task_env, first)
        before = _run_without_fix(task_env, first, self._hung_tests(task_env, changed))
        if not _fixed_tests(before, first):
            raise _explain_nothing_fixed(before, first)
        return _Evidence(task_env, before, first, _run_with_fix(task_env, again=True))

    def _from_shared_run(self, search: EnvironmentSearch, changed: _ChangedTests, shared: SharedSuite) -> _Evidence:
        """Run the test files that the commit may affect or that are new to `shared`, and take over the others."""
        task_env = first_choice = search.task_env
        stuck, hung = sorted(shared.stuck), self._hung_tests(task_env, changed)
        affected = {unit_of(test) for test in changed.run.outcomes} | changed.run.broken.keys()
        affected |= shared.units_named_after_fix(task_env)
        whole_before = None
        if not changed.is_conclusive and (shared.seconds < LONG_SUITE_S or not _has_failures(changed.run)):
            whole_before = task_env.with_task(left_out=[*stuck, *hung]).run({}, max_stops=_MAX_STOPS)
            affected |= {unit_of(test) for test, outcome in whole_before.outcomes.items() if outcome in FAILURES}
            affected |= whole_before.broken.keys()

        def run_own_units(task_env: TaskEnv) -> SuiteRun:
            slow_env = task_env.with_task(test_timeout=_MARGIN * self._settings.test_timeout, left_out=stuck)
            return _run_with_fix(slow_env, units)

        inherited, units = shared.inherit(task_env, affected)
        own = search.best_run(run_own_units, good_enough=0.5)
        _require_complete(own, search.log)
        first = overlay(inherited, own, units)
        first.duration = max(shared.seconds, own.duration)
        self._health = suite_health(first)
        task_env = self._with_measured_limits(search.task_env, first)
        task_env = task_env.with_task(left_out=sorted({*task_env.task.left_out, *stuck}))

        compared = sorted(affected | shared.newly_failing_units(own))
        if whole_before and not hung and search.task_env is first_choice:
            before = whole_before
        else:
            before = overlay(first, _run_without_fix(task_env, first, hung, compared), compared)
        if not (fixed := _fixed_tests(before, first)):
            raise _explain_nothing_fixed(before, own)
        repeated = sorted(shared.surprising_units(own) | set(map(unit_of, fixed)))
        second = overlay(first, _run_with_fix(task_env, repeated, again=True), repeated)
        shared.remember(task_env, units, first, second)
        return _Evidence(task_env, before, first, second, shared)

    def _hung_tests(self, task_env: TaskEnv, changed: _ChangedTests) -> list[str]:
        """Return the changed tests that have already hung, without the fix, for as long as `task_env` allows."""
        if task_env.task.test_timeout != self._settings.test_timeout:
            return []
        return [test for test, outcome in changed.run.outcomes.items() if outcome == "timeout"]

    def search_environments(self) -> EnvironmentSearch:
        """Start the search for an environment in which the candidate's tests work, and return it."""
        candidate, settings, repository = self._candidate, self._settings, self._history.repository
        recipe = dataclasses.replace(recipe_from(settings), tag=self._history.last_tag(candidate.parent))
        task = Task(
            id=f"{repository.name}-{candidate.commit[:8]}",
            kind="commit",
            runner=candidate.runner.name,
            root=candidate.root,
            prompt="",
            repo=repository.location,
            commit=candidate.commit,
            parent=candidate.parent,
            title=candidate.title,
            date=candidate.date,
            public_date=candidate.public_date,
            tree=candidate.tree,
            submodules=repository.submodules(candidate.tree),
            tests=to_edits(candidate.tests),
            fix=to_edits(candidate.fix),
            split=candidate.split,
            environment=Environment(recipe),
            test_timeout=settings.test_timeout,
            suite_timeout=settings.suite_timeout,
        )
        tree = repository.read(task.tree, task.submodules)
        changes = {**candidate.tests, **candidate.fix}
        fixed = ProjectTree(cache.digest(candidate.fixed_tree, "fixed"), trees.apply(tree, changes), task.root)
        split = data_files.with_all_data(task.split, fixed.tree, candidate.fix, recipe, task.root)
        task = dataclasses.replace(task, split=split)
        missing = self._suites.missing_modules.get(task.root, frozenset()) if self._suites else frozenset[str]()
        return EnvironmentSearch(
            EnvironmentRequest(source_of(task, tree), fixed, list(changes), candidate.date.date(), recipe, missing),
            lambda env_request: candidate.runner.environments(self._sandbox_config.backend, env_request),
            lambda found: TaskEnv(
                self._sandbox_config, candidate.runner, dataclasses.replace(task, environment=found), tree
            ),
        )

    def _try_changed_tests(self, search: EnvironmentSearch) -> _ChangedTests:
        """Run only the changed tests, which is enough to reject most candidates."""
        candidate = self._candidate
        written = [path for path, file in candidate.tests.items() if file and candidate.split.is_test(path)]
        written += [reader for file in candidate.data.values() for reader in file.readers]
        only = [posixpath.relpath(path, candidate.root or ".") for path in dict.fromkeys(written)]
        first_task_env = search.task_env
        before = first_task_env.run({}, only, max_stops=_MAX_STOPS)
        units = {unit_of(test) for test in before.outcomes} | before.broken.keys()
        is_conclusive = all(path in units or (posixpath.dirname(path) or ".") in units for path in only)
        if suite_health(before).passed:
            if is_conclusive and not _has_failures(before):
                raise Rejected(outcomes.PASSES_BEFORE)
            if _estimate_suite_seconds(first_task_env, before, only) < _SHORT_SUITE_S:
                return _ChangedTests(before, is_conclusive)
        after = search.best_run(lambda task_env: _run_with_fix(task_env, only), good_enough=0.01)
        _require_complete(after, search.log)
        self._estimated_seconds = _estimate_suite_seconds(search.task_env, after, only)
        self._on_suite_timed(self._estimated_seconds, False)
        if search.task_env is not first_task_env:
            before = search.task_env.run({}, only, max_stops=_MAX_STOPS)
        if is_conclusive and not _fixed_tests(before, after):
            raise _explain_nothing_fixed(before, after)
        return _ChangedTests(before, is_conclusive)

    def _with_measured_limits(self, task_env: TaskEnv, run: SuiteRun) -> TaskEnv:
        """Return `task_env` with time limits that fit `run`, leaving out tests that hung, crashed or did not load."""
        slowest = max((run.seconds[test] for test in run.seconds if run.outcomes.get(test) != "timeout"), default=0)
        stuck = [test for test, outcome in run.outcomes.items() if outcome in ("timeout", "crashed")]
        return task_env.with_task(
            test_timeout=max(self._settings.test_timeout, math.ceil(_MARGIN * slowest)),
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
    return task_env.run(task_env.fix, only, again=again, max_stops=_MAX_STOPS)


def _run_without_fix(
    task_env: TaskEnv, fixed: SuiteRun, hung: Sequence[str], only: Sequence[str] | None = None
) -> SuiteRun:
    """Run the suite, or `only` some of its files, with no change.

    The `hung` tests have already used up the full time limit once, so they run apart with a shorter one.
    """
    hung = [test for test in hung if fixed.outcomes.get(test) == "passed"]
    run = task_env.with_task(left_out=[*task_env.task.left_out, *hung]).run({}, only, max_stops=_MAX_STOPS)
    if hung:
        limit = min(task_env.task.test_timeout, max(2, 10 * max(fixed.seconds.get(test, 0) for test in hung)))
        rest = task_env.with_task(test_timeout=limit).run({}, sorted(set(map(unit_of, hung))), max_stops=_MAX_STOPS)
        for test in rest.outcomes.keys() - run.outcomes.keys():
            run.note(test, rest.outcomes[test], rest.details.get(test, ""))
    return run


def _estimate_suite_seconds(task_env: TaskEnv, run: SuiteRun, only: Sequence[str]) -> float:
    """Estimate how long the whole suite takes, from a run of `only` some of its files."""
    files = sum(map(TestPaths(names=task_env.task.split.names).is_test, task_env.source.paths()))
    return run.duration + sum(run.seconds.values()) * files / len(only)


def _has_failures(run: SuiteRun) -> bool:
    """Return whether a test failed, a file could not be loaded, or the run did not complete."""
    return bool(run.broken) or run.ended != "complete" or any(o in FAILURES for o in run.outcomes.values())


def _require_complete(run: SuiteRun, build_log: str) -> None:
    """Raise `Rejected` if the suite ran out of time, or did not run to its end."""
    if run.ended == "time":
        raise Rejected(outcomes.TOO_SLOW, f"{len(run.outcomes):,} tests ran in {run.duration:.0f} s", run.output)
    if run.ended != "complete":
        raise Rejected(outcomes.NO_START, error_line(run.output), f"{run.output}\n\n{build_log}".strip())


def _has_failed(run: SuiteRun, test: str) -> bool:
    """Return whether `test` failed.

    One that did not run has failed only if its file, or the whole suite, could not be loaded.
    """
    if test in run.outcomes:
        return run.outcomes[test] in FAILURES
    return run.ended == "not started" or run.broken_for(test) is not None


def _fixed_tests(before: SuiteRun, after: SuiteRun) -> list[str]:
    """Return the tests that failed `before` and pass `after`."""
    return [test for test, outcome in after.outcomes.items() if outcome == "passed" and _has_failed(before, test)]


def _explain_nothing_fixed(before: SuiteRun, after: SuiteRun) -> Rejected:
    """Return the rejection that says why no test went from failing to passing."""
    if after.shadowing_imports:
        return Rejected(outcomes.INSTALLED_COPY, after.shadowing_imports[0])
    if _has_failures(after):
        failing = [test for test, outcome in after.outcomes.items() if outcome in FAILURES]
        log = "\n\n".join([*list(after.broken.values())[:5], failure_output(after, failing, 12_000)])
        return Rejected(outcomes.FAILS_AFTER, suite_health(after).commonest_error, log)
    if suite_health(after).passed:
        return Rejected(outcomes.PASSES_BEFORE)
    return Rejected(outcomes.NOT_RUN, error_line(next(iter(after.details.values()), "")), after.output)


def _unstable_functions(first: SuiteRun, second: SuiteRun, left_out: Sequence[str]) -> set[str]:
    """Return the test functions of which any id or outcome differs between two runs of the same code."""
    differing = first.outcomes.items() ^ second.outcomes.items()
    return {function_of(test) for test, _ in differing if test not in left_out}


def _passing_by_chance(task_env: TaskEnv, fixed: Sequence[str]) -> set[str]:
    """Run the `fixed` tests without the fix again, and return the functions that pass this time.

    A test that passes when only its own file is run gets another run with the whole suite, which decides.
    """
    run = task_env.run({}, sorted(set(map(unit_of, fixed))), again=True, max_stops=_MAX_STOPS) if fixed else SuiteRun()
    if len(run.unmet(fixed)) < len(fixed):
        run = task_env.run({}, again=True, max_stops=_MAX_STOPS)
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
    model writes. It can prove nothing.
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
            return split.is_test(paths[test])
        words = re.findall(rb"\w+", function_of(test).encode(errors="replace"))
        return not words or words[-1] not in only_in_fix

    return list(filter(is_outside_source, paths))
