"""Confirms a passing change by running it and the human fix on the failing tests and on their twins.

A twin is a test with one word or number changed throughout. A result is what a public function of the project returns
to a test. A counterexample is one of these:

- A twin that fails before the fix, passes with the human fix, and fails with the change.
- A result in a twin that is still the bug's, or that of the test's own input, where the human fix gives another.
- A result in the test itself that is None or empty where the human fix gives a value, and differs in no other way.
- A message that is sent before the fix and with the human fix, but not with the change.

A false counterexample is worse than a miss, so each must show again in a second run of both fixes. Any other
difference leaves the change unconfirmed, as it may be better than the human fix there. Exceptions' types and texts,
private names, other libraries' objects, the kind of a container and the rounding of a float are never compared.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.languages.python.confirm import observing
from pytest_commitarena.languages.python.confirm.choosing import choose_tests, hints_for
from pytest_commitarena.languages.python.confirm.comparison import FixComparison, Runs
from pytest_commitarena.languages.python.confirm.observing import Observations, ObservedTest, ObserverJob
from pytest_commitarena.languages.python.recorder.observer.twins import COPY, Twin
from pytest_commitarena.languages.python.run import Launch, PytestSuiteRunner
from pytest_commitarena.scoring import slots
from pytest_commitarena.scoring.checks import Findings
from pytest_commitarena.scoring.runner import units_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.scoring.verdict import run_unchanged
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import Changes

MAX_TWINS = 60
"""About how many twins are tried for all of a task's tests."""
_MIN_TWINS_OF_TEST, _MAX_TWINS_OF_TEST = 3, 30


