"""Install the project itself, apart from the shared environment.

The result is a few small files that point at the workspace, and whatever the build generates. Both are
made from the task's own parent, so neither can hold the fix.
"""

from __future__ import annotations

import dataclasses
import datetime
import functools
import posixpath
import re
import shlex
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_commitarena.environments import building, indexes
from pytest_commitarena.environments.base import ProjectTree, month_end, read_text
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.failures import Failures
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python import manifests
from pytest_commitarena.languages.python.manifests import local_projects, project_name, pyproject
from pytest_commitarena.languages.python.provision import declared
from pytest_commitarena.languages.python.provision.declared import RUNTIME, Group
from pytest_commitarena.languages.python.provision.project_indexes import Indexes
from pytest_commitarena.sandbox.base import ROOT, Backend, Platform
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.trees import File, Tree
from pytest_commitarena.util.untrusted import table

# Earlier build tools cannot make an editable install.
_OLDEST_BUILD_TOOLS = datetime.date(2023, 6, 30)
_PATH_FILE = "site/project.pth"
_EXTRA = re.compile(r"""extra == ["']([^"']+)["']""")


@dataclass(frozen=True)
class Project:
    """An installed project: the support files that point at the workspace, and the files its build generated."""

    support: Tree
    generated: Tree

    @property
    def is_compiled(self) -> bool:
        return any(path.endswith(manifests.COMPILED) for path in self.generated)

    def groups(self) -> dict[str, list[Group]]:
        """Return what each installed project's metadata requires, by the project's name."""
        found = {}
        for path, file in self.support.items():
            if re.fullmatch(r"site/[^/]+\.dist-info/METADATA", path):
                metadata = BytesHeaderParser().parsebytes(file.data)
                requirements = declared.parse(map(str, metadata.get_all("Requires-Dist", [])))
                found[str(canonicalize_name(str(metadata["Name"])))] = _groups_by_extra(requirements)
        return found


def install(backend: Backend, platform: Platform, source: ProjectTree, recipe: Recipe, day: datetime.date) -> Project:
    """Install the recipe's projects from `source`, with build tools as of `day`. The outcome is cached."""
    if not recipe.install:
        return Project({_PATH_FILE: _path_file(source, import_roots(source.tree, source.root))}, {})
    unused = ("provides", "build_tools", "as_of", "command", "options", "test_args", "test_env")
    recipe = building.for_build(dataclasses.replace(recipe, setup=None), *unused)

    def install_project(builder: Builder) -> bytes:
        try:
            return trees.pack(_Installation(builder, source, recipe).run(day))
        except BuildError as error:
            if recipe.install == [source.root] or not error.lasting:
                raise
        return trees.pack(_install_each(builder, source, recipe, day))

    key = cache.digest(backend.identity(platform), indexes.for_python(), source.key, source.folder, recipe, day)
    build = functools.partial(building.build, backend, platform, None, install_project, source.conventions)
    with Failures(backend, platform).once(["project", key]):
        made = trees.unpack(cache.once(cache.folder("projects") / key, build))
    support, generated = (
        {path.removeprefix(prefix): file for path, file in made.items() if path.startswith(prefix)}
        for prefix in ("support/", "generated/")
    )
    if source.root not in recipe.install:  # An application that is no package is imported from its folder.
        own = _path_file(source, import_roots(source.tree, source.root))
        support[_PATH_FILE] = File(support[_PATH_FILE].data + own.data)
    return Project(support, generated)


def _install_each(builder: Builder, source: ProjectTree, recipe: Recipe, day: datetime.date) -> Tree:
    """Install the projects one by one. Any but the tests' own that cannot be built is imported from its folder."""
    made: dict[str, File] = {}
    paths = b""
    for folder in recipe.install:
        try:
            part = _Installation(builder, source, dataclasses.replace(recipe, install=[folder])).run(day)
        except BuildError as error:
            if folder == source.root or not error.lasting:
                raise
            part = _unbuilt(source, folder)
        made |= part
        paths += part[f"support/{_PATH_FILE}"].data
    return made | {f"support/{_PATH_FILE}": File(paths)}


