"""Install a project's packages from its manifests alone, so that the environment holds none of its source."""

from __future__ import annotations

import dataclasses
import datetime
import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from importlib import resources

from pytest_commitarena.environments import building, toolchains
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree, read_text
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.javascript import manifests
from pytest_commitarena.languages.javascript.manifests import Invocation
from pytest_commitarena.languages.javascript.toolchain import NODE, VARIABLES, node_tool_mount, use_shared_cache
from pytest_commitarena.sandbox.base import ROOT, Backend, Platform
from pytest_commitarena.tasks.model import Environment, Recipe
from pytest_commitarena.util import cache, records, trees
from pytest_commitarena.util.trees import EXECUTABLE, Changes, File, Tree

INSTALL_FILES = re.compile(
    r"(?:^|/)(?:\.npmrc|\.yarnrc(?:\.yml)?|pnpm-workspace\.yaml|\.pnpmfile\.cjs|patches/[^/]+\.patch|[^/]+\.tgz"
    rf"|\.yarn/(?:releases|plugins|patches)/.*|{'|'.join(map(re.escape, manifests.LOCKS))})$"
)
RELINK = "relink-commands"
_OLDEST = {"node": 20, "vitest": 14, "jest": 14}
_PNPM_FOR_LOCK = {"5.3": 6, "5.4": 7, "6.0": 8, "6.1": 8}
_NPM = "--no-audit --no-fund --loglevel=error"
_STARTUP = 'cp -RP "$COMMITARENA_ENV/links/." .'


def environments(
    backend: Backend, env_request: EnvironmentRequest, invocation: Invocation
) -> Iterator[Environment | BuildError]:
    """Yield the environments to try. Each Node.js is tried with the lock file before any is tried without."""
    tree = env_request.fixed.tree
    folder = manifests.install_folder(tree, env_request.fixed.root)
    lock = next((name for name in manifests.LOCKS if posixpath.join(folder, name) in tree), "")
    base = dataclasses.replace(
        env_request.recipe,
        install=[folder],
        command=invocation.program,
        options=invocation.options,
        before=invocation.before,
        test_env=invocation.variables | env_request.recipe.test_env,
    )
    platform = building.platform_for(base, building.any_python(backend))
    majors = []
    for major in _node_majors(backend, platform, env_request, _OLDEST[invocation.framework]):
        try:
            majors.append((major, node_tool_mount(backend, platform, major)))
        except BuildError as error:
            yield error
            continue
        if lock:
            yield Environment(dataclasses.replace(base, toolchain=str(major), lock=lock, sources=[lock]))
        else:
            yield from _environments_without_lock(backend, platform, env_request, base, *majors[-1])
    for major, tool_mount in majors if lock else []:
        yield from _environments_without_lock(backend, platform, env_request, base, major, tool_mount)


def prepare(backend: Backend, environment: Environment, source: ProjectTree, tests: Changes) -> BuiltEnvironment:
    """Build the environment unless it exists: get Node.js, install the packages, and run `setup`."""
    recipe = environment.recipe
    platform = building.platform_for(recipe, building.any_python(backend))
    try:
        tool_mount = node_tool_mount(backend, platform, int(recipe.toolchain))
    except BuildError:  # Another will mostly do, and where it does not, the human fix fails too and says so.
        tool_mount = node_tool_mount(backend, platform, int(recipe.toolchain), or_any=True)
    platform = dataclasses.replace(platform, tool_mounts=(tool_mount,))
    folder = recipe.install[0]
    files = _install_files(trees.apply(source.tree, tests), folder, recipe.lock)

    def install_packages(builder: Builder) -> Tree:
        sandbox = builder.sandbox
        _put_install_files(builder, f"{sandbox.env}/tree", files)
        if recipe.lock or environment.pins:
            command = _install_command(files, folder, recipe)
            # A package's own script may want a download that the tests can do without.
            without = f"npm_config_ignore_scripts=true YARN_ENABLE_SCRIPTS=false {command}"
            builder.step(
                f"{command} || {without}", "The packages could not be installed", cwd=f"{sandbox.env}/tree/{folder}"
            )
        _link_packages(builder)
        made: Tree = {}
        if recipe.setup:
            checkout = source.with_manifests(tests, lambda path: posixpath.basename(path) == manifests.NAME)
            made = builder.run_setup(checkout, recipe, ("node_modules",), _STARTUP)
            _link_packages(builder)
        return made

    own = building.setup_key(recipe, source)
    key = cache.digest(backend.identity(platform), tool_mount, files, folder, recipe.lock, environment.pins, own)
    made = building.ensure_built(backend, platform, key, install_packages)
    folders = dict.fromkeys([source.root, folder])
    path = [posixpath.join(ROOT, source.folder, one, "node_modules/.bin") for one in folders]
    built = BuiltEnvironment(platform, key, made, variables=VARIABLES, startup=_STARTUP, path=path)
    if folder == source.root and sum(posixpath.basename(name) == manifests.NAME for name in files) < 2:
        return built
    script = resources.files(__package__).joinpath("own-bins.cjs").read_text("utf-8")
    support = {f"bin/{RELINK}": File(script.replace("@REPOSITORY@", f"{ROOT}/{source.folder}").encode(), EXECUTABLE)}
    # If a change keeps the links from being made, the tests that need them fail. The workspace still opens.
    return dataclasses.replace(built, support=support, startup=f"{_STARTUP} && {{ {RELINK} || true; }}")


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
    files, folder = _install_files(env_request.fixed.tree, base.install[0], ""), base.install[0]
    for as_of in (env_request.day - datetime.timedelta(days=1), env_request.day, None):
        recipe = dataclasses.replace(base, toolchain=str(major), as_of=as_of, sources=[manifests.NAME])
        try:
            yield Environment(
                recipe,
                _resolve(backend, dataclasses.replace(platform, tool_mounts=(tool_mount,)), files, folder, as_of),
            )
            return
        except BuildError as error:
            yield error
            if not error.lasting:
                return


