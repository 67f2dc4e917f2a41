"""A Java project's environment: a JDK, the build tool, and all that it downloaded to build the parent commit.

That build has the fix's build files, and nothing else of the fix or its tests. It runs no test, formatter, linter or
coverage tool. Version ranges and snapshots are resolved when it runs, and are not stored in the task. None of its
output is put into a workspace, as Maven would tell what is stale only by the times of files.
"""

from __future__ import annotations

import dataclasses
import functools
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from importlib import resources

from packaging.version import Version

from pytest_commitarena.environments import building, toolchains
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.environments.building import MAX_MADE_BYTES, Builder
from pytest_commitarena.environments.failures import TransientError
from pytest_commitarena.environments.platforms import platform_for
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.java import downloads, events
from pytest_commitarena.languages.java.build_tools import CODE_ENDINGS, JDK, BuildTool, is_build_file
from pytest_commitarena.sandbox.base import ENV, Backend, Platform
from pytest_commitarena.scoring.runner import Provisioner
from pytest_commitarena.scoring.supervision import CommandResult
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache, records, trees
from pytest_commitarena.util.text import redact, shorten
from pytest_commitarena.util.trees import EXECUTABLE, REGULAR, Changes, File, Tree

_RECORD = ".git/record.json"
"""Holds the `_Record` among the files that a build made. No file of a repository can have this path."""
_MARKER = ".commitarena"
"""Makes a build folder known as built, so that nothing in it is part of a change."""
_SHORTEST_SECRET = 8
_JAVAC_MODES = ("", "release", "lenient")
"""How to compile, tried in turn: as the project says; with `--release`, as `-source 8` compiles against this JDK's
library, whose newer methods may make an old call ambiguous; and ignoring errors, which the fix may be what repairs."""
_WRAPPER = '#!/bin/sh\n# There is no network here, so this starts the installed tool.\nexec {} "$@"\n'
_LINK_TOOLS = """
mkdir -p "$COMMITARENA_ENV/bin" "$COMMITARENA_DOWNLOADS" && cd "$COMMITARENA_ENV"
jdk=$(readlink -f "{jdk}/bin/javac") tool=$(readlink -f "{tool}/bin/{program}")
ln -s "${{jdk%/bin/*}}" jdk && ln -s "${{tool%/bin/*}}" tool && ln -s "{helpers}" helpers
ln -s ../helpers/{program} bin
"""
_START = """marker=$(command -v commitarena-downloads) &&
ln -s "${marker%/bin/*}/repository" "$COMMITARENA_DOWNLOADS" &&
mkdir -p .git/info && cat "$COMMITARENA_ENV/build-folders" >> .git/info/exclude"""
_PASSING_FAULT = re.compile(r"(?i)status(?: code)?:? (?:429|5\d\d)|timed out|Connection reset|Premature end")
_NO_ACCESS = re.compile(r"Could not (?:transfer|GET|HEAD)|UnknownHost|PKIX|status(?: code)?:? 40[137]")
_WRONG_JDK = re.compile(
    r"invalid (?:source|target) release|release version \d+ not supported|invalid flag|wrong version"
)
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
_COMPILE = """
cd "$COMMITARENA_ENV" && mv scripts/* . && mkdir classes
tool=$(readlink -f "{tool}"); tool=${{tool%/bin/*}}
export JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1
javac -d classes common/*.java
"""


@dataclass(frozen=True)
class _Record:
    """What is kept of a build beside the environment."""

    downloads: dict[str, str]
    jars: list[str]
    """The names of those on the tests' class paths."""
    javac_mode: str


