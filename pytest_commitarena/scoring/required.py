"""Decide which tests a change must pass: those that pass with the human fix, run in the same way on this machine.

A task's stored lists name its bug and show whether this machine can judge it. They do not limit what is required, so
a verdict does not depend on how much of the suite mining ran.
"""

from __future__ import annotations

import dataclasses
import functools
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.scoring.cases import RenamedCases
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.runner import FAILURES, STUCK, SuiteRun, flaky_functions, function_of, unit_of, units_of
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task, TestPaths
from pytest_commitarena.util.text import some

LARGE_SUITE_TESTS, LARGE_SUITE_S = 200, 10
"""From this many tests or seconds on, mining and scoring also run a task's own test files by themselves."""
# A list may be off by the larger of these before this machine is taken to be unable to judge the task.
_MAX_LOST, _MAX_LOST_SHARE = 10, 0.1
RUNS_WITH_FIX = 5
"""These stand in for the runs that would have shown a failure to be flaky when the task was mined."""
# More failures than this, in two runs, are not put down to chance.
_MAX_FLAKY = 20


class RequiredTests:
    """The tests that a change must pass in a run of the units `only`, or of the whole suite if that is None.

    For the whole suite, it raises `BrokenTask` if the human fix does not pass here what it passed in mining.
    """

    def __init__(self, task_env: TaskEnv, only: Sequence[str] | None = None) -> None:
        self._task_env, self._only, task = task_env, only, task_env.task
        self._listed = dict.fromkeys([*task.fail_to_pass, *task.pass_to_pass])
        self._is_scored = is_scored_in(task, task_env.conventions)
        self._gold = self._runs_with_fix() if task_env.fix else []
        self._renamed: RenamedCases | None = None
        if self._gold and only is None:
            self._require_sound_fix()
        self._is_by_fix = bool(self._gold) and task.kind != "folder"
        self.tests = list(filter(self._is_scored, self._passing_with_fix() if self._is_by_fix else self._listed))

    @property
    def notes(self) -> list[str]:
        return self._renamed.notes if self._renamed else []

    @property
    def optional(self) -> set[str]:
        """The tests that must pass only if a change still has them."""
        return {test for run in self._gold for test in run.optional}

    @property
    def max_stops(self) -> int | None:
        """How many hangs and crashes a change's run may have, if the human fix's run may have had some too."""
        for run in self._gold:
            if run.broken or any(outcome in STUCK for outcome in run.outcomes.values()):
                return MAX_STOPS
        return None

    def unmet(self, run: SuiteRun, tests: Sequence[str]) -> list[str]:
        """Return those of `tests` that did not pass in `run`, less renamed cases and ids that need not exist."""
        unmet = run.unmet(tests)
        absent = [test for test in unmet if run.lacks(test)]
        if not (absent and self._is_by_fix):
            return unmet
        self._renamed = self._renamed or RenamedCases(self._task_env, self._gold[0], self._unchanged)
        excused = self._renamed.replaced(run, absent)
        excused |= {test for test in absent if test not in excused and self._need_not_exist(test)}
        return [test for test in unmet if test not in excused]

    def new_failures(self, run: SuiteRun) -> list[str]:
        """Return the failing tests of `run` whose ids the human fix lacks, such as a case that the change has added.

        A unit is passed over if it has a failure under another id with the human fix, as that may be the same test.
        """
        if not self._is_by_fix:
            return []
        gold = self._gold[0]
        failing_anyway = units_of(test for test in gold.outcomes if gold.has_failed(test) and run.lacks(test))
        new = [test for test in run.outcomes if run.has_failed(test) and gold.lacks(test) and self._is_scored(test)]
        return self._outside_source([test for test in new if unit_of(test) not in failing_anyway])

    def no_longer_run(self, baseline: SuiteRun, run: SuiteRun) -> list[str]:
        """Return the tests that a task folder's script ran before, and that now do not pass though the script does."""
        ran = [test for test, outcome in baseline.outcomes.items() if outcome in ("passed", *FAILURES)]
        unmet = run.unmet([test for test in ran if test in run.outcomes])
        if unmet and self._task_env.fix:
            passing = self._task_env.run(self._task_env.fix).passed
            unmet = [test for test in unmet if test in passing]
        return list(filter(self._is_scored, unmet))

    def are_flaky(self, unmet: Sequence[str]) -> bool:
        """Return whether the functions of all the `unmet` tests are flaky with the human fix.

        A test that mining saw pass in each of its runs is not tried again.
        """
        task_env, task = self._task_env, self._task_env.task
        proven = task.fail_to_pass if task.shared_run else self._listed
        functions = {function_of(test, task_env.conventions) for test in unmet}
        if not (self._is_by_fix and 0 < len(functions) <= _MAX_FLAKY and set(unmet).isdisjoint(proven)):
            return False
        is_long = self._only is None and (task.suite_seconds or 0) >= LARGE_SUITE_S
        only = units_of(unmet) if is_long else self._only
        runs = [task_env.run(task_env.fix, only, again=number) for number in range(RUNS_WITH_FIX)]
        return functions <= flaky_functions(runs, task_env.conventions)

    def _runs_with_fix(self) -> list[SuiteRun]:
        """Run the tests with the human fix. Run them again if a listed one fails or any hangs, which may be chance."""
        task_env = self._task_env
        first = task_env.run(task_env.fix, self._only)
        expected = list(self._listed) if self._only is None else task_env.task.fail_to_pass
        doubtful = [test for test in first.unmet(expected) if self._is_scored(test) and not first.lacks(test)]
        doubtful += [test for test, outcome in first.outcomes.items() if outcome in STUCK]
        if not doubtful and first.ended == "complete":
            return [first]
        return [first, task_env.run(task_env.fix, self._only, again=True, alone=first.was_slow(doubtful))]

    def _passing_with_fix(self) -> list[str]:
        """Return the tests that pass with the human fix and can prove something, with the listed ones first."""
        passed = {test for run in self._gold for test in run.passed}
        passed -= {test for test in passed for run in self._gold if run.lacks(test)}  # Its id is new in each run.
        unlisted = self._outside_source(sorted(passed - self._listed.keys()))
        return [test for test in self._listed if test in passed] + unlisted

    def _outside_source(self, tests: list[str]) -> list[str]:
        return tests_outside_source(self._task_env, with_found_test_files(self._task_env, tests), tests)

    def _require_sound_fix(self) -> None:
        """Raise `BrokenTask` if the whole suite, with the human fix, does worse here than the task's lists say."""
        task, last = self._task_env.task, self._gold[-1]
        lost = self._lost_with_fix()
        remedy = (
            f"so {task.id} cannot be judged. If the machine is slow, raise `test-timeout`; otherwise mine the task "
            "again here."
        )
        if lost:
            raise BrokenTask(
                f"On this machine the human fix fails {some(lost)} too, {remedy}\n{failure_output(last, lost, 2000)}"
            )
        if task.shared_run and all(run.ended != "complete" for run in self._gold):
            raise BrokenTask(f"On this machine the suite does not run to its end with the human fix, {remedy}")

    def _lost_with_fix(self) -> list[str]:
        """Return the listed tests that never passed here with the human fix, less those that can be explained."""
        task_env, task, last = self._task_env, self._task_env.task, self._gold[-1]
        lost = list(filter(self._is_scored, self._listed))
        for run in self._gold:
            lost = run.unmet(lost)
        allowed = max(_MAX_LOST, _MAX_LOST_SHARE * len(self._listed))
        if task.shared_run:  # Mining saw some of the listed tests pass only once, or only without the other files.
            failing = [test for test in lost if last.outcomes.get(test) in FAILURES or last.broken_for(test)]
            targets = sorted(set(lost) & set(task.fail_to_pass))
            if targets:
                alone = task_env.run(task_env.fix, units_of(task.fail_to_pass))
                targets = [test for test in alone.unmet(targets) if not alone.lacks(test)]
            return targets + failing if len(failing) > allowed else targets
        if task.kind != "folder" and len(self._listed) - len(last.passed) <= allowed:
            return [test for test in lost if not last.lacks(test)]  # An id may come from the calendar, and be gone now.
        return lost

    def _need_not_exist(self, test: str) -> bool:
        """Return whether an id is optional, or is one that no model could know: only with the fix, or in one run."""
        if any(test in run.optional for run in self._gold):
            return True
        if test in self._task_env.task.fail_to_pass or test in self._unchanged.outcomes:
            return False
        return self._unchanged.lacks(test) or self._second_with_fix.lacks(test)

    @functools.cached_property
    def _unchanged(self) -> SuiteRun:
        return self._task_env.run({}, self._only, max_stops=MAX_STOPS)

    @functools.cached_property
    def _second_with_fix(self) -> SuiteRun:
        return self._task_env.run(self._task_env.fix, self._only, again=True)


