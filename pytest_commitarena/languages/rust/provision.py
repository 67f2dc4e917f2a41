"""A Rust task's environment: the toolchain, the compiled dependencies, and a build of the commit before the fix.

Dependencies are compiled against empty copies of the project's packages, so that commits can share them. The host's
credentials are removed before anything is compiled. A sandbox links to both builds, and compiles only what changed.
"""

from __future__ import annotations

import dataclasses
import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

import tomli_w
from packaging.version import Version

from pytest_commitarena.environments import building, indexes, toolchains
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.parsers import parse_toml
from pytest_commitarena.environments.platforms import platform_for
from pytest_commitarena.environments.toolchains import Toolchain
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.rust import cargo, manifests
from pytest_commitarena.sandbox.base import ROOT, Backend, Platform
from pytest_commitarena.scoring.runner import Provisioner
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache, records, trees
from pytest_commitarena.util.text import printable, some, without_credentials
from pytest_commitarena.util.trees import EXECUTABLE, Changes, File, Tree
from pytest_commitarena.util.untrusted import table

_AGE = "touch -h -t 200001010000 --"
"""Makes the files that follow older than any build, so that Cargo takes them for unchanged."""
_ALLOW_COMPILE_ERRORS = "|| [ $? = 101 ]"
# Other errors have a code such as E0425, or none.
_NO_LINT_ERRORS = """! grep -F '"level":"error"' ~/messages | grep -o '"code":{"code":"[a-z][a-z_]*'"""
_LIST_FILES = "git ls-files --stage -z | LC_ALL=C sort -z"
# Cargo goes by times. So each file with the content that was built is made old, and all others stay new.
_AGE_UNCHANGED = (
    f'{_LIST_FILES} | LC_ALL=C comm -z -12 - "$COMMITARENA_ENV/built-from" | cut -z -f2- | xargs -0r {_AGE}'
)
# Cargo would start a job for each of the host's cores, which the sandbox's memory may not hold.
_PARALLELISM = ("CARGO_BUILD_JOBS", "RUST_TEST_THREADS")
_PROGRAMS = ("cargo", "rustc", "rustdoc", "cargo-clippy", "clippy-driver", "cargo-fmt", "rustfmt")
_HOST_FILES = ("config", "config.toml", "credentials", "credentials.toml")
_HOME_FOR_DOWNLOADS = "cargo-with-credentials"
_MAX_LOCK_BYTES = 64 << 20
_OLDEST = Version("1.84.0")
"""The first whose Cargo can choose versions that the compiler can build."""


