"""Read a Python project's manifests and pytest's settings out of a tree."""

from __future__ import annotations

import configparser
import functools
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from packaging.utils import canonicalize_name

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.environments.parsers import parse_toml
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import LINK, File, Tree
from pytest_commitarena.util.untrusted import table

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
PYTEST_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")
"""These hold pytest's settings among other things."""
COMPILED = (".so", ".dylib")
"""The endings of extension modules."""
SAMPLES = re.compile(r"(?:^|/)(?:tests?|examples?|docs?|vendor\w*)/")
TEST_FILE = re.compile(r"(?:^|/)(?:tests?/.*|conftest|test[^/]*|[^/]*_test)\.py$")
_REQUIREMENTS_FILE = re.compile(r"[^/]*requirements[^/]*(?:/[^/]+)?")
_EDITABLE = re.compile(r"^[ \t]*(?:--editable[ \t=]+|-e[ \t]*)(?:file:)?([\w./-]+)", re.MULTILINE)
_VERSION_FILE = re.compile(r"version(?:\.txt)?", re.IGNORECASE)
_VERSION_LINE = re.compile(rb"^(?:__version(?:_info)?__|VERSION|version)\b.*=.*", re.MULTILINE)
_BUILD_SECTIONS = ("metadata", "options", "egg_info", "entry_points", "files", "pbr", "versioneer")
# The parts of a build tool's table that only set up developers' environments.
_FOR_DEVELOPERS = ("group", "dev-dependencies", "envs")


@functools.lru_cache(maxsize=64)
def ini(text: str) -> dict[str, Any]:
    """Return an INI file's sections as dicts, as far as it can be parsed."""
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(parser.items(name)) for name in parser.sections()}


def strings(value: Any) -> list[str]:
    """Return the texts in a TOML list, or the lines of an INI value."""
    parts = value.splitlines() if isinstance(value, str) else value if isinstance(value, list) else []
    return [part.strip() for part in parts if isinstance(part, str) and part.strip()]


def pyproject(tree: Tree, folder: str) -> dict[str, Any]:
    """Return the parsed pyproject.toml in `folder`, or an empty table."""
    return parse_toml(read_text(tree, posixpath.join(folder, "pyproject.toml")))


def build_requirements(tree: Tree, folder: str) -> list[str]:
    return strings(table(pyproject(tree, folder), "build-system").get("requires"))


def pytest_settings(source: ProjectTree) -> dict[str, Any]:
    """Return pytest's settings from the first file that has any, in pytest's own order."""
    for folder in dict.fromkeys([source.root, ""]):
        for name in (*PYTEST_FILES, *SHARED_FILES):
            text = read_text(source.tree, posixpath.join(folder, name))
            parsed = parse_toml(text) if name.endswith(".toml") else ini(text)
            own = table(parsed, "tool", "pytest")
            found = table(own, "ini_options") or own or table(parsed, "pytest") or table(parsed, "tool:pytest")
            if found:
                return found
    return {}


def is_installable(tree: Tree, folder: str) -> bool:
    config = pyproject(tree, folder)
    if table(config, "tool", "uv").get("package") is False:
        return False
    if table(config, "tool", "poetry").get("package-mode") is False:
        return False
    if table(config, "tool", "uv", "workspace") and not table(config, "project"):
        return False
    declared = table(config, "project") or table(config, "build-system") or table(config, "tool", "poetry")
    return bool(declared) or posixpath.join(folder, "setup.py") in tree


def local_projects(tree: Tree, root: str) -> dict[str, str]:
    """Return the folders that can be installed, by their project's name.

    Samples and fixtures do not count, unless the project in `root` installs them for its tests.
    """
    folders = {posixpath.dirname(path) for path in tree if posixpath.basename(path) in PROJECT_FILES}
    wanted = {root, *_editable_folders(tree, root)}
    real = [folder for folder in sorted(folders) if folder in wanted or not SAMPLES.search(f"{folder}/")]
    installable = [folder for folder in real if is_installable(tree, folder)]
    installable.sort(key=lambda folder: (folder == root, -len(folder)))  # Of two with one name, the later stays.
    return {project_name(tree, folder) or f"./{folder}": folder for folder in installable}


def _editable_folders(tree: Tree, root: str) -> set[str]:
    """Return the folders that the requirements files of the project in `root` may mean by `-e PATH`."""
    prefix = f"{root}/".lstrip("/")
    inside = (path for path in tree if path.startswith(prefix) and path.endswith((".txt", ".in")))
    listing = [path for path in inside if _REQUIREMENTS_FILE.fullmatch(path.removeprefix(prefix))]
    named = [path for file in listing for path in _EDITABLE.findall(read_text(tree, file))]
    return {posixpath.normpath(posixpath.join(start, path)) for path in named for start in (root, "")}


