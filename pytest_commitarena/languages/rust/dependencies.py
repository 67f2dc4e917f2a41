"""Choose, download and compile a project's dependencies, in a tool mount that commits share."""

from __future__ import annotations

import dataclasses
import os
import shlex
from importlib import resources
from pathlib import Path

import tomli_w

from pytest_commitarena.environments import building, indexes
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.rust import cargo, manifests
from pytest_commitarena.sandbox.base import ROOT, Backend, Platform
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.text import printable, some, without_credentials
from pytest_commitarena.util.trees import EXECUTABLE, File

AGE = "touch -h -t 200001010000 --"
"""Makes the files that follow older than any build, so that Cargo takes them for unchanged."""
ALLOW_COMPILE_ERRORS = "|| [ $? = 101 ]"

_HOST_FILES = ("config", "config.toml", "credentials", "credentials.toml")
_HOME_FOR_DOWNLOADS = "cargo-with-credentials"
_MAX_LOCK_BYTES = 64 << 20


def resolve(backend: Backend, platform: Platform, source: ProjectTree) -> list[str]:
    """Return pins for a project with no usable lock file: the newest versions that the compiler can build."""

    own = manifests.own_versions(source)

    def resolve_dependencies(builder: Builder) -> bytes:
        folder = _put_empty_project(builder, source)
        builder.step("cargo generate-lockfile", "The dependencies could not be resolved", cwd=folder)
        for pin in manifests.later_releases(source, _locked_pins(builder, folder)):
            name = pin.partition("@")[0]
            package = f"{manifests.DEFAULT_SOURCE}#{pin}"
            command = shlex.join(["cargo", "update", package, "--precise", own[name]])
            builder.step(command, f"A dependency needs {pin}, a later release that may hold the fix", cwd=folder)
        return records.dumps(_locked_pins(builder, folder)).encode()

    key = cache.digest(platform.tool_mounts, manifests.dependency_settings(source.tree), source.root, own)
    stored = cache.once(
        cache.folder("pins") / f"cargo-{key}", lambda: building.build(backend, platform, None, resolve_dependencies)
    )
    return records.loads(list[str], stored)


def tool_mount(backend: Backend, platform: Platform, environment: Environment, source: ProjectTree) -> str:
    """Return the key of a tool mount with the dependencies' source and their build. Make it if there is none."""
    recipe = building.for_build(dataclasses.replace(environment.recipe, setup=None), "tag")
    lock = source.tree[source.path(recipe.lock)] if recipe.lock else manifests.lock_with(environment.pins)
    pins = manifests.pins_in(printable(lock.data))
    setting = [
        backend.identity(platform),
        platform.packages,
        platform.tool_mounts,
        cargo.variables(source),
        recipe.test_env,
    ]
    # Cargo knows a vendored crate by its name and version, which two commits of a git dependency may have in common.
    own_name = manifests.table(manifests.read(source.tree, source.root), "package").get("name")
    build_cache = cache.digest(setting, own_name, [pin for pin in pins if " " in pin])

    def build_dependencies(builder: Builder) -> None:
        builder.step("cc --version", "Rust needs a linker")
        folder = _put_empty_project(builder, source)
        _download(builder, folder, lock)
        if not recipe.lock and (others := set(_locked_pins(builder, folder)) - set(environment.pins)):
            raise BuildError(f"The task's pins lack {some(sorted(others))}. Check the registry, or mine it again.")
        go_offline(builder, source, recipe)
        with cache.lock(f"cargo-{build_cache}"):
            _compile(builder, folder, recipe, build_cache)

    identity = [setting, source.root, manifests.dependency_settings(source.tree), pins, recipe]
    identity += [_own_file("rustc-wrapper.sh"), _own_file("keep_build.py")]
    return building.tool_mount(backend, platform, identity, build_dependencies)


def go_offline(builder: Builder, source: ProjectTree, recipe: Recipe) -> None:
    """Set Cargo up as in an attempt, and remove the host's credentials, as what build scripts write is kept."""
    sandbox = builder.sandbox
    files = [
        f"{sandbox.root}/{_HOME_FOR_DOWNLOADS}",
        *(f"{sandbox.variables['HOME']}/{name}" for name in (indexes.NETRC, *builder.conventions.registry_home_files)),
    ]
    builder.step(shlex.join(["rm", "-rf", *files]), "The host's credentials could not be removed")
    sandbox.variables |= {name: "" for name in indexes.variables(builder.conventions) if "TOKEN" in name.upper()}
    sandbox.variables |= cargo.variables(source, sandbox.root) | recipe.test_env