class JavaProvisioner(Provisioner):
    """Provides a JDK and one build tool, and builds the parent commit with them."""

    tool: BuildTool

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        """Yield the best pair of tool and JDK, then others, and last one with a downloaded JDK."""
        tool, source, platform = self.tool, env_request.fixed, Platform(building.any_python(backend))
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

        for named in tool.versions(source, sorted(at_hand)):
            version = named if named in at_hand else toolchains.to_download(backend, platform, tool.toolchain, named)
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

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        """Build the environment unless it exists. Of the fix's changes, the build sees only those to build files."""
        tool, recipe = self.tool, environment.recipe
        platform = platform_for(backend, recipe)
        platform = dataclasses.replace(platform, tool_mounts=_tool_mounts(tool, backend, platform, recipe))
        helpers = _helpers_mount(tool, backend, platform)
        platform = dataclasses.replace(platform, tool_mounts=(*platform.tool_mounts, helpers))
        checkout = source.with_manifests(tests, is_build_file)
        build_files = {path: file for path, file in checkout.tree.items() if is_build_file(path)}
        recipe = building.for_build(recipe)
        inputs = [build_files, source.root, building.for_build(recipe, "tag"), platform.tool_mounts]
        key = cache.digest(backend.identity(platform), source.key, inputs, recipe)
        # `setup` may install what it builds, so no other commit may use its cache.
        is_shared = tool.lists_downloads(checkout) and not recipe.setup
        cache_name = tool.name if is_shared else cache.digest(inputs, building.setup_key(recipe, source))
        tested = [path for path, file in tests.items() if file and path.endswith(CODE_ENDINGS)]

        def build_parent(builder: Builder) -> Tree:
            # A cache that is stored whole must not hold half of another build's download.
            with nullcontext() if is_shared else cache.lock(f"java-downloads-{backend.name}-{cache_name}"):
                return _Build(tool, builder, recipe, checkout, cache_name).run(tested, is_shared)

        def ensure_built() -> BuiltEnvironment:
            made = dict(building.ensure_built(backend, platform, key, build_parent, source.conventions))
            record = records.loads(_Record, made.pop(_RECORD).data)
            stored = downloads.tool_mount(backend, platform, cache_name, record.downloads, record.jars)
            variables = {"COMMITARENA_DOWNLOADS": downloads.FOLDER, "COMMITARENA_JAVAC": record.javac_mode}
            return BuiltEnvironment(
                dataclasses.replace(platform, tool_mounts=(*platform.tool_mounts, stored)),
                key,
                made,
                variables={"JAVA_HOME": f"{ENV}/jdk", **variables},
                startup=_START,
            )

        try:
            return ensure_built()
        except BuildError as error:
            if "FileNotFoundError" not in error.log or not backend.has(key):
                raise
        (cache.folder("generated") / key).unlink(missing_ok=True)  # The downloads were removed, as `docker prune` does.
        return ensure_built()

    def describe_environment(self, recipe: Recipe) -> str:
        return f"JDK {recipe.toolchain} with {self.tool.toolchain.title} {_tool_version(self.tool, recipe)}"


