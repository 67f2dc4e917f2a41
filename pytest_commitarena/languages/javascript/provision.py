"""Provide Node.js, and install a project's packages from its manifests alone, so that they hold none of its source.

The project's own install scripts are not run. Without a lock file, the task stores the versions that mining chose.
"""

from __future__ import annotations

import dataclasses
import datetime
import json
import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import resources

from pytest_commitarena.environments import building, toolchains
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree, read_text
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.parsers import parse_json
from pytest_commitarena.environments.toolchains import Download, Toolchain, fetch
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.javascript import manifests, pins
from pytest_commitarena.languages.javascript.manifests import Invocation
from pytest_commitarena.sandbox.base import ROOT, Backend, Platform
from pytest_commitarena.scoring.runner import Provisioner
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.text import printable, some
from pytest_commitarena.util.trees import EXECUTABLE, Changes, File, Tree

_OLDEST = {"node": 20, "vitest": 14, "jest": 14}
_PNPM_FOR_LOCK = {"5.3": 6, "5.4": 7, "6.0": 8, "6.1": 8}
_NPM = "--no-audit --no-fund --loglevel=error"
_NPM_LOCK = "package-lock.json"
_MAX_CORRECTIONS = 3
_STARTUP = 'cp -RP "$COMMITARENA_ENV/links/." .'
_VARIABLES = {"CI": "true", "npm_config_update_notifier": "false"}
_MAJOR_FOR_INSTALLERS = 22
_OLDEST_SUBSTITUTE = 18


class JavaScriptProvisioner(Provisioner):
    """Provides Node.js and a project's packages."""

    name: str
    """The test framework."""

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        """Yield the environments to try. Where the workspace's other packages may need a build, each comes twice."""
        fixed = env_request.fixed
        invocation = manifests.invocation_of(self.name, fixed.tree, fixed.root)
        builds = manifests.builds_to_try(fixed, manifests.install_folder(fixed.tree, fixed.root))
        for found in _installations(backend, env_request, invocation):
            if isinstance(found, BuildError):
                yield found
                continue
            for build in builds:
                recipe = dataclasses.replace(found.recipe, before=manifests.join_commands(build, invocation.before))
                yield dataclasses.replace(found, recipe=recipe)

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        recipe = environment.recipe
        platform = building.platform_for(recipe, building.any_python(backend))
        try:
            tool_mount = _node_tool_mount(backend, platform, int(recipe.toolchain))
        except BuildError:  # Another will mostly do, and where it does not, the human fix fails too and says so.
            tool_mount = _node_tool_mount(backend, platform, int(recipe.toolchain), or_any=True)
        platform = dataclasses.replace(platform, tool_mounts=(tool_mount,))
        recipe = building.for_build(recipe, "tag", "toolchain", "options", "test_args", "test_env")
        if environment.resolved_lock:  # Only pins without their lock file are resolved by date.
            recipe = dataclasses.replace(recipe, as_of=None)
        environment, folder = dataclasses.replace(environment, recipe=recipe), recipe.install[0]
        files = _without_new_samples(_install_files(trees.apply(source.tree, tests), folder, recipe.lock), source)

        def install_packages(builder: Builder) -> Tree:
            sandbox = builder.sandbox
            sandbox.put(f"{sandbox.env}/tree", files)
            _use_shared_cache(builder)
            cwd = f"{sandbox.env}/tree/{folder}"
            if recipe.lock:
                _install(builder, cwd, _install_command(files, folder, recipe))
            elif environment.pins:
                _install_pins(builder, cwd, environment)
            _link_packages(builder)
            made: Tree = {}
            if recipe.setup:
                checkout = source.with_manifests(tests, lambda path: posixpath.basename(path) == manifests.NAME)
                made = builder.run_setup(checkout, recipe, ("node_modules",), _STARTUP)
                _link_packages(builder)
            if not recipe.lock:  # npm has put the registry's address into it, perhaps with credentials.
                builder.step(f"rm -f {shlex.quote(f'{cwd}/{_NPM_LOCK}')}", "The lock file could not be removed")
            return made

        own, chosen = building.setup_key(recipe, source), [environment.pins, environment.resolved_lock]
        key = cache.digest(backend.identity(platform), tool_mount, files, recipe, chosen, own)
        made = building.ensure_built(backend, platform, key, install_packages, source.conventions)
        folders = dict.fromkeys([source.root, folder])
        path = [posixpath.join(ROOT, source.folder, one, "node_modules/.bin") for one in folders]
        built = BuiltEnvironment(platform, key, made, variables=_VARIABLES, startup=_STARTUP, path=path)
        if folder == source.root and sum(posixpath.basename(name) == manifests.NAME for name in files) < 2:
            return built
        script = resources.files(__package__).joinpath("own-bins.cjs").read_text("utf-8")
        script = script.replace("@REPOSITORY@", f"{ROOT}/{source.folder}")
        support = {f"bin/{manifests.RELINK}": File(script.encode(), EXECUTABLE)}
        # If a change keeps the links from being made, the tests that need them fail. The workspace still opens.
        return dataclasses.replace(built, support=support, startup=f"{_STARTUP} && {{ {manifests.RELINK} || true; }}")

    def describe_environment(self, recipe: Recipe) -> str:
        """Return the framework and the version of Node.js, such as `jest on node 22`."""
        node = f"node {recipe.toolchain}"
        return node.strip() if self.name == "node" else f"{self.name} on {node}"