def workspace_members(source: ProjectTree) -> list[str]:
    """Return the folders of a uv workspace's members, if its root is no project itself."""
    config = parse_toml(source.text("pyproject.toml"))
    patterns = [] if table(config, "project") else strings(table(config, "tool", "uv", "workspace").get("members"))
    folders = local_projects(source.tree, source.root).values() if patterns else ()
    return [folder for folder in folders if any(fnmatchcase(folder, source.path(pattern)) for pattern in patterns)]


def project_name(tree: Tree, folder: str) -> str | None:
    """Return the name of the project in `folder`, if it can be read without running the build."""
    config = pyproject(tree, folder)
    script = read_text(tree, posixpath.join(folder, "setup.py"))
    setup_cfg = ini(read_text(tree, posixpath.join(folder, "setup.cfg")))
    in_script = re.search(r"""\bname\s*=\s*["']([\w.-]+)["']""", script)
    places = [table(config, "project"), table(config, "tool", "poetry"), table(setup_cfg, "metadata")]
    name = next((place["name"] for place in places if "name" in place), in_script and in_script[1])
    return canonicalize_name(name) if isinstance(name, str) else None


def install_inputs(tree: Tree, folder: str, scripts: Collection[str]) -> list[str]:
    """Return the paths from which the install of `folder` is made. `scripts` names its installed commands.

    They are the manifests, the files that are installed as commands, and those that may hold a dynamic version.
    """
    manifests = [posixpath.join(folder, name) for name in PROJECT_FILES]
    config = pyproject(tree, folder)
    is_dynamic = "version" not in table(config, "project") and "version" not in table(config, "tool", "poetry")
    prefix = f"{folder}/" if folder else ""
    found = []
    for path, file in tree.items():
        name = posixpath.basename(path)
        if not path.startswith(prefix) or SAMPLES.search(path.removeprefix(prefix)):
            continue
        holds_version = is_dynamic and (
            _VERSION_FILE.fullmatch(name) or (name.endswith(".py") and _VERSION_LINE.search(file.data))
        )
        if name in scripts or holds_version:
            found.append(path)
    return list(dict.fromkeys([*manifests, *found]))


def installs_differ(before: Tree, after: Tree, paths: Iterable[str]) -> bool:
    """Return whether any of `paths` differs in a part that an install reads."""
    edited = (path for path in paths if before.get(path) != after.get(path))
    return any(_installed_part(before, path) != _installed_part(after, path) for path in edited)


def syntax_error(path: str, file: File | None) -> str | None:
    """Return why no build tool could parse this pyproject.toml or setup.cfg, or None if one could."""
    if file is None or file.mode == LINK:
        return None
    try:
        if path.endswith(".toml"):
            tomllib.loads(file.data.decode())
        elif path.endswith(".cfg"):
            configparser.RawConfigParser(strict=False).read_string(read_text({path: file}, path))
    except (ValueError, RecursionError, configparser.Error) as error:
        return f"{path} cannot be parsed: {error}"
    return None


def installed_manifest_error(recipe: Recipe, path: str, file: File | None) -> str | None:
    """Return why `file` cannot be parsed, if it is a manifest of an installed project."""
    folder, name = posixpath.split(path)
    return syntax_error(path, file) if name in PROJECT_FILES and folder in recipe.install else None


def _installed_part(tree: Tree, path: str) -> object:
    """Return the part of a file that can affect an install, in a form that can be compared."""
    name, text = posixpath.basename(path), read_text(tree, path)
    if name == "pyproject.toml":
        config = parse_toml(text)
        required = " ".join(strings(table(config, "build-system").get("requires")))
        builders = f"setuptools_scm {required}".lower().replace("-", "_")
        tools = {
            tool: {key: value for key, value in table(settings).items() if key not in _FOR_DEVELOPERS}
            for tool, settings in table(config, "tool").items()
            if tool.replace("-", "_") in builders
        }
        return config.get("project"), config.get("build-system"), tools
    if name == "setup.cfg":
        return {section: values for section, values in ini(text).items() if section.startswith(_BUILD_SECTIONS)}
    if name.endswith(".py") and name != "setup.py" and not text.startswith("#!"):
        return _VERSION_LINE.findall(text.encode())
    return text
