"""Find JavaScript packages, their tests, and the files that decide how those are found, run or reported."""

from __future__ import annotations

import dataclasses
import json
import posixpath
import re
from collections.abc import Collection

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.environments.parsers import parse_json
from pytest_commitarena.languages.conventions import BUILT_IN, BY_LANGUAGE
from pytest_commitarena.languages.javascript import managers, manifests, scripts
from pytest_commitarena.scoring.runner import Detector, MixedFile, Shown
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.model import Task, TestPaths, to_changes
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File, Tree

_NAMES = (
    *("*.test.*", "*.spec.*", "*.snap", "*.test-d.ts", "*[-_]test.[jt]s", "*[-_]test.[cm][jt]s"),
    *("test.[jt]s", "test.[cm][jt]s", "test-*.[jt]s", "test-*.[cm][jt]s"),
)
_OTHER_LANGUAGES_CODE = tuple(
    ending for name, other in BY_LANGUAGE.items() if name != "javascript" for ending in other.own_code_endings
)
_CONFIG_FILES = re.compile(
    r"(?:^|/)(?:(?:vite|vitest|jest|babel|craco)[.-][^/]*(?:config|setup|workspace|projects|preset)[^/]*|vitest\.[^/]+"
    r"|setup-?(?:tests?|jest|vitest)\.[^/]+|\.babelrc[^/]*|\.swcrc|[jt]sconfig[^/]*\.json|node\.config\.json|\.nvmrc"
    r"|\.mocharc[^/]*|mocha\.opts|\.(?:nyc|c8)rc[^/]*|(?:nyc|c8)\.config\.[^/]+|(?:turbo|nx|lerna)\.jsonc?"
    r"|\.node-version|[^/]*\.tsbuildinfo|(?:__mocks__|node_modules)/.*)$",
    re.IGNORECASE,
)
_CONFIG_KEYS = (*manifests.INSTALL_KEYS, "scripts", "jest", "vitest", "babel", "mocha", "nyc", "c8", "wireit")
_SETTINGS = re.compile(r"(?:vite|vitest|jest)\.config\.\w+|\.mocharc[^/]*|mocha\.opts|\.nycrc[^/]*|package\.json")
_LOADING = re.compile(
    r"""\b(?:setupFiles\w*|global(?:Setup|Teardown)|testEnvironment|resolver|require|file|import)["']?\s*[:=]\s*"""
    r"(\[[^\]]*|(?:- .*\s*)+|[^,}\n]*)"
    r"|(?<!\S)(?:-[cr]|--(?:config|require|import|loader|file))[= ](\S+)"
)
_IMPORT_KEYS = ("version", "type", "main", "module", "types", "exports", "imports", "bin")
"""They say how the package is loaded. If the tests came with them, scoring uses those, whatever a model writes."""


