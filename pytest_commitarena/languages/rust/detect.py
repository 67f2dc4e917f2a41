"""Find Cargo's packages and workspaces, and tell their tests from their source."""

from __future__ import annotations

import dataclasses
import posixpath
from collections.abc import Sequence
from typing import Any

import tomli_w

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.rust import cargo, embedded, manifests
from pytest_commitarena.scoring.runner import Detector, MixedFile, Shown
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.model import Task, TestPaths, to_changes
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import LINK, File, Tree


class CargoDetector(Detector):
    """Finds Rust projects and their tests."""

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the folder of the workspace or package, if `path` is Rust or test data inside one."""
        if path.endswith(BUILT_IN.code_endings) and not path.endswith(".rs"):
            return None
        # A package inside a folder of tests is a sample, or a member of the workspace above.
        folders = [*trees.parents(splits.outermost_test_folder(path) or path), ""]
        package = next((folder for folder in folders if posixpath.join(folder, manifests.NAME) in tree), None)
        return None if package is None else manifests.workspace_of(tree, package)

    def split(self, tree: Tree) -> TestPaths:
        """Return the test paths: integration tests, benchmarks, their data, and the files of test-only modules."""
        found = splits.with_support_folders(tree, ["*.snap"], BUILT_IN, usual=False)
        more = [one for path in cargo.source_files(tree) for one in embedded.test_paths(path, tree[path].data)]
        for folder in manifests.folders(tree):
            declared = manifests.declared_targets(manifests.read(tree, folder), "test")
            named = ["benches", *(str(target["path"]) for target in declared if "path" in target)]
            more += [posixpath.normpath(posixpath.join(folder, path)) for path in named]
        existing = {*tree, *trees.folders(tree)}
        more = [path for path in more if path in existing and not found.is_test(path)]
        return dataclasses.replace(found, folders=sorted({*found.folders, *more}))

    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        if posixpath.basename(path) == manifests.NAME:
            old, new = _parts(source.tree.get(path)), _parts(file)
            return not (old and new) or old[0] != new[0]
        if not path.endswith(".rs"):
            return bool(manifests.SETTINGS.search(path))
        if "build" not in path or (package := manifests.package_of(source.tree, path)) is None:
            return False
        script = manifests.read(source.tree, package)["package"].get("build")
        return path == posixpath.normpath(posixpath.join(package, script if isinstance(script, str) else "build.rs"))

    def mixed_file(self, path: str) -> MixedFile | None:
        """Return how to take a manifest or a Rust file apart. Most tests stand inside the source files."""
        if posixpath.basename(path) == manifests.NAME:
            return _Manifest(path)
        return _SourceFile(path) if path.endswith(".rs") else None

    def without_hidden_tests(self, task: Task, parent: Tree) -> Shown:
        """Return the fix's manifests, without the test targets and sample packages that come with the fix."""
        tests = to_changes([edit for edit in task.tests if posixpath.basename(edit.path) != manifests.LOCK])
        return Shown(task.environment, manifests.without_new_tests(parent, tests))


class _Manifest(MixedFile):
    """A Cargo.toml, of which a fix may edit what neither steers the tests nor chooses dependencies."""

    def with_tests_of(self, file: File, other: File | None) -> File | None:
        own, wanted = _parts(file), _parts(other)
        if not (own and wanted) or own[1] == wanted[1]:
            return other
        if own[0] == wanted[0]:
            return file
        return File(tomli_w.dumps(manifests.join(wanted[0], own[1])).encode(), file.mode)


def _parts(file: File | None) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """Return the two parts of a manifest, or None if it is missing, a link or not valid."""
    manifest = manifests.read({manifests.NAME: file}, "") if file and file.mode != LINK else {}
    return manifests.split(manifest) if manifest else None


class _SourceFile(MixedFile):
    """A Rust file, whose test functions and items under `#[cfg(test)]` are the tests'."""

    is_source = True

    def __init__(self, path: str) -> None:
        super().__init__(path)
        folder, name = posixpath.split(path)
        self.other_path = f"{folder}.rs" if name == "mod.rs" else f"{path.removesuffix('.rs')}/mod.rs"

    def with_tests_of(self, file: File, other: File | None) -> File:
        if file.mode == LINK:  # It could lead to a file whose tests are not looked for.
            return other if other and self.tests_in(other) else file
        return File(embedded.with_tests_of(file.data, other.data if other else b""), file.mode)

    def tests_in(self, file: File | None) -> Sequence[object]:
        return embedded.tests_in(file.data) if file else []

    def without_tests(self, file: File) -> object:
        return file.mode, embedded.without_tests(file.data)
