"""How a JavaScript project's packages are installed, and what a workspace then holds."""

import dataclasses
import datetime
import functools
import hashlib
import json
import os
import subprocess

import pytest

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.environments.workspace import open_workspace
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.javascript import NODE, managers, pins, provision
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import File
from tests.support.project import address, as_tree, open_task, tarball
from tests.support.server import Server

DAY = datetime.date(2025, 5, 2)
TEST = {"test": "node --test"}


@pytest.fixture(autouse=True)
def npm(require):
    require("npm")


@functools.cache
def archive(manifest):
    """Return a package's archive, with the same checksum in every registry. It exports its name and version."""
    code = "const { name, version } = require('./package.json');\nmodule.exports = `${name}@${version}`;\n"
    return tarball({"package/package.json": manifest, "package/index.js": code})


def publish(site, releases, day="2024-01-01"):
    """Add releases to the registry `site`. `releases` gives the rest of the manifest for each `name@version`."""
    for release, rest in releases.items():
        name, version = release.split("@")
        manifest, path = {"name": name, "version": version, **rest}, f"/{name}/-/{name}-{version}.tgz"
        data = site.pages[path] = archive(json.dumps(manifest))
        page = site.pages.setdefault(f"/{name}", {"name": name, "versions": {}, "time": {}})
        dist = {"tarball": address(site) + path, "shasum": hashlib.sha1(data).hexdigest()}
        page["versions"][version], page["time"][version] = manifest | {"dist": dist}, f"{day}T12:00:00Z"
        page["dist-tags"] = {"latest": version}


def use(site, monkeypatch):
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", address(site))


def settings_for(site):
    """Return a project's settings that name `site` for its packages. The manager comes from the usual registry."""
    return {
        ".npmrc": f"registry={address(site)}\n",
        ".yarnrc": f'registry "{address(site)}"\n',
        ".yarnrc.yml": f"npmRegistryServer: {address(site)}\nunsafeHttpWhitelist: [127.0.0.1]\n",
    }


def as_files(contents):
    return as_tree({path: one if isinstance(one, str) else json.dumps(one) for path, one in contents.items()})


def project(tree, root="", conventions=BUILT_IN):
    return ProjectTree(cache.digest(tree), tree, root, conventions=conventions)


def offered(backend, source, **settings):
    return NODE.environments(backend, EnvironmentRequest(source, source, [], DAY, Recipe(**settings)))


def first(backend, source, **settings):
    found = next(offered(backend, source, **settings))
    assert isinstance(found, Environment), f"{found}\n{found.log}"
    return found


def output(backend, source, environment, command):
    """Build the environment, and return what `command` prints in a workspace. It must succeed."""
    built = NODE.prepare(backend, environment, source, {})
    with open_workspace(backend, Limits(), source, built, environment.recipe) as workspace:
        done = workspace.run(f"set -e; {command}", timeout=300)
    assert done.exit_code == 0, done.output.decode()
    return done.output.decode()


def monorepo(site, manager):
    """A workspace that uses most of what a package manager offers. Only the lock file says which `cent` is meant."""
    name = manager.partition("@")[0]
    own = "*" if manager.startswith(("npm", "yarn@1")) else "workspace:*"
    top = {"name": "top", "private": True, "workspaces": ["packages/*"], "packageManager": manager}
    top["scripts"] = {"prepare": "node tools/missing.js", "postinstall": "node tools/missing.js"}
    forced = {"coin": "1.0.0"}
    top |= {"npm": {"overrides": forced}, "yarn": {"resolutions": forced}}.get(name, {})
    top["pnpm"] = {"overrides": forced, "onlyBuiltDependencies": ["native"]}
    app = {"name": "app", "version": "1.0.0", "scripts": TEST | {"show": "tax && node show.js"}}
    app["dependencies"] = {"cent": "^1", "rates": "^1", "native": "^1", "core": own}
    return settings_for(site) | {
        "package.json": top,
        "pnpm-workspace.yaml": "packages:\n  - packages/*\n",
        ".gitignore": "node_modules\n",
        "packages/app/package.json": app,
        "packages/app/show.js": (
            "const from = (name) => require('module').createRequire(require.resolve(name));\n"
            "console.log(require('cent'), from('rates')('coin'), require('native/made.js'));"
        ),
        "packages/core/package.json": {"name": "core", "version": "1.0.0", "bin": {"tax": "tax.js"}},
        "packages/core/tax.js": "#!/usr/bin/env node\nconsole.log('old source');",
    }


