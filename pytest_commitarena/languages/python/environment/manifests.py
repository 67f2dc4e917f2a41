"""Decide whether an edit can change what an install makes: scripts, entry points and metadata."""

from __future__ import annotations

import configparser
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterable

from pytest_commitarena.environments.base import read_text
from pytest_commitarena.languages.python.environment.files import PROJECT_FILES, SAMPLES, ini, strings, table, toml
from pytest_commitarena.util.trees import LINK, File, Tree

_VERSION_FILE = re.compile(r"version(?:\.txt)?", re.IGNORECASE)
_VERSION_LINE = re.compile(rb"^(?:__version(?:_info)?__|VERSION|version)\b.*=.*", re.MULTILINE)
_BUILD_SECTIONS = ("metadata", "options", "egg_info", "entry_points", "files", "pbr", "versioneer")
# The parts of a build tool's table that only set up developers' environments.
_FOR_DEVELOPERS = ("group", "dev-dependencies", "envs")


def inputs(tree: Tree, folder: str, scripts: Collection[str]) -> list[str]:
    """Return the paths from which the install of `folder` is made. `scripts` names its installed commands.

    They are the manifests, the files that are installed as commands, and those that may hold a dynamic version.
    """
    manifests = [posixpath.join(folder, name) for name in PROJECT_FILES]
    config = toml(read_text(tree, manifests[0]))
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


def differ(before: Tree, after: Tree, paths: Iterable[str]) -> bool:
    """Return whether any of `paths` differs in a part that an install reads."""
    edited = (path for path in paths if before.get(path) != after.get(path))
    return any(installed_part(before, path) != installed_part(after, path) for path in edited)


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


def installed_part(tree: Tree, path: str) -> object:
    """Return the part of a file that can affect an install, in a form that can be compared."""
    name, text = posixpath.basename(path), read_text(tree, path)
    if name == "pyproject.toml":
        config = toml(text)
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
