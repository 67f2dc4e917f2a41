"""npm, pnpm and Yarn: which one a project uses, in which version, and how it is told to install and to stay offline."""

from __future__ import annotations

import datetime
import posixpath
import re
import shlex
from dataclasses import dataclass

from pytest_commitarena.environments import building
from pytest_commitarena.environments.base import read_text
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.parsers import tables
from pytest_commitarena.languages.javascript import manifests
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import Tree

KEY = "package_manager"
"""The key in `runner_data` for the manager that installs the lock file, with its version."""
NPM_OPTIONS = "--include=dev --force --package-lock --no-audit --no-fund --loglevel=error"
_VERSION = re.compile(r"[\w.^~<>=|* -]+")
_PNPM_FOR_LOCK = {"5": "5", "5.1": "5", "5.2": "5", "5.3": "6", "5.4": "7", "6.0": "8", "6.1": "8"}
_PNPM_RELEASES = {"11": datetime.date(2026, 4, 28), "10": datetime.date(2025, 1, 7), "9": datetime.date.min}
"""These write the same version of the lock file."""
_YARN_FOR_LOCK = {"4": "2", "5": "3.1", "6": "3", "7": "4.0", "8": "4.13", "9": "4.14"}
_QUIET = {"CI": "true", "npm_config_update_notifier": "false"}
_PNPM_SETTINGS = {
    "update_notifier": "false",
    "verify_deps_before_run": "false",
    "manage_package_manager_versions": "false",
    "pm_on_fail": "ignore",
    "engine_strict": "false",
}
# Its own `--frozen-lockfile` overlooks the packages of a workspace.
_YARN_1_FROZEN = """cp yarn.lock "$HOME/lock"
{}
if grep '^  resolved ' yarn.lock | grep -qvxFf "$HOME/lock"; then echo 'error: yarn.lock is out of date'; exit 1; fi"""


@dataclass(frozen=True)
class Manager:
    """A package manager with a version or a range of them. npm with none is the one that comes with Node.js."""

    name: str = "npm"
    version: str = ""

    def __str__(self) -> str:
        return f"{self.name}@{self.version}".rstrip("@")

    @classmethod
    def parse(cls, text: str) -> Manager:
        """Read a text such as `pnpm@9.1.0+sha512.abc`. An address in place of the version is left out."""
        name, _, version = text.partition("+")[0].partition("@")
        return cls(name, version if _VERSION.fullmatch(version) else "")

    @property
    def is_modern_yarn(self) -> bool:
        return self.name == "yarn" and self.version.lstrip("^~>= ").partition(".")[0] not in ("", "0", "1")


def named_by(tree: Tree, folder: str) -> Manager | None:
    """Return the package manager that the manifest in `folder` asks for, if it is one of the three."""
    manifest = manifests.read(tree, folder)
    texts = [str(manifest.get("packageManager"))]
    engines = manifest.get("devEngines")
    for one in tables(engines.get("packageManager") if isinstance(engines, dict) else None):
        texts.append(f"{one.get('name')}@{one.get('version', '')}")
    volta = manifests.section(manifest, "volta")
    texts += [f"{name}@{volta[name]}" for name in ("pnpm", "yarn", "npm") if name in volta]
    return next((one for one in map(Manager.parse, texts) if one.name in manifests.LOCKS.values()), None)


def lock_in(tree: Tree, folder: str) -> str:
    """Return the name of the lock file in `folder`, or "". Of several, that of the named manager is taken."""
    named = named_by(tree, folder)
    locks = [name for name in manifests.LOCKS if posixpath.join(folder, name) in tree]
    return min(locks, key=lambda lock: not (named and named.name == manifests.LOCKS[lock]), default="")


def for_lock(tree: Tree, folder: str, lock: str, day: datetime.date) -> list[Manager]:
    """Return the managers that may have written a lock file by `day`, the likeliest first."""
    name, named = manifests.LOCKS[lock], named_by(tree, folder)
    if named and named.name == name and named.version:
        return [named]
    text = read_text(tree, posixpath.join(folder, lock))
    if name == "yarn":
        written = re.search(r"^__metadata:\n +version: (\d+)", text, re.MULTILINE)
        return [Manager(name, _YARN_FOR_LOCK.get(written[1], "4") if written else "1")]
    if name == "pnpm":
        written = re.search(r"^lockfileVersion: ['\"]?([\d.]+)", text, re.MULTILINE)
        majors = [major for major, released in _PNPM_RELEASES.items() if released <= day]
        if written and written[1] in _PNPM_FOR_LOCK:
            majors = [_PNPM_FOR_LOCK[written[1]]]
        allowed = manifests.section(manifests.read(tree, folder), "engines").get("pnpm", "")
        return [Manager.parse(f"{name}@{major} {allowed}".strip()) for major in majors]
    return [Manager()]


