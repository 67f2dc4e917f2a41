"""A Java project's environment: the parent commit as its build tool built it, and the plan of that build."""

from __future__ import annotations

import dataclasses
import json
import posixpath
import re
import shlex
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass, field

from pytest_commitarena.environments import building
from pytest_commitarena.environments.base import BuiltEnvironment, ProjectTree
from pytest_commitarena.environments.building import MAX_MADE_BYTES, Builder
from pytest_commitarena.environments.failures import TransientError
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.java import downloads, helper_mount, host_settings, layout, plan, versions
from pytest_commitarena.languages.java.build_tool import BuildTool
from pytest_commitarena.sandbox.base import ENV, ROOT, Backend
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache, records, trees
from pytest_commitarena.util.text import redact, shorten
from pytest_commitarena.util.trees import Changes, File, Tree

_RECORD = ".git/record.json"
"""Holds the `_Record` among the files that a build made. No file of a repository can have this path."""
_MARKER = ".commitarena"
"""Makes a build folder known as built, so that nothing in it is part of a change."""
_SHORTEST_SECRET = 8
_MAX_BUILDS = 3
_LINK_TOOLS = """
mkdir -p "$COMMITARENA_ENV/bin" "$COMMITARENA_DOWNLOADS" && cd "$COMMITARENA_ENV"
jdk=$(readlink -f "{jdk}/bin/javac") tool=$(readlink -f "{tool}/bin/{program}")
ln -s "${{jdk%/bin/*}}" jdk && ln -s "${{tool%/bin/*}}" tool && ln -s "{helpers}" helpers
ln -s ../helpers/{program} bin
"""
_KEEP_BUILD = """
git -c core.quotepath=off ls-files --stage > "$COMMITARENA_ENV/built-from"
tee "$HOME/folders" | sed 's|^\\./|/|' > "$COMMITARENA_ENV/build-folders"
each_folder() { tr '\\n' '\\0' < "$HOME/folders" | xargs -0 "$@"; }
each_folder mkdir -p
each_folder sh -c 'find "$@" -exec touch -h -t 200101020000 {} +' sh
tar -cf "$COMMITARENA_ENV/build.tar" --exclude=surefire-reports -T "$HOME/folders"
each_folder rm -rf
"""
_PASSING_FAULT = re.compile(r"(?i)status(?: code)?:? (?:429|5\d\d)|timed out|Connection reset|Premature end")
_NO_ACCESS = re.compile(r"Could not (?:transfer|GET|HEAD)|UnknownHost|PKIX|status(?: code)?:? 40[137]")
_WRONG_JDK = re.compile(
    r"invalid (?:source|target) release|release version \d+ not supported|invalid flag|wrong version"
)


@dataclass(frozen=True)
class BuiltProject(BuiltEnvironment):
    """A built environment, with what a test run must know of its build."""

    plan_text: str = field(default="", repr=False)
    """The build's plan, for `plan.parse`."""
    built_from: Tree = field(default_factory=dict, repr=False)
    """The files as they were when the build ended."""
    build_folders: Collection[str] = ()
    """The folders that hold nothing but what was built."""
    byproducts: Collection[str] = ()
    """The files that the build tool made outside its build folders."""


@dataclass(frozen=True)
class _Record:
    """What is kept of a build beside the environment."""

    plan_text: str
    downloads: dict[str, str]
    build_folders: list[str]
    byproducts: list[str]


