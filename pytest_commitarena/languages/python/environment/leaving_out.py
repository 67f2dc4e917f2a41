"""Decide which dependencies an environment can do without, if they cannot be had."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree, read_text
from pytest_commitarena.languages.python.environment import declared, needs
from pytest_commitarena.languages.python.environment.known import PREBUILT
from pytest_commitarena.tasks.recipe import Recipe


class Dependencies:
    """Says how much one commit needs each of its dependencies."""

    def __init__(self, env_request: EnvironmentRequest, removed_by_fix: Collection[str]) -> None:
        self._env_request, self._removed_by_fix = env_request, removed_by_fix

    def may_leave_out(self, name: str) -> bool:
        """Return whether the tests may be tried without the package `name`.

        They may not if the fix could make them pass merely by no longer importing it, or if the user asked for it.
        Nor may they outside mining, as for a task folder, where no run with the fix shows that the package can go.
        """
        request = self._env_request
        if not request.changed:
            return False
        given = {canonicalize_name(one.name) for one in declared.parse(request.recipe.given_requirements)}
        if name in {"pytest", *given}:
            return False
        changed = [read_text(request.parent.tree, path) for path in needs.source_modules(request.changed)]
        is_imported = name in needs.possible_packages(needs.imports("\n".join(changed)))
        return name in PREBUILT or not (is_imported or name in self._removed_by_fix)

    def is_unused(self, name: str) -> bool:
        """Return whether nothing is lost without the package `name`: no file imports it, or another replaces it."""
        is_used = "pytest" in name or self.is_missed(name) or name in self._env_request.fixed.cached(_imported)
        return self.may_leave_out(name) and (name in PREBUILT or not is_used)

    def is_missed(self, name: str) -> bool:
        """Return whether the package `name` provides a module that the tests could not import."""
        return name in needs.possible_packages(self._env_request.missing)


def without(recipe: Recipe, name: str) -> Recipe:
    """Return `recipe` with no requirement of the package `name`. A prebuilt one takes its place, if there is one."""
    kept = [line for line in recipe.requirements if name_in(line) != name]
    if name in PREBUILT:
        bounds = [str(Requirement(line).specifier) for line in recipe.requirements if name_in(line) == name]
        kept += [PREBUILT[name] + bound for bound in bounds or [""]]
    return dataclasses.replace(recipe, requirements=sorted(set(kept)))


def name_in(line: str) -> str:
    """Return the normalized name of the package in a requirement or a pin."""
    return canonicalize_name(Requirement(line).name)


def _imported(source: ProjectTree) -> set[str]:
    """Return the names of all packages that might provide what the repository's modules import."""
    modules = (needs.imports(read_text(source.tree, path)) for path in source.tree if path.endswith(".py"))
    return needs.possible_packages(set[str]().union(*modules))