def _resolve(backend: Backend, platform: Platform, files: Tree, folder: str, as_of: datetime.date | None) -> list[str]:
    """Return the `name@version` of each package that npm would install as of a day. The result is cached."""
    own = [manifests.parse(file.data.decode()) for path, file in files.items() if path.endswith(manifests.NAME)]
    if not any(manifests.section(manifest, *manifests.DEPENDENCIES) for manifest in own):
        return []

    def resolve_packages(builder: Builder) -> bytes:
        cwd = f"{builder.sandbox.root}/tree/{folder}"
        _put_install_files(builder, f"{builder.sandbox.root}/tree", files)
        command = f"{_npm_install(as_of)} --package-lock-only --lockfile-version=3 --ignore-scripts"
        builder.step(command, "The packages could not be resolved", cwd=cwd)
        lock = builder.sandbox.get(cwd, ["package-lock.json"], 64 << 20).get("package-lock.json", File(b"{}"))
        packages = json.loads(lock.data).get("packages", {})
        found = {
            f"{path.rpartition('node_modules/')[2]}@{one.get('version')}"
            for path, one in packages.items()
            if "node_modules/" in path
        }
        return records.dumps(sorted(found)).encode()

    key = cache.digest(platform, files, folder, as_of or ("today", datetime.date.today()))
    stored = cache.once(cache.folder("pins") / key, lambda: building.build(backend, platform, None, resolve_packages))
    return records.loads(list[str], stored)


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
            manifest = manifests.parse(read_text(tree, path))
            keys = list(manifests.INSTALL_KEYS)
            if path != prefix + name:  # Other packages of the workspace depend on these.
                keys += ["version", "bin"]
            found[path] = File(json.dumps({key: manifest[key] for key in keys if key in manifest}).encode())
        elif INSTALL_FILES.search(path) and (name not in manifests.LOCKS or path == prefix + lock):
            found[path] = tree[path]
    return found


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
    if recipe.lock:
        return f"npm install --no-save --include=dev --force {_NPM}"
    return f"{_npm_install(recipe.as_of)} --no-package-lock"


def _npm_install(as_of: datetime.date | None) -> str:
    """Return an `npm install` command that takes no release later than `as_of`."""
    return f"npm install --include=dev --force {_NPM}" + (f" --before={as_of}T23:59:59Z" if as_of else "")


def _put_install_files(builder: Builder, folder: str, files: Tree) -> None:
    """Write the install's files into `folder`, and make npm use the shared cache."""
    builder.sandbox.put(folder, files)
    use_shared_cache(builder)


def _link_packages(builder: Builder) -> None:
    """Make the folders of links from which each workspace gets its `node_modules`."""
    script = resources.files(__package__).joinpath("links.py").read_bytes()
    command = f'{shlex.quote(builder.sandbox.python)} -I - "$COMMITARENA_ENV/tree" "$COMMITARENA_ENV/links"'
    builder.step(command, "The packages could not be linked", stdin=script)
