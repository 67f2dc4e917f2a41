"""Group near-identical commits that were made within a few days, so that mining can take one of each group first."""

from __future__ import annotations

import datetime
import re
from dataclasses import dataclass

from pytest_commitarena.mining.history import Candidate

_MAX_DISTANCE = datetime.timedelta(days=7)
_MAX_COMPARED = 50
_MIN_OVERLAP = 0.7
_MIN_WORDS = 4


@dataclass(frozen=True)
class _Member:
    """What is compared of one candidate, and the burst that it belongs to."""

    burst: str
    date: datetime.datetime
    title_words: set[str]
    fix_words: set[str]


class Bursts:
    """Assigns candidates to bursts. Two are near-identical if their titles, or their fixes, share most words."""

    def __init__(self) -> None:
        self._members: list[_Member] = []

    def add(self, candidate: Candidate) -> str:
        """Return the id of the candidate's burst, which is its newest commit. Add candidates newest first."""
        # The titles that git and the forges give to merges are all alike.
        title = set() if candidate.branch else set(re.findall(r"[^\W\d]\w*", candidate.title.lower()))
        fix = {sign + word for _, sign, text in candidate.lines for word in re.findall(r"[^\W\d]\w*", text)}
        alike = (
            other.burst
            for other in self._members[-_MAX_COMPARED:]
            if abs(other.date - candidate.date) <= _MAX_DISTANCE
            and (_are_alike(title, other.title_words) or _are_alike(fix, other.fix_words))
        )
        burst = next(alike, candidate.commit)
        self._members.append(_Member(burst, candidate.date, title, fix))
        return burst


def _are_alike(first: set[str], second: set[str]) -> bool:
    """Return whether two sets of words are large enough to compare, and most words of the larger are in both."""
    larger = max(len(first), len(second))
    return larger >= _MIN_WORDS and len(first & second) >= _MIN_OVERLAP * larger
