"""GitHub's issues. It numbers pull requests among them, and a pull request's own text describes the fix."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from pydantic import AwareDatetime

from pytest_commitarena.mining.issues import links
from pytest_commitarena.mining.issues.base import NO_LINK, UNREADABLE, Fix, Report
from pytest_commitarena.mining.issues.forge import Api

_EDITS = """
query($id: ID!) { node(id: $id) { ... on Issue {
  lastEditedAt
  timelineItems(itemTypes: [RENAMED_TITLE_EVENT], last: 1) { nodes { ... on RenamedTitleEvent { createdAt } } }
} } }
"""


@dataclass(frozen=True)
class _IssueOrPull:
    """The fields that we read of an issue or a pull request in GitHub's REST API."""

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
    """When an issue's text and title were last edited, as GraphQL gives it."""

    lastEditedAt: AwareDatetime | None
    timelineItems: dict[str, list[dict[str, AwareDatetime]]]


@dataclass(frozen=True)
class _GraphQLAnswer:
    """The response to the query `_EDITS`."""

    data: dict[str, _Edits | None] | None = field(default=None)


def is_ghe_cloud(host: str) -> bool:
    """Return whether `host` is a company's subdomain of GitHub Enterprise Cloud, which has its API at `api.HOST`."""
    return host.endswith(".ghe.com")


class GitHub:
    """The `Tracker` for a project on github.com or GitHub Enterprise."""

    def __init__(self, site: str, project: str, is_named: bool) -> None:
        """Choose the API's address and the token. `is_named` says that the user gave the host, not a clone's origin.

        As for the `gh` command, GITHUB_TOKEN goes only to hosts that GitHub runs. A company's token goes to no host
        that only a clone's origin names.
        """
        self._host, self._project = site.partition("://")[2], project
        is_github_com = self._host == "github.com"
        is_hosted = is_github_com or is_ghe_cloud(self._host)
        names = []
        if is_hosted or os.environ.get("GITHUB_SERVER_URL") == site:
            names += ["GITHUB_TOKEN", "GH_TOKEN"]
        if not is_github_com and (is_named or os.environ.get("GH_HOST") == self._host):
            names.append("GH_ENTERPRISE_TOKEN")
        in_use = [name for name in names if os.environ.get(name, "").strip()]
        self._api = Api(
            f"https://api.{self._host}" if is_hosted else f"{site}/api/v3",
            os.environ[in_use[0]].strip() if in_use else None,
            [*in_use, *names, "GH_ENTERPRISE_TOKEN and GH_HOST"][0],
        )
        self.identity: object = [site, project, self._api.has_token, self._api.base]
        self._is_project_checked = False

    def find(self, fix: Fix) -> Report | str:
        """Return the first issue that the fix or its pull request closes or names in a title, or why there is none."""
        self._api.forget_refusals()
        if not self._is_project_checked:
            self._api.require(f"/repos/{self._project}", self._project)
            self._is_project_checked = True
        requests = [
            request
            for page in self._api.pages(f"/repos/{self._project}/commits/{fix.commits[0]}/pulls", list[_IssueOrPull])
            for request in page
            if request.merged_at
        ]
        if not requests:
            for number in links.own_requests(fix.messages)[:3]:
                item = self._api.get(f"/repos/{self._project}/issues/{number}", _IssueOrPull)
                if item and item.pull_request is not None:
                    requests.append(item)
        texts = [*fix.messages, *(f"{request.title}\n{request.body or ''}" for request in requests)]
        numbers, reason = [request.number for request in requests], NO_LINK
        found = [*links.closed(texts, self._host, self._project), *links.in_titles(texts, self._host, self._project)]
        for link in dict.fromkeys(found):
            if link.project != self._project or link.number not in numbers:
                item = self._api.get(f"/repos/{link.project}/issues/{link.number}", _IssueOrPull)
                if item and item.pull_request is None:
                    return Report(item.html_url, item.title, item.body or "", self._is_edited(item, fix), numbers)
                if item is None:
                    reason = UNREADABLE
        return self._api.refusal(f"/repos/{self._project}") or reason

    def _is_edited(self, item: _IssueOrPull, fix: Fix) -> bool | None:
        """Return whether the issue was written or edited after the fix, or None if that cannot be told.

        Closing an issue updates it too. Only GraphQL tells an edit from that, and it needs a token.
        """
        if item.created_at > fix.date or item.updated_at <= fix.date:
            return item.created_at > fix.date
        url = f"{self._api.base.removesuffix('/v3')}/graphql"
        query = {"query": _EDITS, "variables": {"id": item.node_id}}
        answer = self._api.post(url, query, _GraphQLAnswer) if self._api.has_token else None
        edits = (answer.data or {}).get("node") if answer else None
        if edits is None:
            return None
        times = [edits.lastEditedAt, *(event.get("createdAt") for event in edits.timelineItems.get("nodes", []))]
        return any(time and time > fix.date for time in times)
