"""Work out a commit's recipe: which folders to install, and what to take from an index."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree, read_text
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.environment import (
    declared,
    files,
    leaving_out,
    needs,
    project,
    project_indexes,
    shared_build,
    siblings,
)
from pytest_commitarena.languages.python.environment.declared import RUNTIME, Group
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import trees

_DECLARES = re.compile(r"(?:^|/)(?:pyproject\.toml|setup\.\w+|[^/]*requirements.*)$")


@dataclass(frozen=True)
class Detected:
    """What a commit's files and builds say about its environment."""

    recipe: Recipe
    removed_by_fix: set[str]
    """The packages that the recipe has only for the starting code."""
    failure: BuildError | None = None
    """Why the project could not be built. Such a project, as many applications are, is imported from its folder."""


def detect(backend: Backend, platform: Platform, env_request: EnvironmentRequest) -> Detected:
    """Return a commit's recipe, which serves both its starting code and its fix."""
    _check_settings(env_request)
    detection = _Detection(backend, platform, env_request)
    try:
        return detection.installing(detection.touched)
    except BuildError as error:
        if not error.lasting:
            raise
        others = [folder for folder in detection.touched if folder != env_request.fixed.root]
        return dataclasses.replace(detection.installing(others), failure=error)


def _check_settings(env_request: EnvironmentRequest) -> None:
    """Raise `BuildError` if the settings `requirements` or `leave-out` cannot be followed at this commit."""
    fixed, recipe = env_request.fixed, env_request.recipe
    for entry in recipe.given_requirements:
        path, group = declared.given_file(fixed, entry), declared.given_group(fixed, entry)
        if path and fixed.path(path) not in fixed.tree:
            raise BuildError(f"`requirements` names {path}, which is not there. Give its path in the project's folder.")
        if path and path.lower().endswith((".toml", ".cfg", ".py", ".lock", ".yml", ".yaml", "pipfile")):
            raise BuildError(
                f"`requirements` names {path}, which is not in pip's format. For an extra, give `.[NAME]`."
            )
        if not (path or group.requirements or group.extras or group.indexes or entry.strip() == "."):
            raise BuildError(f"`requirements` has {entry!r}, which is no file and no package such as `lxml>=5`.")
    for name in recipe.leave_out:
        if not re.fullmatch(r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?", name, re.ASCII):
            raise BuildError(f"`leave-out` has {name!r}. Give a package's name alone, such as `lxml`.")
        if canonicalize_name(name) == "pytest":
            raise BuildError("`leave-out` cannot have pytest, which runs the tests.")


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

    def installing(self, folders: list[str]) -> Detected:
        """Return the recipe that installs `folders`, and every other project of the repository that they need."""
        env_request = self._env_request
        recipe = dataclasses.replace(env_request.recipe, python=self._platform.python, install=folders)
        recipe = project_indexes.declared_in(env_request.fixed, recipe)
        installed = self._install(env_request.parent, recipe)
        declares_anew = any(map(_DECLARES.search, env_request.changed))
        built = (self._install(env_request.fixed, recipe) if declares_anew else installed).groups()
        chosen = self._needs(env_request.fixed, built, folders, env_request.missing)
        removed = chosen.add_lacking(self._starting_needs(installed, folders), "the starting code")
        left_out: set[str] = {canonicalize_name(name) for name in recipe.leave_out}
        ours = {*built, *(name for name, folder in self._local.items() if folder != env_request.fixed.root)}
        outside, inside = _split_requirements(chosen.requirements.values(), built, ours)
        if more := [folder for name, folder in self._local.items() if name in inside and folder not in folders]:
            return self.installing([*folders, *more])
        recipe = dataclasses.replace(
            recipe,
            requirements=sorted(line for line in outside if leaving_out.name_in(line) not in left_out),
            leave_out=sorted(left_out),
            sources=chosen.sources,
            indexes=list(dict.fromkeys([*recipe.indexes, *chosen.indexes])),
            provides=sorted({*built, *(n for n, f in self._local.items() if f in self.touched and "/" not in n)}),
            build_tools=project.build_tools(env_request.parent.tree, folders) if installed.is_compiled else [],
            test_env=chosen.test_env | recipe.test_env,
            options=chosen.options,
        )
        return Detected(recipe, removed)

    def _starting_needs(self, installed: project.Project, folders: list[str]) -> needs.Needs:
        """Return what the starting code needs, or nothing if the fix changes no declaration and drops no import."""
        env_request = self._env_request
        modules = needs.source_modules(env_request.changed)
        dropped: set[str] = set()
        for path in modules:
            before, after = read_text(env_request.parent.tree, path), read_text(env_request.fixed.tree, path)
            dropped |= needs.imports(before) - needs.imports(after)
            dropped |= needs.imports(_unindented(before)) - needs.imports(_unindented(after))
        if not dropped and all(path.endswith(".py") and not _DECLARES.search(path) for path in env_request.changed):
            return needs.Needs()
        return self._needs(env_request.parent, installed.groups(), folders, env_request.missing | dropped)

    def _install(self, source: ProjectTree, recipe: Recipe) -> project.Project:
        """Install the recipe's projects from `source`, with the build tools of the commit's time."""
        return shared_build.install_unless_failed(self._backend, self._platform, source, recipe, self._env_request.day)

    def _needs(
        self, source: ProjectTree, built: dict[str, list[Group]], folders: list[str], missing: Collection[str]
    ) -> needs.Needs:
        """Return what the tests need, from the project's files and the installed projects' metadata."""
        given = self._env_request.recipe.given_requirements
        is_alone = len(built) == 1 and (source.root in folders or files.workspace_members(source))
        main = next(iter(built)) if is_alone else files.project_name(source.tree, source.root)
        groups = siblings.with_links(source, self._local, declared.groups(source))
        groups = _merge_groups(groups, built.get(main or "", [])) + siblings.mentioned(source, self._local, missing)
        chosen = needs.choose(source, groups, missing, given)
        if given:
            return chosen
        for requirement in siblings.imported(source, self._local, missing):
            chosen.add(requirement, "the tests' imports")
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


def _unindented(code: str) -> str:
    """Return the lines of `code` that run whenever the module is imported."""
    return re.sub(r"(?m)^[ \t].*", "", code)


def _owning_folder(path: str, folders: Collection[str]) -> str:
    """Return the nearest of `folders` above `path`, or else the top of the repository."""
    return next((folder for folder in trees.parents(path) if folder in folders), "")
