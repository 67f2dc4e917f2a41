"""Choose a Python that fits a commit."""

from __future__ import annotations

import datetime
import re
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from poetry.core.constraints.version import Version, parse_constraint

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.environment import named_versions
from pytest_commitarena.languages.python.environment.files import ini, table, toml
from pytest_commitarena.languages.python.environment.known import RELEASES
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import Backend

# Packages take months to ship wheels for a new Python.
_SETTLING = datetime.timedelta(days=150)


def fitting(backend: Backend, source: ProjectTree, day: datetime.date) -> list[str]:
    """Return the Python versions that the project allows, the best first.

    A good one was in use on `day`, is already installed, and is named by the project's classifiers, CI or containers.
    """
    allowed = [version for version in RELEASES if _allows(source, version)]
    if not allowed:
        raise BuildError("The project asks for a Python outside 3.7 and later. Choose one with `python`.")
    named = named_versions.in_use(source)
    in_use = [v for v in allowed if _released(v) + (datetime.timedelta() if v in named else _SETTLING) <= day]
    # The project's own list of versions shows which of them it has tried.
    classified = re.findall(
        r"Python :: (3\.\d+)", "".join(map(source.text, ("pyproject.toml", "setup.py", "setup.cfg")))
    )
    tried = [version for version in in_use if version in classified or version in named] or in_use
    # A library supports many versions, and pins one only for its developers.
    pinned = [] if classified else [version for version in named_versions.pinned(source) if version in tried]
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
    source, order = env_request.fixed, list(RELEASES)
    above = order[order.index(env_request.newer_than) + 1 :] if env_request.newer_than in order else []
    asked = [version for version in above if version in named_versions.in_skip_reasons(env_request.skip_reasons)]
    named, available = named_versions.in_use(source), backend.pythons()
    if asked:
        above = above[above.index(asked[-1]) :] + asked[-2::-1]
    else:
        above = sorted(above, key=lambda version: (version in named, _released(version)), reverse=True)
    existing = [v for v in above if _released(v) <= env_request.day or v in asked or v in (available or ())]
    allowed = [version for version in existing if _allows(source, version)]
    return sorted(allowed, key=lambda version: available is not None and version not in available)


def _released(version: str) -> datetime.date:
    """Return the first day of the month in which `version` was released."""
    return datetime.date(*RELEASES[version], 1)


def _allows(source: ProjectTree, version: str) -> bool:
    """Return whether the project's declared range of Python versions includes `version`."""
    config = toml(source.text("pyproject.toml"))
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
