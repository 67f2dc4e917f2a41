"""Read what `go test -json` says of each package."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from pytest_commitarena.scoring.outcomes import TestReport
from pytest_commitarena.scoring.runner import Outcome
from pytest_commitarena.scoring.supervision import CommandResult

TEST_EVENT = r'^\{[^{]*?"Action":"(?:run|cont|pause|pass|fail|skip)","Package":"[^"]*","Test"'
_OUTCOMES: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_FRAMING = re.compile(r"\s*(?:=== [A-Z]+ |--- (?:PASS|FAIL|SKIP): )")


@dataclass
class PackageReport:
    """What one process of one package reported."""

    ended: list[TestReport] = field(default_factory=list)
    """Titled by the tests' names alone. A package and its external tests may both use one name."""
    starts: Counter[str] = field(default_factory=Counter)
    unfinished: dict[str, bool] = field(default_factory=dict)
    """The tests that began and did not end, each with whether it is running, and not waiting for its turn."""
    printed: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By test. Under "" is all else, with the messages of the compiler and of vet."""
    is_parallel: bool = False
    is_complete: bool = False
    """Whether the last test has ended. `TestMain` may go on."""
    outcome: Outcome | None = None
    """That of the package. One without tests is skipped."""

    def add(self, event: dict[str, Any]) -> None:
        action, test, text = event.get("Action"), str(event.get("Test", "")), str(event.get("Output", ""))
        if action == "output":
            self.is_complete |= text in ("PASS\n", "FAIL\n") and not test
            if not _FRAMING.match(text):
                self.printed[test].append(text)
        elif action in _OUTCOMES and not test:
            self.outcome = _OUTCOMES[action]
        elif action in _OUTCOMES:
            self.unfinished.pop(test, None)
            seconds = float(event.get("Elapsed") or 0)
            self.ended.append(TestReport(test, self.starts[test], _OUTCOMES[action], seconds=seconds))
        elif action in ("run", "cont", "pause"):
            self.unfinished.pop(test, None)  # The one that was heard of last comes last.
            self.unfinished[test] = action != "pause"
            # Parallel tests of one name all start before any ends. Go does not say whose an end is, so they stay one.
            self.starts[test] += action == "run"
            self.is_parallel |= action == "cont"
            self.is_complete = False

    def output_of(self, test: str) -> str:
        return "".join(self.printed[test])

    def culprits(self, *, take_turns: bool) -> list[str]:
        """Return the tests in which the process hung or ended, with those that they are subtests of."""
        running = [test for test, is_running in self.unfinished.items() if is_running]
        parents = {test.rpartition("/")[0] for test in self.starts}
        found = [test for test in running if test not in parents] or running
        if take_turns:  # A parallel test gives up its turn before it reports its end.
            found = found[-1:]
        if any("[recovered" in line for lines in self.printed.values() for line in lines):
            # Go catches a test's own panic, reports that test as failed, and panics again.
            found = [end.title for end in self.ended if end.outcome == "failed"][-1:] or found
        return [test for test in self.starts if any(f"{one}/".startswith(f"{test}/") for one in found)]


def read_reports(result: CommandResult) -> dict[str, PackageReport]:
    """Return the reports by import path. Before Go 1.24, the compiler's messages are in `result.output` instead."""
    reports: dict[str, PackageReport] = defaultdict(PackageReport)
    builds: dict[str, list[str]] = defaultdict(list)
    for event in result.events():
        if "ImportPath" in event:
            builds[str(event["ImportPath"])].append(str(event.get("Output", "")))
        elif "Package" in event:
            report = reports[str(event["Package"])]
            report.add(event)
            if "FailedBuild" in event:
                report.printed[""][:0] = builds[str(event["FailedBuild"])]
    return reports
