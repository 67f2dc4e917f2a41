"""Prove that a candidate is a task, with the same code that scores attempts."""

from __future__ import annotations

import dataclasses
import math
import posixpath
import re
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BrokenTask, BuildError, SandboxError, TooLarge
from pytest_commitarena.mining import describe, outcomes
from pytest_commitarena.mining.environment_search import EnvironmentSearch, error_line, health
from pytest_commitarena.mining.history import Candidate, History
from pytest_commitarena.mining.outcomes import Health, Outcome, Rejected
from pytest_commitarena.scoring import leaks
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, function_of, unit_of
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv, source_of
from pytest_commitarena.scoring.verdict import failure_output
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import data_files, snapshots
from pytest_commitarena.tasks.model import Environment, Task, TestPaths, recipe_from, to_edits
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.text import some

# The stored limits leave room for a machine this many times slower than the one that mined.
_MARGIN = 3
_MAX_STOPS = 25
# The changed tests are not tried with the fix by themselves if the whole suite is hardly longer.
_SHORT_SUITE_S = 20


class Validation:
    def __init__(
        self,
        history: History,
        sandbox_config: SandboxConfig,
        settings: Settings,
        candidate: Candidate,
        timed: Callable[[float, bool], None],
    ) -> None:
        """`timed` is told how long the suite takes, and whether that was measured or only estimated."""
        self._history, self._sandbox_config, self._settings, self._candidate = (
            history,
            sandbox_config,
            settings,
            candidate,
        )
        self._timed = timed
        self._health: Health | None = None

    def outcome(self) -> Outcome:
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
        """If the tests pass with the changed data alone, try again with the doubtful data as part of the fix."""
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
        trials = self.trials()
        glimpse = self._try_changed_tests(trials)

        patient = {"test_timeout": _MARGIN * self._settings.test_timeout}
        first = trials.with_fix(lambda task_env: _with_fix(task_env.with_task(**patient)), good_enough=0.5)
        self._health = health(first)
        self._timed(first.duration, True)
        _require_start(first, trials.log)
        task_env = trials.task_env.with_task(**self._limits(first))
        hung = [test for test, outcome in glimpse.outcomes.items() if outcome == "timeout"]
        is_same_limit = task_env.task.test_timeout == self._settings.test_timeout
        before = _without_fix(task_env, first, hung if is_same_limit else [])
        if not _fixed(before, first):
            raise _nothing_fixed(before, first)
        second = _with_fix(task_env, again=True)

        unstable = _unstable(first, second, task_env.task.left_out)
        fixed = [test for test in _fixed(before, second) if function_of(test) not in unstable]
        unstable |= _passing_by_chance(task_env, [test for test in fixed if not _has_failed(glimpse, test)])
        split = _with_all_test_files(task_env, second)
        scored = [t for t in _outside_source(task_env, split, second) if function_of(t) not in unstable]
        if broken := [t for t in scored if before.outcomes.get(t) == "passed" and second.outcomes[t] in FAILURES]:
            raise Rejected(outcomes.BREAKS, some(broken), failure_output(second, broken, 8000))
        fail_to_pass = sorted(set(fixed) & set(scored))
        if not fail_to_pass:
            raise Rejected(outcomes.UNSTABLE, some(_fixed(before, first)))
        pass_to_pass = [test for test in scored if before.outcomes.get(test) == second.outcomes[test] == "passed"]
        if found := leaks.find(task_env):
            raise Rejected(outcomes.LEAK, some(found))
        snapshots.store(task_env.task, task_env.parent.tree)
        task_env = task_env.with_task(fail_to_pass=fail_to_pass, pass_to_pass=sorted(pass_to_pass), split=split)
        return describe.finished(task_env, before)

    def trials(self) -> EnvironmentSearch:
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
        return EnvironmentSearch(
            EnvironmentRequest(source_of(task, tree), fixed, list(changes), candidate.date.date(), recipe),
            lambda env_request: candidate.runner.environments(self._sandbox_config.backend, env_request),
            lambda found: TaskEnv(
                self._sandbox_config, candidate.runner, dataclasses.replace(task, environment=found), tree
            ),
        )

    def _try_changed_tests(self, trials: EnvironmentSearch) -> SuiteRun:
        """Most candidates can be dropped on the changed tests alone. Returns their run without the fix."""
        candidate = self._candidate
        written = [path for path, file in candidate.tests.items() if file and candidate.split.is_test(path)]
        written += [reader for file in candidate.data.values() for reader in file.readers]
        only = [posixpath.relpath(path, candidate.root or ".") for path in dict.fromkeys(written)]
        first_task_env = trials.task_env
        before = first_task_env.run({}, only, max_stops=_MAX_STOPS)
        units = {unit_of(test) for test in before.outcomes} | before.broken.keys()
        # A changed helper or data file may be what makes another test fail.
        says_all = all(path in units or (posixpath.dirname(path) or ".") in units for path in only)
        if health(before).passed:
            if says_all and not _has_failures(before):
                raise Rejected(outcomes.PASSES_BEFORE)
            if _suite_seconds(first_task_env, before, only) < _SHORT_SUITE_S:
                return before
        after = trials.with_fix(lambda task_env: _with_fix(task_env, only), good_enough=0.01)
        _require_start(after, trials.log)
        self._timed(_suite_seconds(trials.task_env, after, only), False)
        if trials.task_env is not first_task_env:
            before = trials.task_env.run({}, only, max_stops=_MAX_STOPS)
        if says_all and not _fixed(before, after):
            raise _nothing_fixed(before, after)
        return before

    def _limits(self, run: SuiteRun) -> dict[str, Any]:
        slowest = max((run.seconds[test] for test in run.seconds if run.outcomes.get(test) != "timeout"), default=0)
        stuck = [test for test, outcome in run.outcomes.items() if outcome in ("timeout", "crashed")]
        return {
            "test_timeout": max(self._settings.test_timeout, math.ceil(_MARGIN * slowest)),
            "suite_timeout": max(self._settings.suite_timeout, math.ceil(_MARGIN * run.duration)),
            "left_out": sorted([*run.broken, *stuck]),
        }


