"""Choose a Python that fits a commit, by the versions that the project allows and names."""

from __future__ import annotations

import datetime
import posixpath
import re
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from poetry.core.constraints.version import Version, parse_constraint

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree, read_text
from pytest_commitarena.environments.parsers import parse_toml
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.manifests import PROJECT_FILES, ini
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.tasks import splits
from pytest_commitarena.util import trees
from pytest_commitarena.util.untrusted import table

_RELEASES = {
    "3.7": (2018, 6),
    "3.8": (2019, 10),
    "3.9": (2020, 10),
    "3.10": (2021, 10),
    "3.11": (2022, 10),
    "3.12": (2023, 10),
    "3.13": (2024, 10),
    "3.14": (2025, 10),
    "3.15": (2026, 10),
}
"""The year and month of each Python's first release."""
# Packages take months to ship wheels for a new Python.
_SETTLING = datetime.timedelta(days=150)
_VERSION = re.compile(r"(?<![\w.])(?<!pypy-)(3\.\d{1,2})(?!\d)")
_VERSION_FILES = (".python-version", ".python-version-default", "runtime.txt")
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


def fitting(backend: Backend, source: ProjectTree, day: datetime.date) -> list[str]:
    """Return the Python versions that the project allows, the best first.

    A good one was in use on `day`, is already installed, and is named by the project's classifiers, CI or containers.
    """
    allowed = [version for version in _RELEASES if _allows(source, version)]
    if not allowed:
        raise BuildError("The project asks for a Python outside 3.7 and later. Choose one with `python`.")
    named = named_by(source)
    in_use = [v for v in allowed if _released(v) + (datetime.timedelta() if v in named else _SETTLING) <= day]
    # The project's own list of versions shows which of them it has tried.
    classified = re.findall(r"Python :: (3\.\d+)", "".join(map(source.text, PROJECT_FILES)))
    tried = [version for version in in_use if version in classified or version in named] or in_use
    # A library supports many versions, and pins one only for its developers.
    pinned = [] if classified else [version for version in _pinned(source) if version in tried]
    wanted = [*pinned, *(version for version in tried if version == interpreters.RUNNING), *tried[::-1], *in_use[::-1]]
    order = list(dict.fromkeys([*wanted, *allowed]))
    available = backend.pythons()
    if available is None:
        return order

    def cost(version: str) -> tuple[bool, bool]:
        is_here = version in available
        return version not in wanted, not is_here and version not in interpreters.installed()

    return sorted(order, key=lambda version: (*cost(version), version not in tried, version not in available))


def newer(backend: Backend, env_request: EnvironmentRequest) -> list[str]:
    """Return the allowed versions above the request's `newer_than`, the best first.

    That is the oldest which a skipped test asks for, or else the newest that the project names. One that is installed
    comes before one that is not.
    """
    source, order = env_request.fixed, list(_RELEASES)
    above = order[order.index(env_request.newer_than) + 1 :] if env_request.newer_than in order else []
    asked = [version for version in above if version in _in_skip_reasons(env_request.skip_reasons)]
    named, available = named_by(source), backend.pythons()
    if asked:
        above = above[above.index(asked[-1]) :] + asked[-2::-1]
    else:
        above = sorted(above, key=lambda version: (version in named, _released(version)), reverse=True)
    existing = [v for v in above if _released(v) <= env_request.day or v in asked or v in (available or ())]
    allowed = [version for version in existing if _allows(source, version)]
    return sorted(allowed, key=lambda version: available is not None and version not in available)


def _released(version: str) -> datetime.date:
    return datetime.date(*_RELEASES[version], 1)


def _allows(source: ProjectTree, version: str) -> bool:
    config = parse_toml(source.text("pyproject.toml"))
    in_script = re.search(r"""python_requires\s*=\s*["']([^"']+)""", source.text("setup.py"))
    declared = (
        table(config, "project").get("requires-python")
        or table(ini(source.text("setup.cfg")), "options").get("python_requires")
        or table(config, "tool", "flit", "metadata").get("requires-python")
        or (in_script and in_script[1])
    )
    with suppress(InvalidSpecifier, ValueError):
        if declared:
            return any(SpecifierSet(str(declared)).contains(f"{version}.{patch}") for patch in range(30))
        if poetry := table(config, "tool", "poetry", "dependencies").get("python"):
            return parse_constraint(str(poetry)).allows(Version.parse(f"{version}.29"))
    return True


def _pinned(source: ProjectTree) -> list[str]:
    """Return the versions in the nearest file that selects the project's Python, such as `.python-version`."""
    for folder in dict.fromkeys([source.root, *trees.parents(source.root), ""]):
        texts = [_without_comments(read_text(source.tree, posixpath.join(folder, name))) for name in _VERSION_FILES]
        for name in (".tool-versions", "mise.toml", ".mise.toml"):
            texts += re.findall(r"(?m)^python\b.*", read_text(source.tree, posixpath.join(folder, name)))
        if found := _VERSION.findall("\n".join(texts)):
            return list(dict.fromkeys(found))
    return []


def named_by(source: ProjectTree) -> set[str]:
    """Return the versions that the project pins, that its CI runs, and that its containers start from."""
    prefix = f"{source.root}/" if source.root else ""
    found = set(_pinned(source))
    for path in source.tree:
        if splits.is_ci_file(path) or _CONTAINER_FILE.fullmatch(path.removeprefix(prefix)):
            text = _without_comments(read_text(source.tree, path))
            found.update(_IMAGE.findall(text), _VERSION.findall("\n".join(_SETTING.findall(text))))
    return found


def _in_skip_reasons(text: str) -> set[str]:
    """Return the versions that the reasons of skipped tests name, as in `needs 3.13`, `py313` or `< (3, 13)`."""
    minors = re.findall(r"(?i)(?:(?<![\d.])3\.|\(3, ?|\bpy(?:thon)?_?3_?)(\d{1,2})(?!\d)", text)
    return {f"3.{minor}" for minor in minors}


def _without_comments(text: str) -> str:
    return re.sub(r"(?m)(?:^|[ \t])#.*", "", text)
