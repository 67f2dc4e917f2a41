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


class Link(NamedTuple):
    project: str
    number: int


def find(texts: Iterable[str], host: str, project: str) -> list[Link]:
    """Those that the texts close, then those in a title. A mere mention further down may be of another bug."""
    texts = [re.sub(r"<!--.*?-->", "", text[:100_000], flags=re.DOTALL).strip() for text in texts]
    found = [match for text in texts for match in _CLOSING.finditer(text)]
    found += [match for text in texts for match in _ANY.finditer(text.partition("\n")[0])]
    here = (match for match in found if (match["host"] or host).lower() == host.lower())
    links = (Link(match["path"] or match["project"] or project, int(match["number"])) for match in here)
    return [link for link in dict.fromkeys(links) if ".." not in link.project.split("/")][:10]
