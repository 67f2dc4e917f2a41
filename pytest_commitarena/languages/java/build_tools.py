"""The JDK, Maven and Gradle: how each is found or downloaded, and each build tool's files, versions and commands."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from packaging.version import Version

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.environments.toolchains import Toolchain
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Tree

CODE_ENDINGS = (".java", ".kt", ".groovy")
_BUILD_FOLDER = re.compile(r"(?:^|/)(?:(?:\.mvn|buildSrc|build-logic)/|gradle/(?!(?:.*/)?src/))")
_SOURCE_SET = re.compile(r"(?:^|/)src/(?:main|it|test\w*|\w+Test)/")
_BUILD_FILE = re.compile(
    r"(?:^|/)(?:pom\.xml|mvnw|gradlew|[^/]*\.gradle(?:\.kts)?|gradle\.(?:properties|lockfile)|[^/]*\.versions\.toml)$"
)
_OLDEST_MAVEN, _USUAL_MAVEN, _TOO_NEW_MAVEN = Version("3.5"), Version("3.9.9"), Version("4.0.dev0")
_PACKAGE = "package"
"""The option for a build in which a module needs another's jar, and not only its classes."""
_OLDEST_GRADLE, _USUAL_GRADLE = Version("6.8"), Version("8.14.3")
_FIRST_FOR_JDK = {16: "7.0", 17: "7.3", 18: "7.5", 19: "7.6", 20: "8.3", 21: "8.5", 22: "8.8", 23: "8.10", 24: "8.14"}
_FIRST_FOR_LATER_JDKS = "9.1"
_TOP_SCRIPT = re.compile(r"(?:^|/)(?:settings|buildSrc/build|build-logic/(?:.*/)?build)\.gradle(?:\.kts)?$")
_MAX_NAMED_CLASSES = 8
_JDK_PROBE = r"""
said=$(java -XshowSettings:properties -version 2>&1)
home=$(echo "$said" | sed -n 's|/jre$||; s/^ *java\.home = //p')
version=$(echo "$said" | sed -n 's/= 1\./= /; s/^ *java\.version = \([0-9.]*\).*/\1.0/p')
[ -x "$home/bin/javac" ] && printf '%s\n%s\n' "$version" "$home"
"""
# A jar's name tells the version without starting a JVM. Some packages rename the jars, and some programs are shims.
_TOOL_PROBE = r"""
home=$(readlink -f "$(command -v {program})"); home=${{home%/bin/*}}
version=$(ls "$home/lib" | sed -n 's/^{jar}-\([0-9.]*\)\.jar$/\1/p')
if [ -n "$version" ]; then printf '%s\n%s\n' "$version" "$home"; else {otherwise}; fi
"""
_ASK_MAVEN = r"MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B -v | sed -n 's/.*Apache Maven //p; s/^Maven home: //p'"


def _folders(*patterns: str) -> list[Path]:
    """Return the host's folders that fit `patterns`, which may name variables and the home folder."""
    found = (
        path for pattern in patterns for path in sorted(glob.glob(os.path.expandvars(os.path.expanduser(pattern))))
    )
    return list(dict.fromkeys(Path(path).resolve() for path in found))


def _jdk_folders() -> list[Path]:
    """Return where package managers, version managers and CI services put JDKs."""
    return _folders(
        *(f"${name}" for name in sorted(os.environ) if name.startswith("JAVA_HOME")),
        *("/usr/lib/jvm/*", "/usr/java/*", "/opt/java/*", "/Library/Java/JavaVirtualMachines/*/Contents/Home"),
        *("~/.sdkman/candidates/java/*", "~/.jdks/*", "~/.gradle/jdks/*", "~/.asdf/installs/java/*"),
    )