class Confirmation:
    """The comparison of one passing change with the human fix.

    The runs with the human fix and without any are shared by all attempts at a task. A change therefore costs one run,
    and two more if anything differs.
    """

    def __init__(self, task_env: TaskEnv, changes: Changes, suite: PytestSuiteRunner) -> None:
        self._task_env, self._changes, self._suite = task_env, changes, suite
        self._tests = choose_tests(task_env, suite.fixed_tests(task_env))

    def findings(self) -> Findings:
        """Return whether the change is confirmed, with the counterexamples if it is not."""
        change = self._observe(self._changes, self._twins)
        comparisons = {test: self._compare(test, change) for test in _passed(change, self._twins)}
        unsettled = {test: one for test, one in comparisons.items() if one.differs() or one.counterexamples()}
        # The human fix runs last and under another hash seed. A value that depends on the clock or on the order of a
        # set therefore differs between its two runs, and is not compared.
        twins = {test: [COPY, *one.unsettled_twins()] for test, one in unsettled.items()}
        change_again = self._observe(self._changes, twins, hash_seed=1)
        human_again = self._observe(self._task_env.fix, twins, hash_seed=1)
        counterexamples = []
        for test in _passed(human_again, _passed(change_again, twins)):
            comparisons[test] = _seen_again(test, comparisons[test], human_again, change_again)
            counterexamples += comparisons[test].counterexamples()
        if counterexamples:
            return Findings(confirmed=False, counterexamples=counterexamples)
        runs = [(change, self._twins), (change_again, twins), (human_again, twins)]
        is_complete = all(_is_complete(observations, asked) for observations, asked in runs)
        if not is_complete or any(one.differs() for one in comparisons.values()):
            return Findings()
        return Findings(confirmed=True) if _agree_on_new_input(list(comparisons.values())) else Findings()

    def _compare(self, test: str, change: Observations) -> FixComparison:
        def runs(twin: Twin | None) -> Runs:
            return Runs(self._before.get((test, twin)), self._human[test, twin], change[test, twin])

        return FixComparison(runs(None), {twin: runs(twin) for twin in self._twins[test] if (test, twin) in change})

    @functools.cached_property
    def _human(self) -> Observations:
        """The run with the human fix, in which the observer chooses the twins."""
        task_env = self._task_env
        share = min(max(MAX_TWINS // max(len(self._tests), 1), _MIN_TWINS_OF_TEST), _MAX_TWINS_OF_TEST)
        tests = {test: ObservedTest(task_env.task.test_timeout, most_twins=share) for test in self._tests}
        return self._shared("human", task_env.fix, lambda: ObserverJob(tests, hints_for(task_env)))

    @functools.cached_property
    def _before(self) -> Observations:
        """The run without a fix, of the tests that pass with the human fix, and of their twins.

        A hang is cut short. The result is empty if no test can be loaded without the fix.
        """
        tests = {}
        for test, twins in self._twins.items():
            seconds = min(1 + 3 * self._human[test, None].seconds, self._task_env.task.test_timeout)
            tests[test] = ObservedTest(seconds, twins)
        return self._shared("before", {}, lambda: ObserverJob(tests, expects_failure=True))

    @functools.cached_property
    def _twins(self) -> dict[str, list[Twin]]:
        """For each test that can be observed, the twins that the human fix passes, then others that have a result."""
        twins: dict[str, list[Twin]] = {test: [] for test in _passed(self._human, self._tests)}
        for seen in sorted(self._human.values(), key=lambda seen: seen.outcome != "passed"):
            has_result = (seen.outcome == "failed" and seen.calls) or seen.failed_with("AssertionError")
            if seen.twin and (seen.outcome == "passed" or has_result):
                twins[seen.test].append(seen.twin)
        return twins

    def _shared(self, name: str, changes: Changes, make_job: Callable[[], ObserverJob]) -> Observations:
        """Return the observations of a run that is made once for all attempts at the task.

        Raises `BrokenTask` if it cannot start the tests, though scoring can. The next attempt then tries again.
        """

        def report() -> bytes:
            job = make_job()
            found = self._report(changes, job)
            if job.tests and not observing.parse(found) and (changes or run_unchanged(self._task_env).outcomes):
                raise BrokenTask(f"The tests could not be observed. {printable(found)[-500:]}")
            return found

        return observing.parse(self._task_env.once(("observations", name), report))

    def _observe(self, changes: Changes, twins: dict[str, list[Twin]], hash_seed: int = 0) -> Observations:
        tests = {test: ObservedTest(self._task_env.task.test_timeout, own) for test, own in twins.items()}
        return observing.parse(self._report(changes, ObserverJob(tests, hash_seed=hash_seed)))

    def _report(self, changes: Changes, job: ObserverJob) -> bytes:
        """Wait for a free core, run the observer on `changes` in a fresh sandbox, and return its report."""
        if not job.tests:
            return b""
        task_env = self._task_env
        test_paths = [path for path in task_env.tree if task_env.is_test(path)]
        request = task_env.request(changes, units_of(job.tests))
        with slots.slot(), self._suite.launch(request) as launch:
            return observing.run(launch, request, job, test_paths) if isinstance(launch, Launch) else b""


def _seen_again(test: str, first: FixComparison, human: Observations, change: Observations) -> FixComparison:
    """Return a test's comparison without all that a second run of both fixes does not show again.

    No twin is left if the test does not bear being run twice in one process.
    """
    own = first.own.seen_again(human[test, None], change[test, None])
    if not _outcome(human, test, COPY) == _outcome(change, test, COPY) == "passed":
        return FixComparison(own, {})
    twins = dict(first.twins)
    for twin in first.unsettled_twins():
        if (test, twin) in human and (test, twin) in change:
            twins[twin] = twins[twin].seen_again(human[test, twin], change[test, twin])
        else:
            del twins[twin]
    return FixComparison(own, twins)


def _agree_on_new_input(comparisons: list[FixComparison]) -> bool:
    """Return whether the two fixes agree on an input that shows the bug, and that none of the tests has itself."""
    tested = [call for one in comparisons for _, call, _ in one.own.calls()]
    return any(runs.confirms(tested) for one in comparisons for runs in one.twins.values())


def _is_complete(observations: Observations, twins: dict[str, list[Twin]]) -> bool:
    """Return whether a run got to its end. A change may end the process on an input that it dislikes."""
    asked = [(test, twin) for test in _passed(observations, twins) for twin in twins[test]]
    return all((test, None) in observations for test in twins) and all(run in observations for run in asked)


def _outcome(observations: Observations, test: str, twin: Twin | None) -> str | None:
    """Return how a test or twin ended, or None if it did not run."""
    return observations[test, twin].outcome if (test, twin) in observations else None


def _passed(observations: Observations, tests: Iterable[str]) -> list[str]:
    return [test for test in tests if _outcome(observations, test, None) == "passed"]
