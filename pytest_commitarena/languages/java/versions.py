"""Choose the versions of the JDK and of the build tool to try for a commit."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence

from packaging.version import Version

from pytest_commitarena.environments import building, toolchains
from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.java import layout
from pytest_commitarena.languages.java.build_tool import BuildTool
from pytest_commitarena.languages.java.toolchain import JDK
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.tasks.recipe import Environment, Recipe

_LONG_TERM = (8, 11, 17, 21, 25)
_MAX_JDKS = 3
_NUMBER = r"(?:1[._])?(\d{1,2})\b"
_LEVEL = re.compile(
    rf"<(?:maven\.compiler\.)?(?:source|target|release|testSource|testRelease)>\s*{_NUMBER}\s*<"
    rf"|<(?:java|jdk)[.-]?[vV]ersion>\s*{_NUMBER}"
    rf"|(?:(?:source|target)Compatibility|options\.release)\W+(?:set\W+|JavaVersion\.VERSION_)?{_NUMBER}"
)
_TOOLCHAIN = re.compile(
    rf"(?:JavaLanguageVersion\.of\(|jvmToolchain\(|toolchainVersion=|<jdk>\s*<version>)\W*{_NUMBER}"
)
_VERSION_FILES = {
    ".java-version": rf"^(?:[a-z]\w*-)?{_NUMBER}",
    ".sdkmanrc": rf"^java={_NUMBER}",
    ".tool-versions": rf"^java (?:[a-z]\w*-)*{_NUMBER}",
}


def environments(
    tool: BuildTool, backend: Backend, env_request: EnvironmentRequest
) -> Iterator[Environment | BuildError]:
    """Yield the environments to try: the best pair of tool and JDK, then others, and last one with a downloaded JDK."""
    source, platform = env_request.fixed, Platform(building.any_python(backend))
    installed = {found.version.major for found in toolchains.installations(backend, platform, JDK)}
    jdks, wanted = jdk_order(source, installed)
    at_hand = {found.version for found in toolchains.installations(backend, platform, tool.toolchain)}
    usable: list[Version] = []
    tried: list[Environment] = []
    sources = [name for name in tool.build_files if source.path(name) in source.tree] or ["its modules"]

    def environment(version: Version, jdk: int, options: Sequence[str] = ()) -> Environment:
        options = [f"{tool.name}={version}", *options]
        recipe = dataclasses.replace(env_request.recipe, toolchain=str(jdk), options=options, sources=sources)
        return Environment(recipe)

    for version in tool.versions(source, sorted(at_hand)):
        try:
            toolchains.provide(backend, platform, tool.toolchain, version.__eq__, str(version))
        except BuildError as error:
            yield error
            continue
        usable.append(version)
        fitting = [jdk for jdk in jdks if tool.runs_on(version, jdk)][: 1 if tried else _MAX_JDKS]
        for jdk in fitting:
            tried.append(environment(version, jdk))
            yield tried[-1]
            if len(tried) == 1 and (options := tool.fallback_options(source)):
                yield environment(version, jdk, options)
    later = [jdk for jdk in _LONG_TERM if jdk > wanted]
    pairs = ((version, jdk) for version in usable for jdk in (wanted, *later) if tool.runs_on(version, jdk))
    if pair := next(pairs, None):
        yield environment(*pair)
    elif usable and not tried:
        yield BuildError(f"{tool.toolchain.title} {usable[0]} does not run on JDK {wanted}. Install a later one.")


def jdk_order(source: ProjectTree, installed: set[int]) -> tuple[list[int], int]:
    """Return the `installed` JDKs in the order in which to try them, and the one that suits the project best.

    First comes the one that the project names, then the oldest that has its language level, and last those too old.
    """
    texts = [source.text(path) for path in source.paths() if layout.is_build_file(path) and not path.endswith(".jar")]
    # A profile may name a level only for the JDKs that have it.
    text = re.sub(r"(?s)<!--.*?-->|<profiles>.*?</profiles>", "", "\n".join(texts))
    level = max([_LONG_TERM[0], *(int("".join(numbers)) for numbers in _LEVEL.findall(text))])
    named = [
        int(n) for name, regex in _VERSION_FILES.items() for n in re.findall(regex, source.text(name), re.MULTILINE)
    ]
    toolchain = max(map(int, _TOOLCHAIN.findall(text)), default=0)
    wanted = max(level, toolchain, *named[:1])
    if wanted not in (toolchain, *named[:1]):
        wanted = next((jdk for jdk in _LONG_TERM if jdk >= level), level)
    level = max(level, toolchain)
    usable = (jdk for jdk in installed if jdk >= _LONG_TERM[0])
    return sorted(usable, key=lambda jdk: (jdk != wanted, jdk < level, abs(jdk - level))), wanted


def tool_version(tool: BuildTool, recipe: Recipe) -> Version:
    """Return the version of the build tool that a recipe names. Raises `BuildError` if it lacks that or the JDK's."""
    found = re.search(rf"\b{tool.name}=(\d+(?:\.\d+)*)", " ".join(recipe.options))
    if not (found and recipe.toolchain.isdecimal()):
        raise BuildError(f"The task names no version of the JDK and of {tool.toolchain.title}. Mine it again.")
    return Version(found[1])


def tool_mounts(tool: BuildTool, backend: Backend, platform: Platform, recipe: Recipe) -> tuple[str, str]:
    """Return the tool mounts of the recipe's JDK and build tool. At worst, another release of the tool will do."""
    version, bare = tool_version(tool, recipe), Platform(platform.python)
    jdk = toolchains.provide(backend, bare, JDK, lambda found: str(found.major) == recipe.toolchain, recipe.toolchain)
    try:
        return jdk, toolchains.provide(backend, bare, tool.toolchain, version.__eq__, str(version))
    except BuildError:
        usual = next((one for one in tool.versions(ProjectTree("", {}), []) if one.major == version.major), version)
        return jdk, toolchains.provide(
            backend, bare, tool.toolchain, lambda one: one.major == version.major, str(usual)
        )