def _with_fix(task_env: TaskEnv, only: Sequence[str] | None = None, again: bool = False) -> SuiteRun:
    return task_env.run(task_env.fix, only, again=again, max_stops=_MAX_STOPS)


def _without_fix(task_env: TaskEnv, fixed: SuiteRun, hung: Sequence[str]) -> SuiteRun:
    """The whole suite. Tests that have `hung` for the full limit need only be seen to be slow a second time."""
    hung = [test for test in hung if fixed.outcomes.get(test) == "passed"]
    run = task_env.with_task(left_out=[*task_env.task.left_out, *hung]).run({}, max_stops=_MAX_STOPS)
    if hung:
        limit = min(task_env.task.test_timeout, max(2, 10 * max(fixed.seconds.get(test, 0) for test in hung)))
        rest = task_env.with_task(test_timeout=limit).run({}, sorted(set(map(unit_of, hung))), max_stops=_MAX_STOPS)
        for test in rest.outcomes.keys() - run.outcomes.keys():
            run.note(test, rest.outcomes[test], rest.details.get(test, ""))
    return run


def _suite_seconds(task_env: TaskEnv, run: SuiteRun, only: Sequence[str]) -> float:
    """A guess, from a run of some of its files."""
    files = sum(map(TestPaths(names=task_env.task.split.names).is_test, task_env.source.paths()))
    return run.duration + sum(run.seconds.values()) * files / len(only)


def _has_failures(run: SuiteRun) -> bool:
    return bool(run.broken) or run.ended != "complete" or any(o in FAILURES for o in run.outcomes.values())


