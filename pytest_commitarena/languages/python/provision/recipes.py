"""Work out a commit's recipe: which folders to install, and what to take from an index.

In a monorepo, a project also gets what it takes from its sibling projects without declaring it as a dependency.
"""

from __future__ import annotations

import dataclasses
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree, read_text
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python import manifests
from pytest_commitarena.languages.python.manifests import SAMPLES, TEST_FILE, ini, local_projects, project_name
from pytest_commitarena.languages.python.provision import declared, needs, project, project_indexes
from pytest_commitarena.languages.python.provision.declared import RUNTIME, Group, name_in
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import trees
from pytest_commitarena.util.untrusted import table

_DECLARES = re.compile(r"(?:^|/)(?:pyproject\.toml|setup\.\w+|[^/]*requirements.*)$")
_MAX_SIBLINGS = 100
_PATH_LINE = re.compile(
    r"^[ \t]*(?:deps[ \t]*=[ \t]*)?(?:-e[ \t]*|--editable[ \t=]+|(?=[.{]|file:|[\w-]+/))(?:file:)?"
    r"(?:\{(?:toxinidir|tox_root)\}/)?([\w./-]+)(\[[\w, -]*\])?[ \t]*(?:#.*)?$",
    re.MULTILINE,
)
_IMPORT = re.compile(r"^[ \t]*(?:import[ \t]+([\w.]+)|from[ \t]+(\w[\w.]*)[ \t]+import[ \t(]+(\w*))", re.MULTILINE)
_DOTTED = re.compile(r"(?<![\w.])\w+(?:\.\w+)+")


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
        self._local = local_projects(env_request.parent.tree, env_request.parent.root)
        changed = [path for path in env_request.changed if "/" in path and not SAMPLES.search(path)]
        owners = [env_request.fixed.root, *(_owning_folder(path, self._local.values()) for path in changed)]
        if members := manifests.workspace_members(env_request.parent):  # Its own tests may import any of them.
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
            project_indexes.declared_in(env_request.fixed, recipe, chosen.indexes),
            requirements=sorted(line for line in outside if name_in(line) not in left_out),
            leave_out=sorted(left_out),
            sources=chosen.sources,
            provides=sorted({*built, *(n for n, f in self._local.items() if f in self.touched and "/" not in n)}),
            build_tools=project.build_tools(env_request.parent.tree, folders) if installed.is_compiled else [],
            test_env=chosen.test_env | recipe.test_env,
            options=recipe.options if recipe.command else chosen.options,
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
        day = project.tools_day(self._env_request.day)
        return project.install(self._backend, self._platform, source, recipe, day)

    def _needs(
        self, source: ProjectTree, built: dict[str, list[Group]], folders: list[str], missing: Collection[str]
    ) -> needs.Needs:
        """Return what the tests need, from the project's files and the installed projects' metadata."""
        given, command = self._env_request.recipe.given_requirements, self._env_request.recipe.command
        is_alone = len(built) == 1 and (source.root in folders or manifests.workspace_members(source))
        main = next(iter(built)) if is_alone else project_name(source.tree, source.root)
        groups = with_linked_siblings(source, self._local, declared.groups(source))
        groups = _merge_groups(groups, built.get(main or "", [])) + groups_of_siblings(source, self._local, missing)
        chosen = needs.choose(source, groups, missing, given, command)
        if given:
            return chosen
        for requirement in imported_siblings(source, self._local, missing):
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
        if not group.is_extra and not (group.name == RUNTIME and group.source.startswith("pyproject"))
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
        name = name_in(requirement)
        if name not in ours:
            if requirement.url != declared.LOCAL:
                outside.add(str(requirement))
        elif requirement not in inside:
            inside.append(requirement)
            extras = {canonicalize_name(extra) for extra in requirement.extras}
            for group in built.get(name, []):
                if canonicalize_name(group.name) in extras:
                    pending += group.requirements
    return outside, set(map(name_in, inside))


