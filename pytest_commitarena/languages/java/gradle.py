"""Gradle: which folder is the top of a build, which versions to try, and its commands."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from packaging.version import Version

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.java import layout
from pytest_commitarena.languages.java.toolchain import GRADLE
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import Tree

_OLDEST, _USUAL = Version("6.8"), Version("8.14.3")
_FIRST_FOR_JDK = {16: "7.0", 17: "7.3", 18: "7.5", 19: "7.6", 20: "8.3", 21: "8.5", 22: "8.8", 23: "8.10", 24: "8.14"}
_FIRST_FOR_LATER_JDKS = "9.1"
_TOP_SCRIPT = re.compile(r"(?:^|/)(?:settings|buildSrc/build|build-logic/(?:.*/)?build)\.gradle(?:\.kts)?$")
_MAX_NAMED_CLASSES = 8


class Gradle:
    """Gradle 6.8 or later, as a `BuildTool`."""

    name = "gradle"
    toolchain = GRADLE
    build_files: Sequence[str] = ("build.gradle", "build.gradle.kts")
    trusts_timestamps = False
    compile_extension = ""
    # The compiled build scripts. Those of the host's init scripts would be among them, with any credentials.
    keep_caches = """
cd "$HOME/.gradle"
if [ "$(ls init.gradle* init.d/* 2>/dev/null)" = init.d/commitarena.gradle ]; then
    tar -cf "$COMMITARENA_ENV/gradle-caches.tar" --exclude=modules-2 --exclude=generated-gradle-jars caches
fi
"""

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the nearest folder with a settings file, or else the nearest with a build file."""
        settings = layout.folders_with(tree, path, ["settings.gradle", "settings.gradle.kts"])
        return next(iter(settings or layout.folders_with(tree, path, self.build_files)), None)

    def versions(self, source: ProjectTree, installed: Sequence[Version]) -> list[Version]:
        """Return the wrapper's version, then the installed ones that are nearest to it."""
        named = re.search(r"gradle-(\d+(?:\.\d+)+)-", source.text("gradle/wrapper/gradle-wrapper.properties"))
        found = sorted((version for version in installed if version >= _OLDEST), reverse=True)
        if not named:
            return found or [_USUAL]
        wrapper = max(Version(named[1]), _OLDEST)
        found.sort(key=lambda version: (abs(version.major - wrapper.major), version < wrapper))
        return list(dict.fromkeys([wrapper, *found]))

    def runs_on(self, version: Version, jdk: int) -> bool:
        """Return whether Gradle's table of compatibility has this pair."""
        is_too_old = jdk > 15 and version < Version(_FIRST_FOR_JDK.get(jdk, _FIRST_FOR_LATER_JDKS))
        return not is_too_old and (jdk >= 17 or version.major < 9)

    def fallback_options(self, source: ProjectTree) -> list[str]:
        """Return none, as Gradle itself knows what the tests need."""
        return []

    def record_command(self, recipe: Recipe) -> list[str]:
        """Return the command that builds all that the `test` tasks need. Our init script turns those off."""
        return ["gradle", "--quiet", "--no-daemon", "--continue", *recipe.test_args, "test", "commitarenaPlan"]

    def test_command(self, recipe: Recipe, units: Sequence[str]) -> list[str]:
        """Return the `gradle` command for the classes of `units`."""
        names = dict.fromkeys(posixpath.splitext(posixpath.basename(unit))[0] for unit in units)
        chosen = [word for name in names for word in ("--tests", name)] if len(names) <= _MAX_NAMED_CLASSES else []
        return ["gradle", *recipe.test_args, "test", *chosen]

    def working_folders(self, source: ProjectTree) -> set[str]:
        """Return the folders with the history of the build, and with the output of the builds that it includes."""
        scripts = (path for path in source.tree if layout.is_build_file(path) and _TOP_SCRIPT.search(path))
        tops = {source.root, *map(posixpath.dirname, scripts)}
        return {posixpath.join(top, name) for top in tops for name in (".gradle", ".kotlin", "build")}

    def lists_downloads(self, source: ProjectTree) -> bool:
        """Return False, since a plugin may download what no listener hears of."""
        return False

    def stored_path(self, path: str) -> str | None:
        """Return the path in Maven's layout of a file `files-2.1/GROUP/NAME/VERSION/HASH/FILE`."""
        found = re.fullmatch(r"files-[\d.]+/([^/]+)/([^/]+/[^/]+)/\w+/([^/]+)", path)
        return f"{found[1].replace('.', '/')}/{found[2]}/{found[3]}" if found else None
