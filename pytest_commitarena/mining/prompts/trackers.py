"""Find a fix's issue on GitHub, on GitLab, or in a folder of text files, to which any other tracker can be exported."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import AwareDatetime

from pytest_commitarena.errors import InputError
from pytest_commitarena.mining.prompts.issues import Fix, FoundIssue, IssueReference, Tracker, references
from pytest_commitarena.mining.prompts.tracker_api import Api
from pytest_commitarena.tasks.repos import git
from pytest_commitarena.util import userfiles

NO_LINK = "no issue is linked"
UNREADABLE = "the linked issue is missing or private"
ORIGIN = "origin"
_ADDRESS = re.compile(
    r"(?:(?P<kind>github|gitlab)\+)?(?:(?P<scheme>https?)://(?:[^/@]*@)?(?P<site>[^/]+)/"
    r"|(?:\w+://)?(?:[^/@]*@)?(?P<host>[^/:]+)(?::\d+/|[:/]))(?P<project>[\w.-]+(?:/[\w.-]+?)+?)(?:\.git)?(?:/-)?(?:/issues)?/?",
    re.IGNORECASE,
)
_GITLAB_TOKEN = "GITLAB_TOKEN"
_EDITS = """
query($id: ID!) { node(id: $id) { ... on Issue {
  lastEditedAt
  timelineItems(itemTypes: [RENAMED_TITLE_EVENT], last: 1) { nodes { ... on RenamedTitleEvent { createdAt } } }
} } }
"""


def open_tracker(source: str, origin: str | None) -> Tracker:
    """Return the tracker for `source`: a project's URL, a folder, or "origin" for the URL `origin`.

    It makes no request, so it can refuse a wrong setting before mining begins.
    """
    is_named = source.lower() != ORIGIN
    if not is_named:
        if origin is None:
            raise InputError(
                "The repository has no origin with a URL. Set `issues` to its project's URL, or to a folder."
            )
        source = origin
    if not git.is_url(source):
        return Folder(Path(source).expanduser())
    found = _ADDRESS.fullmatch(source)
    host = (found["site"] or found["host"]).lower() if found else ""
    kind = (found["kind"] or "").lower() if found else ""
    if not kind and _is_ghe_cloud(host):
        kind = "github"
    for name, forge in (("github", GitHub), ("gitlab", GitLab)):
        if found and (kind == name or (not kind and name in host)):
            return forge(f"{(found['scheme'] or 'https').lower()}://{host}", found["project"], is_named)
    raise InputError(
        f"{git.public_url(source)} is not known to be a project on GitHub or GitLab. For a server of your own, set "
        "`issues` to github+https://host/owner/name or gitlab+https://host/group/name; for any other, to a folder."
    )


class Folder:
    """The `Tracker` for a folder with one text file for each issue.

    A file is named for its issue, as in `482.md` or `SHOP-17.txt`, or for the start of the fix's hash.
    """

    identity: object = None

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(
                f"{folder} is not a folder. Set `issues` to `origin`, a project's URL, or a folder of text files."
            )
        files = (path for path in sorted(folder.iterdir()) if path.suffix.lower() in ("", ".md", ".txt", ".rst"))
        self._files = {path.stem.strip().lstrip("#0").lower(): path for path in files if path.is_file()}

    def find(self, fix: Fix) -> FoundIssue | str:
        """Return the issue named for the fix's hash or for a reference in its messages, or why there is none."""
        hashes = [
            name
            for name in self._files
            if len(name) > 5 and any(one.lstrip("0").startswith(name) for one in fix.commits)
        ]
        closed, in_titles = references(fix.messages, "", "")
        numbers = [str(link.number) for link in closed + in_titles if not link.project]
        keys = [key.lower() for message in fix.messages for key in re.findall(r"\b[A-Za-z]\w+-\d+\b", message)]
        for name in (*hashes, *keys, *numbers):
            if name in self._files:
                title, _, body = userfiles.read_text(self._files[name]).strip().partition("\n")
                return FoundIssue(self._files[name].name, title.lstrip("# "), body)
        return UNREADABLE if numbers else NO_LINK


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

    data: dict[str, _Edits | None] | None = None


