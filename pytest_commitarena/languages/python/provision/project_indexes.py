"""Read which package indexes a project names for which packages, and tell uv.

uv, Poetry, PDM and Pipenv have their own words for three ranks: an index is asked first, or only for what no other
index has, or only for the packages that name it. The task stores them, and they keep their rank in every build.
"""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

import tomli_w
from packaging.utils import canonicalize_name

from pytest_commitarena.environments import indexes
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.parsers import parse_toml, tables
from pytest_commitarena.languages.python.manifests import pyproject, strings
from pytest_commitarena.languages.python.provision import declared
from pytest_commitarena.languages.python.provision.declared import name_in
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import without_credentials
from pytest_commitarena.util.trees import File
from pytest_commitarena.util.untrusted import table

_Rank = Literal["first", "supplemental", "explicit"]
_POETRY_RANKS: dict[str, _Rank] = {"supplemental": "supplemental", "secondary": "supplemental", "explicit": "explicit"}


@dataclass(frozen=True)
class Indexes:
    """A project's own package indexes, as its recipe carries them.

    An index is written as uv takes it: `NAME=URL`, or a URL alone. None has credentials.
    """

    first: list[str] = field(default_factory=list)
    """Those that are asked first, for any package."""
    supplemental: list[str] = field(default_factory=list)
    """Those that are asked only for a package that no other index has."""
    by_package: dict[str, str] = field(default_factory=dict)
    """The only index of each package that names one. A key is the package's name, perhaps with a marker."""

    @classmethod
    def of(cls, recipe: Recipe) -> Indexes:
        data = recipe.runner_data
        return cls(data.get("indexes", []), data.get("supplemental_indexes", []), data.get("package_indexes", {}))

    def put_into(self, recipe: Recipe) -> Recipe:
        """Return `recipe` with these indexes in place of its own."""
        own = {"indexes": self.first, "supplemental_indexes": self.supplemental, "package_indexes": self.by_package}
        data = recipe.runner_data | own
        return dataclasses.replace(recipe, runner_data={key: value for key, value in data.items() if value})

    def for_package(self, name: str) -> dict[str, str]:
        """Return the index that a package must come from, under each marker. It is empty for most packages."""
        found: dict[str, str] = {}
        for key, index in self.by_package.items():
            pattern, _, marker = key.partition("; ")
            if fnmatchcase(canonicalize_name(name), pattern):
                found.setdefault(marker, index)
        return found

    def uv_options(
        self, builder: Builder, requirements: Iterable[str], file_option: str = "--requirements="
    ) -> list[str]:
        """Set a build up for these indexes, and return the options of a `uv pip` command that takes `requirements`.

        `file_option` is what that command needs before a file of requirements.
        """
        sandbox = builder.sandbox
        options = [f"--index={index}" for index in self.first]
        if self.supplemental:
            config = indexes.uv_config_ending_with(map(_as_table, self.supplemental))
            sandbox.put(sandbox.variables["HOME"], {indexes.UV_CONFIG: File(config.encode())})
        if manifest := self.uv_manifest(requirements):
            path = f"indexes-{cache.digest(manifest)}/pyproject.toml"
            sandbox.put(sandbox.root, {path: File(manifest.encode())})
            options.append(f"{file_option}{sandbox.root}/{path}")
        return options

    def uv_manifest(self, requirements: Iterable[str]) -> str:
        """Return a pyproject.toml that requires, each from its own index, those of `requirements` that name one.

        It is empty if there are none. uv takes a package's index only from such a file.
        """
        lines = []
        used: dict[str, dict[str, Any]] = {}
        sources: dict[str, list[dict[str, str]]] = {}
        for requirement in declared.parse(requirements):
            name = name_in(requirement)
            if requirement.url or not (by_marker := self.for_package(name)):
                continue
            lines.append(str(requirement))
            sources[name] = []
            for marker, index in by_marker.items():
                used[index] = _as_table(index) | {"explicit": True}
                source = {"index": used[index]["name"]}
                if marker:
                    source["marker"] = marker
                sources[name].append(source)
        if not lines:
            return ""
        project = {"name": "package-indexes", "version": "0", "dependencies": lines}
        return tomli_w.dumps({"project": project, "tool": {"uv": {"index": list(used.values()), "sources": sources}}})


@dataclass
class _Declared:
    """What a project's files say about indexes."""

    ranks: dict[str, _Rank] = field(default_factory=dict)
    """The rank of each index, in order."""
    choices: dict[str, dict[str, str]] = field(default_factory=dict)
    """For a package's name or pattern, the name of its index under each marker. The marker may be empty."""

    def add_index(self, entry: dict[str, Any], rank: _Rank) -> None:
        """Add an index, unless it is PyPI. With its name, it finds its credentials in UV_INDEX_<NAME>_PASSWORD."""
        if declared.is_private_index(url := str(entry.get("url"))):
            self.ranks.setdefault(without_credentials(f"{entry['name']}={url}" if entry.get("name") else url), rank)

    def add_choice(self, package: str, by_marker: dict[str, str]) -> None:
        """Note which indexes a package names, unless an earlier declaration did."""
        if by_marker:
            self.choices.setdefault(canonicalize_name(package), by_marker)

    def ranked(self, rank: _Rank) -> list[str]:
        return [index for index in self.ranks if self.ranks[index] == rank]


