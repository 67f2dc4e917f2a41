"""The inputs and the result of building an environment, in any language."""

from __future__ import annotations

import calendar
import datetime
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from pytest_commitarena.sandbox.base import Platform
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import trees, userfiles
from pytest_commitarena.util.trees import LINK, Changes, Tree

T = TypeVar("T")


@dataclass(frozen=True)
class ProjectTree:
    """A repository's files, with the project's root among them and their place in a sandbox."""

    key: str
    """Equal keys mean equal trees."""
    tree: Tree = field(repr=False)
    root: str = ""
    """The project's folder in the repository. It is empty unless the repository holds several projects."""
    folder: str = "repo"
    """Where the repository goes, from the sandbox's root."""
    conventions: Conventions = field(default_factory=Conventions, repr=False, compare=False)
    """What files and code look like, in every language that the run knows."""
    _computed: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def path(self, name: str) -> str:
        """Return the repository's path for a path from the project's root."""
        return posixpath.normpath(posixpath.join(self.root, name))

    def text(self, name: str) -> str:
        """Return the text of a file, given its path from the project's root. It is empty if there is none."""
        return read_text(self.tree, self.path(name))

    def paths(self) -> list[str]:
        """Return the paths of the project's files, from its root."""
        prefix = f"{self.root}/" if self.root else ""
        return [path.removeprefix(prefix) for path in self.tree if path.startswith(prefix)]

    def with_manifests(self, tests: Changes, is_manifest: Callable[[str], object]) -> ProjectTree:
        """Return this tree with the manifests among `tests` applied, so that a build gets the fix's dependencies.

        `key` stays that of this tree, so the key of such a build must include the manifests.
        """
        manifests = {path: file for path, file in tests.items() if is_manifest(path)}
        return replace(self, tree=trees.apply(self.tree, manifests))

    def cached(self, compute: Callable[[ProjectTree], T]) -> T:
        """Return `compute(self)`, computed only once for this tree."""
        if compute not in self._computed:
            self._computed[compute] = compute(self)
        return cast(T, self._computed[compute])


@dataclass(frozen=True)
class EnvironmentRequest:
    """A request for environments in which a commit's tests can run."""

    parent: ProjectTree
    fixed: ProjectTree
    changed: Sequence[str]
    day: datetime.date
    recipe: Recipe
    """The user's settings, with the repository's last tag."""
    missing: frozenset[str] = frozenset()
    """Modules that an earlier try could not import."""
    newer_than: str = ""
    """If set, only a runtime above this version is wanted. A runner may ignore it, as mining drops the others."""
    skip_reasons: str = ""
    """Why tests were skipped on that version. It may name the version that they need."""


@dataclass(frozen=True)
class BuiltEnvironment:
    """A built environment. Its texts name folders as /sandbox and /env, wherever they really are."""

    platform: Platform
    key: str | None
    generated: Tree = field(default_factory=dict)
    """Files that the build made inside the repository."""
    support: Tree = field(default_factory=dict)
    """Files for /sandbox/project."""
    variables: dict[str, str] = field(default_factory=dict)
    environment: Environment | None = None
    """What was chosen, if the task left that open."""
    startup: str = ""
    """A command that readies each new workspace, run in the repository."""
    path: Sequence[str] = ()
    """More folders for the path."""
    rewritten: Sequence[str] = ()
    """Paths at which a generated file replaces even the tests' version, such as a lock file that was out of date."""
    prepared: Sequence[str] = ()
    """The generated files that the recipe's `prepare` made. Unlike the others, they are made with the fix's tests."""

    def starting_tree(self, parent: Tree, tests: Changes) -> Tree:
        """Return the files that an attempt starts from: the parent, what the build made, and the fix's tests."""
        rewritten = {path: self.generated[path] for path in self.rewritten if path in self.generated}
        return trees.apply({**parent, **self.generated}, {**tests, **rewritten})


def month_end(day: datetime.date) -> datetime.date:
    return day.replace(day=calendar.monthrange(day.year, day.month)[1])


def read_text(tree: Tree, path: str) -> str:
    """Return a file's text, or "" if there is no such file. One link is followed, inside the tree."""
    file = tree.get(path)
    if file and file.mode == LINK:
        target = posixpath.join(posixpath.dirname(path), file.data.decode(errors="replace"))
        file = tree.get(posixpath.normpath(target))
    if not file:
        return ""
    # `pip freeze > requirements.txt` writes UTF-16 in PowerShell.
    return userfiles.decode(file.data, errors="replace").replace("\r\n", "\n")
