"""Take over the suite of Django's own test command for the observer. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import contextlib
import copy
import json
import os
import time
import unittest
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ..django_hooks import DjangoHooks
from .runs import Observer


class DjangoObserver(DjangoHooks, Observer, unittest.TestResult):
    """The observer as unittest's result. All runs share it, so a class is set up once for its tests and their twins."""

    _clock = staticmethod(time.perf_counter)  # Tests may freeze the module's.

    def __init__(self, job: dict[str, Any]) -> None:
        DjangoHooks.__init__(self, job)
        Observer.__init__(self, job)
        unittest.TestResult.__init__(self)
        self._testRunEntered = True  # No suite then takes itself for the outermost, which tears its class down.
        self._call = contextlib.ExitStack()

    def run_tests(self, suite: Any, tests: list[Any], result: Any, run: Callable[[Any, Any], Any]) -> None:
        os.environ.pop("COMMITARENA_OBSERVER", None)
        items = []
        for test in tests:
            function = getattr(test, test._testMethodName, None)
            items.append(SimpleNamespace(nodeid=self.id_of(test), cls=type(test), function=function, test=test))
        self.observe(items)

    def run_once(self, item: Any) -> None:
        with self._call:
            unittest.TestSuite([copy.copy(item.test)]).run(self)

    def startTest(self, test: Any) -> None:
        self._start = self._clock()
        self._call.enter_context(self.calling())

    def stopTest(self, test: Any) -> None:
        self._call.close()
        self._current["seconds"] = self._clock() - self._start

    def addSuccess(self, test: Any) -> None:
        self.note("passed")

    def addFailure(self, test: Any, err: Any) -> None:
        self.note("failed", err[1])

    addError = addFailure

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            self.addFailure(test, err)


def start() -> None:
    with open(os.environ["COMMITARENA_OBSERVER"]) as file:
        DjangoObserver(json.load(file))
