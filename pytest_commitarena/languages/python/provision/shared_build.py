"""Make one build of a project serve all commits that agree in what the build reads.

That is the packaging settings, the files that those name, the version, the last tag, and the names of packages and
top-level modules. The build is made from a tree that is reduced to those, with the build tools of the commit's year.
It can therefore hold nothing that the task's own tree lacks, and a machine with an empty cache makes the same one.

Only well-known build tools with well-known settings count. A project that runs code of its own in the build, or that
has files copied or compiled, is not reduced.
"""

from __future__ import annotations

import ast
import dataclasses
import datetime
import posixpath
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from pytest_commitarena.environments import failures
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.parsers import parse_toml
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python import manifests
from pytest_commitarena.languages.python.manifests import PROJECT_FILES, SAMPLES, ini, local_projects, strings
from pytest_commitarena.languages.python.provision import declared, project
from pytest_commitarena.languages.python.provision.declared import name_in
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import LINK, File, Tree
from pytest_commitarena.util.untrusted import table

_POINTS_AT_SOURCE = re.compile(
    r"bin/[^/]+|site/(?:[^/]+\.dist-info/.+|[^/]+\.pth|_[^/]*(?:editable|impl)[^/]*\.py|\.gitignore)"
)
_LICENSE_FILE = re.compile(r"(?:LICEN[CS]E|COPYING|NOTICE|AUTHORS)[^/]*")
"""Build tools copy these into the metadata's folder. They are empty in a reduced tree, unless a manifest names them."""

# For each build backend: its table under `tool`, and the settings there that neither run code nor copy files.
_HATCH_SELECTION = "(?:packages|include|exclude|only-include|only-packages|sources|artifacts|ignore-vcs)"
_BACKENDS = {
    "hatchling.build": (
        "hatch",
        r"envs?\..*|version\.(?:path|pattern|source=(?:regex|vcs)|raw-options\..*|fallback-version|tag-pattern)"
        r"|metadata\.(?:allow-[\w-]+|hooks\.fancy-pypi-readme\..*)|build\.targets\.sdist\..*"
        rf"|build\.(?:targets\.wheel\.)?(?:{_HATCH_SELECTION}(?:\..*)?|hooks\.vcs\.(?:version-file|template))",
    ),
    "setuptools.build_meta": (
        "setuptools",
        r"(?:packages|py-modules|package-dir|(?:include-|exclude-)?package-data|zip-safe|platforms|license-files)"
        r"(?:\..*)?|dynamic\.(?:version\.attr|.*\.(?:file|content-type))",
    ),
    "flit_core.buildapi": ("flit", r"module\.name|sdist\..*"),
    "poetry.core.masonry.api": ("poetry", r"(?!build\b|scripts\.[^.]+\.).*"),
    "pdm.backend": (
        "pdm",
        r"(?!build\.|version\.).*|build\.(?:includes|excludes|source-includes|package-dir)"
        r"|version\.(?:path|source=(?:file|scm)|fallback_version)",
    ),
    "uv_build": ("uv", r"(?!build-backend\.data).*"),
}
_VERSION_FROM_GIT = {"hatch-vcs", "setuptools-scm", "pdm-backend"}
_TOOLS = {
    *("hatchling", "hatch-fancy-pypi-readme", "setuptools", "wheel", "flit-core", "poetry-core", "uv-build"),
    *_VERSION_FROM_GIT,
}
_SETUP_CFG = re.compile(
    r"(?:metadata|bdist_wheel|options\.(?:extras_require|entry_points|packages\.find|(?:exclude_)?package_data))\..*"
    r"|options\.(?:packages|py_modules|package_dir|(?:install|python)_requires|tests_require|test_suite|zip_safe"
    r"|include_package_data)|(?!options|egg_info|build|install|develop|editable_wheel|dist_info|global).*"
)
_EMPTY_SETUP_SCRIPT = re.compile(
    r"(?:from setuptools import setup|import setuptools)\s+(?:if __name__ == '__main__':\s+)?(?:setuptools\.)?setup\(\)"
)
_ALWAYS_READ = (*PROJECT_FILES, "MANIFEST.in", ".gitignore", ".gitattributes", ".git_archival.txt", "PKG-INFO")
_STAND_IN = "commitarena_module.py"
_OTHER_BUILD_FILES = ("hatch.toml", "hatch_build.py", "pdm_build.py")


