"""Maven: which folder is the top of a build, which versions to try, and its commands."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from packaging.version import Version

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.languages.java import layout
from pytest_commitarena.languages.java.toolchain import MAVEN
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import Tree

_OLDEST, _USUAL, _TOO_NEW = Version("3.5"), Version("3.9.9"), Version("4.0.dev0")
_PACKAGE = "package"
"""The option for a build in which a module needs another's jar, and not only its classes."""
_MAX_NAMED_CLASSES = 8


class Maven:
    """Maven 3, as a `BuildTool`."""

    name = "maven"
    toolchain = MAVEN
    build_files: Sequence[str] = ("pom.xml",)
    trusts_timestamps = True
    compile_extension = """
mkdir -p extension/META-INF/plexus && cp maven/components.xml extension/META-INF/plexus
javac -nowarn -proc:none -d extension -cp "$tool/lib/*:$tool/boot/*" maven/*.java launcher/Json.java
jar cf extension.jar -C extension .
"""
    keep_caches = ""

    def root_of(self, tree: Tree, path: str) -> str | None:
        """Return the outermost folder whose `pom.xml` has the module of `path` among its modules."""
        folders = layout.folders_with(tree, path, self.build_files)
        return next((folder for folder in reversed(folders) if folders[0] in _modules(tree, folder)), None)

    def versions(self, source: ProjectTree, installed: Sequence[Version]) -> list[Version]:
        """Return the installed versions and then one to download. The wrapper's comes first if it is the newest."""
        found = sorted((version for version in installed if _OLDEST <= version < _TOO_NEW), reverse=True)
        wrapper = re.search(r"apache-maven-(3\.\d+\.\d+)-bin", source.text(".mvn/wrapper/maven-wrapper.properties"))
        if wrapper and Version(wrapper[1]) > max([*found, _OLDEST]):
            found.insert(0, Version(wrapper[1]))
        return found if found and found[0] >= Version("3.9") else [*found, _USUAL]

    def runs_on(self, version: Version, jdk: int) -> bool:
        """Return True: Maven 3 runs on every JDK that our own helpers run on."""
        return True

    def fallback_options(self, source: ProjectTree) -> list[str]:
        """Return the option that packages each module, if there are several."""
        return [_PACKAGE] if len(_modules(source.tree, source.root)) > 1 else []

    def record_command(self, recipe: Recipe) -> list[str]:
        """Return the command that builds every module that can be built."""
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
        """Return none."""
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
    """Return the phase up to which the project is built."""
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
