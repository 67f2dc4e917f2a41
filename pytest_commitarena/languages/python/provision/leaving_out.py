"""Tell from uv's log which dependency cannot be had, and decide whether the tests can do without it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_commitarena.environments import failures
from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree, read_text
from pytest_commitarena.environments.failures import TransientError
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.provision import declared, needs
from pytest_commitarena.languages.python.provision.declared import name_in
from pytest_commitarena.tasks.recipe import Recipe

_PREBUILT = {"psycopg2": "psycopg2-binary"}
"""For a package that must be compiled, its makers' package with the same modules that need not be."""
_BUILD_PACKAGES = {
    "lxml": "libxml2-dev,libxslt1-dev",
    "mysqlclient": "default-libmysqlclient-dev,pkg-config",
    "psycopg-c": "libpq-dev",
    "psycopg2": "libpq-dev",
    "pycairo": "libcairo2-dev,pkg-config",
    "pycurl": "libcurl4-openssl-dev,libssl-dev",
    "pygraphviz": "libgraphviz-dev",
    "python-ldap": "libldap2-dev,libsasl2-dev",
}
"""The Debian packages that a package needs in order to be compiled."""

_NAME = r"([A-Za-z0-9][\w.-]*)"
_NOT_BUILT = rf"Failed to (?:download and )?build `{_NAME}(==[^`]+| @ [^`]+)?`"
_NOT_FOUND = rf"{_NAME} was not found in the package registry"
_NOT_FETCHED = rf"Failed to download(?: and build)? `{_NAME} @ "
_NOT_RESOLVED = (
    rf"there (?:is no version|are no versions) of {_NAME}",
    rf"\b{_NAME}[^\w\s]\S* (?:has no (?:usable )?wheels|was yanked|depends on Python)",
    rf"only {_NAME}\S* is available",
    rf"(?s).*you require {_NAME}",
)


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
        given = map(name_in, declared.parse(request.recipe.given_requirements))
        if name in {"pytest", *given}:
            return False
        changed = [read_text(request.parent.tree, path) for path in needs.source_modules(request.changed)]
        is_imported = name in needs.possible_packages(needs.imports("\n".join(changed)))
        return name in _PREBUILT or not (is_imported or name in self._removed_by_fix)

    def is_unused(self, name: str) -> bool:
        """Return whether nothing is lost without the package `name`: no file imports it, or another replaces it."""
        is_used = "pytest" in name or self.is_missed(name) or name in self._env_request.fixed.cached(_imported)
        return self.may_leave_out(name) and (name in _PREBUILT or not is_used)

    def is_missed(self, name: str) -> bool:
        """Return whether the package `name` provides a module that the tests could not import."""
        return name in needs.possible_packages(self._env_request.missing)


def without(recipe: Recipe, name: str) -> Recipe:
    """Return `recipe` with no requirement of the package `name`. A prebuilt one takes its place, if there is one."""
    kept = [line for line in recipe.requirements if name_in(line) != name]
    if name in _PREBUILT:
        bounds = [str(Requirement(line).specifier) for line in recipe.requirements if name_in(line) == name]
        kept += [_PREBUILT[name] + bound for bound in bounds or [""]]
    return dataclasses.replace(recipe, requirements=sorted(set(kept)))


def _imported(source: ProjectTree) -> set[str]:
    """Return the names of all packages that might provide what the repository's modules import."""
    modules = (needs.imports(read_text(source.tree, path)) for path in source.tree if path.endswith(".py"))
    return needs.possible_packages(set[str]().union(*modules))


def failed_package(error: BuildError) -> str | None:
    """Return the name of the dependency that `error` is about, if there is one.

    Of the transient errors, only one at a dependency's own URL counts: the index may still be in reach.
    """
    searches = [(_NOT_FETCHED, error.log)]
    if not isinstance(error, TransientError):
        conflict = failures.conflict(error.log)
        searches = [(regex, error.log) for regex in (_NOT_BUILT, _NOT_FETCHED, _NOT_FOUND)]
        searches += [(regex, conflict) for regex in _NOT_RESOLVED]
    for regex, text in searches:
        if found := re.search(regex, text):
            return canonicalize_name(found[1])
    return None


def unbuilt_pin(error: BuildError) -> str | None:
    """Return the package and version that could not be built, such as `lxml==4.0`, if that is what failed."""
    found = re.search(_NOT_BUILT, error.log)
    return f"{canonicalize_name(found[1])}{found[2] or ''}" if found else None


def is_regardless_of_date(error: BuildError) -> bool:
    """Return whether the dependency did not build or does not exist, so that a later cut-off date would not help."""
    return any(re.search(regex, error.log) for regex in (_NOT_BUILT, _NOT_FOUND, _NOT_FETCHED))


def is_at_url(error: BuildError) -> bool:
    """Return whether what could not be had is a dependency with a URL of its own, such as a git repository."""
    return bool(re.search(_NOT_FETCHED, error.log))


def explained(error: BuildError) -> BuildError:
    """Return `error` with a message that names the dependency, the cause and the remedy, as far as they are known."""
    name, pin = failed_package(error), unbuilt_pin(error)
    if isinstance(error, TransientError) or not name:
        return error
    if not pin:
        cause = failures.conflict(error.log)
        return BuildError(f"The dependency {name} could not be resolved. {cause}".strip(), error.log)
    if not error.lasting:  # It lacks a compiler, and the message says so.
        return BuildError(f"{pin} could not be built. {error}", error.log, lasting=False)
    if not (lacking := failures.lacking(error.log)):
        return BuildError(f"{pin} could not be built.", error.log)
    example = f", such as --system-packages {_BUILD_PACKAGES[name]}" if name in _BUILD_PACKAGES else ""
    remedy = f"Add the package that has it with `system-packages`{example}."
    return BuildError(f"{pin} could not be built without {lacking}. {remedy}", error.log, lasting=False)