def prepare(
    tool: BuildTool, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
) -> BuiltProject:
    """Build the environment unless it exists. Of the fix's changes, the build sees only those to build files."""
    recipe = environment.recipe
    platform = building.platform_for(recipe, building.any_python(backend))
    platform = dataclasses.replace(platform, tool_mounts=versions.tool_mounts(tool, backend, platform, recipe))
    helpers = helper_mount.provide(tool, backend, platform)
    platform = dataclasses.replace(platform, tool_mounts=(*platform.tool_mounts, helpers))
    checkout = source.with_manifests(tests, layout.is_build_file)
    build_files = {path: file for path, file in checkout.tree.items() if layout.is_build_file(path)}
    recipe = building.for_build(recipe)
    inputs = [build_files, source.root, building.for_build(recipe, "tag"), platform.tool_mounts]
    key = cache.digest(backend.identity(platform), source.key, inputs, recipe, _KEEP_BUILD)
    # `setup` may install what it builds, so no other commit may use its cache.
    is_shared = tool.lists_downloads(checkout) and not recipe.setup
    cache_name = tool.name if is_shared else cache.digest(inputs, building.setup_key(recipe, source))
    tested = [path for path, file in tests.items() if file and path.endswith(layout.CODE_ENDINGS)]

    def build_parent(builder: Builder) -> Tree:
        # A cache that is stored whole must not hold half of another build's download.
        with nullcontext() if is_shared else cache.lock(f"java-downloads-{backend.name}-{cache_name}"):
            return _Build(tool, builder, recipe, checkout, cache_name).run(tested, is_shared)

    def ensure_built() -> BuiltProject:
        made = dict(building.ensure_built(backend, platform, key, build_parent))
        record = records.loads(_Record, made.pop(_RECORD).data)
        stored = downloads.tool_mount(backend, platform, cache_name, record.downloads, plan.parse(record.plan_text))
        return BuiltProject(
            dataclasses.replace(platform, tool_mounts=(*platform.tool_mounts, stored)),
            key,
            made,
            variables={"JAVA_HOME": f"{ENV}/jdk", "COMMITARENA_DOWNLOADS": downloads.FOLDER},
            startup='sh "$COMMITARENA_ENV/helpers/restore.sh"',
            plan_text=record.plan_text,
            built_from={**checkout.tree, **made},
            build_folders=record.build_folders,
            byproducts=record.byproducts,
        )

    try:
        return ensure_built()
    except BuildError as error:
        if "FileNotFoundError" not in error.log or not backend.has(key):
            raise
    (cache.folder("generated") / key).unlink(missing_ok=True)  # The downloads were removed, as `docker prune` does.
    return ensure_built()


