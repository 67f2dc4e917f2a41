"""The runners for Java projects: one for Maven, and one for Gradle."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence

from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.java import layout, versions
from pytest_commitarena.languages.java.build_tool import BuildTool
from pytest_commitarena.languages.java.environment import prepare
from pytest_commitarena.languages.java.gradle import Gradle
from pytest_commitarena.languages.java.maven import Maven
from pytest_commitarena.languages.java.suite import TestRun
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.scoring.runner import Runner, SuiteRequest, SuiteRun, units_of
from pytest_commitarena.scoring.streaming import SupervisedSuite
from pytest_commitarena.tasks.model import Task, TestPaths
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import Changes, File, Tree


class Java(Runner):
    """The runner for the projects of one build tool. That says how to compile and test, and our launcher does it."""

    def __init__(self, tool: BuildTool) -> None:
        self.name, self._tool = tool.name, tool

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the top folder of the build, with all its modules, if `path` is Java or lies in `src/test`."""
        return self._tool.root_of(tree, path)

    def split(self, tree: Tree) -> TestPaths:
        """Return the test paths: folders such as `src/test`, and names such as `*Test.java`."""
        return layout.split(tree)

    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        """Return whether `path` is a file of the build, or one that configures a test framework."""
        return layout.is_test_config(path)

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        """Yield the environments to try, with several versions of the JDK and of the build tool."""
        return versions.environments(self._tool, backend, env_request)

    def describe_environment(self, recipe: Recipe) -> str:
        """Return the versions of the JDK and of the build tool."""
        return f"JDK {recipe.toolchain} with {self._tool.toolchain.title} {versions.tool_version(self._tool, recipe)}"

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        """Download the dependencies and build the parent commit, unless that has been done."""
        return prepare(self._tool, backend, environment, source, tests)

    def command(self, task: Task, tests: Sequence[str]) -> str:
        """Return the build tool's command with which a person would run `tests`."""
        return shlex.join(self._tool.test_command(task.environment.recipe, units_of(tests)))

    def run(self, request: SuiteRequest) -> SuiteRun:
        """Compile what changed and run the tests in a fresh sandbox, and return their outcomes."""
        with request.open({}) as workspace:
            return TestRun(self._tool, SupervisedSuite(workspace, request), request).run()


RUNNERS = (Java(Maven()), Java(Gradle()))
