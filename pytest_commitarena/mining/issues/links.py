"""Find references to issues in a commit's message or a pull request's text."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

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


class IssueReference(NamedTuple):
    """The project and number of an issue that a text mentions."""

    project: str
    number: int


def closed(texts: Iterable[str], host: str, project: str) -> list[IssueReference]:
    """Return the issues that `texts` say they close, as in "Fixes #7". A bare number belongs to `project`."""
    return _find(_CLOSING, map(prose, texts), host, project)


def in_titles(texts: Iterable[str], host: str, project: str) -> list[IssueReference]:
    """Return the issues that the first lines of `texts` mention.

    A mention further down, or after a word such as "since", is likely to be of another bug, and is ignored.
    """
    titles = (_OF_ANOTHER.sub("", prose(text).partition("\n")[0]) for text in texts)
    return _find(_ANY, titles, host, project)


def own_requests(messages: Iterable[str]) -> list[int]:
    """Return the pull request numbers that GitHub put in the titles of these commit messages when it merged them."""
    titles = (message.strip().partition("\n")[0] for message in messages)
    found = (re.search(r"^Merge pull request #(\d{1,9})|\(#(\d{1,9})\)$", title) for title in titles)
    return [int(match[1] or match[2]) for match in found if match]


def prose(text: str) -> str:
    """Return `text` without HTML comments, which issue templates leave. A comment inside code is kept."""
    return re.sub(
        r"(```.*?```|`[^`\n]*`)|<!--.*?-->", lambda found: found[1] or "", text[:100_000], flags=re.DOTALL
    ).strip()


def _find(pattern: re.Pattern[str], texts: Iterable[str], host: str, project: str) -> list[IssueReference]:
    """Return the first ten distinct issues on `host` that `pattern` finds in `texts`."""
    found = (match for text in texts for match in pattern.finditer(text))
    here = (match for match in found if (match["host"] or host).lower() == host.lower())
    links = (IssueReference(match["path"] or match["project"] or project, int(match["number"])) for match in here)
    return [link for link in dict.fromkeys(links) if ".." not in link.project.split("/")][:10]