def _is_ghe_cloud(host: str) -> bool:
    """Return whether `host` is a company's subdomain of GitHub Enterprise Cloud, which has its API at `api.HOST`."""
    return host.endswith(".ghe.com")


class GitHub:
    """The `Tracker` for a project on github.com or GitHub Enterprise.

    GitHub numbers pull requests among its issues. Their text describes the fix, so it is never taken for the issue.
    """

    def __init__(self, site: str, project: str, is_named: bool) -> None:
        """Choose the API's address and the token. `is_named` says that the user gave the host, not a clone's origin.

        As for the `gh` command, GITHUB_TOKEN goes only to hosts that GitHub runs. A company's token goes to no host
        that only a clone's origin names.
        """
        self._host, self._project = site.partition("://")[2], project
        is_github_com = self._host == "github.com"
        is_hosted = is_github_com or _is_ghe_cloud(self._host)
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

    def find(self, fix: Fix) -> FoundIssue | str:
        """Return the first issue that the fix or its pull request closes or names in a title, or why there is none."""
        self._api.start_search(f"/repos/{self._project}", self._project)
        pages = self._api.pages(f"/repos/{self._project}/commits/{fix.commits[0]}/pulls", list[_IssueOrPull])
        requests = [request for page in pages for request in page if request.merged_at]
        if not requests:
            for number in _own_requests(fix.messages)[:3]:
                item = self._api.get(f"/repos/{self._project}/issues/{number}", _IssueOrPull)
                if item and item.pull_request is not None:
                    requests.append(item)
        texts = [*fix.messages, *(f"{request.title}\n{request.body or ''}" for request in requests)]
        numbers, reason = [request.number for request in requests], NO_LINK
        closed, in_titles = references(texts, self._host, self._project)
        for link in dict.fromkeys(closed + in_titles):
            if link.project != self._project or link.number not in numbers:
                item = self._api.get(f"/repos/{link.project}/issues/{link.number}", _IssueOrPull)
                if item and item.pull_request is None:
                    return FoundIssue(item.html_url, item.title, item.body or "", self._is_edited(item, fix), numbers)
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


def _own_requests(messages: Iterable[str]) -> list[int]:
    """Return the pull request numbers that GitHub put in the titles of these commit messages when it merged them."""
    titles = (message.strip().partition("\n")[0] for message in messages)
    found = (re.search(r"^Merge pull request #(\d{1,9})|\(#(\d{1,9})\)$", title) for title in titles)
    return [int(match[1] or match[2]) for match in found if match]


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
        token = os.environ.get(_GITLAB_TOKEN, "").strip() if is_own else None
        self._api = Api(f"{site}/api/v4", token, _GITLAB_TOKEN if is_own else f"{_GITLAB_TOKEN} and GITLAB_HOST")
        self.identity: object = [site, project, self._api.has_token, self._api.base]

    def find(self, fix: Fix) -> FoundIssue | str:
        """Return the first issue that the fix or its merge request closes or names in a title, or why there is none."""
        api, own = self._api, _project_path(self._project)
        api.start_search(own, self._project)
        pages = api.pages(f"{own}/repository/commits/{fix.commits[0]}/merge_requests", list[_IssueOrMergeRequest])
        requests = [request for page in pages for request in page if request.state == "merged"]
        texts = [*fix.messages, *(f"{request.title}\n{request.description or ''}" for request in requests)]
        pending, in_titles = references(texts, self._host, self._project)
        for request in requests:
            pages_closed = api.pages(f"{own}/merge_requests/{request.iid}/closes_issues", list[_ClosedIssue])
            pending += [
                IssueReference(str(one.project_id), one.iid) for page in pages_closed for one in page if one.iid
            ]
        pending += in_titles
        for link in list(dict.fromkeys(pending))[:20]:
            if item := api.get(f"{_project_path(link.project)}/issues/{link.number}", _IssueOrMergeRequest):
                numbers = [request.iid for request in requests]
                return FoundIssue(item.web_url, item.title, item.description or "", self._is_edited(item, fix), numbers)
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
    return f"/projects/{quote(project, safe='')}"
