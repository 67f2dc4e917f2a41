"""Give each of several tests that share a title an id of its own."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_commitarena.scoring.runner import Outcome, SuiteRun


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