def _unbuilt(source: ProjectTree, folder: str) -> Tree:
    """Return the files that stand in for a project's install: its path, and the metadata that it declares."""
    name = project_name(source.tree, folder) or "unnamed"
    version = str(table(pyproject(source.tree, folder), "project").get("version"))
    version = version if re.fullmatch(r"\d[\w.+]*", version) else "0"
    groups = declared.groups(dataclasses.replace(source, root=folder))
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {one}" for group in groups if group.name == RUNTIME for one in group.requirements]
    home = f"support/site/{re.sub(r'[^a-z0-9]', '_', name)}-{version}.dist-info"
    return {
        f"{home}/METADATA": File("\n".join(lines).encode()),
        f"{home}/direct_url.json": File(b'{"url": "file:///", "dir_info": {"editable": false}}'),
        f"support/{_PATH_FILE}": _path_file(source, import_roots(source.tree, folder)),
    }


def build_tools(tree: Tree, folders: Sequence[str]) -> list[str]:
    """Return the projects' build requirements without upper bounds, and what setup scripts import undeclared."""
    found = {"setuptools", "wheel", "editables"}
    for folder in folders:
        listed = declared.parse(manifests.build_requirements(tree, folder))
        found |= {str(tool) if "cython" in tool.name.lower() else tool.name for tool in listed}
        script = read_text(tree, posixpath.join(folder, "setup.py"))
        found |= set(re.findall(r"\b(?:import|from) (Cython|numpy|pybind11|cffi|setuptools_scm|pbr)\b", script))
    return sorted(found)


def tools_day(day: datetime.date) -> datetime.date:
    """Return the date for build tools: the end of the month, and never too early for an editable install."""
    return max(month_end(day), _OLDEST_BUILD_TOOLS)


def dated(day: datetime.date | None) -> list[str]:
    """Return uv's option that excludes releases after `day`, if there is a day."""
    return [f"--exclude-newer={day}T23:59:59Z"] if day else []


class _Installation:
    """Installs a repository's projects in a build sandbox, and collects the files that this makes."""

    def __init__(self, builder: Builder, source: ProjectTree, recipe: Recipe) -> None:
        self._builder, self._source, self._recipe = builder, source, recipe
        self._indexes = Indexes.of(recipe)
        # uv caches and locks a build by its path, so every build has a path of its own.
        self._unique = uuid.uuid4().hex
        self._root = f"{builder.sandbox.root}/{self._unique}"
        self._venv = f"{self._root}/venv"

    def run(self, day: datetime.date) -> Tree:
        """Install the projects and return the files made. Try as declared, then with other build tools."""
        tree, folders = self._source.tree, self._recipe.install
        tools = build_tools(tree, folders)
        listed = [line for folder in folders for line in manifests.build_requirements(tree, folder)]
        # An isolated build would take a tool that names its index from any, so then all are installed beforehand.
        declared_tools = [*listed, "wheel", "editables"] if self._indexes.uv_manifest(listed) else []
        errors = []
        for when, own_tools, editable in (
            (day, declared_tools, True),
            (day, tools, True),
            (None, declared_tools, True),
            (day, declared_tools, False),
        ):
            try:
                return self._install_once(dated(when), own_tools, editable)
            except BuildError as error:
                if not error.lasting:
                    raise
                errors.append(error)
        raise errors[0]

    def _install_once(self, flags: list[str], tools: list[str], editable: bool) -> Tree:
        """Install once with these options, and return the files made, under `support/` and `generated/`."""
        builder, failure = self._builder, "The project could not be built"
        placed = dataclasses.replace(self._source, folder=f"{self._unique}/{self._source.folder}")
        folder = builder.check_out(placed, self._recipe.tag)
        target = f"{self._root}/target"
        pip = ["uv", "pip", "install", f"--python={self._venv}", *flags]
        # A build plugin that lives in the repository comes from there, never from an index's package of its name.
        local = local_projects(self._source.tree, self._source.root)
        plugins = {str(canonicalize_name(tool)) for tool in build_tools(self._source.tree, self._recipe.install)}
        own = [
            f"{name} @ file://{folder}/{quote(local[name])}"
            for name in sorted(plugins & local.keys())
            if local[name] not in self._recipe.install
        ]
        if own:
            builder.sandbox.put(self._root, {"plugins": File("\n".join(own).encode())})
            pip += [f"--{kind}constraints={self._root}/plugins" for kind in ("", "build-")]
        commands = [["rm", "-rf", self._venv, target], ["uv", "venv", f"--python={builder.sandbox.python}", self._venv]]
        if tools:
            sources = [] if self._indexes.uv_manifest(tools) else ["--no-sources"]
            commands.append([*pip, *sources, *self._indexes.uv_options(builder, tools), "--", *tools])
        projects = [f"{'--editable=' if editable else ''}{folder}/{part}" for part in self._recipe.install]
        isolation = ["--no-build-isolation"] if tools else []
        pip += ["--no-sources", *self._indexes.uv_options(builder, [])]
        commands.append([*pip, "--no-deps", "--reinstall", f"--target={target}", *isolation, *projects])
        builder.step("\n".join(map(shlex.join, commands)), failure)

        generated = builder.files_made_in(folder, self._source.tree, (".eggs",))
        generated = {path: file for path, file in generated.items() if not is_build_leftover(path, self._source.tree)}
        support = self._support(builder.files_made_in(target, {}), generated)
        made = {f"support/{path}": file for path, file in support.items()}
        made |= {f"generated/{path}": file for path, file in generated.items()}
        return {path: self._relocated(file) for path, file in made.items()}

    def _relocated(self, file: File) -> File:
        """Return a text file with this build's unique folder replaced by /sandbox."""
        return file if b"\0" in file.data else File(file.data.replace(self._root.encode(), ROOT.encode()), file.mode)

    def _support(self, installed: Tree, generated: dict[str, File]) -> dict[str, File]:
        """Return the installed scripts and metadata, less any copy of the source.

        A build may copy the source instead of pointing at it, and tests must import the workspace's. Files that only
        the copy has are added to `generated`.
        """
        tree = self._source.tree
        by_content = {(posixpath.basename(path), file.data): path for path, file in tree.items()}
        originals = {
            path: by_content.get((posixpath.basename(path), file.data), "") for path, file in installed.items()
        }
        copies = {
            path: original.removesuffix(path)
            for path, original in originals.items()
            if path.endswith(".py") and installed[path].data and f"/{original}".endswith(f"/{path}")
        }
        # Projects that share a namespace share its top folder, so each folder has a home of its own.
        homes = {folder: home for path, home in copies.items() for folder in [path, *trees.parents(path)] if folder}
        support = {}
        for path, file in installed.items():
            top = path.partition("/")[0]
            if top in homes:
                home = next(homes[folder] for folder in [path, *trees.parents(path)] if folder in homes)
                if home + path not in tree:
                    generated[home + path] = file
            elif top == "bin":
                support[path] = File(re.sub(rb"\A#!.*python.*", b"#!/env/bin/python", file.data), file.mode)
            elif path != ".lock":
                support[f"site/{path}"] = file
        roots = [root for folder in self._recipe.install for root in import_roots(tree, folder)]
        return support | {_PATH_FILE: _path_file(self._source, [*homes.values(), *roots])}