class CargoProvisioner(Provisioner):
    """Provides Rust, and a build of the commit before the fix on top of the shared build of its dependencies."""

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        """Yield environments with the lock file, then without; each with the project's lints, then without."""
        source = env_request.fixed
        recipe = dataclasses.replace(env_request.recipe, build_tools=["cc"])
        least = max(manifests.least_rust(source), _OLDEST)
        version = _installed_rust(backend, recipe, least) or least
        recipe = dataclasses.replace(recipe, toolchain=str(version))
        lock, problem = source.tree.get(source.path(manifests.LOCK)), ""
        for start in [lock, None] if lock else [None]:
            try:
                resolution = _resolve(backend, _platform(backend, recipe), source, start)
            except BuildError as error:
                yield error
                problem = "Cargo cannot resolve the dependencies from it, so the newest versions are used"
                continue
            for keeps_lints in (True, False):
                yield _environment(recipe, resolution, start, keeps_lints, problem)
            problem = "the tests do not build or pass with its versions, so the newest are used"

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        """Build the environment unless it exists. It lacks the new tests, which a model may not get to see."""
        recipe = environment.recipe
        checkout = source.with_manifests(manifests.without_new_tests(source.tree, tests), manifests.SETTINGS.search)
        platform = _platform(backend, recipe)
        shared = _dependencies_mount(
            backend, platform, environment, source.with_manifests(tests, manifests.SETTINGS.search)
        )
        platform = dataclasses.replace(platform, tool_mounts=(*platform.tool_mounts, shared))
        recipe, lock_path = building.for_build(recipe), source.path(manifests.LOCK)

        def build_project(builder: Builder) -> Tree:
            sandbox, failure = builder.sandbox, "The project could not be built"
            mount, made = sandbox.kits[-1], {}
            if recipe.setup:
                made = dict(builder.run_setup(checkout, recipe, skip=("target",)))
            folder = builder.check_out(dataclasses.replace(checkout, tree={**checkout.tree, **made}), recipe.tag)
            _go_offline(builder, checkout, recipe)
            build = shlex.join(cargo.build_command(recipe, "--all-targets", "--message-format=json"))
            script = [
                f'{_LIST_FILES} > "$COMMITARENA_ENV/built-from"',
                _restore_build(mount),
                f"cd {shlex.quote(source.root or '.')}",
                "" if recipe.lock else f'cp "{mount}/Cargo.lock" .',
                f"{build} > ~/messages {_ALLOW_COMPILE_ERRORS}",
                f'ln -s "{mount}/config.toml" "{mount}/vendor" "$COMMITARENA_ENV"',
            ]
            builder.step("\n".join(script), failure, cwd=folder)
            if recipe.runner_data.get(cargo.KEEPS_LINTS):
                builder.step(_NO_LINT_ERRORS, "The project denies a lint of this compiler")
            _keep_build(builder)
            built = builder.files_made_in(folder, checkout.tree, skip=("target",))
            return made | {path: file for path, file in built.items() if path == lock_path or path not in checkout.tree}

        changed = trees.compare(source.tree, checkout.tree)
        key = cache.digest(backend.identity(platform), shared, source.key, changed, recipe)
        made = building.ensure_built(backend, platform, key, build_project, source.conventions)
        variables = cargo.variables(checkout, recipe)
        settings = checkout.text(".cargo/config.toml") + checkout.text(".cargo/config")
        # A variable would take the place of the project's own under `[env]`.
        variables |= {name: str(int(Settings.cpus)) for name in _PARALLELISM if name not in settings}
        startup = f"{_restore_build('$COMMITARENA_ENV')} && {_AGE_UNCHANGED}"
        return BuiltEnvironment(platform, key, made, variables=variables, startup=startup, rewritten=[lock_path])

    def describe_environment(self, recipe: Recipe) -> str:
        words = [f"Rust {recipe.toolchain}", *recipe.options]
        if problem := recipe.runner_data.get(cargo.LOCK_PROBLEM):
            words.append(f"({manifests.LOCK} is not used as it is: {problem})")
        return " ".join(words)


@dataclasses.dataclass(frozen=True)
class _Resolution:
    """What Cargo makes of a project's manifests."""

    pins: list[str]
    is_lock_current: bool
    has_default_members: bool
    """Whether `default-members` leaves a member of the workspace out."""


def _environment(
    recipe: Recipe, resolution: _Resolution, lock: File | None, keeps_lints: bool, problem: str
) -> Environment:
    """Return the environment for a resolution that began from `lock`. If that lacked a package, it stores pins."""
    added = set(resolution.pins) - set(manifests.pins_in(printable(lock.data))) if lock else set()
    if added:
        problem = f"it is out of date, so Cargo adds {some(sorted(added))}"
    elif lock and not resolution.is_lock_current:
        problem = "it is out of date, so Cargo rewrites it with the same versions of all dependencies"
    data = {
        cargo.KEEPS_LINTS: keeps_lints,
        cargo.DEFAULT_MEMBERS: resolution.has_default_members and not cargo.names_packages(recipe),
        cargo.LOCK_PROBLEM: problem,
    }
    recipe = dataclasses.replace(recipe, runner_data={key: value for key, value in data.items() if value})
    sources = [manifests.LOCK if lock else manifests.NAME]
    if lock and not added:
        return Environment(dataclasses.replace(recipe, lock=manifests.LOCK, sources=sources))
    return Environment(dataclasses.replace(recipe, sources=sources), resolution.pins)