class Build(NamedTuple):
    """An installed project, and the date of the build tools that made it."""

    project: project.Project
    tools_day: datetime.date


def install(backend: Backend, platform: Platform, source: ProjectTree, recipe: Recipe, day: datetime.date) -> Build:
    """Install the recipe's projects for a commit of `day`: by a shared build if one serves, and else from `source`."""
    own_day, shared_day = project.tools_day(day), project.tools_day(day.replace(month=12))
    reduced = _reduced(source, recipe)
    if reduced:
        try:
            with failures.Failures(backend, platform).once(["shared build", _key(reduced, recipe), shared_day]):
                made = project.install(backend, platform, reduced, recipe, shared_day)
            if _only_points_at_source(made):
                return Build(_with_licenses(made, source.tree, recipe), shared_day)
        except BuildError as error:
            if isinstance(error, failures.TransientError):
                raise
    return Build(project.install(backend, platform, source, recipe, own_day), own_day)


def install_unless_failed(
    backend: Backend, platform: Platform, source: ProjectTree, recipe: Recipe, day: datetime.date
) -> project.Project:
    """Install as `install` does, but raise the remembered error if a commit with the same build inputs failed."""
    key = ["project", _key(_reduced(source, recipe) or source, recipe), project.tools_day(day)]
    with failures.Failures(backend, platform).once(key):
        return install(backend, platform, source, recipe, day).project


def _reduced(source: ProjectTree, recipe: Recipe) -> ProjectTree | None:
    """Return what the build reads of `source`, or None if it is not to be shared."""
    if not recipe.install or recipe.setup or recipe.build_tools:
        return None
    return reduce(source, recipe.install)


def _key(source: ProjectTree, recipe: Recipe) -> list[object]:
    return [source.key, source.folder, project.for_install(recipe)]


def _only_points_at_source(made: project.Project) -> bool:
    """Return whether the install is editable and copied nothing. A copy of a reduced tree would be empty."""
    origins = [file.data for path, file in made.support.items() if path.endswith(".dist-info/direct_url.json")]
    is_editable = bool(origins) and all(re.search(rb'"editable":\s*true', origin) for origin in origins)
    return is_editable and not made.is_compiled and all(map(_POINTS_AT_SOURCE.fullmatch, made.support))


def _with_licenses(made: project.Project, tree: Tree, recipe: Recipe) -> project.Project:
    """Return `made` with the text of the license files, which were empty in the build."""

    def filled(files: Tree) -> Tree:
        texts = {}
        for path, file in files.items():
            found = re.search(r"([^/]+\.dist-info)/(?:licenses/)?(.+)", path)
            if found and not file.data and _LICENSE_FILE.fullmatch(posixpath.basename(path)):
                origin = made.support.get(f"site/{found[1]}/direct_url.json", file).data.decode(errors="replace")
                folder = max((one for one in recipe.install if f'/{one}"' in origin), key=len, default="")
                texts[path] = File(tree.get(posixpath.join(folder, found[2]), file).data, file.mode)
        return {**files, **texts}

    return dataclasses.replace(made, support=filled(made.support), generated=filled(made.generated))


class _Unsure(Exception):
    """The manifests do not say for certain what the build reads."""


