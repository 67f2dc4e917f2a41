"""Provide Node.js, and have the project's package manager install its packages.

An install sees no source, only manifests and the manager's settings, so that commits can share it. Without a lock
file, the task stores the versions that mining chose.
"""

from __future__ import annotations

import dataclasses
import datetime
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import resources

from pytest_commitarena.environments import building, ci, toolchains
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree, read_text
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.parsers import parse_json
from pytest_commitarena.environments.platforms import platform_for
from pytest_commitarena.environments.toolchains import Toolchain
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.javascript import managers, manifests, pins, scripts
from pytest_commitarena.languages.javascript.managers import Manager
from pytest_commitarena.sandbox.base import ROOT, Backend, Platform
from pytest_commitarena.scoring.runner import Provisioner
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.text import some
from pytest_commitarena.util.trees import EXECUTABLE, Changes, File, Tree

_OLDEST = {"node": 20, "vitest": 14, "jest": 14, "mocha": 14}
_NPM_LOCK = "package-lock.json"
_MAX_CORRECTIONS = 3
_RELINK = "relink-commands"
_UNPACK = 'tar --no-same-owner -xf "$COMMITARENA_ENV/modules.tar"'
_MAX_COPIED_BYTES = 128 << 20
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_LENIENT_SHELL = b'#!/bin/sh\nunset npm_config_script_shell\nsh "$@" || true\n'
_MAJOR_FOR_INSTALLERS = 22
_OLDEST_SUBSTITUTE = 18


class JavaScriptProvisioner(Provisioner):
    """Provides Node.js and a project's packages."""

    name: str
    """The test framework."""
    test_command_regex: str

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        """Yield the environments that install: for each Node.js, one with each command that may run the tests."""
        fixed = env_request.fixed
        folder = manifests.install_folder(fixed.tree, fixed.root)
        base = dataclasses.replace(env_request.recipe, install=[folder], lock=managers.lock_in(fixed.tree, folder))
        platform = platform_for(backend, base)
        for major in _node_majors(backend, platform, env_request, _OLDEST[self.name], self.test_command_regex):
            try:
                with_node = dataclasses.replace(platform, tool_mounts=(_node_tool_mount(backend, platform, major),))
            except BuildError as error:
                yield error
                continue
            for found in _installs(backend, with_node, env_request, dataclasses.replace(base, toolchain=str(major))):
                try:
                    if isinstance(found, BuildError):
                        raise found
                    self.prepare(backend, found, env_request.parent, trees.compare(env_request.parent.tree, fixed.tree))
                except BuildError as error:
                    yield error
                    continue
                manager = managers.of_recipe(found.recipe, fixed.tree).name
                recipe = dataclasses.replace(found.recipe, before=scripts.build_command(fixed, manager))
                for command in scripts.test_commands(self.name, fixed, env_request.changed, manager):
                    options = scripts.against_watching(self.name, fixed, command)
                    yield dataclasses.replace(
                        found, recipe=dataclasses.replace(recipe, command=command, options=options)
                    )
                break

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        recipe, tree = environment.recipe, trees.apply(source.tree, tests)
        folder = recipe.install[0]
        files, manager = _install_files(tree, folder, recipe.lock), managers.of_recipe(recipe, tree)
        platform = platform_for(backend, recipe)
        try:
            node = _node_tool_mount(backend, platform, int(recipe.toolchain))
        except BuildError:  # Another will mostly do, and where it does not, the human fix fails too and says so.
            node = _node_tool_mount(backend, platform, int(recipe.toolchain), or_any=True)
        platform = dataclasses.replace(platform, tool_mounts=(node,))
        try:
            tool_mounts = managers.tool_mounts(backend, platform, manager, files, source.conventions)
            platform = dataclasses.replace(platform, tool_mounts=tool_mounts)
        except BuildError:
            if recipe.lock:
                raise
        recipe = building.for_build(recipe, "tag", "toolchain", "options", "test_args", "test_env")
        if environment.resolved_lock:  # Only pins without their lock file are resolved by date.
            recipe = dataclasses.replace(recipe, as_of=None)
        environment = dataclasses.replace(environment, recipe=recipe)

        def install_packages(builder: Builder) -> Tree:
            sandbox = builder.sandbox
            top = f"{sandbox.env}/tree"
            sandbox.put(top, files)
            managers.use_shared_cache(builder)
            sandbox.variables |= managers.variables(manager, files, f"{top}/{folder}")
            if recipe.lock:
                _install_lock(builder, f"{top}/{folder}", manager, recipe)
            elif environment.pins:
                _install_pins(builder, f"{top}/{folder}", environment)
            made: Tree = {}
            if recipe.setup:
                _pack(builder, 0)  # With links, what `setup` does to a package is kept.
                checkout = source.with_manifests(tests, files.__contains__)
                made = builder.run_setup(checkout, recipe, ("node_modules",), _UNPACK)
            _pack(builder, _MAX_COPIED_BYTES)
            # Manifests may name another commit's tests, and a lock file the registry's credentials.
            tidy = "find . -name node_modules -prune -o ! -type d -exec rm {} +; find . -type d -empty -delete"
            builder.step(tidy, "The manifests could not be removed", cwd=top)
            return made

        inputs = [files, building.setup_key(recipe, source)] if recipe.setup else _install_key(files, folder)
        chosen = [node, manager, environment.pins, environment.resolved_lock]
        key = cache.digest(backend.identity(platform), inputs, recipe, chosen)
        made = building.ensure_built(backend, platform, key, install_packages, source.conventions)
        repository = posixpath.join(ROOT, source.folder)
        path = [posixpath.join(repository, one, "node_modules/.bin") for one in dict.fromkeys([source.root, folder])]
        variables = managers.variables(manager, files, posixpath.join(repository, folder))
        built = BuiltEnvironment(platform, key, made, variables=variables, startup=_UNPACK, path=path)
        if folder == source.root and sum(posixpath.basename(name) == manifests.NAME for name in files) < 2:
            return built
        script = resources.files(__package__).joinpath("own-bins.cjs").read_text("utf-8")
        support = {f"bin/{_RELINK}": File(script.replace("@REPOSITORY@", repository).encode(), EXECUTABLE)}
        # If a change keeps the links from being made, the tests that need them fail. The workspace still opens.
        return dataclasses.replace(built, support=support, startup=f"{_UNPACK} && {{ {_RELINK} || true; }}")

    def describe_environment(self, recipe: Recipe) -> str:
        """Return the framework and the version of Node.js, such as `jest on node 22`."""
        node = f"node {recipe.toolchain}"
        return node.strip() if self.name == "node" else f"{self.name} on {node}"


