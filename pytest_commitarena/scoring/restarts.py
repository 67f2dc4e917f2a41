"""Run a suite on after a test has hung, or has ended its process."""

from __future__ import annotations

from collections.abc import Callable

from pytest_commitarena.scoring.runner import Outcome, SuiteRequest, SuiteRun
from pytest_commitarena.scoring.supervision import CommandResult


class Restarts:
    """Starts the test processes of one run again and again, until they are done or have stopped too often."""

    def __init__(self, run: SuiteRun, request: SuiteRequest) -> None:
        self._run, self._request = run, request
        self._stops = 0

    def repeat(self, start: Callable[[], bool]) -> None:
        """Call `start` until it returns that no test is left, or the run has reached a limit.

        It runs the tests that have no outcome yet, and calls `note_stop` if the process hung or crashed in one.
        """
        while self._run.ended == "complete" and start():
            if self._stops > self._request.max_stops and self._run.ended == "complete":
                self._run.ended = "stopped"

    def note_stop(self, result: CommandResult) -> tuple[Outcome, str]:
        """Count one hang or crash. Return the outcome of the tests that were running, and a line that explains it."""
        self._stops += 1
        if result.stopped:
            return "timeout", f"no result after {self._request.task.test_timeout:g} s"
        return "crashed", "the process ended"
