"""Cargo packages and workspaces. A test's unit is the first source file of its target, such as `src/lib.rs`."""

from __future__ import annotations

import dataclasses
import posixpath
import shlex
from collections.abc import Iterator, Sequence

from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.rust import cargo, embedded, manifests, syntax
from pytest_commitarena.languages.rust import environment as rust_environment
from pytest_commitarena.languages.rust.suite import Suite
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.scoring.hidden_tests import Shown
from pytest_commitarena.scoring.runner import MixedFile, Runner, SuiteRequest, SuiteRun
from pytest_commitarena.scoring.streaming import SupervisedSuite
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.tasks.model import Task, TestPaths, to_changes
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import LINK, Changes, File, Tree

_MAX_NAMED_TESTS = 3


class Cargo(Runner):
    """The runner for Rust. It is an `EmbeddedTestsRunner`, as most tests stand inside the source files."""

    name = "cargo"
    has_embedded_tests = True  # TEMPORARY: it goes with `EmbeddedTestsRunner`.

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the folder of the workspace or package, if `path` is Rust or test data inside one."""
        if path.endswith(ALL.code_endings) and not path.endswith(".rs"):
            return None
        # A package inside a folder of tests is a sample, or a member of the workspace above.
        folders = [*trees.parents(splits.outermost_test_folder(path) or path), ""]
        package = next((folder for folder in folders if posixpath.join(folder, manifests.NAME) in tree), None)
        return None if package is None else manifests.workspace_of(tree, package)

    def split(self, tree: Tree) -> TestPaths:
        """Return the test paths: integration tests, benchmarks, their data, and the files of test-only modules."""
        found = splits.with_support_folders(tree, ["*.snap"], usual=False)
        more = [one for path in _source_files(tree) for one in embedded.test_paths(path, tree[path].data)]
        for folder in manifests.folders(tree):
            declared = manifests.declared_targets(manifests.read(tree, folder), "test")
            named = ["benches", *(str(target["path"]) for target in declared if "path" in target)]
            more += [posixpath.normpath(posixpath.join(folder, path)) for path in named]
        existing = {*tree, *(folder for path in tree for folder in trees.parents(path))}
        more = [path for path in more if path in existing and not found.is_test(path)]
        return dataclasses.replace(found, folders=sorted({*found.folders, *more}))

    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        """Return whether `path` is a manifest, a lock file, Cargo's settings or a build script."""
        if not path.endswith(".rs"):
            return bool(manifests.SETTINGS.search(path))
        if "build" not in path or (package := manifests.package_of(source.tree, path)) is None:
            return False
        script = manifests.read(source.tree, package)["package"].get("build")
        return path == posixpath.normpath(posixpath.join(package, script if isinstance(script, str) else "build.rs"))

    def mixed_file(self, path: str) -> MixedFile | None:
        """Return how to take a Rust file apart. Most tests stand inside the source files."""
        return _SourceFile(path) if path.endswith(".rs") else None

    def without_hidden_tests(self, task: Task, parent: Tree) -> Shown:
        """Return the fix's manifests, without the test targets and sample packages that come with the fix."""
        return Shown(task.environment, manifests.without_new_tests(parent, to_changes(task.tests)))

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        """Yield the environments to try, first with the lock file's versions."""
        return rust_environment.environments(backend, env_request)

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        """Build the dependencies and the commit before the fix, unless that is done."""
        return rust_environment.prepare(backend, environment, source, tests)

    def describe_environment(self, recipe: Recipe) -> str:
        """Return the version of Rust, and the features that were turned on."""
        return " ".join([f"Rust {recipe.toolchain}", *recipe.options])

    def command(self, task: Task, tests: Sequence[str]) -> str:
        """Return the `cargo test` command with which a person would run `tests`."""
        recipe, names = task.environment.recipe, sorted({test.partition("::")[2] for test in tests})
        arguments = [*cargo.test_arguments(recipe), *(names if len(names) <= _MAX_NAMED_TESTS else [])]
        words = ["cargo", "test", *cargo.selection(recipe), "--tests", "--no-fail-fast", "--quiet"]
        return shlex.join([*words, "--", *arguments] if arguments else words)

    def run(self, request: SuiteRequest) -> SuiteRun:
        """Run the tests in a fresh sandbox, and return their outcomes."""
        with request.open({}) as workspace:
            tree = workspace.source.tree
            unusable = manifests.members_without_manifest(workspace.source, request.new)
            if unusable:
                workspace.run(shlex.join(["rm", "-rf", *(f"{workspace.folder}/{one}" for one in unusable)]), timeout=60)
            sources = [path for path in _source_files(tree) if unusable.isdisjoint(trees.parents(path))]
            # They hold tests, and a macro could rewrite them while the build is under way.
            request = dataclasses.replace(request, protected=list(dict.fromkeys([*request.protected, *sources])))
            run = Suite(SupervisedSuite(workspace, request), request).run()
        for path in sources:
            for name in syntax.redefined_assertions(tree[path].data):
                run.tampering[f"redefined {name}"] = f"{path} redefines `{name}!`, on which tests rely"
        return run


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


def _source_files(tree: Tree) -> list[str]:
    """Return the paths of the project's own Rust files."""
    return [path for path in tree if path.endswith(".rs") and "/vendor/" not in f"/{path}"]


RUNNERS = (Cargo(),)