def import_roots(tree: Tree, folder: str) -> list[str]:
    """Return the folder to import from, `src` or the project's own, so a package that the fix adds is found."""
    src = posixpath.join(folder, "src")
    is_root = f"{src}/__init__.py" not in tree and any(path.startswith(f"{src}/") for path in tree)
    return [src if is_root else folder]


def _path_file(source: ProjectTree, folders: Sequence[str]) -> File:
    """Return a `.pth` file that puts the repository's `folders` on Python's path."""
    lines = dict.fromkeys(f"{ROOT}/{source.folder}/{folder}".rstrip("/") for folder in folders)
    return File("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))


def is_build_leftover(path: str, tree: Tree) -> bool:
    """Return whether `path` is a by-product of a build, such as an object file, that tests do not need."""
    return path not in tree and bool(re.search(r"\.egg-info/|(?:^|/)(?:build/(?:lib|temp|bdist)|target/)|\.o$", path))


def _groups_by_extra(requirements: list[Requirement]) -> list[Group]:
    """Group the requirements of a project's metadata by their extra, and take the extra out of each marker."""
    groups: dict[str, Group] = {}
    for requirement in requirements:
        marker = str(requirement.marker or "")
        for extra in _EXTRA.findall(marker) or [""]:
            plain = Requirement(str(requirement).partition(" ;" if requirement.url else ";")[0])
            # The resolver knows no extra, so that part of the marker becomes a plain truth or falsehood.
            rest = _EXTRA.sub('os_name != "posix"', marker.replace(f'extra == "{extra}"', 'os_name == "posix"'))
            line = f"{plain} ; {rest}" if rest not in ("", 'os_name == "posix"') else str(plain)
            source = f"the project's metadata (extra {extra})" if extra else "the project's metadata"
            group = groups.setdefault(extra, Group(extra or RUNTIME, source, is_extra=bool(extra)))
            group.requirements += declared.parse([line])
    return list(groups.values())
