"""Read the versions of Python that a project names in its CI, container and version files."""

from __future__ import annotations

import posixpath
import re

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.util import trees

_VERSION = re.compile(r"(?<![\w.])(?<!pypy-)(3\.\d{1,2})(?!\d)")
_VERSION_FILES = (".python-version", ".python-version-default", "runtime.txt")
_CI_FILE = re.compile(
    r"(?:\.(?:github|gitea|forgejo)/workflows/[^/]+|\.gitlab(?:-ci|/.+)|\.travis|\.circleci/config|\.woodpecker(?:/.+)?"
    r"|\.drone|\.?azure-pipelines(?:/.+)?|bitbucket-pipelines)\.ya?ml",
    re.IGNORECASE,
)
_CONTAINER_FILE = re.compile(
    r"(?:(?:\.?docker|\.devcontainer|compose|deploy)/(?:[^/]+/){0,2})?"
    r"(?:[^/]*(?:Docker|Container)file[^/]*|[^/]*compose[^/]*\.ya?ml)",
    re.IGNORECASE,
)
_IMAGE = re.compile(r"(?:\bpython:|\buv:[\w.-]*python)(3\.\d{1,2})(?!\d)")
# A key such as `python-version` or `ARG PYTHON_VERSION`, with the versions that follow it: one, or a list in any style.
_SETTING = re.compile(
    r"""\bpy(?:thon)?(?:[-_.]?versions?)?["']?[ \t]*[:=]((?:[\s\[,"'|-]*+(?:pypy|[23]\.)[\w.-]*+)+)""", re.IGNORECASE
)


def pinned(source: ProjectTree) -> list[str]:
    """Return the versions in the nearest file that selects the project's Python, such as `.python-version`."""
    for folder in dict.fromkeys([source.root, *trees.parents(source.root), ""]):
        texts = [_without_comments(read_text(source.tree, posixpath.join(folder, name))) for name in _VERSION_FILES]
        for name in (".tool-versions", "mise.toml", ".mise.toml"):
            texts += re.findall(r"(?m)^python\b.*", read_text(source.tree, posixpath.join(folder, name)))
        if found := _VERSION.findall("\n".join(texts)):
            return list(dict.fromkeys(found))
    return []


def in_use(source: ProjectTree) -> set[str]:
    """Return the versions that the project pins, that its CI runs, and that its containers start from."""
    prefix = f"{source.root}/" if source.root else ""
    found = set(pinned(source))
    for path in source.tree:
        if _CI_FILE.fullmatch(path) or _CONTAINER_FILE.fullmatch(path.removeprefix(prefix)):
            text = _without_comments(read_text(source.tree, path))
            found.update(_IMAGE.findall(text), _VERSION.findall("\n".join(_SETTING.findall(text))))
    return found


def in_skip_reasons(text: str) -> set[str]:
    """Return the versions that the reasons of skipped tests name, as in `needs 3.13`, `py313` or `< (3, 13)`."""
    minors = re.findall(r"(?i)(?:(?<![\d.])3\.|\(3, ?|\bpy(?:thon)?_?3_?)(\d{1,2})(?!\d)", text)
    return {f"3.{minor}" for minor in minors}


def _without_comments(text: str) -> str:
    """Return `text` without what follows a `#`."""
    return re.sub(r"(?m)(?:^|[ \t])#.*", "", text)