def is_scored_in(task: Task, conventions: Conventions) -> Callable[[str], bool]:
    """Return a function that tells whether neither a test nor its function is in the task's `not_scored`."""
    not_scored = set(task.not_scored)
    return lambda test: not not_scored or not_scored.isdisjoint((test, function_of(test, conventions)))


def with_scored_lists(task: Task, conventions: Conventions) -> Task:
    """Return the task without the tests of `not_scored` in its lists, for a tool that reads only those."""
    is_scored = is_scored_in(task, conventions)
    return dataclasses.replace(
        task,
        fail_to_pass=list(filter(is_scored, task.fail_to_pass)),
        pass_to_pass=list(filter(is_scored, task.pass_to_pass)),
    )


def with_exact_lists(task_env: TaskEnv) -> Task:
    """Return the task with lists from whole runs with and without the human fix, for a tool that trusts them.

    Raises `BrokenTask` if a run is cut short, or if the fix repairs no test in the whole suite.
    """
    task = task_env.task
    unchanged = task_env.run({}, max_stops=MAX_STOPS)
    if unchanged.ended != "complete":
        raise BrokenTask(f"Without its fix, the suite of {task.id} does not run to its end.")
    required = RequiredTests(task_env)
    tests = sorted(set(required.tests) - required.optional)
    targets = [test for test in tests if unchanged.has_failed(test)]
    if not targets:
        raise BrokenTask(f"The tests of {task.id} show its bug only when their files are run by themselves.")
    passing = [test for test in tests if unchanged.outcomes.get(test) == "passed"]
    return dataclasses.replace(task, fail_to_pass=targets, pass_to_pass=passing, shared_run=None)


def with_found_test_files(task_env: TaskEnv, tests: Iterable[str]) -> TestPaths:
    """Return the task's test paths, plus the files of `tests` that no name pattern matches."""
    split, found = task_env.task.split, []
    for path in sorted({task_env.source.path(unit) for unit in units_of(tests)}):
        is_named_like_test = posixpath.basename(path).startswith("test")
        if is_named_like_test and path in task_env.tree and path not in task_env.fix and not split.is_test(path):
            found.append(path)
    return dataclasses.replace(split, folders=[*split.folders, *found])


def tests_outside_source(task_env: TaskEnv, split: TestPaths, tests: Iterable[str]) -> list[str]:
    """Return those of `tests` that do not lie in source files.

    A test inside source, such as an example in a docstring or a unit test that the fix brings, lies in code that a
    model writes. It can prove nothing, unless the runner puts such tests back into the model's files.
    """
    paths = {test: task_env.source.path(unit_of(test)) for test in tests}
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
        words = re.findall(rb"\w+", function_of(test, task_env.conventions).encode(errors="replace"))
        return not words or words[-1] not in only_in_fix

    return list(filter(is_outside_source, paths))
