"""Run each chosen test and then its twins, and write down what they see. PYTEST_DONT_REWRITE

$COMMITARENA_OBSERVER names a file with the fields of `ObserverJob`. Each run of a test adds one line to the job's
output file, with the fields of `Observation`.
"""

from __future__ import annotations

import contextlib
import faulthandler
import json
import os
import signal
import traceback
from collections.abc import Iterator
from typing import Any

from .calls import CallObserver, Effects
from .inputs import TestInputs
from .twins import COPY, Twin, TwinChooser, misspelling_for

# A test that takes longer than this gets few twins.
_SLOW_S, _TWINS_OF_SLOW_TEST = 1.0, 3
_MAX_TIMEOUTS = 2
_GRACE_S = 5


class TimedOut(BaseException):
    """Raised inside a test that has passed its time limit."""


class Observer:
    """Runs tests and twins. An item has the `nodeid`, `cls` and `function` of pytest's."""

    def __init__(self, job: dict[str, Any]) -> None:
        self._job = job
        self._output = os.open(job["output"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._test_files = set(job["test_files"])
        self._chooser = job["hints"] and TwinChooser(job["hints"])
        self._effects = Effects()
        self._limit = 0.0
        self._current: dict[str, Any] = {}

    def observe(self, items: list[Any]) -> None:
        """Observe the job's tests among `items`, and end the process at once, as nobody reads a summary."""
        self._write(_observation("", None, "skipped"))  # It shows that the tests could be started.
        collected = {item.nodeid for item in items}
        for test, wanted in self._job["tests"].items():
            if self._job["expects_failure"] and test not in collected:
                for twin in wanted["twins"]:
                    self._write(_observation(test, Twin(**twin), "not loaded"))
        items = [item for item in items if item.nodeid in self._job["tests"]]
        for item, following in zip(items, [*items[1:], None]):
            self._observe_test(item, self._job["tests"][item.nodeid])
            with contextlib.suppress(Exception):
                self.leave(item, following)
        os._exit(0)

    def run_once(self, item: Any) -> None:
        """Run a test with fresh fixtures of its own. Call `calling` and `note` meanwhile."""
        raise NotImplementedError

    def leave(self, item: Any, following: Any) -> None:
        """Tear down what `item` shares with other tests, unless the `following` one needs it."""

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        with _time_limit(self._limit):
            yield
        self._effects.read_outbox()

    def note(self, outcome: str, error: BaseException | None = None) -> None:
        """Note the outcome of a test's set-up, call, subtest or teardown. The first failure stands."""
        if self._current["outcome"] not in ("failed", "timeout"):
            self._current["outcome"] = "timeout" if isinstance(error, TimedOut) else outcome
            self._current["failure"] = self._describe_failure(error) if error else ""

    def _observe_test(self, item: Any, wanted: dict[str, Any]) -> None:
        inputs = TestInputs(item, self._test_files)
        first = self._run(item, inputs, None, wanted["seconds"])
        self._write(first)
        if first["outcome"] != "passed" and not self._job["expects_failure"]:
            return
        inputs.add_files(self._effects.opened.copy())
        twins = [Twin(**twin) for twin in wanted["twins"]]
        texts = inputs.texts() if self._chooser else []
        if self._chooser:
            twins = self._chooser.twins(texts)[: wanted["most_twins"]]
            if first["seconds"] >= _SLOW_S:
                del twins[_TWINS_OF_SLOW_TEST:]
        timeouts, limit = 0, min(wanted["seconds"], 2 + 10 * first["seconds"])
        for twin in twins:
            misspelling = self._chooser and misspelling_for(twin, texts)
            if misspelling and self._run(item, inputs, misspelling, limit)["outcome"] == "passed":
                continue
            seen = self._run(item, inputs, twin, limit)
            self._write(seen)
            timeouts += seen["outcome"] == "timeout"
            if timeouts == _MAX_TIMEOUTS:
                break

    def _run(self, item: Any, inputs: TestInputs, twin: Twin | None, limit: float) -> dict[str, Any]:
        """Run the test, or its twin, with fresh fixtures, and return the observation."""
        goes_on = self._job["expects_failure"] and twin is None
        calls = CallObserver(self._is_source)
        self._current = _observation(item.nodeid, twin, "skipped")
        self._limit = limit
        self._effects.start()
        with contextlib.suppress(Exception, TimedOut), inputs.changed(twin or COPY, calls, goes_on=goes_on):
            self.run_once(item)
        self._current.update(calls=calls.sites, effects=sorted(self._effects.seen))
        return self._current

    def _write(self, observation: dict[str, Any]) -> None:
        with open(self._output, "a", closefd=False) as file:
            file.write(json.dumps(observation) + "\n")

    def _describe_failure(self, error: BaseException) -> str:
        """Return the first line of an error, with the line of the tests at which it was raised."""
        text = traceback.format_exception_only(type(error), error)[-1].strip().partition("\n")[0][:400]
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename in self._test_files]
        return f"{text} (line {lines[0]})" if lines else text

    def _is_source(self, path: str) -> bool:
        """Return whether `path` is a file of the project, and no test."""
        return path.startswith(self._job["repository"] + os.sep) and path not in self._test_files


def _observation(test: str, twin: Twin | None, outcome: str) -> dict[str, Any]:
    """Return the observation of a run in which nothing has been seen yet."""
    return {"test": test, "twin": twin and vars(twin), "outcome": outcome, "seconds": 0, "calls": {}, "effects": []}


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Raise `TimedOut` after `seconds`, and end the process if that does not stop the code."""

    def interrupt(*_: object) -> None:
        raise TimedOut

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    faulthandler.dump_traceback_later(seconds + _GRACE_S, exit=True, file=2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()