class _Build:
    """One build of the parent commit, with a network."""

    def __init__(self, tool: BuildTool, builder: Builder, recipe: Recipe, source: ProjectTree, cache_name: str) -> None:
        self._tool, self._builder, self._recipe, self._source = tool, builder, recipe, source
        self._sandbox = builder.sandbox
        self._folder = f"{builder.sandbox.root}/{source.folder}"
        self._cache = downloads.cache_folder(builder, cache_name)
        self._failure = f"{tool.toolchain.title} could not build the project on JDK {recipe.toolchain}"

    def run(self, tested: Collection[str], is_shared: bool) -> Tree:
        """Build, and return the files for the workspace, with the record. The modules of `tested` must not fail."""
        sandbox, (jdk, tool, helpers) = self._sandbox, self._sandbox.kits
        sandbox.variables |= {"JAVA_HOME": f"{sandbox.env}/jdk", "COMMITARENA_DOWNLOADS": self._cache}
        sandbox.variables |= {"COMMITARENA_ONLINE": "1", **self._recipe.test_env}
        links = _LINK_TOOLS.format(jdk=jdk, tool=tool, helpers=helpers, program=self._tool.toolchain.programs[0])
        self._builder.step(links, "The cache cannot be written")
        secrets = downloads.apply_host_settings(self._builder)
        try:
            for mode in _JAVAC_MODES:
                by_setup = self._check_out()
                build = self._download(mode)
                errors = [one.detail for one in build.failures if one.is_compilation]
                if not errors or any(map(_WRONG_JDK.search, errors)):
                    break
            self._require_success(build, tested)
        except BuildError as error:
            raise _hiding(error, secrets) from None
        files = downloads.used(self._tool, self._builder, self._cache, build if is_shared else None)
        downloads.require_no_later_release(build, files)
        if not secrets:  # The build may have copied one into what it compiled.
            self._builder.step(self._tool.keep_caches, "The build could not be kept")
        made = {**by_setup, **self._mark_build_folders(build)}
        self._require_no_secret(secrets, made)
        if (wrapper := self._source.path(self._tool.wrapper)) in self._source.tree:
            made[wrapper] = File(_WRAPPER.format(self._tool.toolchain.programs[0]).encode(), EXECUTABLE)
        record = _Record(files, sorted(build.jars), "" if mode == _JAVAC_MODES[-1] else mode)
        return made | {_RECORD: File(records.dumps(record).encode())}

    def _check_out(self) -> Tree:
        """Put the project in place, and return what `setup` makes in it."""
        if self._recipe.setup:
            return self._builder.run_setup(self._source, self._recipe)
        self._builder.check_out(self._source, self._recipe.tag)
        return {}

    def _download(self, javac_mode: str) -> events.Build:
        root, job = self._sandbox.root, events.Job()
        self._sandbox.put(root, {"job": job.file(), "events": File(b"")})
        variables = [f"COMMITARENA_JOB={root}/job", f"COMMITARENA_EVENTS={root}/events"]
        command = ["env", *variables, f"COMMITARENA_JAVAC={javac_mode}", *self._tool.download_command(self._recipe)]
        # Status 1 is the build's own failure, which may concern only a module that no test needs.
        output = self._builder.step(
            f"{shlex.join(command)} || [ $? = 1 ]", self._failure, cwd=f"{self._folder}/{self._source.root}"
        )
        lines = self._sandbox.get(root, ["events"], MAX_MADE_BYTES)["events"].data.decode().splitlines()
        return job.read(CommandResult(lines, output))

    def _require_success(self, build: events.Build, tested: Collection[str]) -> None:
        """Raise `BuildError` if a module of the `tested` files cannot run its tests, or if a download broke off."""
        modules = {build.module_of(f"{self._folder}/{path}") for path in tested}
        errors = []
        for failure in build.failures:
            is_needed = _WRONG_JDK.search(failure.detail) if failure.is_compilation else failure.folder in modules
            if is_needed or _PASSING_FAULT.search(failure.detail):
                errors.append(failure.detail)
        if build.tested_modules and not errors:
            return
        errors = errors or [one.detail for one in build.failures]
        errors = errors or [events.stated_failure(build.output) or "No module runs tests."]
        cause = " ".join(errors[0].split())[:600]
        command = shlex.join(self._tool.download_command(self._recipe))
        log = shorten("\n".join([f"$ {command}", *errors, build.output]), 20_000)
        if _NO_ACCESS.search(log) or _PASSING_FAULT.search(log):
            remedy = "Check this machine's network, and its mirrors and credentials."
            raise TransientError(f"{self._failure}. {remedy} {cause}", log)
        raise BuildError(f"{self._failure}. {cause}", log)

    def _mark_build_folders(self, build: events.Build) -> Tree:
        """Hide the build's folders from git, and return a marker for each. One with a file of the project stays."""
        tree = self._source.tree
        wanted = {posixpath.relpath(module.build, self._folder) for module in build.modules}
        wanted |= self._tool.working_folders(self._source)
        taken = {*tree, *trees.folders(tree)}
        folders = sorted(filter(trees.is_safe_path, wanted - taken))
        self._sandbox.put(self._sandbox.env, {"build-folders": File("".join(f"/{one}\n" for one in folders).encode())})
        return {f"{folder}/{_MARKER}": File(b"") for folder in folders}

    def _require_no_secret(self, secrets: Collection[str], made: Tree) -> None:
        """Raise `BuildError` if `setup` copied a password of the host into what a model can read."""
        for secret in (secret.encode() for secret in secrets if len(secret) >= _SHORTEST_SECRET):
            is_public = any(secret in file.data for file in self._source.tree.values())
            if not is_public and any(secret in file.data for file in made.values()):
                raise BuildError(
                    "The build copies a password or token from this machine's Maven or Gradle settings into its "
                    "output, where a model could read it. Mine with settings that lack it.",
                    lasting=False,
                )


