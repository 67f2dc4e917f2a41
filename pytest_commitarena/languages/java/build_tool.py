"""What differs between Maven and Gradle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from packaging.version import Version

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.toolchains import Toolchain
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import Tree


class BuildTool(Protocol):
    """A build tool whose build can be recorded as a `Plan`."""

    name: str
    toolchain: Toolchain
    build_files: Sequence[str]
    """The names that the file which declares a project's dependencies may have."""
    trusts_timestamps: bool
    """Whether it tells what changed by the times of files. What it built earlier is then removed, not updated."""
    compile_extension: str
    """A shell command that compiles our extension for it. It runs in the helpers' folder."""
    keep_caches: str
    """A shell command that keeps in the environment what makes its next start quicker."""

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the folder of the whole build that the test file `path` is part of, or None if there is none."""

    def versions(self, source: ProjectTree, installed: Sequence[Version]) -> list[Version]:
        """Return the versions of the tool to try, the best first. Those that are not `installed` are downloaded."""

    def runs_on(self, version: Version, jdk: int) -> bool:
        """Return whether this version of the tool runs on the JDK."""

    def fallback_options(self, source: ProjectTree) -> list[str]:
        """Return the options for a recipe to try if the usual build fails. There may be none."""

    def record_command(self, recipe: Recipe) -> list[str]:
        """Return the command that builds the project and its tests, and writes the plan to $COMMITARENA_PLAN."""

    def test_command(self, recipe: Recipe, units: Sequence[str]) -> list[str]:
        """Return the command with which a person would run the tests in `units`, or all if there are none."""

    def working_folders(self, source: ProjectTree) -> set[str]:
        """Return the repository's folders that it writes to, apart from the modules' build folders."""

    def lists_downloads(self, source: ProjectTree) -> bool:
        """Return whether the plan names every download that the build uses, so that all builds can share a cache."""

    def stored_path(self, path: str) -> str | None:
        """Return where a file of the download cache goes in a repository with Maven's layout, or None for nowhere."""
