"""Find Go modules, and tell their tests from their source."""

from __future__ import annotations

import posixpath

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.go.modules import only_adds
from pytest_commitarena.scoring.runner import Detector, Shown
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.model import Task, TestPaths
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File, Tree

MANIFESTS = ("go.mod", "go.sum", "go.work", "go.work.sum")


class GoDetector(Detector):
    """Finds Go modules and their tests."""

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the folder of the nearest `go.mod`, if `path` is a Go test or lies in `testdata`."""
        outside, is_data, _ = f"/{path}".partition("/testdata/")
        if not (is_data or path.endswith("_test.go")):
            return None
        above = [*trees.parents(f"{outside[1:]}/" if is_data else path), ""]
        return next((folder for folder in above if posixpath.join(folder, "go.mod") in tree), None)

    def split(self, tree: Tree) -> TestPaths:
        """Return the test paths: `*_test.go`, and folders of test data and helpers."""
        return splits.with_support_folders(tree, ["*_test.go"], BUILT_IN, usual=False)

    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        """Return whether `path` is a module file or vendored code. `TestMain` can stand only in a test file.

        A contestant may add requirements, which work if they have been downloaded. Mining asks before there is a
        toolchain, and all of the human's edits then go with the tests, from which the environment is built.
        """
        folder, name = posixpath.split(path)
        old = source.tree.get(path)
        is_vendored = "/vendor/" in f"/{path}" or posixpath.join(folder, "vendor/modules.txt") in source.tree
        if name in ("go.mod", "go.sum") and old and file and environment.recipe.toolchain and not is_vendored:
            texts = (one.data.decode(errors="replace") for one in (old, file))
            return file == old or file.mode != old.mode or not only_adds(name, *texts)
        return is_manifest(path)

    def without_hidden_tests(self, task: Task, parent: Tree) -> Shown:
        """Return the task for issue mode: without the module files that the fix puts into test data."""
        samples = (edit.path for edit in task.tests if "/testdata/" in f"/{edit.path}")
        return Shown(task.environment, {path: parent.get(path) for path in samples})


def is_manifest(path: str) -> bool:
    """Return whether `path` decides which code an import means, and so could replace a test's assertions."""
    return posixpath.basename(path) in MANIFESTS or "/vendor/" in f"/{path}"