def _installations(
    backend: Backend, env_request: EnvironmentRequest, invocation: Invocation
) -> Iterator[Environment | BuildError]:
    """Yield the ways to install the packages. Each Node.js is tried with the lock file before any is tried without."""
    tree = env_request.fixed.tree
    folder = manifests.install_folder(tree, env_request.fixed.root)
    lock = next((name for name in manifests.LOCKS if posixpath.join(folder, name) in tree), "")
    base = dataclasses.replace(
        env_request.recipe,
        install=[folder],
        command=invocation.program,
        options=invocation.options,
        test_env=invocation.variables | env_request.recipe.test_env,
    )
    platform = building.platform_for(base, building.any_python(backend))
    majors = []
    for major in _node_majors(backend, platform, env_request, _OLDEST[invocation.framework]):
        try:
            majors.append((major, _node_tool_mount(backend, platform, major)))
        except BuildError as error:
            yield error
            continue
        if lock:
            yield Environment(dataclasses.replace(base, toolchain=str(major), lock=lock, sources=[lock]))
        else:
            yield from _environments_without_lock(backend, platform, env_request, base, *majors[-1])
    for major, tool_mount in majors if lock else []:
        yield from _environments_without_lock(backend, platform, env_request, base, major, tool_mount)


def _node_majors(backend: Backend, platform: Platform, env_request: EnvironmentRequest, oldest: int) -> list[int]:
    """Return the major versions of Node.js to try.

    They are the one that the project names, those installed, and the long-term release of the commit's day.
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
    return list(dict.fromkeys(major for major in [*named, *here, max(of_its_day, oldest)] if major >= oldest))


def _environments_without_lock(
    backend: Backend, platform: Platform, env_request: EnvironmentRequest, base: Recipe, major: int, tool_mount: str
) -> Iterator[Environment | BuildError]:
    """Yield an environment resolved by date, with no lock file, after the errors of the dates that failed.

    A release of the commit's own day may hold the fix, so the day before comes first.
    """
    platform = dataclasses.replace(platform, tool_mounts=(tool_mount,))
    for as_of in (env_request.day - datetime.timedelta(days=1), env_request.day, None):
        recipe = dataclasses.replace(base, toolchain=str(major), as_of=as_of, sources=[manifests.NAME])
        try:
            lock = _resolve(backend, platform, env_request.fixed, base.install[0], as_of)
            yield Environment(recipe, pins.of_lock(lock), resolved_lock=lock)
            return
        except BuildError as error:
            yield error
            if not error.lasting:
                return


def _resolve(
    backend: Backend, platform: Platform, source: ProjectTree, folder: str, as_of: datetime.date | None
) -> str:
    """Return a lock file for what npm would install as of a day, or "" if nothing is needed. The result is cached."""
    files = _install_files(source.tree, folder, "")
    own = [parse_json(file.data.decode()) for path, file in files.items() if path.endswith(manifests.NAME)]
    if not any(manifests.section(manifest, *manifests.DEPENDENCIES) for manifest in own):
        return ""

    def resolve_packages(builder: Builder) -> bytes:
        cwd = f"{builder.sandbox.root}/tree/{folder}"
        builder.sandbox.put(f"{builder.sandbox.root}/tree", files)
        _use_shared_cache(builder)
        return pins.portable(_write_lock(builder, cwd, as_of)).encode()

    key = cache.digest(_NPM_LOCK, platform, files, folder, as_of or ("today", datetime.date.today()))
    path = cache.folder("pins") / key
    stored = cache.once(path, lambda: building.build(backend, platform, None, resolve_packages, source.conventions))
    return stored.decode()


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
    _install(builder, cwd, _npm_install(None))
    if environment.resolved_lock and (others := pins.unpinned(_read_lock(builder, cwd), environment.pins)):
        raise BuildError(
            f"npm installed {some(others)}, which the task does not pin. If its `pins`, `resolved_lock` or "
            "package.json were edited, undo that. Otherwise mine it again."
        )


def _install(builder: Builder, cwd: str, command: str) -> None:
    """Run an install command. If it fails, run it without the packages' scripts, which may want a needless download."""
    without = f"npm_config_ignore_scripts=true YARN_ENABLE_SCRIPTS=false {command}"
    builder.step(f"{command} || {without}", "The packages could not be installed", cwd=cwd)