def with_lock(files, manager, folder):
    """Return `files` with the lock file that `manager` itself writes for them."""
    for path, file in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(file.data)
    name, is_modern_yarn = manager.partition("@")[0], managers.Manager.parse(manager).is_modern_yarn
    package = manager.replace("yarn", "@yarnpkg/cli-dist") if is_modern_yarn else manager
    subprocess.run(["npm", "install", "--prefix", folder.parent / "tool", package], check=True, capture_output=True)
    command = [folder.parent / "tool/node_modules/.bin" / name, "install"]
    command += ["--mode=update-lockfile"] if is_modern_yarn else ["--ignore-scripts"]
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder.parent), "CI": "true"}
    if is_modern_yarn:
        variables["YARN_ENABLE_IMMUTABLE_INSTALLS"] = "false"
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    lock = {"npm": "package-lock.json", "pnpm": "pnpm-lock.yaml", "yarn": "yarn.lock"}[name]
    return files | {lock: File((folder / lock).read_bytes())}


@pytest.mark.parametrize(
    ("manager", "from_the_top"),
    [
        ("npm@10.9.2", "npm run show --workspace app"),
        ("pnpm@8.15.9", "pnpm -r run show"),
        ("pnpm@10.12.1", "pnpm --filter app exec pnpm run show"),
        ("yarn@1.22.22", "yarn workspace app run show"),
        ("yarn@3.8.7", "yarn workspace app run show"),
        ("yarn@4.9.2", "yarn workspaces foreach --all run show"),
    ],
)
def test_the_projects_own_manager_installs_its_lock_file_or_says_why_not(
    backend, server, tmp_path, manager, from_the_top
):
    native = {"scripts": {"postinstall": "echo 'module.exports = `built`' > made.js"}, "hasInstallScript": True}
    publish(server, {"cent@1.0.0": {}, "coin@1.0.0": {}, "coin@1.1.0": {}})
    publish(server, {"rates@1.0.0": {"dependencies": {"coin": "^1"}}, "native@1.0.0": native})
    tree = with_lock(as_files(monorepo(server, manager)), manager, tmp_path / "project")
    publish(server, {"cent@1.1.0": {}, "extra@1.0.0": {}})
    source = project(tree, "packages/app")
    environment = first(backend, source)
    name, _, version = manager.partition("@")
    command = f"sed -i s/old/live/ ../core/tax.js; {name} --version; cd ../..; {from_the_top}; echo ---; git status -s"
    shown, changed = output(backend, source, environment, command).split("---\n")
    assert shown.startswith(f"{version}\n")
    assert "live source" in shown
    assert "cent@1.0.0 coin@1.0.0 built" in shown
    assert changed == " M packages/core/tax.js\n"

    core = {"name": "core", "version": "1.0.0", "bin": {"tax": "tax.js"}, "dependencies": {"extra": "^1"}}
    outdated = project(tree | as_files({"packages/core/package.json": core}), "packages/app")
    error = next(offered(backend, outdated))
    assert isinstance(error, BuildError)
    assert f"{manager} could not install {environment.recipe.lock}" in str(error)
    if name != "pnpm":  # A task that stores no manager was mined where a lock file did not have to fit.
        stored = Environment(dataclasses.replace(environment.recipe, runner_data={}))
        assert "cent@1.0.0" in output(backend, outdated, stored, f"{name} run show")
    if manager in ("pnpm@10.12.1", "yarn@1.22.22"):  # npm has installed such a task, whose scripts call their manager.
        stored = Environment(Recipe(install=[""], toolchain=environment.recipe.toolchain))
        assert output(backend, source, stored, f"{name} --version").split(".")[0] == version.split(".")[0]