def _unindented(code: str) -> str:
    """Return the lines of `code` that run whenever the module is imported."""
    return re.sub(r"(?m)^[ \t].*", "", code)


def _owning_folder(path: str, folders: Collection[str]) -> str:
    return next((folder for folder in trees.parents(path) if folder in folders), "")


def with_linked_siblings(source: ProjectTree, local: Mapping[str, str], groups: list[Group]) -> list[Group]:
    """Return `groups` with the projects that their files name by path. `local` has each project's folder by name."""
    others = _siblings(source, local)
    return [dataclasses.replace(one, requirements=one.requirements + _linked(source, one, others)) for one in groups]


def groups_of_siblings(source: ProjectTree, local: Mapping[str, str], missing: Collection[str]) -> list[Group]:
    """Return what the repository's top declares, and if modules are `missing`, what its other projects do.

    Such a package is used only if the tests need it.
    """
    folders = [""] if source.root else []
    if missing:
        folders += sorted(_siblings(source, local).values())[:_MAX_SIBLINGS]
    return [
        Group("mentioned", posixpath.join(folder or "(top)", group.source), group.requirements)
        for folder in dict.fromkeys(folders)
        for group in declared.groups(dataclasses.replace(source, root=folder))
    ]


def _siblings(source: ProjectTree, local: Mapping[str, str]) -> dict[str, str]:
    """Return the folders of the projects that have a name and are not the tests' own."""
    return {name: folder for name, folder in local.items() if folder != source.root and "/" not in name}


def _linked(source: ProjectTree, group: Group, others: Mapping[str, str]) -> list[Requirement]:
    """Return the projects that the file of `group` names by path, as in `-e ../core[fast]`."""
    if not (group.source.endswith((".txt", ".in")) or (group.source, group.name) == ("tox.ini", "test")):
        return []
    text = source.text(group.source)
    if group.source == "tox.ini":
        text = str(table(ini(text), "testenv").get("deps", ""))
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


def imported_siblings(source: ProjectTree, local: Mapping[str, str], missing: Collection[str]) -> list[Requirement]:
    """Return the other projects that alone hold a module which the tests import, or could not import.

    In a shared namespace, the longest known name decides.
    """
    names = {folder: name for name, folder in _siblings(source, local).items()}
    if not names:
        return []
    holders: dict[str, set[str]] = defaultdict(set)
    wanted = set(missing)
    for path in source.tree:
        if not path.endswith(".py"):
            continue
        owner = next((folder for folder in trees.parents(path) if folder in names or folder == source.root), "")
        inside = path.removeprefix(f"{owner}/")
        is_own, is_test = owner == source.root, bool(TEST_FILE.search(inside))
        if is_own and is_test:
            wanted |= {one or f"{package}.{name}" for one, package, name in _IMPORT.findall(source.text(inside))}
        # `missing` has only top-level names. The suite also collects the tests of projects inside its own folder.
        if missing and (is_own or (is_test and owner.startswith(f"{source.root}/".lstrip("/")))):
            named = _DOTTED.findall(read_text(source.tree, path).replace(" import ", "."))
            wanted |= {one for one in named if one.partition(".")[0] in missing}
        # A loose script, such as setup.py, and a folder of samples are no part of what a project installs.
        if owner == source.root or (owner in names and "/" in inside and not SAMPLES.match(inside)):
            for module in _with_packages(inside.removeprefix("src/").removesuffix(".py").replace("/", ".")):
                holders[module].add(owner)
    found = set()
    for module in wanted:
        owners = next((holders[one] for one in _with_packages(module) if one in holders), set())
        if len(owners) == 1 and module.partition(".")[0] not in sys.stdlib_module_names:
            found |= {names[owner] for owner in owners if owner != source.root}
    return declared.parse(f"{name} @ {declared.LOCAL}" for name in sorted(found))


def _with_packages(module: str) -> Iterator[str]:
    """Yield a dotted name, and then each package that holds it."""
    while module:
        yield module
        module = module.rpartition(".")[0]
