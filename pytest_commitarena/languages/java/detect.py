"""Tell from paths alone which files of a Java project are tests, and which configure its build or its test run."""

from __future__ import annotations

import posixpath
import re
from fnmatch import fnmatchcase

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.java.build_tools import BuildTool, is_build_file
from pytest_commitarena.scoring.runner import Detector
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util.trees import File, Tree

_TEST_NAMES = ("*Test.java", "*Tests.java", "*TestCase.java", "Test[A-Z]*.java")
_TEST_SETTINGS = re.compile(
    r"(?:^|/)(?:junit-platform\.properties|testng[^/]*\.(?:xml|ya?ml)|META-INF/services/org\.(?:junit|testng)\.[^/]*)$"
)


class JavaDetector(Detector):
    """Finds the projects of one build tool, and their tests."""

    tool: BuildTool

    def root_of(self, tree: Tree, path: str) -> str | None:
        return self.tool.root_of(tree, path)

    def split(self, tree: Tree) -> TestPaths:
        """Return folders such as `src/test`, and names such as `*Test.java` where tests stand elsewhere.

        A name is not used if it fits a shipped file, such as `TTest.java`.
        """
        in_folders = splits.with_support_folders(tree, [], BUILT_IN, usual=False)
        others = [path for path in tree if not in_folders.is_test(path)]
        names = []
        for pattern in _TEST_NAMES:
            fitting = [path for path in others if fnmatchcase(posixpath.basename(path), pattern)]
            if fitting and not any("/src/main/" in f"/{path}" for path in fitting):
                names.append(pattern)
        return splits.with_support_folders(tree, names, BUILT_IN, usual=False)

    def is_test_config(self, source: ProjectTree, environment: Environment, path: str, file: File | None) -> bool:
        """Return whether the file belongs to the build, or is one that a test framework looks for on the class path."""
        return is_build_file(path) or bool(_TEST_SETTINGS.search(path))