@pytest.mark.parametrize(
    ("manifest", "locks", "expected"),
    [
        ({"packageManager": "pnpm@9.1.0+sha512.ab"}, {"pnpm-lock.yaml": ""}, ["pnpm@9.1.0"]),
        ({"packageManager": "yarn@4.1.0"}, {"package-lock.json": "", "yarn.lock": ""}, ["yarn@4.1.0"]),
        ({"packageManager": "yarn@https://example.test/a.js"}, {"yarn.lock": ""}, ["yarn@1"]),
        ({"packageManager": "bun@1.0.0"}, {"package-lock.json": ""}, ["npm"]),
        ({"devEngines": {"packageManager": {"name": "npm", "version": "^10"}}}, {"package-lock.json": ""}, ["npm@^10"]),
        ({}, {"yarn.lock": "# a\n\n__metadata:\n  version: 6\n"}, ["yarn@3"]),
        ({}, {"pnpm-lock.yaml": "lockfileVersion: 5.4\n"}, ["pnpm@7"]),
        ({}, {"pnpm-lock.yaml": "lockfileVersion: '9.0'\n"}, ["pnpm@10", "pnpm@9"]),
        ({"engines": {"pnpm": "8.1.0"}}, {"pnpm-lock.yaml": "lockfileVersion: '6.0'\n"}, ["pnpm@8 8.1.0"]),
    ],
)
def test_the_manager_is_the_named_one_or_one_that_writes_such_a_lock_file(manifest, locks, expected):
    tree = as_files({"package.json": manifest} | locks)
    assert [str(one) for one in managers.for_lock(tree, "", managers.lock_in(tree, ""), DAY)] == expected


RELEASES = {"cent@1.0.0": {}, "coin@1.0.0": {}, "coin@2.0.0": {}}
RELEASES["rates@1.0.0"] = {"dependencies": {"coin": "^1", "cent": "^1"}}
LATER = {"cent@1.1.0": {}, "coin@1.1.0": {}, "coin@2.1.0": {}, "rates@1.1.0": RELEASES["rates@1.0.0"]}


def test_the_pins_are_installed_from_another_registry_whose_dates_would_give_other_versions(backend, monkeypatch):
    needs = {"rates": "^1", "coin": "^2", "old-coin": "npm:coin@^1"}
    source = project(as_files({"package.json": {"dependencies": needs}, ".npmrc": "package-lock=false\n"}))
    with Server() as site:
        use(site, monkeypatch)
        publish(site, RELEASES)
        publish(site, LATER, day=str(DAY))
        stored = first(backend, source)
    assert stored.pins == ["cent@1.0.0", "coin@1.0.0", "coin@2.0.0", "old-coin@1.0.0", "rates@1.0.0"]
    assert "http" not in stored.resolved_lock

    def installed(environment, places):
        versions = f"for name in {places}; do node -p \"require('$name').split('@')[1]\"; done"
        # With another recipe, the environment from the first registry is not reused.
        environment = dataclasses.replace(environment, recipe=dataclasses.replace(environment.recipe, setup="true"))
        return output(backend, source, environment, f"{versions}; ! grep -rl 127.0.0.1 . $COMMITARENA_ENV").split()

    with Server() as site:
        use(site, monkeypatch)
        publish(site, RELEASES | LATER)
        assert installed(stored, "rates cent rates/node_modules/coin old-coin coin") == [*["1.0.0"] * 4, "2.0.0"]
        assert installed(dataclasses.replace(stored, resolved_lock=""), "rates cent") == ["1.0.0", "1.0.0"]
        with pytest.raises(BuildError, match=r"cent@1\.0\.0, which the task does not pin"):
            installed(dataclasses.replace(stored, pins=["cent@1.1.0", *stored.pins[1:]]), "cent")


