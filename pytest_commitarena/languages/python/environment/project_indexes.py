"""Read which package indexes a project names for which packages, and tell uv.

uv, Poetry, PDM and Pipenv have their own words for three ranks: an index is asked first, or only for what no other
index has, or only for the packages that name it.
"""

from __future__ import annotations

import dataclasses
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal

from packaging.utils import canonicalize_name

from pytest_commitarena.environments import indexes
from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.languages.python.environment import declared
from pytest_commitarena.languages.python.environment.files import strings, table, toml
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import without_credentials
from pytest_commitarena.util.trees import File

_Rank = Literal["first", "supplemental", "explicit"]
_POETRY_RANKS: dict[str, _Rank] = {"supplemental": "supplemental", "secondary": "supplemental", "explicit": "explicit"}


@dataclass
class _Declared:
    """What a project's files say about indexes."""

    ranks: dict[str, _Rank] = field(default_factory=dict)
    """The rank of each index, in order. An index is written as uv takes it: `NAME=URL`, or a URL alone."""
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
        """Return the indexes of one rank, in order."""
        return [index for index in self.ranks if self.ranks[index] == rank]


def declared_in(source: ProjectTree, recipe: Recipe) -> Recipe:
    """Return `recipe` with the indexes that the project, and the other projects that it installs, declare."""
    found = _read(source, recipe)
    by_name = {index.partition("=")[0].lower(): index for index in reversed(found.ranks)}
    packages = {}
    for package, by_marker in found.choices.items():
        for marker, name in by_marker.items():
            if name.lower() in by_name:
                packages[f"{package}; {marker}" if marker else package] = by_name[name.lower()]
    return dataclasses.replace(
        recipe,
        indexes=found.ranked("first"),
        supplemental_indexes=found.ranked("supplemental"),
        package_indexes=packages,
    )


def with_ranks(source: ProjectTree, recipe: Recipe) -> Recipe:
    """Return a stored recipe with its indexes ranked. Releases up to 0.2.0 stored them all in `indexes`."""
    if not recipe.indexes or recipe.supplemental_indexes or recipe.package_indexes:
        return recipe
    ranks = _read(source, recipe).ranks
    first = [index for index in recipe.indexes if ranks.get(index, "first") == "first"]
    return recipe if first == recipe.indexes else dataclasses.replace(declared_in(source, recipe), indexes=first)


def uv_options(
    builder: Builder, recipe: Recipe, requirements: Iterable[str], file_option: str = "--requirements="
) -> list[str]:
    """Set a build up for the recipe's indexes, and return the options of a `uv pip` command that takes `requirements`.

    `file_option` is what that command needs before a file of requirements.
    """
    sandbox = builder.sandbox
    options = [f"--index={index}" for index in recipe.indexes]
    if recipe.supplemental_indexes:
        config = indexes.uv_config_ending_with(map(_as_table, recipe.supplemental_indexes))
        sandbox.put(sandbox.variables["HOME"], {indexes.UV_CONFIG: File(config.encode())})
    if manifest := uv_manifest(recipe, requirements):
        path = f"indexes-{cache.digest(manifest)}/pyproject.toml"
        sandbox.put(sandbox.root, {path: File(manifest.encode())})
        options.append(f"{file_option}{sandbox.root}/{path}")
    return options


def uv_manifest(recipe: Recipe, requirements: Iterable[str]) -> str:
    """Return a pyproject.toml that requires, each from its own index, those of `requirements` that name one.

    It is empty if there are none. uv takes a package's index only from such a file.
    """
    lines, used = [], {}
    sources: dict[str, list[str]] = {}
    for requirement in declared.parse(requirements):
        name = canonicalize_name(requirement.name)
        if requirement.url or not (by_marker := indexes_of(recipe, name)):
            continue
        lines.append(str(requirement))
        sources[name] = []
        for marker, index in by_marker.items():
            entry = _as_table(index)
            used[index] = _inline(entry | {"explicit": True})
            sources[name].append(_inline({"index": entry["name"]} | ({"marker": marker} if marker else {})))
    if not lines:
        return ""
    text = ["[project]", 'name = "package-indexes"', 'version = "0"', f"dependencies = {json.dumps(lines)}"]
    text += ["[tool.uv]", f"index = [{', '.join(used.values())}]", "[tool.uv.sources]"]
    text += [f"{name} = [{', '.join(entries)}]" for name, entries in sources.items()]
    return "\n".join(text) + "\n"