def of_recipe(recipe: Recipe, tree: Tree) -> Manager:
    """Return the manager that the recipe stores, or else the oldest that its lock file allows.

    With no lock file npm installs by date, and the scripts may still call another manager. Of Yarn, only version 1
    runs them after an install that was not its own.
    """
    folder = recipe.install[0]
    if KEY in recipe.runner_data:
        return Manager.parse(recipe.runner_data[KEY])
    if recipe.lock:
        return for_lock(tree, folder, recipe.lock, datetime.date.min)[0]
    found = named_by(tree, folder) or Manager(manifests.LOCKS.get(lock_in(tree, folder), "npm"))
    return {"npm": Manager(), "yarn": Manager("yarn", "1"), "pnpm": Manager("pnpm", "10")}[found.name]


def tool_mounts(
    backend: Backend, platform: Platform, manager: Manager, files: Tree, conventions: Conventions
) -> tuple[str, ...]:
    """Return the platform's tool mounts, of which one holds Node.js, after one with `manager` from the npm registry."""
    if not manager.version:
        return platform.tool_mounts
    package = str(manager)
    if manager.is_modern_yarn:  # Any Yarn hands over to a release that the repository holds.
        has_release = any(path.endswith(".yarnrc.yml") and b"\nyarnPath:" in b"\n" + files[path].data for path in files)
        package = "yarn@1" if has_release else f"@yarnpkg/cli-dist@{manager.version}"

    def install_manager(builder: Builder) -> None:
        use_shared_cache(builder)
        builder.step(
            f'npm install --global --prefix "$COMMITARENA_ENV" {NPM_OPTIONS} {shlex.quote(package)}\n'
            f'"$COMMITARENA_ENV/bin/{manager.name}" --version',
            f"The project's package manager, {manager}, is not in the npm registry or does not run on this Node.js. "
            "Put a Node.js that it supports on the path",
        )

    identity = (package, platform.tool_mounts)
    return (building.tool_mount(backend, platform, identity, install_manager, conventions), *platform.tool_mounts)


def variables(manager: Manager, files: Tree, folder: str) -> dict[str, str]:
    """Return the variables with which `manager` neither looks for updates nor installs again before a script.

    `files` are those that the install reads, and `folder` is its place in the sandbox.
    """
    found = dict(_QUIET)
    if manager.name == "pnpm":  # Version 11 changed the prefix.
        found |= {f"{tool}_config_{key}": value for tool in ("npm", "pnpm") for key, value in _PNPM_SETTINGS.items()}
    elif manager.is_modern_yarn:
        found["YARN_ENABLE_TELEMETRY"] = "false"
        found["YARN_INSTALL_STATE_PATH"] = f"{folder}/node_modules/.yarn-install-state.gz"
        settings = b"".join(file.data for path, file in files.items() if path.endswith(".yarnrc.yml"))
        if not re.search(rb"^nodeLinker: *['\"]?pnpm", settings, re.MULTILINE):
            found["YARN_NODE_LINKER"] = "node-modules"
    elif manager.name == "yarn":
        found |= {"YARN_DISABLE_SELF_UPDATE_CHECK": "true", "YARN_IGNORE_ENGINES": "true"}
        if not any(path.endswith("yarn.lock") for path in files):  # npm has installed, so no later Yarn may take over.
            found |= {"YARN_IGNORE_PATH": "1", "SKIP_YARN_COREPACK_CHECK": "1"}
    return found


def use_shared_cache(builder: Builder) -> None:
    """Make each manager keep its downloads in the cache that all builds share."""
    shared = builder.sandbox.variables["UV_CACHE_DIR"]
    builder.sandbox.variables |= _QUIET | {
        "npm_config_cache": f"{shared}/npm",
        "npm_config_logs_max": "0",
        "YARN_GLOBAL_FOLDER": f"{shared}/yarn",
    }


def install_commands(manager: Manager, *, is_frozen: bool) -> tuple[str, str]:
    """Return the command that installs a lock file and runs no script, and the one that then runs the install scripts.

    If `is_frozen`, the first fails unless the lock file fits the manifests.
    """
    if manager.name == "pnpm":
        options = '--config.store-dir="$UV_CACHE_DIR/pnpm" --config.package-import-method=copy --reporter=append-only'
        # The team has accepted this lock file. Judging it again takes every platform's packages, which mirrors lack.
        options += " --config.trust-lockfile=true"
        return f"pnpm install --frozen-lockfile --ignore-scripts {options}", f"pnpm -r rebuild --pending {options}"
    if manager.is_modern_yarn:
        install = f"YARN_ENABLE_GLOBAL_CACHE=true YARN_ENABLE_IMMUTABLE_INSTALLS={str(is_frozen).lower()} yarn install"
        skip = "--skip-builds" if manager.version.lstrip("^~>= ").startswith("2") else "--mode=skip-build"
        return f"{install} {skip}", install
    if manager.name == "yarn":
        install = "yarn install --non-interactive"
        without_scripts = f"{install} --ignore-scripts"
        return _YARN_1_FROZEN.format(without_scripts) if is_frozen else without_scripts, f"{install} --force"
    options = f"--ignore-scripts {NPM_OPTIONS}"
    # A lock file lacks peer dependencies if npm 6 wrote it, or a user whose own settings leave them out.
    frozen = f"npm ci {options} || npm ci --legacy-peer-deps {options}"
    scripts = f"npm rebuild {NPM_OPTIONS}; npm run postinstall --if-present; npm run prepare --if-present"
    return frozen if is_frozen else f"npm install --no-save {options}", scripts
