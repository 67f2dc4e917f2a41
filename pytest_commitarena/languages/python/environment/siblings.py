"""Find what a project of a monorepo takes from the rest of the repository without declaring it as a dependency."""

from __future__ import annotations

import dataclasses
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from packaging.requirements import Requirement

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.languages.python.environment import declared, files
from pytest_commitarena.languages.python.environment.declared import Group
from pytest_commitarena.util import trees

_MAX_SIBLINGS = 100
_PATH_LINE = re.compile(
    r"^[ \t]*(?:deps[ \t]*=[ \t]*)?(?:-e[ \t]*|--editable[ \t=]+|(?=[.{]|file:|[\w-]+/))(?:file:)?"
    r"(?:\{(?:toxinidir|tox_root)\}/)?([\w./-]+)(\[[\w, -]*\])?[ \t]*(?:#.*)?$",
    re.MULTILINE,
)
_IMPORT = re.compile(r"^[ \t]*(?:import[ \t]+([\w.]+)|from[ \t]+(\w[\w.]*)[ \t]+import[ \t(]+(\w*))", re.MULTILINE)
_DOTTED = re.compile(r"(?<![\w.])\w+(?:\.\w+)+")
_TEST_FILE = re.compile(r"(?:^|/)(?:tests?/.*|conftest|test[^/]*|[^/]*_test)\.py$")


def with_links(source: ProjectTree, local: Mapping[str, str], groups: list[Group]) -> list[Group]:
    """Return `groups` with the projects that their files name by path. `local` has each project's folder by name."""
    others = _others(source, local)
    return [dataclasses.replace(one, requirements=one.requirements + _linked(source, one, others)) for one in groups]


def mentioned(source: ProjectTree, local: Mapping[str, str], missing: Collection[str]) -> list[Group]:
    """Return what the repository's top declares, and if modules are `missing`, what its other projects do.

    Such a package is used only if the tests need it.
    """
    folders = [""] if source.root else []
    if missing:
        folders += sorted(_others(source, local).values())[:_MAX_SIBLINGS]
    return [
        Group("mentioned", posixpath.join(folder or "(top)", group.source), group.requirements)
        for folder in dict.fromkeys(folders)
        for group in declared.groups(ProjectTree(source.key, source.tree, folder))
    ]


def imported(source: ProjectTree, local: Mapping[str, str], missing: Collection[str]) -> list[Requirement]:
    """Return the other projects that alone hold a module which the tests import, or could not import."""
    others = _others(source, local)
    names = _imported_names(source, others, missing) if others else []
    return declared.parse(f"{name} @ {declared.LOCAL}" for name in names)


def _others(source: ProjectTree, local: Mapping[str, str]) -> dict[str, str]:
    """Return the folders of the projects that have a name and are not the tests' own."""
    return {name: folder for name, folder in local.items() if folder != source.root and "/" not in name}


def _linked(source: ProjectTree, group: Group, others: Mapping[str, str]) -> list[Requirement]:
    """Return the projects that the file of `group` names by path, as in `-e ../core[fast]`."""
    if not (group.source.endswith((".txt", ".in")) or (group.source, group.name) == ("tox.ini", "test")):
        return []
    text = source.text(group.source)
    if group.source == "tox.ini":
        text = str(files.table(files.ini(text), "testenv").get("deps", ""))
    names = {folder or ".": name for name, folder in others.items()}
    lines = []
    for path, extras in _PATH_LINE.findall(text):
        # pip reads the path from wherever it is run.
        starts = [source.root, posixpath.dirname(source.path(group.source)), ""]
        folders = [posixpath.normpath(posixpath.join(start, path)) for start in starts]
        folder = next((one for one in folders if one == (source.root or ".") or one in names), "")
        if folder in names:
            lines.append(f"{names[folder]}{extras} @ {declared.LOCAL}")
    return declared.parse(lines)


def _imported_names(source: ProjectTree, others: Mapping[str, str], missing: Collection[str]) -> list[str]:
    """Return the names of the projects for `imported`. In a shared namespace, the longest known name decides."""
    names = {folder: name for name, folder in others.items()}
    holders: dict[str, set[str]] = defaultdict(set)
    wanted = set(missing)
    for path in source.tree:
        if not path.endswith(".py"):
            continue
        owner = next((folder for folder in trees.parents(path) if folder in names or folder == source.root), "")
        inside = path.removeprefix(f"{owner}/")
        is_own, is_test = owner == source.root, bool(_TEST_FILE.search(inside))
        if is_own and is_test:
            wanted |= {one or f"{package}.{name}" for one, package, name in _IMPORT.findall(source.text(inside))}
        # `missing` has only top-level names. The suite also collects the tests of projects inside its own folder.
        if missing and (is_own or (is_test and owner.startswith(f"{source.root}/".lstrip("/")))):
            named = _DOTTED.findall(read_text(source.tree, path).replace(" import ", "."))
            wanted |= {one for one in named if one.partition(".")[0] in missing}
        # A loose script, such as setup.py, and a folder of samples are no part of what a project installs.
        if owner == source.root or (owner in names and "/" in inside and not files.SAMPLES.match(inside)):
            for module in _with_packages(inside.removeprefix("src/").removesuffix(".py").replace("/", ".")):
                holders[module].add(owner)
    found = set()
    for module in wanted:
        owners = next((holders[one] for one in _with_packages(module) if one in holders), set())
        if len(owners) == 1 and module.partition(".")[0] not in sys.stdlib_module_names:
            found |= {names[owner] for owner in owners if owner != source.root}
    return sorted(found)


def _with_packages(module: str) -> Iterator[str]:
    """Yield a dotted name, and then each package that holds it."""
    while module:
        yield module
        module = module.rpartition(".")[0]
