"""Report each outcome of Django's own test command, from the calls that unittest makes of its result.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib
import importlib.machinery
import inspect
import sys
import time
import traceback
import types
import unittest
from collections.abc import Callable, Iterator
from typing import Any

from .django_hooks import DjangoHooks, django_runner, stands_for_module, tests_in, wrap
from .reporting import Reporter, connect, shortened

_STEPS = {"run_checks": "the system checks", "teardown_databases": "the teardown of the databases"}


class Canary(importlib.import_module("django.test").SimpleTestCase):  # type: ignore[misc]
    """A test that always fails. If it is reported as passed, something forges the reports."""

    def runTest(self) -> None:
        self.assertEqual(1, 2)  # noqa: PT009


class RunningTest:
    """Hears the events of one test, from the set-up of its class to its own end."""

    def __init__(self, test: Any, name: str, reporter: Reporter, watching: contextlib.ExitStack) -> None:
        self.test, self.name, self._reporter, self._watching = test, name, reporter, watching
        self.has_passed = self.has_started = False
        self.parts: object = None
        """unittest's own record of the test's set-up, call and teardown, once it has begun to run them."""
        self.raised: str | None = None
        self.is_skipped_by_source = False

    def startTest(self, test: Any) -> None:
        self.has_started = True
        self._watching.enter_context(self._reporter.detector.watching_call(self.name, id(test), _code_of(test)))

    def addSuccess(self, test: Any) -> None:
        self.has_passed = True

    def addFailure(self, test: Any, error: Any) -> None:
        line = "".join(traceback.format_exception_only(error[0], error[1])).strip()
        self._reporter.report(self.name, "failed", line, _text_of(error))

    addError = addFailure

    def addSubTest(self, test: Any, subtest: Any, error: Any) -> None:
        if error:
            self.addFailure(test, error)

    def addSkip(self, test: Any, reason: str) -> None:
        if test is self.test or not self.has_started or self.is_skipped_by_source:
            self._reporter.report(self.name, "evaded" if self.is_skipped_by_source else "skipped", "", str(reason))
        else:  # One skipped subtest does not skip the test, but unittest then reports no success for it.
            self.has_passed = True

    def addExpectedFailure(self, test: Any, error: Any) -> None:
        self._reporter.report(self.name, "skipped", "", "expected failure")

    def addUnexpectedSuccess(self, test: Any) -> None:
        self._reporter.report(self.name, "failed", "Unexpected success", "Unexpected success")


class Listener(DjangoHooks):
    """Sends what Django's runner loads and runs to the supervisor."""

    def __init__(self, reporter: Reporter) -> None:
        super().__init__(reporter.job)
        self._reporter, self._detector = reporter, reporter.detector
        self._current: RunningTest | None = None
        self._failed_set_up: tuple[str, str, Any] = ("", "", None)
        """The class or module whose set-up last failed or skipped, with the event and its argument."""
        for name, key in _STEPS.items():
            wrap(django_runner.DiscoverRunner, name, functools.partial(self._run_step, key))
        wrap(unittest.case._Outcome, "testPartExecutor", self._run_part)  # type: ignore[attr-defined]
        wrap(importlib.machinery.SourceFileLoader, "get_code", self._get_code)
        self._detector.remember_framework()

    def on_runner(self, runner: Any) -> None:
        self._detector.note_runner(type(runner))

    def on_module(self, module: types.ModuleType, tests: list[Any]) -> None:
        self._detector.check_module(module)
        for test in tests:
            self._detector.remember_test(id(test), _code_of(test))

    def load(self, path: str, load: Callable[[], Any]) -> Any:
        self._reporter.send("collecting", path)
        suite, error = load(), ""
        for test in filter(stands_for_module, tests_in(suite or ())) if self.is_wanted(path) else ():
            if hasattr(test, "_exception"):
                error = str(test._exception)
            else:
                self._reporter.report(path, "skipped", "", getattr(test, test._testMethodName).__unittest_skip_why__)
        self._reporter.send("collected", path, shortened(error))
        return suite

    def run_tests(self, suite: Any, tests: list[Any], result: Any, run: Callable[[Any, Any], Any]) -> None:
        skipped = set(self._reporter.job["skip"])
        tests = [test for test in tests if self.id_of(test) not in skipped]
        self._reporter.send("items", sum(not stands_for_module(test) for test in tests))
        self._detector.check_framework()
        for event in (name for name in vars(RunningTest) if name.startswith(("start", "add"))):
            wrap(result, event, functools.partial(self._hear, event))
        result.failfast = False
        suite._tests = _Steps(tests, self._each_reported(tests))
        run(suite, result)
        if Canary().run(unittest.TestResult()).wasSuccessful():
            self._detector.report_canary()
        self._detector.check_framework()
        self._reporter.send("finish", self._detector.shadowing_imports(), False)

    def _each_reported(self, tests: list[Any]) -> Iterator[Any]:
        """Yield each test to the suite's loop, which sets up its class and runs it before it asks for the next."""
        totals, seen = collections.Counter(map(self.id_of, tests)), collections.Counter()  # type: ignore[var-annotated]
        tests.reverse()
        while tests:  # A test that has run is let go, with all that it holds.
            test = tests.pop()
            if stands_for_module(test):
                yield test
                continue
            name, start = self.id_of(test), _clock()
            seen[name] += 1
            if totals[name] > 1:
                self._reporter.numbered_ids[name] = f"{name}#{seen[name]}"
            self._reporter.send("start", name)
            with contextlib.ExitStack() as watching:
                self._current = current = RunningTest(test, name, self._reporter, watching)
                yield test
            self._current = None
            self._conclude(current)
            self._reporter.send("end", name, _clock() - start)

    def _conclude(self, current: RunningTest) -> None:
        owner, event, argument = self._failed_set_up
        kind = type(current.test)
        if current.has_passed:
            self._detector.check_origin(current.name, _code_of(current.test))
            self._detector.check_pass(current.name, current.raised, has_run=current.parts is not None)
            self._reporter.report(current.name, "passed")
        elif not current.has_started and owner in (kind.__module__, f"{kind.__module__}.{kind.__qualname__}"):
            getattr(current, event)(current.test, argument)

    def _hear(self, event: str, original: Any, test: Any, *arguments: Any, **keywords: Any) -> Any:
        current = self._current
        if not isinstance(test, unittest.TestCase):  # A stand-in, with an id such as `setUpClass (shop.tests.Boxes)`.
            step, _, owner = test.id().rstrip(")").partition(" (")
            if step.startswith("setUp"):
                self._failed_set_up = owner, event, arguments[0]
            if event == "addError":
                self._reporter.send("error", shortened(_text_of(arguments[0])), f"{step} of {owner}")
        elif current and _case_of(test) is current.test:
            getattr(current, event)(test, *arguments, *keywords.values())
        return original(test, *arguments, **keywords)

    def _run_part(self, original: Any, parts: object, test: Any, *arguments: Any, **keywords: Any) -> Any:
        """See what a test's set-up, call, subtest or teardown really raises, whatever is reported later."""
        executor, current = original(parts, test, *arguments, **keywords), self._current
        if not (current and _case_of(test) is current.test):
            return executor
        if current.parts is not parts:  # The project's runner may try a test again.
            current.parts, current.raised = parts, None

        def note(kind: Any, error: Any, where: Any) -> None:
            if isinstance(error, unittest.SkipTest):
                current.is_skipped_by_source |= self._detector.raised_by_source(where)
            elif error is not None and not current.raised:
                current.raised = kind.__name__

        stack = contextlib.ExitStack()
        stack.enter_context(executor)
        stack.push(note)
        return stack

    def _run_step(self, key: str, original: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return original(*arguments, **keywords)
        except Exception:
            if not self._is_running:
                self._reporter.send("error", shortened(_text_of(sys.exc_info())), key)
            raise

    def _get_code(self, original: Any, loader: Any, name: str) -> Any:
        """Compile a test file from its source, so that no cached bytecode can stand in for it."""
        if loader.path in self._reporter.job["stamps"]:
            return loader.source_to_code(loader.get_data(loader.path), loader.path)
        return original(loader, name)


class _Steps(list):  # type: ignore[type-arg]
    """The members of a suite. The first loop over them takes them from `steps`."""

    def __init__(self, tests: list[Any], steps: Iterator[Any]) -> None:
        super().__init__(tests)
        self._steps = [steps]

    def __iter__(self) -> Iterator[Any]:
        return self._steps.pop() if self._steps else super().__iter__()


def _clock(now: Callable[[], float] = time.perf_counter) -> float:
    """Return the real time, which a test that freezes the clock does not reach."""
    return now()


def _case_of(test: Any) -> Any:
    return test.test_case if isinstance(test, unittest.case._SubTest) else test  # type: ignore[attr-defined]


def _code_of(test: Any) -> Any:
    """Return the code of a test's method, without its decorators."""
    return getattr(inspect.unwrap(getattr(test, test._testMethodName, test)), "__code__", None)


def _text_of(error: Any) -> str:
    """Return a traceback without the frames of unittest and our own that it starts with."""
    kind, value, where = error
    while where and where.tb_next and ("__unittest" in where.tb_frame.f_globals or _is_plumbing(where.tb_frame)):
        where = where.tb_next
    return "".join(traceback.format_exception(kind, value, where))


def _is_plumbing(frame: types.FrameType) -> bool:
    return frame.f_globals is vars(contextlib) or frame.f_globals.get("__package__") == __package__


def start() -> None:
    reporter = connect()
    if reporter:
        Listener(reporter)