def _restore_build(environment: str) -> str:
    """Return a command that gives Cargo the settings, crates and build that are stored in the folder `environment`."""
    return f'cp -RPp "{environment}/target" "$CARGO_TARGET_DIR" && {_make_cargo_home(environment)}'


def _resolve(backend: Backend, platform: Platform, source: ProjectTree, lock: File | None) -> _Resolution:
    """Have Cargo complete `lock`. What it lacks gets the newest version that the compiler can build."""
    own = manifests.own_versions(source)
    locked = manifests.pins_in(printable(lock.data)) if lock else []
    names_default_members = "default-members" in table(manifests.read(source.tree, source.root), "workspace")

    def resolve_dependencies(builder: Builder) -> bytes:
        folder, failure = _put_empty_project(builder, source), "The dependencies could not be resolved"
        builder.sandbox.put(folder, {manifests.LOCK: lock} if lock else {})
        is_current = not builder.sandbox.run("cargo update --workspace --locked", timeout=600, cwd=folder).exit_code
        builder.step("cargo update --workspace", failure, cwd=folder)
        builder.step("cargo metadata --no-deps --format-version=1 > .json", failure, cwd=folder)
        for pin in manifests.later_releases(source, sorted(set(_locked_pins(builder, folder)) - set(locked))):
            name = pin.partition("@")[0]
            package = f"{manifests.DEFAULT_SOURCE}#{pin}"
            command = shlex.join(["cargo", "update", package, "--precise", own[name]])
            builder.step(command, f"A dependency needs {pin}, a later release that may hold the fix", cwd=folder)
        metadata = json.loads(builder.sandbox.get(folder, [".json"], _MAX_LOCK_BYTES)[".json"].data)
        are_fewer = set(metadata["workspace_default_members"]) != set(metadata["workspace_members"])
        resolution = _Resolution(_locked_pins(builder, folder), is_current, names_default_members and are_fewer)
        return records.dumps(resolution).encode()

    settings = manifests.dependency_settings(source.tree)
    key = cache.digest(platform.tool_mounts, settings, source.root, own, lock and lock.data)
    path = cache.folder("pins") / f"cargo-{key}"
    stored = cache.once(path, lambda: building.build(backend, platform, None, resolve_dependencies, source.conventions))
    return records.loads(_Resolution, stored)


def _dependencies_mount(backend: Backend, platform: Platform, environment: Environment, source: ProjectTree) -> str:
    """Return the key of a tool mount with the dependencies' source and their build. Commits share it."""
    members = {cargo.DEFAULT_MEMBERS: environment.recipe.runner_data.get(cargo.DEFAULT_MEMBERS, False)}
    recipe = building.for_build(dataclasses.replace(environment.recipe, setup=None, runner_data=members), "tag")
    lock = source.tree[source.path(recipe.lock)] if recipe.lock else manifests.lock_with(environment.pins)
    pins = manifests.pins_in(printable(lock.data))
    setting = [
        backend.identity(platform),
        platform.packages,
        platform.tool_mounts,
        cargo.variables(source, recipe),
        recipe.test_env,
    ]
    # Cargo knows a vendored crate by its name and version, which two commits of a git dependency may have in common.
    own_name = table(manifests.read(source.tree, source.root), "package").get("name")
    build_cache = cache.digest(setting, own_name, [pin for pin in pins if " " in pin])

    def build_dependencies(builder: Builder) -> None:
        builder.step("cc --version", "Rust needs a linker")
        folder = _put_empty_project(builder, source)
        _download(builder, folder, lock)
        if not recipe.lock and (others := set(_locked_pins(builder, folder)) - set(environment.pins)):
            raise BuildError(f"The task's pins lack {some(sorted(others))}. Check the registry, or mine it again.")
        _go_offline(builder, source, recipe)
        with cache.lock(f"cargo-{build_cache}"):
            _compile(builder, folder, recipe, build_cache)

    identity = [setting, source.root, manifests.dependency_settings(source.tree), pins, recipe]
    identity += [cargo.own_file("rustc-wrapper.sh"), cargo.own_file("keep_build.py")]
    return building.tool_mount(backend, platform, identity, build_dependencies, source.conventions)


