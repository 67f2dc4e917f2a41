"""Write a test framework's reports into a `SuiteRun`, and read from one why tests did not pass."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_commitarena.scoring.runner import Outcome, SuiteRun, unit_of
from pytest_commitarena.util.text import printable, shorten


@dataclass(frozen=True)
class TestReport:
    """One outcome, as a framework reported it. One test may have several, as for its call and its teardown."""

    __test__ = False

    title: str
    """The id that the test's unit and name give it."""
    place: int | str
    """Tells tests of one title apart, and orders them. It must not depend on outcomes or on timing."""
    outcome: Outcome
    detail: str = ""
    seconds: float = 0


def title_of(test: str) -> str:
    """Return a test's id as its framework knows it, without the number that tells it from others of its title."""
    title, mark, number = test.rpartition("#")
    return title if mark and number.isdecimal() else test


def note_reports(run: SuiteRun, reports: Sequence[TestReport]) -> None:
    """Record each report under its title. Tests that share a title are also recorded as `title#1`, `title#2` and so on.

    The bare title has the worst of their outcomes. Stored tasks rely on that, and it keeps a failure from being missed
    where a retry looks like a second test, as in JUnit XML.
    """
    by_title: dict[str, dict[int | str, list[TestReport]]] = defaultdict(lambda: defaultdict(list))
    for report in reports:
        run.note(report.title, report.outcome, report.detail, report.seconds)
        by_title[report.title][report.place].append(report)
    for title, by_place in by_title.items():
        if len(by_place) == 1:
            continue
        numbered = (f"{title}#{number}" for number in itertools.count(1))
        unused = itertools.filterfalse(by_title.__contains__, numbered)
        for place, test in zip(sorted(by_place), unused, strict=False):
            for report in by_place[place]:
                run.note(test, report.outcome, report.detail, report.seconds)


def failure_output(run: SuiteRun, tests: Sequence[str], limit: int) -> str:
    """Return why `tests` did not pass, in about `limit` characters. Tests that fail alike are shown once."""
    parts: dict[str, str] = {}
    for test in run.unmet(tests):
        outcome = run.outcomes.get(test)
        if outcome:
            detail = run.details.get(test) or run.errors.get(test, "")
            parts.setdefault(detail, f"___ {test}: {outcome}\n{detail}")
        elif error := run.broken_for(test):
            parts.setdefault(error, f"___ {unit_of(test)}: could not be loaded\n{error}")
        else:
            reason = "the suite passed its time limit" if run.ended == "time" else "not run"
            parts.setdefault("", f"___ {test}: {reason}\n{run.output[-3000:]}")
        if len(parts) == 8:
            break
    text = "\n".join(shorten(part.strip(), limit // len(parts)) for part in parts.values())
    return printable(re.sub(r" at 0x[0-9a-f]{6,}", "", text))  # Addresses would make every run's prompt differ.
