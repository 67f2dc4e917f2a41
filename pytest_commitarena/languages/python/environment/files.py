"""Read a Python project's configuration files out of a tree."""

from __future__ import annotations

import configparser
import functools
import posixpath
import re
import tomllib
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from packaging.utils import canonicalize_name

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.util.trees import Tree

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
PYTEST_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")
"""These hold pytest's settings among other things."""
SAMPLES = re.compile(r"(?:^|/)(?:tests?|examples?|docs?|vendor\w*)/")
_REQUIREMENTS_FILE = re.compile(r"[^/]*requirements[^/]*(?:/[^/]+)?")
_EDITABLE = re.compile(r"^[ \t]*(?:--editable[ \t=]+|-e[ \t]*)(?:file:)?([\w./-]+)", re.MULTILINE)


@functools.lru_cache(maxsize=64)
def toml(text: str) -> dict[str, Any]:
    """Return parsed TOML, or an empty table if it is invalid."""
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        return tomllib.loads(text)
    return {}


@functools.lru_cache(maxsize=64)
def ini(text: str) -> dict[str, Any]:
    """Return an INI file's sections as dicts, as far as it can be parsed."""
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(parser.items(name)) for name in parser.sections()}


def table(value: Any, *keys: str) -> dict[str, Any]:
    """Return the nested table under `keys`, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def strings(value: Any) -> list[str]:
    """Return the texts in a TOML list, or the lines of an INI value."""
    parts = value.splitlines() if isinstance(value, str) else value if isinstance(value, list) else []
    return [part.strip() for part in parts if isinstance(part, str) and part.strip()]


def pytest_settings(source: ProjectTree) -> dict[str, Any]:
    """Return pytest's settings from the first file that has any, in pytest's own order."""
    for folder in dict.fromkeys([source.root, ""]):
        for name in (*PYTEST_FILES, *SHARED_FILES):
            text = read_text(source.tree, posixpath.join(folder, name))
            parsed = toml(text) if name.endswith(".toml") else ini(text)
            own = table(parsed, "tool", "pytest")
            found = table(own, "ini_options") or own or table(parsed, "pytest") or table(parsed, "tool:pytest")
            if found:
                return found
    return {}


def is_installable(tree: Tree, folder: str) -> bool:
    """Return whether `folder` holds a project that can be installed as a package."""
    config = toml(read_text(tree, posixpath.join(folder, "pyproject.toml")))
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
    config = toml(source.text("pyproject.toml"))
    patterns = [] if table(config, "project") else strings(table(config, "tool", "uv", "workspace").get("members"))
    folders = local_projects(source.tree, source.root).values() if patterns else ()
    return [folder for folder in folders if any(fnmatchcase(folder, source.path(pattern)) for pattern in patterns)]


def project_name(tree: Tree, folder: str) -> str | None:
    """Return the name of the project in `folder`, if it can be read without running the build."""
    pyproject, script, config = (read_text(tree, posixpath.join(folder, name)) for name in PROJECT_FILES)
    in_script = re.search(r"""\bname\s*=\s*["']([\w.-]+)["']""", script)
    places = [
        table(toml(pyproject), "project"),
        table(toml(pyproject), "tool", "poetry"),
        table(ini(config), "metadata"),
    ]
    name = next((place["name"] for place in places if "name" in place), in_script and in_script[1])
    return canonicalize_name(name) if isinstance(name, str) else None