def make_cargo_home(environment: str) -> str:
    """Return a command that gives Cargo the settings and the crates in the folder `environment`."""
    return f'mkdir "$CARGO_HOME" && ln -s "{environment}/config.toml" "{environment}/vendor" "$CARGO_HOME"'


def keep_build(builder: Builder, messages: str = "") -> None:
    """Copy Cargo's build folder into the environment. With a file of its `messages`, only those dependencies."""
    command = f'{shlex.quote(builder.sandbox.python)} -I - "$CARGO_TARGET_DIR" "$COMMITARENA_ENV" {messages}'
    builder.step(command, "The build could not be stored", stdin=_own_file("keep_build.py"))


def _download(builder: Builder, folder: str, lock: File) -> None:
    """Put the dependencies' source into the environment, with the settings that make Cargo use it."""
    sandbox = builder.sandbox
    sandbox.put(folder, {manifests.LOCK: lock})
    wrapper = File(_own_file("rustc-wrapper.sh"), EXECUTABLE)
    sandbox.put(sandbox.env, {f"bin/{cargo.WRAPPER}": wrapper, "config.toml": _registries(builder.conventions)})
    sandbox.variables["PATH"] += f":{sandbox.env}/bin"
    # A crate is compiled again if its path changes. Only an unconfined sandbox has no fixed root.
    seen_at = f"{ROOT}/cargo" if sandbox.root == ROOT else sandbox.env
    set_folder = f's|^directory = .*|directory = "{seen_at}/vendor"|'
    script = [
        'cargo vendor --respect-source-config --versioned-dirs "$COMMITARENA_ENV/vendor" > ~/sources',
        f'sed {shlex.quote(set_folder)} ~/sources >> "$COMMITARENA_ENV/config.toml"',
        'cp Cargo.lock "$COMMITARENA_ENV"',
        f'find "$COMMITARENA_ENV" -exec {AGE} {{}} +',
    ]
    builder.step("\n".join(script), "The dependencies could not be downloaded", cwd=folder)


def _compile(builder: Builder, folder: str, recipe: Recipe, build_cache: str) -> None:
    """Compile the dependencies into the environment. A folder that builds share spares those that another has made."""
    shared, messages = f'"$UV_CACHE_DIR/cargo/{build_cache}"', '"$HOME/messages"'
    build = shlex.join(cargo.build_all_tests(recipe, ["--message-format=json-render-diagnostics"]))
    script = [
        make_cargo_home("$COMMITARENA_ENV"),
        f'mkdir -p {shared} && ln -s {shared} "$CARGO_TARGET_DIR"',
        f"{build} > {messages} {ALLOW_COMPILE_ERRORS}",
    ]
    builder.step("\n".join(script), "The dependencies could not be compiled", cwd=folder)
    keep_build(builder, messages)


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
    """Return the host's Cargo settings and credentials."""
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    return {name: File((home / name).read_bytes()) for name in _HOST_FILES if (home / name).is_file()}


def _registries(conventions: Conventions) -> File:
    """Return settings with the addresses of the host's own registries, which Cargo needs even when it is offline."""
    addresses: dict[str, str] = {}
    for file in _host_files().values():  # The file of credentials names the same registries, with no address.
        registries = manifests.table(manifests.parse(printable(file.data)), "registries")
        addresses |= {name: index for name in registries if (index := manifests.table(registries, name).get("index"))}
    for variable, address in indexes.variables(conventions).items():
        if variable.startswith("CARGO_REGISTRIES_") and variable.endswith("_INDEX"):
            name = variable.removeprefix("CARGO_REGISTRIES_").removesuffix("_INDEX").lower()
            addresses |= dict.fromkeys([name, name.replace("_", "-")], address)
    found = {name: {"index": without_credentials(address)} for name, address in addresses.items() if address}
    return File(tomli_w.dumps({"registries": found}).encode())


def _locked_pins(builder: Builder, folder: str) -> list[str]:
    """Return the pins of the lock file that Cargo wrote in `folder`."""
    lock = builder.sandbox.get(folder, [manifests.LOCK], _MAX_LOCK_BYTES)[manifests.LOCK]
    return manifests.pins_in(printable(lock.data))


def _own_file(name: str) -> bytes:
    """Return a file of this package."""
    return resources.files(__package__).joinpath(name).read_bytes()