JDK = Toolchain(
    title="JDK",
    programs=("java", "javac", "jar", "javap"),
    probe_command=_JDK_PROBE,
    copied_paths=("bin", "conf", "lib", "jre", "release"),
    uncopied_regex=r"src\.zip$|classes_\w+\.jsa$",
    package="openjdk",
    finish_command='"$COMMITARENA_ENV/bin/javac" -version',
    other_folders=_jdk_folders,
    follows_links=True,
)
# Neither copy has the installation's own settings, such as `conf/settings.xml` or `init.d`. They may hold credentials.
MAVEN = Toolchain(
    title="Maven",
    programs=("mvn",),
    probe_command=_TOOL_PROBE.format(program="mvn", jar="maven-core", otherwise=_ASK_MAVEN),
    copied_paths=("bin", "boot", "lib", "conf/logging"),
    package="maven",
    finish_command='test -x "$COMMITARENA_ENV/bin/mvn"',
    other_folders=lambda: _folders(
        "$MAVEN_HOME", "~/.m2/wrapper/dists/*/*", "~/.m2/wrapper/dists/*/*/*", "~/.sdkman/candidates/maven/*"
    ),
    follows_links=True,
)
GRADLE = Toolchain(
    title="Gradle",
    programs=("gradle",),
    probe_command=_TOOL_PROBE.format(program="gradle", jar="gradle-core-api", otherwise="false"),
    copied_paths=("bin", "lib"),
    package="gradle",
    finish_command='test -x "$COMMITARENA_ENV/bin/gradle"',
    other_folders=lambda: _folders(
        "$GRADLE_HOME", "~/.gradle/wrapper/dists/*/*/*", "~/.sdkman/candidates/gradle/*", "~/.asdf/installs/gradle/*"
    ),
    follows_links=True,
)


class BuildTool(Protocol):
    """A build tool, with an extension of ours that reports its builds."""

    name: str
    toolchain: Toolchain
    build_files: Sequence[str]
    """The names that the file which declares a project's dependencies may have."""
    wrapper: str
    """The script with which a project downloads and starts the tool."""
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

    def suite_command(self, recipe: Recipe) -> list[str]:
        """Return the command that builds and tests every module, and goes on after a failure."""

    def download_command(self, recipe: Recipe) -> list[str]:
        """Return the command that downloads all that the suite needs. Our extension keeps it from running a test."""

    def test_command(self, recipe: Recipe, units: Sequence[str]) -> list[str]:
        """Return the command with which a person would run the tests in `units`, or all if there are none."""

    def working_folders(self, source: ProjectTree) -> set[str]:
        """Return the repository's folders that it writes to, apart from the modules' build folders."""

    def lists_downloads(self, source: ProjectTree) -> bool:
        """Return whether its events name every download that the build uses, so that all builds can share a cache."""

    def stored_path(self, path: str) -> str | None:
        """Return where a file of the download cache goes in a repository with Maven's layout, or None for nowhere."""