def declared_in(source: ProjectTree, recipe: Recipe, also_first: Iterable[str] = ()) -> Recipe:
    """Return `recipe` with the indexes that the project, and the other projects that it installs, declare.

    `also_first` are those of its requirements files.
    """
    found = _read(source, recipe)
    by_name = {index.partition("=")[0].lower(): index for index in reversed(found.ranks)}
    packages = {}
    for package, by_marker in found.choices.items():
        for marker, name in by_marker.items():
            if name.lower() in by_name:
                packages[f"{package}; {marker}" if marker else package] = by_name[name.lower()]
    first = list(dict.fromkeys([*found.ranked("first"), *also_first]))
    return Indexes(first, found.ranked("supplemental"), packages).put_into(recipe)


def with_ranks(source: ProjectTree, recipe: Recipe) -> Recipe:
    """Return a stored recipe with its indexes ranked. Releases up to 0.2.0 stored them all as asked first."""
    stored = Indexes.of(recipe)
    if not stored.first or stored.supplemental or stored.by_package:
        return recipe
    ranks = _read(source, recipe).ranks
    first = [index for index in stored.first if ranks.get(index, "first") == "first"]
    if first == stored.first:
        return recipe
    return dataclasses.replace(Indexes.of(declared_in(source, recipe)), first=first).put_into(recipe)


def _as_table(index: str) -> dict[str, Any]:
    """Return an index as uv's settings have it."""
    name, url = ("", index) if re.match(r"https?://", index) else index.split("=", 1)
    return {"name": name, "url": url} if name else {"url": url}


def _read(source: ProjectTree, recipe: Recipe) -> _Declared:
    """Read the files of the project, then of the projects that it installs, then of the uv workspace around it."""
    found = _Declared()
    folders = [source.root, *recipe.install]
    if "workspace" in table(pyproject(source.tree, ""), "tool", "uv"):
        folders.append("")
    for folder in dict.fromkeys(folders):
        tools = table(pyproject(source.tree, folder), "tool")
        _read_uv(table(tools, "uv"), found)
        _read_poetry(table(tools, "poetry"), found)
        _read_pdm(table(tools, "pdm"), found)
    _read_pipfile(parse_toml(source.text("Pipfile")), found)
    return found


def _read_uv(config: dict[str, Any], found: _Declared) -> None:
    """uv asks its `default` index last. Of sources that depend on an extra or a group, the first one's count."""
    for entry in sorted(tables(config.get("index")), key=lambda entry: bool(entry.get("default"))):
        found.add_index(entry, "explicit" if entry.get("explicit") else "first")
    for package, value in table(config, "sources").items():
        by_condition: dict[str, dict[str, str]] = defaultdict(dict)
        for entry in tables(value):
            if "index" in entry:
                condition = str(entry.get("extra") or entry.get("group") or "")
                by_condition[condition][str(entry.get("marker", ""))] = str(entry["index"])
        found.add_choice(package, by_condition.get("") or next(iter(by_condition.values()), {}))


def _read_poetry(config: dict[str, Any], found: _Declared) -> None:
    """Poetry asks its `default` source first. Before 1.5, `default` and `secondary` were keys and not priorities."""
    entries = tables(config.get("source"))
    for entry in sorted(entries, key=lambda entry: not (entry.get("default") or entry.get("priority") == "default")):
        priority = "secondary" if entry.get("secondary") else str(entry.get("priority")).lower()
        found.add_index(entry, _POETRY_RANKS.get(priority, "first"))
    groups = [table(config, "dependencies"), table(config, "dev-dependencies")]
    groups += [table(group, "dependencies") for group in table(config, "group").values()]
    for group in groups:
        for package, value in group.items():
            named = [entry for entry in tables(value) if "source" in entry]
            found.add_choice(package, {_poetry_marker(package, entry): str(entry["source"]) for entry in named})


def _poetry_marker(package: str, entry: dict[str, Any]) -> str:
    """Return the condition of one of Poetry's dependency entries as a standard marker, which may be empty."""
    from poetry.core.factory import Factory  # Importing it is slow, and few projects get here.

    with suppress(ValueError, KeyError, TypeError):
        return str(Factory.create_dependency(package, {"version": "*"} | entry).marker.without_extras())
    return ""


def _read_pdm(config: dict[str, Any], found: _Declared) -> None:
    """PDM's sources are equal, unless `respect-source-order` puts them after the one called `pypi`.

    uv cannot keep single packages from an index, so one with `exclude_packages` is asked last.
    """
    entries = tables(config.get("source"))
    names = [entry.get("name") for entry in entries]
    is_ordered = table(config, "resolution").get("respect-source-order")
    for position, entry in enumerate(entries):
        excluded = strings(entry.get("exclude_packages"))
        if "*" in excluded:
            found.add_index(entry, "explicit")
        elif excluded or (is_ordered and "pypi" not in names[position:]):
            found.add_index(entry, "supplemental")
        else:
            found.add_index(entry, "first")
        for pattern in strings(entry.get("include_packages")):
            found.add_choice(pattern, {"": str(entry.get("name"))})


def _read_pipfile(config: dict[str, Any], found: _Declared) -> None:
    """Pipenv asks only its first source for a package that names none, unless `install_search_all_sources` is set."""
    others: _Rank = "supplemental" if table(config, "pipenv").get("install_search_all_sources") else "explicit"
    for position, entry in enumerate(tables(config.get("source"))):
        found.add_index(entry, others if position else "first")
    for group in ("packages", "dev-packages"):
        for package, value in table(config, group).items():
            if "index" in table(value):
                found.add_choice(package, {"": str(value["index"])})
