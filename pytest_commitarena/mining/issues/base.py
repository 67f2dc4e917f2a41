"""The interface of an issue tracker, with the types of its question and its answer."""

from __future__ import annotations

import datetime
from dataclasses import dataclass, field
from typing import Protocol

NO_LINK = "no issue is linked"
UNREADABLE = "the linked issue is missing or private"
FORBIDDEN = "the token has no permission for the linked issue's project (grant it, then add --retry)"


@dataclass(frozen=True)
class Fix:
    """The commits of a bug fix, with their messages and date: what a tracker needs to find the issue."""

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
    """A source of issues, such as GitHub, GitLab or a folder of text files."""

    identity: object
    """A cache key that differs whenever asking again could give another answer. None means: always ask."""

    def find(self, fix: Fix) -> Report | str:
        """Return the issue that `fix` closed, or why there is none. Raises `InputError` if the tracker fails."""