def _go_offline(builder: Builder, source: ProjectTree, recipe: Recipe) -> None:
    """Set Cargo up as in an attempt, and remove the host's credentials, as what build scripts write is kept."""
    sandbox = builder.sandbox
    files = [
        f"{sandbox.root}/{_HOME_FOR_DOWNLOADS}",
        *(f"{sandbox.variables['HOME']}/{name}" for name in (indexes.NETRC, *builder.conventions.registry_home_files)),
    ]
    builder.step(shlex.join(["rm", "-rf", *files]), "The host's credentials could not be removed")
    sandbox.variables |= {name: "" for name in indexes.variables(builder.conventions) if "TOKEN" in name.upper()}
    sandbox.variables |= cargo.variables(source, recipe, sandbox.root) | recipe.test_env


def _make_cargo_home(environment: str) -> str:
    """Return a command that gives Cargo the settings and the crates in the folder `environment`."""
    return f'mkdir "$CARGO_HOME" && ln -s "{environment}/config.toml" "{environment}/vendor" "$CARGO_HOME"'


def _keep_build(builder: Builder, messages: str = "") -> None:
    """Copy Cargo's build folder into the environment. With a file of its `messages`, only those dependencies."""
    command = f'{shlex.quote(builder.sandbox.python)} -I - "$CARGO_TARGET_DIR" "$COMMITARENA_ENV" {messages}'
    builder.step(command, "The build could not be stored", stdin=cargo.own_file("keep_build.py"))


def _download(builder: Builder, folder: str, lock: File) -> None:
    """Put the dependencies' source into the environment, with the settings that make Cargo use it."""
    sandbox = builder.sandbox
    sandbox.put(folder, {manifests.LOCK: lock})
    wrapper = File(cargo.own_file("rustc-wrapper.sh"), EXECUTABLE)
    sandbox.put(sandbox.env, {f"bin/{cargo.WRAPPER}": wrapper, "config.toml": _registries(builder.conventions)})
    sandbox.variables["PATH"] += f":{sandbox.env}/bin"
    # A crate is compiled again if its path changes. Only an unconfined sandbox has no fixed root.
    seen_at = f"{ROOT}/cargo" if sandbox.root == ROOT else sandbox.env
    set_folder = f's|^directory = .*|directory = "{seen_at}/vendor"|'
    script = [
        'cargo vendor --respect-source-config --versioned-dirs "$COMMITARENA_ENV/vendor" > ~/sources',
        f'sed {shlex.quote(set_folder)} ~/sources >> "$COMMITARENA_ENV/config.toml"',
        'cp Cargo.lock "$COMMITARENA_ENV"',
        f'find "$COMMITARENA_ENV" -exec {_AGE} {{}} +',
    ]
    builder.step("\n".join(script), "The dependencies could not be downloaded", cwd=folder)


def _compile(builder: Builder, folder: str, recipe: Recipe, build_cache: str) -> None:
    """Compile the dependencies into the environment. A folder that builds share spares those that another has made."""
    shared, messages = f'"$UV_CACHE_DIR/cargo/{build_cache}"', '"$HOME/messages"'
    build = shlex.join(cargo.build_command(recipe, "--tests", "--message-format=json-render-diagnostics"))
    script = [
        _make_cargo_home("$COMMITARENA_ENV"),
        f'mkdir -p {shared} && ln -s {shared} "$CARGO_TARGET_DIR"',
        f"{build} > {messages} {_ALLOW_COMPILE_ERRORS}",
    ]
    builder.step("\n".join(script), "The dependencies could not be compiled", cwd=folder)
    _keep_build(builder, messages)


