"""GitHub's and GitLab's APIs on loopback, as far as issues are read through them.

`server.pages` maps a path to its JSON. A list is served one entry a page. `server.private` paths need the token.
"""

import json
from urllib.parse import parse_qs

from tests.support.server import Handler, Server

TOKEN = "forge-token-0123456789"
BEFORE, AFTER = "2025-04-01T00:00:00Z", "2025-09-01T00:00:00Z"


class Forge(Server):
    """A fake GitHub and GitLab server, with the issues and the failures that a test gives it."""

    def __init__(self):
        super().__init__(ForgeHandler)
        self.site = f"http://127.0.0.1:{self.server_port}"
        self.private, self.limits, self.edits, self.moved = set(), {}, {}, {}

    def limit(self, path, status, headers, times=1):
        """Answer the next `times` requests for `path` with a rate limit."""
        self.limits[path] = [(status, {"message": "API rate limit exceeded"}, headers)] * times

    def refuse(self, path, status, body, headers=None):
        """Give this answer to the next request for `path`."""
        self.limits[path] = [(status, body, headers or {})]

    def on_github(self, number, title, body, project="acme/gauge", **more):
        """Add an issue or a pull request to the GitHub API, and return its JSON."""
        item = {"number": number, "title": title, "body": body, "node_id": f"I_{number}", "comments": 1}
        item |= {"html_url": f"{self.site}/{project}/issues/{number}", "created_at": BEFORE, "updated_at": AFTER}
        self.pages[f"/api/v3/repos/{project}/issues/{number}"] = item | more
        self.pages[f"/api/v3/repos/{project}"] = {"full_name": project}
        return item | more

    def on_gitlab(self, number, title, body, **more):
        """Add an issue or a merge request to the GitLab API, and return its JSON."""
        item = {"iid": number, "project_id": 5, "title": title, "description": body, "state": "closed"}
        item |= {"web_url": f"{self.site}/acme/team/gauge/-/issues/{number}", "created_at": BEFORE, "updated_at": AFTER}
        for project in ("5", "acme%2Fteam%2Fgauge"):
            self.pages[f"/api/v4/projects/{project}/issues/{number}"] = item | more
            self.pages[f"/api/v4/projects/{project}"] = {"id": 5}
        return item | more


class ForgeHandler(Handler):
    """Answers REST requests (GET) and GitHub's GraphQL query (POST) for a `Forge`."""

    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        server.requests.append({"path": path, "token": self.headers["Authorization"]})
        if self.headers["Authorization"] not in (None, f"Bearer {TOKEN}"):
            return self.send(401, {"message": "Bad credentials"})
        if server.limits.get(path):
            return self.send(*server.limits[path].pop())
        if path in server.moved:
            return self.send(301, {}, {"Location": server.site + server.moved[path]})
        if path not in server.pages or (path in server.private and not self.headers["Authorization"]):
            return self.send(
                401 if path in server.private and path.endswith("/notes") else 404, {"message": "Not Found"}
            )
        page, number = server.pages[path], int(parse_qs(query).get("page", [1])[0])
        if not isinstance(page, list):
            return self.send(200, page)
        more = {"Link": f'<{server.site}{path}?page={number + 1}>; rel="next"'} if number < len(page) else {}
        return self.send(200, page[number - 1 : number], more)

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/api/graphql" or self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.send(401, {"message": "This endpoint requires you to be authenticated."})
        if self.server.limits.get(self.path):
            return self.send(*self.server.limits[self.path].pop())
        edited, renamed = self.server.edits.get(asked["variables"]["id"], (None, None))
        renames = [{"createdAt": renamed}] if renamed else []
        node = {"lastEditedAt": edited, "timelineItems": {"nodes": renames}}
        return self.send(200, {"data": {"node": node}})