class _Build:
    """One build of the parent commit, with a network."""

    def __init__(self, tool: BuildTool, builder: Builder, recipe: Recipe, source: ProjectTree, cache_name: str) -> None:
        self._tool, self._builder, self._recipe, self._source = tool, builder, recipe, source
        self._sandbox = builder.sandbox
        self._pinned: list[str] = []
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
        secrets = host_settings.apply(self._builder)
        try:
            for _ in range(_MAX_BUILDS):
                by_setup = self._check_out()
                text, output = self._record()
                built = plan.parse(text)
                if not self._pin_old_libraries(built):
                    break
            self._require_success(built, output, tested)
        except BuildError as error:
            raise _hiding(error, secrets) from None
        files = downloads.used(self._tool, self._builder, self._cache, built if is_shared else None)
        downloads.require_no_later_release(built, files)
        folders = self._keep_build_folders(built)
        outside = self._builder.files_made_in(self._folder, self._source.tree)
        made = {path: file for path, file in outside.items() if path not in self._source.tree}
        byproducts = sorted(made.keys() - by_setup.keys())
        made |= {path: file for path, file in by_setup.items() if path in outside}
        made |= {f"{folder}/{_MARKER}": File(b"") for folder in folders}
        text = "\n".join(line for line in text.splitlines() if not line.startswith('{"downloads"'))
        text = downloads.relocate(text, self._cache, files).replace(sandbox.root, ROOT)
        made[_RECORD] = File(records.dumps(_Record(text, files, folders, byproducts)).encode())
        self._require_no_secret(secrets, made)
        return made

    def _check_out(self) -> Tree:
        """Put the project in place, and return what `setup` makes in it."""
        if self._recipe.setup:
            return self._builder.run_setup(self._source, self._recipe)
        self._builder.check_out(self._source, self._recipe.tag)
        return {}

    def _record(self) -> tuple[str, str]:
        """Run the build tool, and return the text of its plan and what it printed."""
        file = f"{self._sandbox.root}/plan"
        command = shlex.join(self._tool.record_command(self._recipe))
        command = f"rm -f {shlex.quote(file)}; COMMITARENA_PLAN={shlex.quote(file)} {command}"
        # Status 1 is the build's own failure, which may concern only a module that no test needs.
        output = self._builder.step(
            f"{command} || [ $? = 1 ]", self._failure, cwd=f"{self._folder}/{self._source.root}"
        )
        found = self._sandbox.get(self._sandbox.root, ["plan"], MAX_MADE_BYTES)
        output = re.sub(r"(?m)^Picked up JAVA_TOOL_OPTIONS.*\n", "", output)
        return (found["plan"].data.decode() if found else ""), output

    def _pin_old_libraries(self, built: plan.Plan) -> bool:
        """Find failed compilations that pass with `--release`, and have later builds use it. Return whether any did.

        `-source 8` compiles against this JDK's library, whose newer methods may make an old call ambiguous.
        """
        pinned = []
        for step in built.compilations:
            if step.error and (options := step.with_release()) and step.output not in self._pinned:
                lines = "".join(f"{json.dumps(word, ensure_ascii=False)}\n" for word in [*options, *step.sources])
                command = 'cat > "$HOME/arguments" && javac -J-XX:TieredStopAtLevel=1 "@$HOME/arguments"'
                if not self._sandbox.run(command, timeout=1800, stdin=lines.encode()).exit_code:
                    pinned.append(step.output)
        self._pinned += pinned
        lines = "".join(f"{output.removeprefix(self._sandbox.root)}\n" for output in self._pinned)
        self._sandbox.put(self._sandbox.env, {"with-release": File(lines.encode())})
        return bool(pinned)

    def _require_success(self, built: plan.Plan, output: str, tested: Collection[str]) -> None:
        """Raise `BuildError` if a module of the `tested` files cannot run its tests, or if a download broke off.

        Code that does not compile is no fault of the environment, as the fix may be what repairs it.
        """
        modules = {module.folder for path in tested if (module := built.module_of(f"{self._folder}/{path}"))}
        errors = [one.error for one in built.failures if one.module in modules or _PASSING_FAULT.search(one.error)]
        errors += [one.error for one in built.compilations if not one.is_test and _WRONG_JDK.search(one.error)]
        if built.suites and not errors:
            return
        errors = errors or [one.error for one in built.failures]
        errors = errors or [plan.stated_failure(output) or "No module runs tests."]
        cause = " ".join(re.sub(r"^[\w.]+Exception: ", "", errors[0]).split())[:600]
        log = shorten("\n".join([f"$ {shlex.join(self._tool.record_command(self._recipe))}", *errors, output]), 20_000)
        if _NO_ACCESS.search(log) or _PASSING_FAULT.search(log):
            remedy = "Check this machine's network, and its mirrors and credentials."
            raise TransientError(f"{self._failure}. {remedy} {cause}", log)
        raise BuildError(f"{self._failure}. {cause}", log)

    def _keep_build_folders(self, built: plan.Plan) -> list[str]:
        """Move the build's folders into the environment, and return them. One with a file of the project stays."""
        tree = self._source.tree
        wanted = {posixpath.relpath(module.build, self._folder) for module in built.modules}
        wanted |= self._tool.working_folders(self._source)
        taken = {*tree, *(folder for path in tree for folder in trees.parents(path))}
        folders = sorted(filter(trees.is_safe_path, wanted - taken)) or [_MARKER]
        lines = "".join(f"./{folder}\n" for folder in folders).encode()
        self._builder.step(
            _KEEP_BUILD + self._tool.keep_caches, "The build could not be kept", cwd=self._folder, stdin=lines
        )
        return folders

    def _require_no_secret(self, secrets: Collection[str], made: Tree) -> None:
        """Raise `BuildError` if the build copied a password of the host into what a model can read."""
        tree = self._source.tree.values()
        telling = [secret.encode() for secret in secrets if len(secret) >= _SHORTEST_SECRET]
        telling = [secret for secret in telling if not any(secret in file.data for file in tree)]
        if not telling:
            return
        search = self._sandbox.run(
            'cat > "$HOME/secrets"; grep -qFf "$HOME/secrets" "$COMMITARENA_ENV"/*.tar',
            timeout=600,
            stdin=b"\n".join(telling),
        )
        if search.exit_code == 0 or any(secret in file.data for secret in telling for file in made.values()):
            raise BuildError(
                "The build copies a password or token from this machine's Maven or Gradle settings into its output, "
                "where a model could read it. Mine with settings that lack it.",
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
