"""Find the command with which a Django project runs its tests, and the files that configure that run."""

from __future__ import annotations

import dataclasses
import posixpath
import re
import shlex
from collections import ChainMap
from collections.abc import Sequence
from typing import Any, cast

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.languages.python import manifests
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File

SETTINGS = "DJANGO_SETTINGS_MODULE"
USES_DJANGO = re.compile(r"\b(?:django|rest_framework)\.test")
_NAMED_SETTINGS = re.compile(rf"(?:{SETTINGS}\W+|--settings[= ])([A-Za-z_][\w.]*)")
_TEST_SETTINGS = re.compile(r"(?:tests/(?:test_)?settings|(?:\w+/)?test_settings|\w+/settings[/_]test(?:s|ing)?)\.py")
_MANAGE = re.compile(r"(?:\w+/)?manage\.py")
_SCRIPT = re.compile(
    r"(?:\w+/){0,2}(?:run[-_]?(?:unit[-_]?)?tests?|tests?[-_]?runner|quicktest|load_?tests|tests?/(?:run|__main__))\.py"
)
_NOT_THE_PROJECT = re.compile(r"(?:example|demo|doc|vendor)\w*/")
_MANIFEST = re.compile(r"pyproject\.toml|setup\.(?:py|cfg)|tox\.ini|Pipfile|[^/]*requirements[^/]*(?:/[^/]+)?")


def has_own_command(source: ProjectTree) -> bool:
    """Return whether the project has a command of its own for Django's runner, and does not use pytest."""
    return bool(find(source)) and not _uses_pytest(source)


def find(source: ProjectTree, given_settings: str = "") -> str:
    """Return the project's runner script, or else Django's `test` command. It is empty if the project has neither."""
    paths = [path for path in source.cached(_shallow_modules) if not _NOT_THE_PROJECT.match(path)]
    for script in filter(_SCRIPT.fullmatch, paths):
        text = source.text(script)
        if re.search(r"(?m)^\s*(?:from|import) django", text) and re.search(rf"settings\.configure\(|{SETTINGS}", text):
            return _command_of_script(script, text)
    module, folder = (given_settings, "") if given_settings else settings_of(source)
    for manage in filter(_MANAGE.fullmatch, paths):
        text = source.text(manage)
        if "django" in text.lower() and (given_settings or posixpath.dirname(manage) in ("", folder)):
            is_default = given_settings or not module or module in _NAMED_SETTINGS.findall(text)
            return f"python {manage} test --noinput" + ("" if is_default else f" --settings={module}")
    if not module:
        return ""
    return f"python -m django test --noinput --settings={module}" + (f" --pythonpath={folder}" if folder else "")


def settings_of(source: ProjectTree) -> tuple[str, str]:
    """Return the settings module for the tests, and the folder from which it is imported. Both may be empty."""
    paths = source.cached(_shallow_modules)
    scripts = [path for path in paths if _MANAGE.fullmatch(path) or _SCRIPT.fullmatch(path)]
    places = ["tox.ini", "pyproject.toml", "Makefile", *scripts]
    modules = [module for path in places for module in _NAMED_SETTINGS.findall(source.text(path))]
    modules += [path.removesuffix(".py").replace("/", ".") for path in paths if _TEST_SETTINGS.fullmatch(path)]
    for module in modules:
        pattern = re.compile(rf"(?:(\w+)/)?{re.escape(module.replace('.', '/'))}(?:/__init__)?\.py")
        if found := next(filter(None, map(pattern.fullmatch, sorted(source.paths(), key=len))), None):
            is_managed = any(map(_MANAGE.fullmatch, scripts))
            if is_managed or re.search(r"django|INSTALLED_APPS|import \*", source.text(found[0])):
                return module, found[1] or ""
    return "", ""


def _shallow_modules(source: ProjectTree) -> list[str]:
    """Return the Python files that lie high enough to be a script or the tests' settings, the shortest paths first."""
    return sorted(sorted(path for path in source.paths() if path.count("/") <= 3 and path.endswith(".py")), key=len)


def _uses_pytest(source: ProjectTree) -> bool:
    """Return whether the project runs its Django tests under pytest."""
    manifest_texts = (source.text(path) for path in source.paths() if _MANIFEST.fullmatch(path))
    has_plugin = any(re.search("pytest[-_]django", text) for text in manifest_texts)
    return is_set_up_for_pytest(source) or (has_plugin and bool(settings_of(source)[0]))


def is_set_up_for_pytest(source: ProjectTree) -> bool:
    """Return whether pytest's settings or a conftest give Django its settings."""
    if re.search(rf"(?i){SETTINGS}|--ds\b", str(manifests.pytest_settings(source))):
        return True
    conftests = (source.text(path) for path in source.paths() if posixpath.basename(path) == "conftest.py")
    return any(re.search(r"settings\.configure\(|django\.setup\(", text) for text in conftests)


def has_only_functions(text: str) -> bool:
    """Return whether a file's tests are of the kind that pytest runs and unittest does not."""
    return bool(re.search(r"(?m)^(?:async )?def test", text)) and not re.search(r"(?m)^class \w+\(", text)


def takes_labels(command: str) -> bool:
    return bool(re.fullmatch(r"python (?:\S*manage\.py|-m django) test(?: --\S+)*", command))


def label_of(test: str) -> str:
    """Return Django's dotted name for a test's id, or for its file."""
    path, *names = test.split("::")
    module = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    return ".".join([module, *names]) if len(names) == 2 else module


def folders_to_name(source: ProjectTree, changed: Sequence[str]) -> list[str]:
    """Return the folders to give the command, if it would not find the `changed` tests as they are in no package."""
    paths, tops = set(source.paths()), {}
    for path in paths:
        if re.fullmatch(r"test\w*\.py", posixpath.basename(path)) and not _NOT_THE_PROJECT.match(path):
            tops[source.path(path)] = next((up for up in trees.parents(path) if f"{up}/__init__.py" not in paths), ".")
    return sorted(set(tops.values())) if any(tops.get(path, ".") != "." for path in changed) else []


def names(command: str, path: str) -> bool:
    """Return whether `command` runs the file `path`, or takes from it settings that are only for the tests."""
    module = path.removesuffix(".py").replace("/", ".")
    words = set(re.findall(r"[\w./-]+", command))
    is_named = path in words or (module in words and "test" in module.rpartition(".")[2] and module != "test")
    return is_named and path.endswith(".py")


def configures_run(source: ProjectTree, command: str, path: str, file: File | None) -> bool:
    """Return whether `path` is the command's script or test settings, a class of runner, or a `test` command.

    Other settings are source. The listener reports it if they choose another runner. With no `command`, it is found.
    """
    own = posixpath.relpath(path, source.root or ".")
    if not (own.endswith(".py") and re.search("test|run|manage", own)):
        return False
    if own.endswith("management/commands/test.py"):
        return True
    if re.search(r"(?m)^class \w+\([^)]*DiscoverRunner\b", read_text(source.tree, path)):
        return True
    if not command:
        after = ChainMap({path: file} if file else {}, cast(Any, source.tree))
        command = find(dataclasses.replace(source, tree=after))
    return names(command, own)


def _command_of_script(path: str, text: str) -> str:
    """A script that was written for `setup.py test` defines a function, and may never call it."""
    for function in re.findall(r"(?m)^def (run_?tests|main|run)\(", text):
        if len(re.findall(rf"(?<![\w.]){function}\(", text)) == 1 and "__main__" not in text:
            return f"python -c 'from {path.removesuffix('.py').replace('/', '.')} import {function}; {function}()'"
    return shlex.join(["python", path])
