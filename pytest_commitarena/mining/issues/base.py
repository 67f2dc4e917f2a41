"""What a tracker is asked, and what it answers."""

from __future__ import annotations

import datetime
from dataclasses import dataclass, field
from typing import Protocol

NO_LINK = "no issue is linked"
UNREADABLE = "the linked issue is missing or private"
FORBIDDEN = "the token has no permission for the linked issue's project (grant it, then add --retry)"


@dataclass(frozen=True)
class Fix:
    commits: list[str]
    """The task's commit first, then those of its branch."""
    messages: list[str]
    date: datetime.datetime


@dataclass(frozen=True)
class Report:
    """An issue as its tracker has it, without its comments."""

    source: str
    title: str
    body: str
    is_edited: bool | None = None
    """Whether it was written or changed after the fix. None: the tracker would not say."""
    requests: list[int] = field(default_factory=list)
    """The numbers of the fix's pull or merge requests."""


class Tracker(Protocol):
    identity: object
    """Differs wherever asking again could give another answer. None: it is asked every time."""

    def find(self, fix: Fix) -> Report | str:
        """The issue, or why there is none. Raises `InputError` if the tracker cannot be asked."""
