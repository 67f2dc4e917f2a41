"""Work out a commit's recipe: which folders to install, and what to take from an index."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Iterable

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.environment import declared, files, needs, project, shared_build
from pytest_commitarena.languages.python.environment.declared import RUNTIME, Group
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.tasks.model import Recipe
from pytest_commitarena.util import trees

_DECLARES = re.compile(r"(?:^|/)(?:pyproject\.toml|setup\.\w+|[^/]*requirements.*)$")


def detect(backend: Backend, platform: Platform, env_request: EnvironmentRequest) -> tuple[Recipe, BuildError | None]:
    """Return a commit's recipe, and the error if its project could not be built.

    Such a project, as many applications are, is imported from its folder instead.
    """
    detection = _Detection(backend, platform, env_request)
    try:
        return detection.recipe(detection.touched), None
    except BuildError as error:
        if not error.lasting:
            raise
        return detection.recipe([]), error


class _Detection:
    """Works out one commit's recipe, by installing its projects and reading what they declare."""

    def __init__(self, backend: Backend, platform: Platform, env_request: EnvironmentRequest) -> None:
        self._backend, self._platform, self._env_request = backend, platform, env_request
        self._local = files.local_projects(env_request.parent.tree, env_request.parent.root)
        changed = [path for path in env_request.changed if "/" in path and not files.SAMPLES.search(path)]
        owners = [env_request.fixed.root, *(_owning_folder(path, self._local.values()) for path in changed)]
        if members := files.workspace_members(env_request.parent):  # Its own tests may import any of them.
            owners = [*members, *owners[1:]]
        self.touched = [folder for folder in dict.fromkeys(owners) if folder in self._local.values()]
        """The projects that the commit tests or changes."""

    def recipe(self, folders: list[str]) -> Recipe:
        """Return the recipe that installs `folders`, and every other project of the repository that they need."""
        env_request = self._env_request
        recipe = dataclasses.replace(
            env_request.recipe,
            python=self._platform.python,
            indexes=declared.indexes(env_request.fixed),
            install=folders,
        )
        installed = self._install(env_request.parent, recipe)
        declares_anew = any(map(_DECLARES.search, env_request.changed))
        built = (self._install(env_request.fixed, recipe) if declares_anew else installed).groups()
        chosen = self._needs(built)
        ours = {*built, *(self._local if folders else ())}
        outside, inside = _split_requirements(chosen.requirements.values(), built, ours)
        if more := [folder for name, folder in self._local.items() if name in inside and folder not in folders]:
            return self.recipe([*folders, *more])
        return dataclasses.replace(
            recipe,
            requirements=sorted(outside),
            sources=chosen.sources,
            indexes=list(dict.fromkeys([*recipe.indexes, *chosen.indexes])),
            provides=sorted({*built, *(n for n, f in self._local.items() if f in self.touched and "/" not in n)}),
            build_tools=project.build_tools(env_request.parent.tree, folders) if installed.is_compiled else [],
            test_env=chosen.test_env | recipe.test_env,
            options=chosen.options,
        )

    def _install(self, source: ProjectTree, recipe: Recipe) -> project.Project:
        """Install the recipe's projects from `source`, with the build tools of the commit's time."""
        return shared_build.install_unless_failed(self._backend, self._platform, source, recipe, self._env_request.day)

    def _needs(self, built: dict[str, list[Group]]) -> needs.Needs:
        """Return what the tests need, from the project's files and the installed projects' metadata."""
        fixed = self._env_request.fixed
        main = next(iter(built)) if len(built) == 1 else files.project_name(fixed.tree, fixed.root)
        chosen = needs.choose(
            fixed, _merge_groups(declared.groups(fixed), built.get(main or "", [])), self._env_request.missing
        )
        for name in built.keys() - {main}:
            for group in built[name]:
                for requirement in group.requirements if group.name == RUNTIME else []:
                    chosen.add(requirement, f"the metadata of {name}")
        return chosen


def _merge_groups(groups: list[Group], from_metadata: list[Group]) -> list[Group]:
    """Merge the declared groups with those of the built metadata, which win.

    A library's metadata says what it runs on, so its requirements.txt is taken as a list for developers.
    """
    if not from_metadata:
        return groups
    is_library = any(group.name == RUNTIME for group in from_metadata)
    kept = [
        dataclasses.replace(group, name="dev") if is_library and group.name == RUNTIME else group
        for group in groups
        if "(extra" not in group.source and not (group.name == RUNTIME and group.source.startswith("pyproject"))
    ]
    return kept + from_metadata


def _split_requirements(
    wanted: Iterable[Requirement], built: dict[str, list[Group]], ours: set[str]
) -> tuple[set[str], set[str]]:
    """Split requirements into those for an index and the names of this repository's own projects.

    The extras of its own projects are expanded.
    """
    pending = list(wanted)
    outside, inside = set(), []
    for requirement in pending:
        name = canonicalize_name(requirement.name)
        if name not in ours:
            outside |= set() if requirement.url == declared.LOCAL else {str(requirement)}
        elif requirement not in inside:
            inside.append(requirement)
            extras = {canonicalize_name(extra) for extra in requirement.extras}
            pending += [
                one
                for group in built.get(name, [])
                if canonicalize_name(group.name) in extras
                for one in group.requirements
            ]
    return outside, {canonicalize_name(requirement.name) for requirement in inside}


def _owning_folder(path: str, folders: Collection[str]) -> str:
    """Return the nearest of `folders` above `path`, or else the top of the repository."""
    return next((folder for folder in trees.parents(path) if folder in folders), "")