def reduce(source: ProjectTree, folders: Sequence[str]) -> ProjectTree | None:
    """Return the part of `source` that the build of `folders` reads, or None if that is not certain.

    Packages and top-level modules keep their names and lose their code. The result's key is made from its content.
    """
    kept = _layout(source.tree)
    uses_git = False
    try:
        for folder in folders:
            own = _Manifests(dataclasses.replace(source, root=folder))
            # One project's modules must not empty a file that another's build reads.
            kept |= {path: file for path, file in own.files_read().items() if file.data or path not in kept}
            for root in own.import_roots:
                kept.pop(posixpath.join(root, _STAND_IN), None)
            uses_git |= not _VERSION_FROM_GIT.isdisjoint(own.tools)
    except (_Unsure, SyntaxError, ValueError, RecursionError):
        return None
    if not _TOOLS.isdisjoint(local_projects(source.tree, source.root)):
        return None
    if any(file.mode == LINK and _is_link_read(path, file) for path, file in kept.items()):
        return None

    def content(path: str) -> object:
        """Return what counts of a file. A version from git may hold a hash of every byte."""
        is_partly_read = posixpath.basename(path) == "pyproject.toml" and not uses_git
        return repr(manifests.installed_part(kept, path)) if is_partly_read else kept[path]

    key = cache.digest("reduced", source.root, [(path, content(path)) for path in sorted(kept)])
    return dataclasses.replace(source, key=key, tree=kept)


def _layout(tree: Tree) -> dict[str, File]:
    """Return the manifests, and empty files from which a build tool finds the same packages as in `tree`.

    One file stands for all the modules of a folder.
    """
    kept = {}
    for path, file in tree.items():
        folder, name = posixpath.split(path)
        is_sample = SAMPLES.search(path)
        if not is_sample and (name in _ALWAYS_READ or file.mode == LINK):
            kept[path] = file
        elif name in ("__init__.py", "__init__.pyi") or (_LICENSE_FILE.fullmatch(name) and not is_sample):
            kept[path] = File(b"")
        elif name.endswith((".py", ".pyi")) and folder:
            kept[posixpath.join(folder, _STAND_IN)] = File(b"")
        elif "/src/" in f"/{path}" and not is_sample:
            kept[posixpath.join(folder, f"{_STAND_IN}.data")] = File(b"")
    return kept


def _is_link_read(path: str, link: File) -> bool:
    """Return whether a link may be a package, or a file that the build reads. Its target would be missing."""
    name = posixpath.basename(path)
    is_folder = "." not in posixpath.basename(link.data.decode(errors="replace").rstrip("/"))[1:]
    return is_folder or name in _ALWAYS_READ or name.endswith(".py") or bool(_LICENSE_FILE.fullmatch(name))