def indexes_of(recipe: Recipe, name: str) -> dict[str, str]:
    """Return the index that the package `name` must come from, under each marker. It is empty for most packages."""
    found: dict[str, str] = {}
    for key, index in recipe.package_indexes.items():
        pattern, _, marker = key.partition("; ")
        if fnmatchcase(canonicalize_name(name), pattern):
            found.setdefault(marker, index)
    return found


def _as_table(index: str) -> dict[str, Any]:
    """Return an index as uv's settings have it."""
    name, url = ("", index) if re.match(r"https?://", index) else index.split("=", 1)
    return {"name": name, "url": url} if name else {"url": url}


def _inline(values: dict[str, Any]) -> str:
    """Return texts and booleans as a TOML table on one line."""
    return "{ " + ", ".join(f"{key} = {json.dumps(value)}" for key, value in values.items()) + " }"


def _read(source: ProjectTree, recipe: Recipe) -> _Declared:
    """Read the files of the project, then of the projects that it installs, then of the uv workspace around it."""
    found = _Declared()
    folders = [source.root, *recipe.install]
    if "workspace" in table(toml(read_text(source.tree, "pyproject.toml")), "tool", "uv"):
        folders.append("")
    for folder in dict.fromkeys(folders):
        tools = table(toml(read_text(source.tree, posixpath.join(folder, "pyproject.toml"))), "tool")
        _read_uv(table(tools, "uv"), found)
        _read_poetry(table(tools, "poetry"), found)
        _read_pdm(table(tools, "pdm"), found)
    _read_pipfile(toml(source.text("Pipfile")), found)
    return found


def _read_uv(config: dict[str, Any], found: _Declared) -> None:
    """uv asks its `default` index last. Of sources that depend on an extra or a group, the first one's count."""
    for entry in sorted(_tables(config.get("index")), key=lambda entry: bool(entry.get("default"))):
        found.add_index(entry, "explicit" if entry.get("explicit") else "first")
    for package, value in table(config, "sources").items():
        by_condition: dict[str, dict[str, str]] = defaultdict(dict)
        for entry in _tables(value):
            if "index" in entry:
                condition = str(entry.get("extra") or entry.get("group") or "")
                by_condition[condition][str(entry.get("marker", ""))] = str(entry["index"])
        found.add_choice(package, by_condition.get("") or next(iter(by_condition.values()), {}))


def _read_poetry(config: dict[str, Any], found: _Declared) -> None:
    """Poetry asks its `default` source first. Before 1.5, `default` and `secondary` were keys and not priorities."""
    entries = list(_tables(config.get("source")))
    for entry in sorted(entries, key=lambda entry: not (entry.get("default") or entry.get("priority") == "default")):
        priority = "secondary" if entry.get("secondary") else str(entry.get("priority")).lower()
        found.add_index(entry, _POETRY_RANKS.get(priority, "first"))
    groups = [table(config, "dependencies"), table(config, "dev-dependencies")]
    groups += [table(group, "dependencies") for group in table(config, "group").values()]
    for group in groups:
        for package, value in group.items():
            named = [entry for entry in _tables(value) if "source" in entry]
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
    entries = list(_tables(config.get("source")))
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
    for position, entry in enumerate(_tables(config.get("source"))):
        found.add_index(entry, others if position else "first")
    for group in ("packages", "dev-packages"):
        for package, value in table(config, group).items():
            if "index" in table(value):
                found.add_choice(package, {"": str(value["index"])})


def _tables(value: Any) -> Iterator[dict[str, Any]]:
    """Yield the tables in a TOML list, or `value` itself if it is one."""
    for entry in value if isinstance(value, list) else [value]:
        if isinstance(entry, dict):
            yield entry