def _require_start(run: SuiteRun, build_log: str) -> None:
    if run.ended == "time":
        raise Rejected(outcomes.TOO_SLOW, f"{len(run.outcomes):,} tests ran in {run.duration:.0f} s", run.output)
    if run.ended != "complete":
        raise Rejected(outcomes.NO_START, error_line(run.output), f"{run.output}\n\n{build_log}".strip())


def _has_failed(run: SuiteRun, test: str) -> bool:
    """A test that is absent has failed only if its file, or the whole suite, could not be loaded."""
    if test in run.outcomes:
        return run.outcomes[test] in FAILURES
    return run.ended == "not started" or run.broken_for(test) is not None


def _fixed(before: SuiteRun, after: SuiteRun) -> list[str]:
    return [test for test, outcome in after.outcomes.items() if outcome == "passed" and _has_failed(before, test)]


def _nothing_fixed(before: SuiteRun, after: SuiteRun) -> Rejected:
    if after.shadowing_imports:
        return Rejected(outcomes.INSTALLED_COPY, after.shadowing_imports[0])
    if _has_failures(after):
        failing = [test for test, outcome in after.outcomes.items() if outcome in FAILURES]
        log = "\n\n".join([*list(after.broken.values())[:5], failure_output(after, failing, 12_000)])
        return Rejected(outcomes.FAILS_AFTER, health(after).commonest_error, log)
    if health(after).passed:
        return Rejected(outcomes.PASSES_BEFORE)
    return Rejected(outcomes.NOT_RUN, error_line(next(iter(after.details.values()), "")), after.output)


def _unstable(first: SuiteRun, second: SuiteRun, left_out: Sequence[str]) -> set[str]:
    """Functions of which any id or outcome differs between two runs of the same code."""
    differing = first.outcomes.items() ^ second.outcomes.items()
    return {function_of(test) for test, _ in differing if test not in left_out}


def _passing_by_chance(task_env: TaskEnv, fixed: Sequence[str]) -> set[str]:
    """Each must fail a second time without the fix: in its own file, or else in the whole suite."""
    run = task_env.run({}, sorted(set(map(unit_of, fixed))), again=True, max_stops=_MAX_STOPS) if fixed else SuiteRun()
    if len(run.unmet(fixed)) < len(fixed):
        run = task_env.run({}, again=True, max_stops=_MAX_STOPS)
    return {function_of(test) for test in fixed if run.outcomes.get(test) == "passed"}


def _with_all_test_files(task_env: TaskEnv, run: SuiteRun) -> TestPaths:
    """The runner may know test files that their names did not give away."""
    paths = {task_env.source.path(unit_of(test)) for test in run.outcomes}
    more = [
        p for p in paths if p in task_env.tree and posixpath.basename(p).startswith("test") and p not in task_env.fix
    ]
    split = task_env.task.split
    return dataclasses.replace(split, folders=[*split.folders, *sorted(p for p in more if not split.is_test(p))])


def _outside_source(task_env: TaskEnv, split: TestPaths, run: SuiteRun) -> list[str]:
    """A doctest, or a Rust unit test that the fix brings, lives in source that a model writes. It can prove nothing."""
    paths = {test: task_env.source.path(unit_of(test)) for test in run.outcomes}
    unplaced = [test for test, path in paths.items() if path not in task_env.tree and path not in task_env.fix]
    inline: set[bytes] = set()
    if unplaced:
        inline = {word for file in task_env.fix.values() if file for word in re.findall(rb"\w+", file.data)}
        for path, file in task_env.tree.items():
            inline.difference_update(re.findall(rb"\w+", file.data) if split.is_test(path) else ())
    names = {test: b"".join(re.findall(rb"\w+", function_of(test).encode(errors="replace"))[-1:]) for test in unplaced}
    return [
        test for test, path in paths.items() if (names[test] not in inline if test in names else split.is_test(path))
    ]