def test_versions_are_resolved_with_the_registry_settings_that_a_plugin_names(backend, server, monkeypatch):
    publish(server, {"cent@1.0.0": {}})
    monkeypatch.setenv("OUR_MIRROR", address(server))
    tree = as_files({"package.json": {"dependencies": {"cent": "^1"}}, ".npmrc": "registry=${OUR_MIRROR}\n"})
    source = project(tree, conventions=Conventions(registry_variable_regexes=("OUR_MIRROR",)))
    assert first(backend, source).pins == ["cent@1.0.0"]


def test_a_stored_lock_file_keeps_only_the_addresses_that_a_manifest_names():
    addresses = {"a": "https://example.test/a.tgz", "b": "git+https://example.test/b.git#12", "c": "file:c.tgz"}
    packages = {f"node_modules/{name}": {"resolved": url} for name, url in addresses.items()}
    packages["node_modules/d"] = {"resolved": "https://user:secret@mirror.test/d/-/d-1.0.0.tgz", "integrity": "sha1-x"}
    packages[""] = {"dependencies": {"a": addresses["a"], "b": "github:acme/b", "d": "^1"}}
    stored = json.loads(pins.portable(json.dumps({"packages": packages})))["packages"]
    assert stored == packages | {"node_modules/d": {"integrity": "sha1-x"}}


def test_commits_share_an_install_that_shows_nothing_of_their_manifests(backend, server, monkeypatch):
    use(server, monkeypatch)
    publish(server, {"shared@1.0.0": {}})
    manifest = {"name": "app", "version": "1.0.0", "dependencies": {"shared": "^1"}, "scripts": TEST}
    later = manifest | {"version": "2.0.0", "scripts": {"test": "node --test hidden.js"}}
    later = project(as_files({"package.json": later}))
    earlier = project(as_files({"package.json": manifest, "index.js": ""}))
    environment = first(backend, later)
    assert len({NODE.prepare(backend, environment, source, {}).key for source in (earlier, later)}) == 1
    assert output(backend, earlier, environment, "! grep -rl hidden . $COMMITARENA_ENV") == ""


def test_in_a_large_install_heavy_packages_are_links_and_none_is_loaded_twice(backend, server, monkeypatch):
    use(server, monkeypatch)
    publish(server, {"base@1.0.0": {}, "light@1.0.0": {}})
    fill = {"scripts": {"install": "head -c 9000000 /dev/zero > data"}, "hasInstallScript": True}
    publish(server, {"heavy@1.0.0": fill | {"dependencies": {"base": "1"}}})
    publish(server, {"plugin@1.0.0": fill | {"peerDependencies": {"core": "1", "light": "1"}}})
    monkeypatch.setattr(provision, "_MAX_COPIED_BYTES", 10 << 20)
    top = {"workspaces": ["core"], "dependencies": dict.fromkeys(["base", "light", "heavy", "plugin"], "1")}
    source = project(as_files({"package.json": top, "core/package.json": {"name": "core", "version": "1.0.0"}}))
    command = "mkdir node_modules/.cache node_modules/light/cache; find node_modules -type l | sort"
    links = output(backend, source, first(backend, source), command).split()
    assert links == ["node_modules/base", "node_modules/core", "node_modules/heavy"]


def test_setup_may_add_and_edit_packages(backend, server, monkeypatch):
    use(server, monkeypatch)
    publish(server, {"edited@1.0.0": {}, "added@1.0.0": {}})
    source = project(as_files({"package.json": {"dependencies": {"edited": "1"}}}))
    setup = 'npm install --prefix "$COMMITARENA_ENV/tree" added; echo "module.exports=2" > node_modules/edited/index.js'
    environment = first(backend, source, setup=setup)
    assert output(backend, source, environment, "node -p 'require(`edited`) + require(`added`)'") == "2added@1.0.0\n"