class _Manifests:
    """One project's manifests, from which the files that its build reads are worked out."""

    def __init__(self, source: ProjectTree) -> None:
        self._source = source
        self._config = parse_toml(source.text("pyproject.toml"))
        system = table(self._config, "build-system")
        self._backend = str(system.get("build-backend", "setuptools.build_meta"))
        self.tools = set(map(name_in, declared.parse(strings(system.get("requires")))))
        if self._backend not in _BACKENDS or "backend-path" in system or not self.tools <= _TOOLS:
            raise _Unsure
        if SAMPLES.search(f"{source.root}/"):  # The names of its modules would be lost.
            raise _Unsure
        self.import_roots: set[str] = set()
        """The folders in which a build tool may look for single modules. `files_read` finds them."""
        self._tool = table(self._config, "tool", _BACKENDS[self._backend][0])
        self._setup_cfg = ini(source.text("setup.cfg")) if self._backend.startswith("setuptools") else {}

    def files_read(self) -> dict[str, File]:
        """Return the files whose content the build reads. Raises `_Unsure` if it may read others."""
        self._require_known_settings()
        source = self._source
        packaging = {key: value for key, value in self._setup_cfg.items() if key.startswith(("metadata", "options"))}
        tool = {key: value for key, value in self._tool.items() if key not in ("envs", "scripts", "include", "exclude")}
        named = {
            source.path(word.strip())
            for key, value in _settings([table(self._config, "project"), tool, packaging])
            if not re.search(r"sdist|(?:in|ex)cludes?$|package.data", key)
            for word in re.split(r"[,\n]", str(value).removeprefix("file:"))
            if word.strip()
        }
        patterns = [source.path(one) for one in strings(table(self._config, "project").get("license-files"))]
        named |= {path for pattern in patterns for path in source.tree if fnmatchcase(path, pattern)}
        named |= {source.path(name) for name in _ALWAYS_READ}
        found = {path: source.tree[path] for path in named if path in source.tree}
        if any(file.mode == LINK for file in found.values()):
            raise _Unsure
        roots = {source.path(""), source.path("src"), *named}
        self.import_roots = {folder for folder in roots if f"{folder}/__init__.py" not in source.tree}
        self.import_roots.add(source.path(""))
        top_level = [p for p in source.tree if p.endswith(".py") and (posixpath.dirname(p) or ".") in self.import_roots]
        return dict.fromkeys(top_level, File(b"")) | found | self._version_files()

    def _require_known_settings(self) -> None:
        """Raise `_Unsure` if a setting or a file may make the build run the project's code, or copy its files."""
        source, known = self._source, re.compile(_BACKENDS[self._backend][1])
        script = source.text("setup.py") if self._backend.startswith(("setuptools", "pdm")) else ""
        if (
            (script and not _EMPTY_SETUP_SCRIPT.fullmatch(ast.unparse(ast.parse(script))))
            or any(source.path(name) in source.tree for name in _OTHER_BUILD_FILES)
            or table(self._config, "tool", "distutils").keys() - {"bdist_wheel"}
            or not all(known.fullmatch(key) or known.fullmatch(f"{key}={v}") for key, v in _settings(self._tool))
            or not all(_SETUP_CFG.fullmatch(key.replace("-", "_")) for key, _ in _settings(self._setup_cfg))
        ):
            raise _Unsure

    def _version_files(self) -> dict[str, File]:
        """Return the modules that hold the project's version, without their other code."""
        source, version = self._source, table(self._tool, "version")
        if self._backend == "hatchling.build" and "path" in version and "pattern" not in version:
            lines = re.findall(r"(?im)^(?:__version__|VERSION)\b.*\n?", source.text(str(version["path"])))
            return {source.path(str(version["path"])): File("".join(lines).encode())}
        attribute = table(self._tool, "dynamic", "version").get("attr")
        in_setup_cfg = str(table(self._setup_cfg, "metadata").get("version", ""))
        if in_setup_cfg.startswith("attr:"):
            attribute = in_setup_cfg.removeprefix("attr:").strip()
        dynamic = strings(table(self._config, "project").get("dynamic"))
        if self._backend == "flit_core.buildapi" and dynamic:
            name = table(self._tool, "module").get("name") or table(self._config, "project").get("name")
            attribute = f"{str(name).replace('-', '_')}.__version__"
        if not attribute:
            return {}
        module, _, name = str(attribute).rpartition(".")
        stem = module.removesuffix(".__init__").replace(".", "/")
        paths = [path for path in source.paths() if f"/{path}".endswith((f"/{stem}.py", f"/{stem}/__init__.py"))]
        if len(paths) != 1:
            raise _Unsure
        return {source.path(paths[0]): _constant_and_docstring(source.text(paths[0]), name)}


def _constant_and_docstring(text: str, name: str) -> File:
    """Return a module with only the docstring of `text` and its string `name`. Raises `_Unsure` if that is computed."""
    module = ast.parse(text)
    assignments = [
        node
        for node in module.body
        if isinstance(node, ast.Assign | ast.AnnAssign) and re.match(rf"{re.escape(name)}\b", ast.unparse(node))
    ]
    stores = [n for n in ast.walk(module) if isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store)]
    if len(assignments) != 1 or len(stores) != 1 or not isinstance(assignments[0].value, ast.Constant):
        raise _Unsure
    return File(f"{ast.get_docstring(module, clean=False)!r}\n{ast.unparse(assignments[0])}\n".encode())


def _settings(value: Any, key: str = "") -> Iterator[tuple[str, object]]:
    """Yield each plain value in nested tables and lists with its dotted key. An empty table yields its key too."""
    if isinstance(value, dict) and (value or not key):
        for name, inner in value.items():
            yield from _settings(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for inner in value:
            yield from _settings(inner, key)
    elif key:
        yield key, value