def _write_lock(builder: Builder, cwd: str, as_of: datetime.date | None, added: Sequence[str] = ()) -> str:
    """Have npm write the lock file in `cwd`, with the packages `added` at the top level, and return it."""
    options = "--package-lock-only --lockfile-version=3 --ignore-scripts --save-exact"
    builder.step(
        f"{_npm_install(as_of)} {options} -- {shlex.join(added)}", "The packages could not be resolved", cwd=cwd
    )
    return _read_lock(builder, cwd)


def _read_lock(builder: Builder, cwd: str) -> str:
    return builder.sandbox.get(cwd, [_NPM_LOCK], 64 << 20).get(_NPM_LOCK, File(b"{}")).data.decode()


def _install_files(tree: Tree, folder: str, lock: str) -> dict[str, File]:
    """Return the files that an install reads.

    Each package.json loses its scripts, and whatever changes from commit to commit.
    """
    found = {}
    prefix = f"{folder}/".lstrip("/")
    for path in sorted(tree):
        name = posixpath.basename(path)
        if not path.startswith(prefix) or "node_modules/" in path:
            continue
        if name == manifests.NAME:
            manifest = parse_json(read_text(tree, path))
            keys = list(manifests.INSTALL_KEYS)
            if path != prefix + name:  # Other packages of the workspace depend on these.
                keys += ["version", "bin"]
            found[path] = File(json.dumps({key: manifest[key] for key in keys if key in manifest}).encode())
        elif manifests.INSTALL_FILES.search(path) and (name not in manifests.LOCKS or path == prefix + lock):
            found[path] = tree[path]
    return found


def _without_new_samples(files: Tree, parent: ProjectTree) -> Tree:
    """Return the install's `files` without those that the fix adds to folders of tests, unless the install uses them.

    A model can read the environment, and in issue mode their paths would name hidden tests.
    """
    from wcmatch import glob

    folders = splits.with_support_folders(files, (), BUILT_IN)
    added = [path for path in files if path not in parent.tree and path != parent.path(manifests.NAME)]
    samples = {path for path in added if folders.is_test(path)}
    others = [path for path in files if path not in samples]
    members = [
        posixpath.normpath(posixpath.join(posixpath.dirname(path), pattern, manifests.NAME))
        for path in others
        if posixpath.basename(path) == manifests.NAME
        for pattern in manifests.workspaces(parse_json(read_text(files, path)))
    ]
    for path in sorted(samples):
        end = "/".join(path.removesuffix(f"/{manifests.NAME}").split("/")[-2:]).encode()
        is_named = any(end in files[other].data for other in others)
        if is_named or glob.globmatch(path, members, flags=glob.GLOBSTAR | glob.BRACE):
            samples.remove(path)
    return {path: file for path, file in files.items() if path not in samples}


