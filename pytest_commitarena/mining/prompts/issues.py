"""Make the issue that a fix closed into a task's prompt: find references to it, clean its text, and label it."""

from __future__ import annotations

import dataclasses
import datetime
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from pytest_commitarena.scoring.hidden_tests import terms
from pytest_commitarena.scoring.hidden_tests.quotes import quotes_fix
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Issue, Task
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import Tree

MAX_TEXT = 30_000
_REMOVED = "[link removed]"
_LINK_TO_A_CHANGE = r"https?://[^\s)>\]]*/(?:pulls?|merge_requests|commits?|compare)/[^\s)>\]]*"
_REFERENCE = (
    r"(?:https?://(?P<host>[^/\s]+)/(?P<path>[\w./-]+?)(?:/-)?/(?:issues|pull|work_items)/"
    r"|(?P<project>[\w.-]+(?:/[\w.-]+)+)?#|\bgh-|\bissue ?#?)(?P<number>\d{1,9})\b"
)
_CLOSING = re.compile(
    rf"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)):?\s+\[?{_REFERENCE}", re.IGNORECASE
)
_ANY = re.compile(_REFERENCE, re.IGNORECASE)
_OF_ANOTHER = re.compile(
    rf"\b(?:from|since|by|after|like|reverts?|follow[ -]?up(?: to)?)\s+{_REFERENCE}", re.IGNORECASE
)


@dataclass(frozen=True)
class Fix:
    """The commits of a bug fix, with their messages and date: what a tracker needs to find the issue."""

    commits: list[str]
    """The task's commit first, then those of its branch."""
    messages: list[str]
    date: datetime.datetime


@dataclass(frozen=True)
class FoundIssue:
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

    def find(self, fix: Fix) -> FoundIssue | str:
        """Return the issue that `fix` closed, or why there is none. Raises `InputError` if the tracker fails."""


class IssueReference(NamedTuple):
    """The project and number of an issue that a text mentions."""

    project: str
    number: int


def references(texts: Iterable[str], host: str, project: str) -> tuple[list[IssueReference], list[IssueReference]]:
    """Return the issues that `texts` say they close, as in "Fixes #7", and those that their first lines mention.

    A bare number belongs to `project`. A mention further down, or after a word such as "since", is likely to be of
    another bug, and is ignored.
    """
    cleaned = [_without_comments(text) for text in texts]
    titles = (_OF_ANOTHER.sub("", text.partition("\n")[0]) for text in cleaned)
    return _find(_CLOSING, cleaned, host, project), _find(_ANY, titles, host, project)


def _without_comments(text: str) -> str:
    """Return `text` without HTML comments, which issue templates leave. A comment inside code is kept."""
    return re.sub(
        r"(```.*?```|`[^`\n]*`)|<!--.*?-->", lambda found: found[1] or "", text[:100_000], flags=re.DOTALL
    ).strip()


def _find(pattern: re.Pattern[str], texts: Iterable[str], host: str, project: str) -> list[IssueReference]:
    found = (match for text in texts for match in pattern.finditer(text))
    here = (match for match in found if (match["host"] or host).lower() == host.lower())
    links = (IssueReference(match["path"] or match["project"] or project, int(match["number"])) for match in here)
    return [link for link in dict.fromkeys(links) if ".." not in link.project.split("/")][:10]


def attach(task: Task, parent: Tree, fix: Fix, found: FoundIssue, conventions: Conventions) -> Task:
    """Return `task` with the cleaned text of `found` as its issue, and labels for what may give the fix away."""
    title, body = (_without_links(printable(text), fix, found).strip() for text in (found.title, found.body))
    issue = Issue(printable(found.source), title[:500], shorten(body, MAX_TEXT), found.is_edited)
    return with_issue(task, parent, issue, conventions)


def with_issue(task: Task, parent: Tree, issue: Issue, conventions: Conventions, known: Collection[str] = ()) -> Task:
    """Return `task` with `issue`, the labels that its text calls for, and those that are `known` to apply."""
    labels = {
        "issue_edited": bool(issue.is_edited),
        "issue_quotes_fix": quotes_fix(issue.text, task, parent, conventions),
        "issue_hidden_name": bool(terms.untold(task, parent, "", conventions, issue.text)),
    }
    others = [label for label in task.labels if not label.startswith("issue_")]
    new = dict.fromkeys([*filter(labels.get, labels), *known])
    return dataclasses.replace(task, issue=issue, labels=[*others, *new])


def _without_links(text: str, fix: Fix, found: FoundIssue) -> str:
    """Return `text` without links to commits and pull requests, and without the fix's numbers and hashes.

    A model has no network, but a number or a hash may remind it of the fix.
    """
    text = re.sub(_LINK_TO_A_CHANGE, _REMOVED, _without_comments(text))
    for number in found.requests:
        text = re.sub(rf"(?:[#!]|\b(?:PR|MR|pull request|GH)[ #-]?){number}\b", _REMOVED, text, flags=re.IGNORECASE)
    return re.sub(
        r"\b[0-9a-f]{7,40}\b",
        lambda word: _REMOVED if any(commit.startswith(word[0]) for commit in fix.commits) else word[0],
        text,
    )
