"""GitHub's issues. It numbers pull requests among them, and a pull request's own text describes the fix."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from pydantic import AwareDatetime

from pytest_commitarena.mining.issues import links
from pytest_commitarena.mining.issues.base import NO_LINK, UNREADABLE, Fix, Report
from pytest_commitarena.mining.issues.forge import Api
from pytest_commitarena.mining.issues.links import Link

_EDITS = """
query($id: ID!) { node(id: $id) { ... on Issue {
  lastEditedAt
  timelineItems(itemTypes: [RENAMED_TITLE_EVENT], last: 1) { nodes { ... on RenamedTitleEvent { createdAt } } }
} } }
"""


@dataclass(frozen=True)
class _Item:
    number: int
    title: str
    body: str | None
    html_url: str
    node_id: str
    created_at: AwareDatetime
    updated_at: AwareDatetime
    pull_request: dict[str, Any] | None = None
    merged_at: str | None = None


@dataclass(frozen=True)
class _Edits:
    lastEditedAt: AwareDatetime | None
    timelineItems: dict[str, list[dict[str, AwareDatetime]]]


@dataclass(frozen=True)
class _Answer:
    data: dict[str, _Edits | None] | None = field(default=None)


class GitHub:
    def __init__(self, site: str, project: str) -> None:
        """As for the `gh` command, the token of github.com goes to no other host."""
        self._host, self._project = site.partition("://")[2], project
        is_usual = self._host == "github.com"
        names = ["GITHUB_TOKEN", "GH_TOKEN"] * (is_usual or os.environ.get("GITHUB_SERVER_URL") == site)
        names = names if is_usual else ["GH_ENTERPRISE_TOKEN", *names]
        token = next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)
        self._api = Api("https://api.github.com" if is_usual else f"{site}/api/v3", token, names[0])
        self.identity: object = [site, project, bool(token)]
        self._is_known = False

    def find(self, fix: Fix) -> Report | str:
        if not self._is_known:
            self._api.require(f"/repos/{self._project}", self._project)
            self._is_known = True
        requests = [
            request
            for page in self._api.pages(f"/repos/{self._project}/commits/{fix.commits[0]}/pulls", list[_Item])
            for request in page
            if request.merged_at
        ]
        pending = self._links(fix.messages)
        pending += self._links([f"{request.title}\n{request.body or ''}" for request in requests])
        seen, reason = {Link(self._project, request.number) for request in requests}, NO_LINK
        numbers = [request.number for request in requests]
        for link in pending:
            if link in seen or len(seen) > 20:
                continue
            seen.add(link)
            item = self._api.get(f"/repos/{link.project}/issues/{link.number}", _Item)
            if item is None:
                reason = UNREADABLE
            elif item.pull_request is None:
                return Report(item.html_url, item.title, item.body or "", self._is_edited(item, fix), numbers)
            elif not requests:  # Otherwise it is another change's, and so are its issues.
                numbers.append(item.number)
                pending += self._links([f"{item.title}\n{item.body or ''}"])
        return reason

    def _links(self, texts: list[str]) -> list[Link]:
        return links.find(texts, self._host, self._project)

    def _is_edited(self, item: _Item, fix: Fix) -> bool | None:
        """Closing an issue updates it too. Only GraphQL tells an edit from that, and it needs a token."""
        if item.created_at > fix.date or item.updated_at <= fix.date:
            return item.created_at > fix.date
        url, query = (
            f"{self._api.base.removesuffix('/v3')}/graphql",
            {"query": _EDITS, "variables": {"id": item.node_id}},
        )
        answer = self._api.post(url, query, _Answer) if self._api.has_token else None
        edits = (answer.data or {}).get("node") if answer else None
        if edits is None:
            return None
        times = [edits.lastEditedAt, *(event.get("createdAt") for event in edits.timelineItems.get("nodes", []))]
        return any(time and time > fix.date for time in times)
