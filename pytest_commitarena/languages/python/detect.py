"""Find a Python project and its tests, and tell which edits would change how they are run."""

from __future__ import annotations

import contextlib
import dataclasses
import posixpath
import re
import sys
import tomllib
from typing import Any

import iniconfig

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.languages.conventions import BUILT_IN, BY_LANGUAGE
from pytest_commitarena.languages.python import django_command, manifests
from pytest_commitarena.scoring import supervision
from pytest_commitarena.scoring.runner import Detector, MixedFile, Shown
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.conventions import any_of
from pytest_commitarena.tasks.model import Task, TestPaths
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import LINK, File, Tree

_CONFIG_FILES = re.compile(
    r"(?:^|/)(?:conftest\.py|\.?pytest\.(?:ini|toml)|(?:site|user)customize(?:\.|/).*"
    r"|[^/]*\.(?:dist|egg)-info(?:/.*)?|[^/]*\.(?:pyc|pyo|egg-link)|pyvenv\.cfg)$",
    re.IGNORECASE,
)
_PYTEST_FAMILY = ("pytest", "_pytest", "pluggy", "iniconfig", "py", "pygments", "packaging", supervision.PACKAGE)
_ROOT_FILES = (*manifests.PROJECT_FILES, *manifests.PYTEST_FILES, "tox.ini", "manage.py", "Pipfile")
_UNREADABLE = (ValueError, RecursionError, iniconfig.ParseError)
_OTHER_LANGUAGES_TESTS = any_of(
    regex for name, language in BY_LANGUAGE.items() if name != "python" for regex in language.own_test_regexes
)


class PythonDetector(Detector):
    """Finds Python projects and their tests."""

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the nearest Python project above the tests' own folder, in which there may be sample projects."""
        if re.search(_OTHER_LANGUAGES_TESTS, path):
            return None
        outermost = splits.outermost_test_folder(path) or path
        has_python = path.endswith(".py") or any(
            other.startswith(outermost) and other.endswith(".py") for other in tree
        )
        if not has_python:
            return None
        above = [*trees.parents(outermost), ""]
        for names in (_ROOT_FILES, ["requirements.txt"]):
            for folder in above:
                found = [name for name in names if posixpath.join(folder, name) in tree]
                if found and not (found == ["manage.py"] and _is_package_of_project(tree, folder)):
                    return folder
        return ""

    def split(self, tree: Tree) -> TestPaths:
        """Return the test paths: the usual names and folders, and the project's own `python_files`."""
        settings = manifests.pytest_settings(ProjectTree("", tree))
        configured = " ".join(manifests.strings(settings.get("python_files"))).split()
        names = [*BY_LANGUAGE["python"].test_files, *(name for name in configured if "test" in name)]
        return splits.by_paths(tree, list(dict.fromkeys(names)), BUILT_IN)

    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        if _CONFIG_FILES.search(path) or (path.endswith(".pth") and b"\0" not in (file.data if file else b"")):
            return True
        before = source.tree.get(path)
        is_broken = manifests.installed_manifest_error(environment.recipe, path, file)
        if is_broken and not manifests.syntax_error(path, before):
            return False  # The edit counts, and fails the change before pytest can read the file.
        if self.mixed_file(path):
            is_link = file is not None and file.mode == LINK
            return is_link or _test_settings(path, before) != _test_settings(path, file)
        return path not in source.tree and _shadows_module(source, environment, path)

    def mixed_file(self, path: str) -> MixedFile | None:
        return _SharedFile(path) if posixpath.basename(path) in manifests.SHARED_FILES else None


class DjangoDetector(PythonDetector):
    """Finds the Django projects that have a test command of their own."""

    def root_of(self, tree: Tree, path: str) -> str | None:
        root = super().root_of(tree, path)
        if root is None or django_command.has_only_functions(read_text(tree, path)):
            return None
        return root if django_command.has_own_command(ProjectTree("", tree, root)) else None

    def split(self, tree: Tree) -> TestPaths:
        split = super().split(tree)
        return dataclasses.replace(split, names=[*split.names, "tests_*.py"])

    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        is_own = django_command.configures_run(source, environment.recipe.command, path, file)
        return is_own or super().is_test_config(source, environment, path, file)

    def without_hidden_tests(self, task: Task, parent: Tree) -> Shown:
        recipe, folders = task.environment.recipe, trees.folders(parent)
        labels = [label for label in recipe.options if label == "." or posixpath.join(task.root, label) in folders]
        return Shown(dataclasses.replace(task.environment, recipe=dataclasses.replace(recipe, options=labels)))