def _hiding(error: BuildError, secrets: Collection[str]) -> BuildError:
    """Return the same error without `secrets`."""
    message, log = redact(str(error), secrets), redact(error.log, secrets)
    return (
        TransientError(message, log)
        if isinstance(error, TransientError)
        else BuildError(message, log, lasting=error.lasting)
    )


def jdk_order(source: ProjectTree, installed: set[int]) -> tuple[list[int], int]:
    """Return the `installed` JDKs in the order in which to try them, and the one that suits the project best.

    First comes the one that the project names, then the oldest that has its language level, and last those too old.
    """
    texts = [source.text(path) for path in source.paths() if is_build_file(path) and not path.endswith(".jar")]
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


def _tool_version(tool: BuildTool, recipe: Recipe) -> Version:
    """Return the version of the build tool that a recipe names. Raises `BuildError` if it lacks that or the JDK's."""
    found = re.search(rf"\b{tool.name}=(\d+(?:\.\d+)*)", " ".join(recipe.options))
    if not (found and recipe.toolchain.isdecimal()):
        raise BuildError(f"The task names no version of the JDK and of {tool.toolchain.title}. Mine it again.")
    return Version(found[1])


def _tool_mounts(tool: BuildTool, backend: Backend, platform: Platform, recipe: Recipe) -> tuple[str, str]:
    """Return the tool mounts of the recipe's JDK and build tool. At worst, another release of the tool will do."""
    version, bare = _tool_version(tool, recipe), Platform(platform.python)
    jdk = toolchains.provide(backend, bare, JDK, lambda found: str(found.major) == recipe.toolchain, recipe.toolchain)
    try:
        return jdk, toolchains.provide(backend, bare, tool.toolchain, version.__eq__, str(version))
    except BuildError:
        usual = next((one for one in tool.versions(ProjectTree("", {}), []) if one.major == version.major), version)
        return jdk, toolchains.provide(
            backend, bare, tool.toolchain, lambda one: one.major == version.major, str(usual)
        )


def _helpers_mount(tool: BuildTool, backend: Backend, platform: Platform) -> str:
    """Return the key of the tool mount with our helpers. The platform's two mounts are the JDK and the build tool."""

    def compile_helpers(builder: Builder) -> None:
        builder.sandbox.put(builder.sandbox.env, _sources())
        command = _COMPILE.format(tool=f"{builder.sandbox.kits[1]}/bin/{tool.toolchain.programs[0]}")
        builder.step(command + tool.compile_extension, f"Our helpers for {tool.toolchain.title} do not compile")

    identity = (_sources(), _COMPILE, tool.compile_extension, platform.tool_mounts)
    return building.tool_mount(backend, platform, identity, compile_helpers, BUILT_IN)


@functools.cache
def _sources() -> Tree:
    """Return the files in `helpers/`. Scripts are made executable here, as an installer may not keep that."""
    return {
        f"{folder.name}/{file.name}": File(file.read_bytes(), EXECUTABLE if folder.name == "scripts" else REGULAR)
        for folder in resources.files(__package__).joinpath("helpers").iterdir()
        for file in folder.iterdir()
    }
