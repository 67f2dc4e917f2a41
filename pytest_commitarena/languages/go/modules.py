"""Read `go.mod` and `go.work`: which modules belong together, and which edits leave the tests' imports alone."""

from __future__ import annotations

import posixpath
import re
import shlex

from packaging.version import Version

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Tree

Modules = dict[str, str]
"""Modules' folders, from the project's root, each with its GOWORK: "off" if the `go.work` above it leaves it out."""

_WORD = re.compile(r'//.*|"(?:\\.|[^"\\])*"|`[^`]*`|[()]|(?:(?!//)[^\s()])+')


def go(folder: str, gowork: str, verb: str, *arguments: str) -> str:
    """Return the shell command that runs `go verb` in a module."""
    command = shlex.join(["go", verb, *([] if folder == "." else ["-C", folder]), *arguments])
    return f"GOWORK={gowork} {command}" if gowork else command


def directives(text: str) -> set[tuple[str, ...]]:
    """Return the words of each line of a module file. A line inside a block starts with the block's keyword."""
    found: set[tuple[str, ...]] = set()
    block: list[str] = []
    for line in text.split("\n"):
        words = [word.strip('"`') for word in _WORD.findall(line) if not word.startswith("//")]
        if words[-1:] == ["("] or words == [")"]:
            block = words[:-1]
        elif words:
            found.add((*block, *words))
    return found


def go_version(text: str) -> Version:
    """Return the version in the `go` line of a module file. Go takes a file without one for 1.16."""
    for keyword, *values in directives(text):
        if keyword == "go" and (found := re.match(r"\d+\.\d+(?:\.\d+)?", "".join(values), re.ASCII)):
            return Version(found[0])
    return Version("1.16")


def only_adds(name: str, old: str, new: str) -> bool:
    """Return whether an edit of `go.mod` or `go.sum` only adds requirements or checksums, or asks for a newer Go."""
    if name == "go.sum":
        return set(old.split("\n")) <= {"", *new.split("\n")}
    before, after = directives(old), directives(new)
    added, removed = ({line[0] for line in lines} - {"go", "toolchain"} for lines in (after - before, before - after))
    return added <= {"require"} and not removed and go_version(new) >= go_version(old)


def related(source: ProjectTree) -> Modules:
    """Return the project's module, and all that are joined to it by a `go.work` or by `replace`, in any direction."""
    folders = set()
    for path in source.tree:
        if posixpath.basename(path) == "go.mod" and {"testdata", "vendor"}.isdisjoint(path.split("/")):
            folders.add(posixpath.dirname(path) or ".")
    workspaces = {folder: _workspace_of(source.tree, folder) for folder in folders}
    groups = []
    for folder, members in workspaces.items():
        groups.append(
            {folder} | _named_folders(source.tree, folder, "go.mod") | (members if folder in members else set())
        )
    root = source.root or "."
    found = {root}
    while joined := {folder for group in groups if group & found for folder in group & folders} - found:
        found |= joined
    modules = {".": ""}
    for folder in sorted(found - {root}):
        is_left_out = workspaces[folder] and folder not in workspaces[folder]
        modules[posixpath.relpath(f"/{folder}", f"/{root}")] = "off" if is_left_out else ""
    return modules


def _workspace_of(tree: Tree, folder: str) -> set[str]:
    """Return the folders that the nearest `go.work` names, if there is one."""
    for above in (folder, *trees.parents(folder), ""):
        if posixpath.join(above, "go.work") in tree:
            return _named_folders(tree, above, "go.work")
    return set()


def _named_folders(tree: Tree, folder: str, name: str) -> set[str]:
    found = set()
    for keyword, *values in directives(read_text(tree, posixpath.normpath(posixpath.join(folder, name)))):
        if values and (keyword == "use" or (keyword == "replace" and values[-1].startswith("."))):
            found.add(posixpath.normpath(posixpath.join(folder, values[-1])))
    return found