def _installs(
    backend: Backend, platform: Platform, env_request: EnvironmentRequest, base: Recipe
) -> Iterator[Environment | BuildError]:
    """Yield the ways to install the packages: the lock file with each manager that may have written it, or by date.

    A release of the commit's own day may hold the fix, so the day before comes first.
    """
    source, folder = env_request.fixed, base.install[0]
    if base.lock:
        for manager in managers.for_lock(source.tree, folder, base.lock, env_request.day):
            runner_data = base.runner_data | {managers.KEY: str(manager)}
            yield Environment(dataclasses.replace(base, sources=[base.lock], runner_data=runner_data))
        return
    for as_of in (env_request.day - datetime.timedelta(days=1), env_request.day, None):
        try:
            lock = _resolve(backend, platform, source, folder, as_of)
        except BuildError as error:
            yield error
            if error.lasting:
                continue
        else:
            recipe = dataclasses.replace(base, as_of=as_of, sources=[manifests.NAME])
            yield Environment(recipe, pins.of_lock(lock), resolved_lock=lock)
        return


def _node_majors(
    backend: Backend, platform: Platform, env_request: EnvironmentRequest, oldest: int, test_command_regex: str
) -> list[int]:
    """Return the major versions of Node.js to try.

    They are the one that the project names, those installed, its CI's, and the long-term release of the commit's day.
    """
    source = env_request.fixed
    texts = [
        read_text(source.tree, posixpath.join(f, name))
        for f in (source.root, "")
        for name in (".nvmrc", ".node-version")
    ]
    texts.append(manifests.section(manifests.read(source.tree, source.root), "volta").get("node", ""))
    named = [int(found[1]) for text in texts if (found := re.match(r"\s*v?(\d+)", text))][:1]
    year = env_request.day.year - (env_request.day.month < 11)
    of_its_day = 2 * (year - 2013) if year <= 2026 else year - 2000
    here = [found.version.major for found in toolchains.installations(backend, platform, NODE)]
    job = ci.test_job(source, test_command_regex)
    in_ci = map(int, re.findall(r"^v?(\d+)", job.tools.get("node", "") if job else ""))
    return list(dict.fromkeys(major for major in [*named, *here, *in_ci, max(of_its_day, oldest)] if major >= oldest))