def _put_empty_project(builder: Builder, source: ProjectTree) -> str:
    """Write the project without its code, and give Cargo the host's registries. Return the project's folder."""
    sandbox = builder.sandbox
    folder, home = f"{sandbox.root}/{source.folder}", f"{sandbox.root}/{_HOME_FOR_DOWNLOADS}"
    sandbox.put(folder, manifests.without_source(source.tree))
    sandbox.put(home, _host_files())
    # The host's settings may name a wrapper, such as sccache, that the sandbox lacks.
    sandbox.variables |= {"CARGO_HOME": home, "RUSTC_WRAPPER": "", "CARGO_NET_OFFLINE": "false"}
    sandbox.variables["CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS"] = "fallback"
    return f"{folder}/{source.root}"


def _host_files() -> dict[str, File]:
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    return {name: File((home / name).read_bytes()) for name in _HOST_FILES if (home / name).is_file()}


def _registries(conventions: Conventions) -> File:
    """Return settings with the addresses of the host's own registries, which Cargo needs even when it is offline."""
    addresses: dict[str, str] = {}
    for file in _host_files().values():  # The file of credentials names the same registries, with no address.
        registries = table(parse_toml(printable(file.data)), "registries")
        addresses |= {name: index for name in registries if (index := table(registries, name).get("index"))}
    for variable, address in indexes.variables(conventions).items():
        if variable.startswith("CARGO_REGISTRIES_") and variable.endswith("_INDEX"):
            name = variable.removeprefix("CARGO_REGISTRIES_").removesuffix("_INDEX").lower()
            addresses |= dict.fromkeys([name, name.replace("_", "-")], address)
    found = {name: {"index": without_credentials(address)} for name, address in addresses.items() if address}
    return File(tomli_w.dumps({"registries": found}).encode())


def _locked_pins(builder: Builder, folder: str) -> list[str]:
    lock = builder.sandbox.get(folder, [manifests.LOCK], _MAX_LOCK_BYTES)[manifests.LOCK]
    return manifests.pins_in(printable(lock.data))


RUST = Toolchain(
    title="Rust",
    programs=_PROGRAMS,
    probe_command="command -v cargo >/dev/null && rustc --version | tr -d ' ' && rustc --print sysroot",
    copied_paths=(
        *(f"bin/{name}" for name in _PROGRAMS),
        *("lib/librustc_driver*", "lib/libLLVM*", "lib/libstd-*", "lib/rustlib/*-linux-*", "lib/rustlib/*-darwin"),
    ),
    package="rust",
    finish_command='"$COMMITARENA_ENV/bin/cargo" --version && "$COMMITARENA_ENV/bin/rustc" --version',
)


def _installed_rust(backend: Backend, recipe: Recipe, least: Version) -> Version | None:
    platform = platform_for(backend, recipe)
    installed = (found.version for found in toolchains.installations(backend, platform, RUST))
    return next((version for version in installed if version >= least), None)


def _platform(backend: Backend, recipe: Recipe) -> Platform:
    """Return the platform with a linker, and the recipe's Rust or a later one. Failing that, any recent one."""
    platform = platform_for(backend, recipe)
    version = Version(recipe.toolchain) if recipe.toolchain else _OLDEST
    wanted = f"{version.major}.{version.minor}.{version.micro}"
    try:
        mount = toolchains.provide(backend, platform, RUST, lambda found: found >= version, wanted)
    except BuildError:  # Where it does not do, the human fix fails too, and says so.
        mount = toolchains.provide(backend, platform, RUST, lambda found: found >= _OLDEST, wanted)
    return dataclasses.replace(platform, tool_mounts=(mount,))
