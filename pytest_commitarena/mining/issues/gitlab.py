"""Find a fix's issue through GitLab's API."""

from __future__ import annotations

import os
from dataclasses import dataclass
from urllib.parse import quote

from pydantic import AwareDatetime

from pytest_commitarena.mining.issues import links
from pytest_commitarena.mining.issues.base import NO_LINK, UNREADABLE, Fix, Report
from pytest_commitarena.mining.issues.forge import Api
from pytest_commitarena.mining.issues.links import IssueReference

_TOKEN = "GITLAB_TOKEN"


@dataclass(frozen=True)
class _IssueOrMergeRequest:
    """The fields that we read of an issue or a merge request in GitLab's API."""

    iid: int
    project_id: int
    title: str
    description: str | None
    state: str
    web_url: str
    created_at: AwareDatetime
    updated_at: AwareDatetime


@dataclass(frozen=True)
class _ClosedIssue:
    """An issue that a merge request closes. Both fields are None for an issue of an outside tracker."""

    iid: int | None = None
    project_id: int | None = None


@dataclass(frozen=True)
class _Note:
    """A comment on an issue. If `system` is true, GitLab wrote it to record an event such as an edit."""

    body: str
    system: bool
    created_at: AwareDatetime


class GitLab:
    """The `Tracker` for a project on gitlab.com or another GitLab server."""

    def __init__(self, site: str, project: str, is_named: bool) -> None:
        """Choose the API's address and the token. `is_named` says that the user gave the host, not a clone's origin.

        The token goes to no host that only a clone's origin names.
        """
        self._host, self._project = site.partition("://")[2], project
        own = os.environ.get("GITLAB_HOST") or os.environ.get("CI_SERVER_URL") or "gitlab.com"
        is_own = is_named or own.rstrip("/").rpartition("://")[2] == self._host
        token = os.environ.get(_TOKEN, "").strip() if is_own else None
        self._api = Api(f"{site}/api/v4", token, _TOKEN if is_own else f"{_TOKEN} and GITLAB_HOST")
        self.identity: object = [site, project, self._api.has_token, self._api.base]
        self._is_project_checked = False

    def find(self, fix: Fix) -> Report | str:
        """Return the first issue that the fix or its merge request closes or names in a title, or why there is none."""
        api, own = self._api, _project_path(self._project)
        api.forget_refusals()
        if not self._is_project_checked:
            api.require(own, self._project)
            self._is_project_checked = True
        pages = api.pages(f"{own}/repository/commits/{fix.commits[0]}/merge_requests", list[_IssueOrMergeRequest])
        requests = [request for page in pages for request in page if request.state == "merged"]
        texts = [*fix.messages, *(f"{request.title}\n{request.description or ''}" for request in requests)]
        pending = links.closed(texts, self._host, self._project)
        for request in requests:
            pages_closed = api.pages(f"{own}/merge_requests/{request.iid}/closes_issues", list[_ClosedIssue])
            pending += [
                IssueReference(str(one.project_id), one.iid) for page in pages_closed for one in page if one.iid
            ]
        pending += links.in_titles(texts, self._host, self._project)
        for link in list(dict.fromkeys(pending))[:20]:
            if item := api.get(f"{_project_path(link.project)}/issues/{link.number}", _IssueOrMergeRequest):
                numbers = [request.iid for request in requests]
                return Report(item.web_url, item.title, item.description or "", self._is_edited(item, fix), numbers)
        by_number = (_project_path(str(request.project_id)) for request in requests)
        return api.refusal(own, *by_number) or (UNREADABLE if pending else NO_LINK)

    def _is_edited(self, item: _IssueOrMergeRequest, fix: Fix) -> bool | None:
        """Return whether the issue was written or edited after the fix, or None if that cannot be told.

        GitLab records each edit among the comments, of which nothing else is read.
        """
        if item.created_at > fix.date or item.updated_at <= fix.date:
            return item.created_at > fix.date
        pages = list(self._api.pages(f"/projects/{item.project_id}/issues/{item.iid}/notes", list[_Note]))
        later = (note.body for page in pages for note in page if note.system and note.created_at > fix.date)
        return any("changed the description" in text or "changed title" in text for text in later) if pages else None


def _project_path(project: str) -> str:
    """Return the API path of a project, given its name or id."""
    return f"/projects/{quote(project, safe='')}"