def _resolve(
    backend: Backend, platform: Platform, source: ProjectTree, folder: str, as_of: datetime.date | None
) -> str:
    """Return a lock file for what npm would install as of a day, or "" if nothing is needed. The result is cached."""
    files = _install_files(source.tree, folder, "")
    manifest = manifests.read(files, folder)
    if not (manifests.section(manifest, *manifests.DEPENDENCIES) or "workspaces" in manifest):
        return ""

    def resolve_packages(builder: Builder) -> bytes:
        cwd = f"{builder.sandbox.root}/tree/{folder}"
        builder.sandbox.put(f"{builder.sandbox.root}/tree", files)
        managers.use_shared_cache(builder)
        return pins.portable(_write_lock(builder, cwd, as_of)).encode()

    day = as_of or ("today", datetime.date.today())
    key = cache.digest(_NPM_LOCK, platform, _install_key(files, folder), folder, day)
    path = cache.folder("pins") / key
    stored = cache.once(path, lambda: building.build(backend, platform, None, resolve_packages, source.conventions))
    return stored.decode()


def _install_lock(builder: Builder, cwd: str, manager: Manager, recipe: Recipe) -> None:
    """Install the project's lock file. A task that stores no manager was mined with one that need not fit."""
    install, run_scripts = managers.install_commands(manager, is_frozen=managers.KEY in recipe.runner_data)
    failure = (
        f"{manager} could not install {recipe.lock}, and no other versions are tried. If the file does not fit "
        "package.json, mine later commits. If another version wrote it, name that in `packageManager`"
    )
    builder.step(install, failure, cwd=cwd)
    _run_install_scripts(builder, cwd, run_scripts)


def _install_pins(builder: Builder, cwd: str, environment: Environment) -> None:
    """Install a task's pins from its stored lock file. Raises `BuildError` if npm took any other version.

    A task of the first release stores only pins. It is resolved by date, then moved to its pins where npm allows.
    """
    if environment.resolved_lock:
        builder.sandbox.put(cwd, {_NPM_LOCK: File(environment.resolved_lock.encode())})
    else:
        lock = _write_lock(builder, cwd, environment.recipe.as_of)
        with suppress(BuildError):
            for _ in range(_MAX_CORRECTIONS):
                if corrections := pins.corrections(lock, environment.pins):
                    lock = _write_lock(builder, cwd, None, corrections)
    builder.step(_npm_install(None), "The packages could not be installed", cwd=cwd)
    if environment.resolved_lock and (others := pins.unpinned(_read_lock(builder, cwd), environment.pins)):
        raise BuildError(
            f"npm installed {some(others)}, which the task does not pin. If its `pins`, `resolved_lock` or "
            "package.json were edited, undo that. Otherwise mine it again."
        )
    _run_install_scripts(builder, cwd, managers.install_commands(Manager(), is_frozen=True)[1])


def _run_install_scripts(builder: Builder, cwd: str, command: str) -> None:
    """Run the install scripts as far as they work. One may want a needless download, or the project's source."""
    builder.sandbox.put(builder.sandbox.root, {"lenient-sh": File(_LENIENT_SHELL, EXECUTABLE)})
    script = f"export npm_config_script_shell={builder.sandbox.root}/lenient-sh; {{ {command}; }} || true"
    builder.step(script, "The install scripts could not be run", cwd=cwd)


