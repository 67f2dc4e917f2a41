"""Choose a Python that fits a commit."""

from __future__ import annotations

import datetime
import re
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from poetry.core.constraints.version import Version, parse_constraint

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.environment.files import ini, table, toml
from pytest_commitarena.languages.python.environment.known import RELEASES
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import Backend

# Packages take months to ship wheels for a new Python.
_SETTLING = datetime.timedelta(days=150)


def fitting(backend: Backend, source: ProjectTree, day: datetime.date) -> list[str]:
    """Return the Python versions that the project allows, the best first: in use on `day`, and already installed."""
    allowed = [version for version in RELEASES if _allows(source, version)]
    if not allowed:
        raise BuildError("The project asks for a Python outside 3.7 and later. Choose one with `python`.")
    in_use = [version for version in allowed if datetime.date(*RELEASES[version], 1) + _SETTLING <= day]
    # The project's own list of versions shows which of them it has tried.
    classified = re.findall(
        r"Python :: (3\.\d+)", "".join(map(source.text, ("pyproject.toml", "setup.py", "setup.cfg")))
    )
    tried = [version for version in in_use if version in classified] or in_use
    wanted = [*(version for version in tried if version == interpreters.RUNNING), *tried[::-1], *in_use[::-1]]
    order = list(dict.fromkeys([*wanted, *allowed]))
    available = backend.pythons()
    if available is None:
        return order

    def cost(version: str) -> tuple[bool, bool]:
        is_here = version in available
        return version not in wanted, not is_here and version not in interpreters.installed()

    return sorted(order, key=lambda version: (*cost(version), version not in tried, version not in available))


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