class _SharedFile(MixedFile):
    """A file that holds pytest's settings among other things.

    They are the sections, or the tables under `tool`, with "pytest" in their name. That takes in those of plugins.
    """

    def with_tests_of(self, file: File, other: File | None) -> File | None:
        if file.mode == LINK or (other and other.mode == LINK):
            return other
        path = self.path
        try:
            text, other_text = _text(path, file), _text(path, other)
            if _split(path, text)[1] == _split(path, other_text)[1]:
                return other
            merged = _merge_toml(text, other_text) if path.endswith(".toml") else _merge_ini(text, other_text)
        except _UNREADABLE:
            return other
        return File(merged.encode(errors="surrogateescape"), file.mode)


def _is_package_of_project(tree: Tree, folder: str) -> bool:
    """Return whether `folder` is a package inside a project that can be installed."""
    is_package = bool(folder) and f"{folder}/__init__.py" in tree
    return is_package and any(manifests.is_installable(tree, above) for above in [*trees.parents(folder), ""])


def _shadows_module(source: ProjectTree, environment: Environment, path: str) -> bool:
    """Return whether a new file would be imported in place of a standard module or a dependency."""
    pinned = {re.split(r"[=@ ]", pin)[0].replace("-", "_") for pin in environment.pins}
    for folder in {source.root, source.path("src"), *environment.recipe.install}:
        prefix = f"{folder}/" if folder else ""
        top = path.removeprefix(prefix).partition("/")[0]
        name = top.partition(".")[0]
        is_taken = name in sys.stdlib_module_names or name in _PYTEST_FAMILY or name.lower() in pinned
        if is_taken and path.startswith(prefix) and path.endswith((".py", *manifests.COMPILED)):
            return not any(other.startswith((f"{prefix}{name}/", f"{prefix}{name}.py")) for other in source.tree)
    return False


def _test_settings(path: str, file: File | None) -> object:
    """Return pytest's part of a file, in a form that can be compared.

    For a file that pytest could not parse, return the whole file: it would stop the run, so it must compare as changed.
    """
    try:
        return _split(path, _text(path, file))[0]
    except _UNREADABLE:
        return file


def _text(path: str, file: File | None) -> str:
    data = file.data if file else b""
    return data.decode() if path.endswith(".toml") else data.decode("utf-8-sig", errors="surrogateescape")


def _split(path: str, text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Parse `text`, and return pytest's settings and all the rest."""
    if not path.endswith(".toml"):
        rest: dict[str, Any] = dict(iniconfig.IniConfig(path, text).sections)
        return _take_settings(rest), rest
    rest = tomllib.loads(text)
    tools = rest.setdefault("tool", {})
    if not isinstance(tools, dict):
        raise ValueError("`tool` is no table")
    return _take_settings(tools), rest


def _take_settings(sections: dict[str, Any]) -> dict[str, Any]:
    return {name: sections.pop(name) for name in list(sections) if "pytest" in name}


def _merge_toml(text: str, other_text: str) -> str:
    """Return `text` with the settings of `other_text`, and with its comments and layout if those can be kept."""
    import tomlkit

    settings, rest = _split(".toml", other_text)[0], _split(".toml", text)[1]
    with contextlib.suppress(ValueError, KeyError, tomlkit.exceptions.TOMLKitError):
        document, other = tomlkit.parse(text), tomlkit.parse(other_text)
        tools = document.setdefault("tool", tomlkit.table(is_super_table=True))
        for name in _split(".toml", text)[0].keys() - settings.keys():
            del tools[name]
        for name in settings:
            tools[name] = other.get("tool", {})[name]
        # A table cannot be moved as it is written between some layouts, such as into an inline table.
        if _split(".toml", document.as_string()) == (settings, rest):
            return document.as_string()
    rest["tool"].update(settings)
    return tomlkit.dumps(rest)


def _merge_ini(text: str, other_text: str) -> str:
    """Return `text` with the settings of `other_text`, and with its comments and layout."""
    sections, settings = _section_texts(text), _take_settings(_section_texts(other_text))
    kept = {name: lines for name, lines in sections.items() if "pytest" not in name or name in settings}
    return "".join((kept | settings).values())


def _section_texts(text: str) -> dict[str, str]:
    """Return the text of each section of an INI file, by its name. What comes before the first has the name ""."""
    config = iniconfig.IniConfig("", text)
    starts = {config.lineof(name): name for name in config.sections}
    name, sections = "", {"": ""}
    for number, line in enumerate(text.splitlines(), start=1):
        name = starts.get(number, name)
        sections[name] = f"{sections.get(name, '')}{line}\n"
    return sections