class Maven:
    """Maven 3, as a `BuildTool`."""

    name = "maven"
    toolchain = MAVEN
    build_files: Sequence[str] = ("pom.xml",)
    wrapper = "mvnw"
    compile_extension = """
mkdir -p extension/META-INF/plexus && cp maven/components.xml extension/META-INF/plexus
javac -nowarn -proc:none -d extension -cp "$tool/lib/*:$tool/boot/*" maven/*.java common/*.java
jar cf extension.jar -C extension .
"""
    keep_caches = ""

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the outermost folder whose `pom.xml` has the module of `path` among its modules."""
        folders = _folders_with(tree, path, self.build_files)
        return next((folder for folder in reversed(folders) if folders[0] in _modules(tree, folder)), None)

    def versions(self, source: ProjectTree, installed: Sequence[Version]) -> list[Version]:
        """Return the installed versions and then one to download. The wrapper's comes first if it is the newest."""
        found = sorted((version for version in installed if _OLDEST_MAVEN <= version < _TOO_NEW_MAVEN), reverse=True)
        wrapper = re.search(r"apache-maven-(3\.\d+\.\d+)-bin", source.text(".mvn/wrapper/maven-wrapper.properties"))
        if wrapper and Version(wrapper[1]) > max([*found, _OLDEST_MAVEN]):
            found.insert(0, Version(wrapper[1]))
        return found if found and found[0] >= Version("3.9") else [*found, _USUAL_MAVEN]

    def runs_on(self, version: Version, jdk: int) -> bool:
        """Return True: Maven 3 runs on every JDK that our own helpers run on."""
        return True

    def fallback_options(self, source: ProjectTree) -> list[str]:
        """Return the option that packages each module, if there are several."""
        return [_PACKAGE] if len(_modules(source.tree, source.root)) > 1 else []

    def suite_command(self, recipe: Recipe) -> list[str]:
        """With `--fail-at-end`, one failing test would hide those of all modules that depend on its own."""
        return ["mvn", "--fail-never", *recipe.test_args, _phase(recipe)]

    def download_command(self, recipe: Recipe) -> list[str]:
        return ["mvn", "--quiet", "--fail-never", *recipe.test_args, "clean", _phase(recipe)]

    def test_command(self, recipe: Recipe, units: Sequence[str]) -> list[str]:
        """Return the `mvn` command for the classes of `units`, in their modules and in those that these need."""
        command = ["mvn", _phase(recipe), *recipe.test_args]
        modules = sorted({f"/{unit}".partition("/src/")[0][1:] if "src/" in unit else "" for unit in units})
        if modules and all(modules):
            command += ["-pl", ",".join(modules), "-am"]
        if 0 < len(units) <= _MAX_NAMED_CLASSES:
            names = dict.fromkeys(posixpath.splitext(posixpath.basename(unit))[0] for unit in units)
            command.append(f"-Dtest={','.join(names)}")
            command += ["-Dsurefire.failIfNoSpecifiedTests=false", "-DfailIfNoTests=false"] if any(modules) else []
        return command

    def working_folders(self, source: ProjectTree) -> set[str]:
        return set()

    def lists_downloads(self, source: ProjectTree) -> bool:
        """Return True, unless the project has core extensions. Maven downloads those before it loads ours."""
        return not any(path.endswith(".mvn/extensions.xml") for path in source.tree)

    def stored_path(self, path: str) -> str | None:
        """Return the same path, without anything that names the server from which the file came.

        Maven would otherwise use the file only if a repository or mirror of that name is configured.
        """
        folder, name = posixpath.split(path)
        if name.startswith("maven-metadata"):
            is_wanted = name.endswith(".xml") and not folder.endswith("-SNAPSHOT")
            return f"{folder}/maven-metadata-local.xml" if is_wanted else None
        is_note = name.endswith((".repositories", ".lastUpdated", ".sha1", "resolver-status.properties"))
        return None if is_note else path


def _phase(recipe: Recipe) -> str:
    return _PACKAGE if _PACKAGE in recipe.options else "test"


def _modules(tree: Tree, top: str) -> set[str]:
    """Return the folder `top`, and those of all modules that its `pom.xml` names, directly or not."""
    found, waiting = {top}, [top]
    while waiting:
        folder = waiting.pop()
        pom = re.sub(r"(?s)<!--.*?-->", "", read_text(tree, posixpath.join(folder, "pom.xml")))
        for name in re.findall(r"<module>\s*([^<]+?)\s*</module>", pom):
            module = posixpath.normpath(posixpath.join(folder, re.sub(r"[^/]*\.xml$", "", name)))
            if module not in found:
                found.add(module)
                waiting.append(module)
    return found