def test_the_commands_of_a_workspaces_packages_follow_a_change_and_replace_no_program(backend):
    core = {"name": "core", "version": "1.0.0"}
    files = {"package.json": {"workspaces": ["core"]}, "core/package.json": core, "core/a.js": "console.log(1)"}
    change = as_files({"core/package.json": core | {"bin": {"tax": "a.js", "npm": "a.js"}}})
    with open_task(backend, NODE, as_files(files)).open(change) as workspace:
        assert workspace.run("tax; ls node_modules/.bin", timeout=60).output.split() == [b"1", b"tax"]


def test_vitest_with_jsdom_loads_a_set_up_file_from_a_package(backend):
    needs = {"vitest": "3.1.2", "jsdom": "26.1.0", "@testing-library/jest-dom": "6.6.3"}
    settings = {"test": {"environment": "jsdom", "setupFiles": ["@testing-library/jest-dom/vitest"]}}
    files = {
        "package.json": {"type": "module", "scripts": {"test": "vitest run"}, "devDependencies": needs},
        "vitest.config.js": f"export default {json.dumps(settings)};",
        "a.test.js": "import { expect, it } from 'vitest'; it('a', () => expect(document.body).toBeInTheDocument());",
    }
    source = project(as_files(files))
    assert "1 passed" in output(backend, source, first(backend, source), "NO_COLOR=1 npx vitest run")


def test_npm_runs_only_the_install_scripts_that_the_manifest_allows(backend, server, tmp_path):
    script = {"scripts": {"postinstall": "touch made"}, "hasInstallScript": True}
    publish(server, {"allowed@1.0.0": script, "denied@1.0.0": script})
    manifest = {"packageManager": "npm@11.19.1", "dependencies": {"allowed": "1", "denied": "1"}}
    manifest["allowScripts"] = {"allowed": True, "denied": False}
    files = as_files(settings_for(server) | {"package.json": manifest})
    source = project(with_lock(files, manifest["packageManager"], tmp_path / "project"))
    assert output(backend, source, first(backend, source), "ls node_modules/*/made") == "node_modules/allowed/made\n"


def test_a_fix_in_a_package_that_must_be_built_is_a_task(repo, mined):
    coin = {"name": "coin", "version": "1.0.0", "main": "dist", "scripts": {"build": "cp -r src/. dist"}}
    app = {"name": "app", "scripts": TEST, "dependencies": {"coin": "*"}}
    files = {"package.json": {"workspaces": ["*"]}, "app/package.json": app, "coin/package.json": coin}
    repo.commit("Start", {path: json.dumps(content) for path, content in files.items()} | {"coin/src/index.js": ""})
    test = "require('assert').equal(require('coin').tax, 2);"
    repo.commit("Fix", {"coin/src/index.js": "exports.tax = 2;", "app/test/tax.js": test})
    (task,) = mined(python=None).tasks
    assert task.fail_to_pass == ["app/test/tax.js::the file"]


def test_an_install_script_that_makes_files_runs_before_each_suite_and_one_for_git_hooks_does_not(backend):
    hooks = "git config core.hooksPath .hooks/_ && mkdir -p .hooks/_ && touch .hooks/_/pre-commit"
    scripts = TEST | {"postinstall": hooks, "prepare": "cp src/tax.js made.js"}
    tree = as_files({"package.json": {"scripts": scripts}, "src/tax.js": "exports.tax = 1;"})
    tests = as_tree({"test/tax.js": "require('assert').equal(require('../made.js').tax, 2);"})
    fix = as_tree({"src/tax.js": "exports.tax = 2;"})
    task_env = open_task(backend, NODE, tree, tests, fix)
    assert task_env.task.environment.recipe.before == "npm run prepare"
    assert (task_env.run({}).passed, task_env.run(fix).passed) == ([], ["test/tax.js::the file"])