def _write_lock(builder: Builder, cwd: str, as_of: datetime.date | None, added: Sequence[str] = ()) -> str:
    """Have npm write the lock file in `cwd`, with the packages `added` at the top level, and return it."""
    options = "--package-lock-only --lockfile-version=3 --save-exact"
    builder.step(
        f"{_npm_install(as_of)} {options} -- {shlex.join(added)}", "The packages could not be resolved", cwd=cwd
    )
    return _read_lock(builder, cwd)


def _read_lock(builder: Builder, cwd: str) -> str:
    return builder.sandbox.get(cwd, [_NPM_LOCK], 64 << 20).get(_NPM_LOCK, File(b"{}")).data.decode()


def _install_files(tree: Tree, folder: str, lock: str) -> dict[str, File]:
    """Return the files that an install reads: manifests, `lock`, settings, and the patches and plugins they name."""
    prefix = f"{folder}/".lstrip("/")
    locked = read_text(tree, prefix + lock)
    settings = "".join(read_text(tree, prefix + name) for name in (".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml"))
    found = {}
    for path in sorted(tree):
        name, inner = posixpath.basename(path), path.removeprefix(prefix)
        if not path.startswith(prefix) or "node_modules/" in path or (name in manifests.LOCKS and inner != lock):
            continue
        is_patch = name.endswith((".patch", ".diff")) and inner in locked
        is_plugin = name.endswith((".js", ".cjs", ".mjs")) and inner in settings
        if name == manifests.NAME or is_patch or is_plugin or manifests.INSTALL_FILES.search(path):
            found[path] = tree[path]
    return found


def _install_key(files: Tree, folder: str) -> dict[str, object]:
    """Return what of `files` decides the packages. A new test script or release of the project shares its install."""
    key: dict[str, object] = dict(files)
    for path in files:
        if posixpath.basename(path) == manifests.NAME:
            manifest = parse_json(read_text(files, path))
            own = manifests.INSTALL_KEYS if posixpath.dirname(path) == folder else (*manifests.INSTALL_KEYS, "version")
            key[path] = [*map(manifest.get, own), *map(manifests.section(manifest, "scripts").get, _INSTALL_SCRIPTS)]
    return key


def _npm_install(as_of: datetime.date | None) -> str:
    """Return an `npm install` command that takes no release later than `as_of`.

    It reads and writes the lock file, even if the project's .npmrc turns that off.
    """
    before = f" --before={as_of}T23:59:59Z" if as_of else ""
    return f"npm install --ignore-scripts {managers.NPM_OPTIONS} --save{before}"


def _pack(builder: Builder, max_copied_bytes: int) -> None:
    """Make the archive from which a workspace gets its `node_modules` folders."""
    script = resources.files(__package__).joinpath("pack_modules.py").read_bytes()
    arguments = f'"$COMMITARENA_ENV/tree" "$COMMITARENA_ENV" {max_copied_bytes}'
    command = f"{shlex.quote(builder.sandbox.python)} -I - {arguments}"
    builder.step(command, "The packages could not be packed", stdin=script)


NODE = Toolchain(
    title="Node.js",
    programs=("node", "npm", "npx"),
    probe_command=(
        'command -v npm >/dev/null && node -p \'process.version + "\\n" + path.resolve(process.execPath, "../..")\''
    ),
    copied_paths=("bin/node", "bin/npm", "bin/npx", "lib/node_modules/npm", "lib/*.so*", "include/node"),
    package="nodejs",
    finish_command="npm --version",
)


def _node_tool_mount(backend: Backend, platform: Platform, major: int, *, or_any: bool = False) -> str:
    """Return the key of a tool mount with Node.js `major`. With `or_any`, any recent one that is installed will do."""
    return toolchains.provide(
        backend,
        platform,
        NODE,
        lambda version: version.major == major or (or_any and version.major >= _OLDEST_SUBSTITUTE),
        str(major),
    )


class NodeForInstallers:
    """Provides Node.js to install scripts that call `npm`, `npx` or `node`. It is an `InstallerToolchain`."""

    def mount_for(self, backend: Backend, platform: Platform, script: str) -> str | None:
        if not re.search(r"\b(?:npm|npx|node)\b", script):
            return None
        return _node_tool_mount(backend, platform, _MAJOR_FOR_INSTALLERS, or_any=True)

    def configure(self, builder: Builder) -> None:
        managers.use_shared_cache(builder)