class Gradle:
    """Gradle 6.8 or later, as a `BuildTool`."""

    name = "gradle"
    toolchain = GRADLE
    build_files: Sequence[str] = ("build.gradle", "build.gradle.kts")
    wrapper = "gradlew"
    compile_extension = ""
    # The build cache and the compiled scripts. The host's init scripts would be among those, with any credentials.
    keep_caches = """
cd "$HOME/.gradle"
if [ "$(ls init.gradle* init.d/* 2>/dev/null)" = init.d/commitarena.gradle ]; then
    tar -cf "$COMMITARENA_ENV/gradle-caches.tar" --exclude=modules-2 --exclude=generated-gradle-jars caches
fi
"""

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the nearest folder with a settings file, or else the nearest with a build file."""
        settings = _folders_with(tree, path, ["settings.gradle", "settings.gradle.kts"])
        return next(iter(settings or _folders_with(tree, path, self.build_files)), None)

    def versions(self, source: ProjectTree, installed: Sequence[Version]) -> list[Version]:
        """Return the wrapper's version, then the installed ones that are nearest to it."""
        named = re.search(r"gradle-(\d+(?:\.\d+)+)-", source.text("gradle/wrapper/gradle-wrapper.properties"))
        found = sorted((version for version in installed if version >= _OLDEST_GRADLE), reverse=True)
        if not named:
            return found or [_USUAL_GRADLE]
        wrapper = max(Version(named[1]), _OLDEST_GRADLE)
        found.sort(key=lambda version: (abs(version.major - wrapper.major), version < wrapper))
        return list(dict.fromkeys([wrapper, *found]))

    def runs_on(self, version: Version, jdk: int) -> bool:
        """Return whether Gradle's table of compatibility has this pair."""
        is_too_old = jdk > 15 and version < Version(_FIRST_FOR_JDK.get(jdk, _FIRST_FOR_LATER_JDKS))
        return not is_too_old and (jdk >= 17 or version.major < 9)

    def fallback_options(self, source: ProjectTree) -> list[str]:
        """Return none, as Gradle itself knows what the tests need."""
        return []

    def suite_command(self, recipe: Recipe) -> list[str]:
        return ["gradle", "--continue", *recipe.test_args, "test"]

    def download_command(self, recipe: Recipe) -> list[str]:
        return [*self.suite_command(recipe), "commitarenaDownload", "--quiet", "--no-daemon"]

    def test_command(self, recipe: Recipe, units: Sequence[str]) -> list[str]:
        names = dict.fromkeys(posixpath.splitext(posixpath.basename(unit))[0] for unit in units)
        chosen = [word for name in names for word in ("--tests", name)] if len(names) <= _MAX_NAMED_CLASSES else []
        return ["gradle", *recipe.test_args, "test", *chosen]

    def working_folders(self, source: ProjectTree) -> set[str]:
        """Return the folders with the history of the build, and with the output of the builds that it includes."""
        scripts = (path for path in source.tree if is_build_file(path) and _TOP_SCRIPT.search(path))
        tops = {source.root, *map(posixpath.dirname, scripts)}
        return {posixpath.join(top, name) for top in tops for name in (".gradle", ".kotlin", "build")}

    def lists_downloads(self, source: ProjectTree) -> bool:
        """Return False, since a plugin may download what no listener hears of."""
        return False

    def stored_path(self, path: str) -> str | None:
        """Return the path in Maven's layout of a file `files-2.1/GROUP/NAME/VERSION/HASH/FILE`."""
        found = re.fullmatch(r"files-[\d.]+/([^/]+)/([^/]+/[^/]+)/\w+/([^/]+)", path)
        return f"{found[1].replace('.', '/')}/{found[2]}/{found[3]}" if found else None


def is_build_file(path: str) -> bool:
    """Return whether Maven or Gradle obeys the file. One in a source set is a resource, or a test's data."""
    if source_set := _SOURCE_SET.search(path):
        return bool(_BUILD_FOLDER.search(path[: source_set.end()]))
    return bool(_BUILD_FOLDER.search(path) or _BUILD_FILE.search(path))


def _folders_with(tree: Tree, path: str, names: Sequence[str]) -> list[str]:
    """Return the folders above a Java test or its data that hold a file with one of `names`, the nearest first."""
    if not (path.endswith(CODE_ENDINGS) or "/src/test/" in f"/{path}"):
        return []
    found: list[str] = []
    for folder in ["", *reversed(list(trees.parents(path)))]:
        if any(posixpath.join(folder, name) in tree for name in names):
            found.insert(0, folder)
            if path.startswith(posixpath.join(folder, "src/test/")):
                break  # A project further down is the tests' data.
    return found
