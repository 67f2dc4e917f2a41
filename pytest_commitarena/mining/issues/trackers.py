"""Open the tracker that the setting `issues` names. Any other tracker can be exported to a folder of text files."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_commitarena.errors import InputError
from pytest_commitarena.mining.issues import links
from pytest_commitarena.mining.issues.base import NO_LINK, UNREADABLE, Fix, Report, Tracker
from pytest_commitarena.mining.issues.github import GitHub, is_ghe_cloud
from pytest_commitarena.mining.issues.gitlab import GitLab
from pytest_commitarena.tasks import git
from pytest_commitarena.util import userfiles

ORIGIN = "origin"
_ADDRESS = re.compile(
    r"(?:(?P<kind>github|gitlab)\+)?(?:(?P<scheme>https?)://(?:[^/@]*@)?(?P<site>[^/]+)/"
    r"|(?:\w+://)?(?:[^/@]*@)?(?P<host>[^/:]+)(?::\d+/|[:/]))(?P<project>[\w.-]+(?:/[\w.-]+?)+?)(?:\.git)?(?:/-)?(?:/issues)?/?",
    re.IGNORECASE,
)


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
    if not kind and is_ghe_cloud(host):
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

    def find(self, fix: Fix) -> Report | str:
        """Return the issue named for the fix's hash or for a reference in its messages, or why there is none."""
        hashes = [
            name
            for name in self._files
            if len(name) > 5 and any(one.lstrip("0").startswith(name) for one in fix.commits)
        ]
        found = [*links.closed(fix.messages, "", ""), *links.in_titles(fix.messages, "", "")]
        numbers = [str(link.number) for link in found if not link.project]
        keys = [key.lower() for message in fix.messages for key in re.findall(r"\b[A-Za-z]\w+-\d+\b", message)]
        for name in (*hashes, *keys, *numbers):
            if name in self._files:
                title, _, body = userfiles.read_text(self._files[name]).strip().partition("\n")
                return Report(self._files[name].name, title.lstrip("# "), body)
        return UNREADABLE if numbers else NO_LINK
