"""The versions that a project's lock file chose."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.python.environment.files import table, toml

FILES = ("uv.lock", "pylock.toml", "poetry.lock", "pdm.lock", "Pipfile.lock", "requirements-dev.lock")


def constraints(source: ProjectTree) -> tuple[str | None, list[str]]:
    """Return the lock file's path, and its versions as constraints. A workspace's member uses the top's file.

    A lock file covers every group, so it says which versions to take but not which packages.
    """
    for place in (source, ProjectTree(source.key, source.tree)):
        for name in FILES:
            versions = defaultdict(set)
            for package, version in _entries(name, place.text(name)):
                with suppress(InvalidVersion):
                    parsed = Version(version)
                    versions[canonicalize_name(package)].add(parsed)
            if versions:
                return place.path(name), [_constraint(*pair) for pair in sorted(versions.items())]
    return None, []


def _constraint(package: str, versions: set[Version]) -> str:
    """Return a constraint that allows a package's locked versions. There may be one for each Python."""
    low, high = min(versions), max(versions)
    return f"{package}=={low}" if low == high else f"{package}>={low.public},<={high.public}"


def _entries(name: str, text: str) -> Iterator[tuple[str, str]]:
    """Yield each package and version in the lock file `name`."""
    if name == "Pipfile.lock":
        with suppress(ValueError):
            for group in ("default", "develop"):
                for package, entry in table(json.loads(text), group).items():
                    yield package, str(table(entry).get("version", "")).lstrip("=")
    elif name.startswith("requirements"):
        yield from re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE)
    else:
        for entry in map(table, toml(text).get("package") or toml(text).get("packages") or []):
            yield str(entry.get("name")), str(entry.get("version"))