class JavaScriptDetector(Detector):
    """Finds the packages that test with one framework, and their tests."""

    name: str
    """The framework."""

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the nearest package that runs `path` with this framework, or the workspace that it is a member of.

        Only packages above the tests' own folder count, as there may be sample packages in it.
        """
        if path.endswith(_OTHER_LANGUAGES_CODE):
            return None
        outermost = splits.outermost_test_folder(path) or path
        above = [*trees.parents(outermost), ""]
        packages = [folder for folder in above if posixpath.join(folder, manifests.NAME) in tree]
        is_code = manifests.CODE.search(path)
        if not is_code:
            inside = f"{outermost}/"
            if not (packages and any(other.startswith(inside) and manifests.CODE.search(other) for other in tree)):
                return None
        for folder in packages:
            if framework := scripts.framework_of(tree, folder):
                return _top_of(tree, folder) if framework == self.name else None
        if self.name == "node" and is_code and re.search(r"""["']node:test["']""", read_text(tree, path)):
            return _top_of(tree, packages[0]) if packages else ""
        return None

    def split(self, tree: Tree) -> TestPaths:
        return splits.with_support_folders(tree, _NAMES, BUILT_IN)

    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        if posixpath.basename(path) == manifests.NAME:
            sides = [parse_json(read_text(tree, path)) for tree in (source.tree, {path: file} if file else {})]
            is_link = file is not None and file.mode == trees.LINK
            return is_link or any(sides[0].get(key) != sides[1].get(key) for key in _CONFIG_KEYS)
        if _CONFIG_FILES.search(path) or manifests.INSTALL_FILES.search(path):
            return True
        return posixpath.splitext(path)[0] in source.cached(_preloaded_files)

    def mixed_file(self, path: str) -> MixedFile | None:
        is_manifest = posixpath.basename(path) == manifests.NAME and "node_modules" not in path.split("/")
        return _Manifest(path) if is_manifest else None

    def without_hidden_tests(self, task: Task, parent: Tree) -> Shown:
        """Return the task with the scripts and settings of `parent`, and the dependencies of the fix."""
        tests = to_changes(task.tests)
        with_tests = trees.apply(parent, tests)
        hidden = {posixpath.basename(path) for path in tests if path not in parent and task.split.is_test(path)}
        own = posixpath.join(task.root, manifests.NAME)
        files: dict[str, File | None] = {}
        for path, file in tests.items():
            name = posixpath.basename(path)
            if name in (manifests.NAME, *manifests.LOCKS) and task.split.is_test(path) and path != own:
                files[path] = parent.get(path)  # It belongs to a sample package of the tests.
            elif name == manifests.NAME and file:
                files[path] = _shown_manifest(parent, with_tests, path, hidden - {manifests.NAME})
        return Shown(dataclasses.replace(task.environment, recipe=_shown_recipe(task, parent, with_tests)), files)


class _Manifest(MixedFile):
    """A package.json, whose scripts, dependencies and runner settings are the tests'."""

    def with_tests_of(self, file: File, other: File | None) -> File | None:
        if other is None or trees.LINK in (file.mode, other.mode):
            return other
        edited, original = (parse_json(read_text({self.path: one}, self.path)) for one in (file, other))
        merged = {key: value for key, value in edited.items() if key not in _CONFIG_KEYS or key in original}
        merged |= {key: value for key, value in original.items() if key in _CONFIG_KEYS}
        if not edited or merged == original:
            return other
        return File(f"{json.dumps(merged, indent=2)}\n".encode(), file.mode)


def _top_of(tree: Tree, folder: str) -> str:
    """Return the workspace that the package in `folder` is a member of, or else that folder."""
    for top in [*trees.parents(folder), ""]:
        if folder in manifests.members(tree, top):
            return top
    return folder


def _preloaded_files(source: ProjectTree) -> set[str]:
    """Return the files, without their endings, that a framework's settings or a test script load first."""
    packages, found = {source.root, *manifests.members(source.tree, source.root)}, set()
    for path in source.tree:
        folder, name = posixpath.split(path)
        if name == "mocha.opts":
            folder = posixpath.dirname(folder)
        if not (folder in packages and _SETTINGS.fullmatch(name)):
            continue
        text = read_text(source.tree, path)
        if name == manifests.NAME:
            manifest = parse_json(text)
            text = json.dumps([manifest.get(key) for key in ("jest", "mocha", "nyc")])
            for script in scripts.test_scripts(source.tree, folder):
                text += "\n" + "\n".join(scripts.reached(source.tree, folder, script).values())
        values = " ".join(key or flag for key, flag in _LOADING.findall(text)).replace("<rootDir>", ".")
        for value in re.findall(r"[\w.-]*[./][\w./-]+", values):
            found.add(posixpath.splitext(posixpath.normpath(posixpath.join(folder, value)))[0])
    return found


def _shown_manifest(parent: Tree, with_tests: Tree, path: str, hidden: Collection[str]) -> File:
    """Return the parent's `package.json` with what the fix's says of dependencies and of loading the package."""
    old, new = (parse_json(read_text(tree, path)) for tree in (parent, with_tests))
    taken = [key for key in _IMPORT_KEYS if not any(name in json.dumps(new.get(key)) for name in hidden)]
    taken += manifests.INSTALL_KEYS
    merged = {key: value for key, value in old.items() if key in new or key not in taken}
    merged |= {key: value for key, value in new.items() if key in taken}
    if merged == old and path in parent:
        return parent[path]
    return with_tests[path] if merged == new else File(f"{json.dumps(merged, indent=2)}\n".encode())


def _shown_recipe(task: Task, parent: Tree, with_tests: Tree) -> Recipe:
    """Return the task's recipe without what only the fix's scripts say, as that may name its tests."""
    recipe = task.environment.recipe
    old, new = (manifests.section(manifests.read(tree, task.root), "scripts") for tree in (parent, with_tests))
    added = "\n".join(text for name, text in new.items() if old.get(name) != text)
    if not added:
        return recipe
    source, manager = ProjectTree("", parent, task.root), managers.of_recipe(recipe, parent).name
    commands = list(scripts.test_commands(task.runner, source, [edit.path for edit in task.tests], manager))
    command = recipe.command if recipe.command in commands and not recipe.options else commands[0]
    return dataclasses.replace(
        recipe,
        command=command,
        options=scripts.against_watching(task.runner, source, command),
        before=scripts.build_command(source, manager),
        test_env={name: value for name, value in recipe.test_env.items() if f"{name}=" not in added},
    )