def _install_command(files: Tree, folder: str, recipe: Recipe) -> str:
    """Return the install command: the lock file's own tool, in the version that is named or wrote the file."""
    named = str(manifests.read(files, folder).get("packageManager", ""))
    version = re.match(rf"(?:{re.split('[-.]', recipe.lock)[0]})@(\d[\w.-]*)", named)
    text = read_text(files, posixpath.join(folder, recipe.lock))
    if recipe.lock == "pnpm-lock.yaml":
        written = re.match(r"lockfileVersion: '?(\d\.\d)", text)
        tool = f"pnpm@{version[1] if version else _PNPM_FOR_LOCK.get(written[1] if written else '', 9)}"
        options = '--store-dir="$UV_CACHE_DIR/pnpm" --package-import-method=copy --reporter=append-only'
        return f"npx --yes {tool} install --frozen-lockfile {options}"
    if recipe.lock == "yarn.lock" and "__metadata:" in text:
        tool = f"@yarnpkg/cli-dist@{version[1] if version else 4}"
        return f"YARN_NODE_LINKER=node-modules YARN_ENABLE_GLOBAL_CACHE=true npx --yes --package={tool} yarn install"
    if recipe.lock == "yarn.lock":
        return "npx --yes yarn@1 install --pure-lockfile --non-interactive --ignore-engines"
    return f"npm install --no-save --include=dev --force {_NPM} --package-lock"


def _npm_install(as_of: datetime.date | None) -> str:
    """Return an `npm install` command that takes no release later than `as_of`.

    It reads and writes the lock file, even if the project's .npmrc turns that off.
    """
    before = f" --before={as_of}T23:59:59Z" if as_of else ""
    return f"npm install --include=dev --force {_NPM} --package-lock --save{before}"


def _link_packages(builder: Builder) -> None:
    """Make the folders of links from which each workspace gets its `node_modules`."""
    script = resources.files(__package__).joinpath("links.py").read_bytes()
    command = f'{shlex.quote(builder.sandbox.python)} -I - "$COMMITARENA_ENV/tree" "$COMMITARENA_ENV/links"'
    builder.step(command, "The packages could not be linked", stdin=script)


def _find_download(major: str, system: str) -> Download:
    target = system.replace(" ", "-").replace("x86_64", "x64").replace("aarch64", "arm64")
    folder = f"{os.environ.get('NODEJS_ORG_MIRROR', 'https://nodejs.org/dist').rstrip('/')}/latest-v{major}.x"
    found = re.search(rf"(\w{{64}}) +(node-v[\d.]+-{target}\.tar\.gz)", printable(fetch(f"{folder}/SHASUMS256.txt")))
    if not found:
        raise BuildError(f"There is no Node.js {major} for {system}.", lasting=False)
    return Download(f"{folder}/{found[2]}", found[1])


NODE = Toolchain(
    title="Node.js",
    programs=("node", "npm", "npx"),
    probe_command=(
        'command -v npm >/dev/null && node -p \'process.version + "\\n" + path.resolve(process.execPath, "../..")\''
    ),
    copied_paths=("bin/node", "bin/npm", "bin/npx", "lib/node_modules/npm", "include/node"),
    find_download=_find_download,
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


def _use_shared_cache(builder: Builder) -> None:
    """Make npm keep its downloads in the cache that all builds share."""
    variables = builder.sandbox.variables
    variables |= _VARIABLES | {"npm_config_cache": f"{variables['UV_CACHE_DIR']}/npm", "npm_config_logs_max": "0"}


class NodeForInstallers:
    """Provides Node.js to install scripts that call `npm`, `npx` or `node`. It is an `InstallerToolchain`."""

    def mount_for(self, backend: Backend, platform: Platform, script: str) -> str | None:
        if not re.search(r"\b(?:npm|npx|node)\b", script):
            return None
        return _node_tool_mount(backend, platform, _MAJOR_FOR_INSTALLERS, or_any=True)

    def configure(self, builder: Builder) -> None:
        _use_shared_cache(builder)
