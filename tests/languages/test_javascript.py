"""How JavaScript projects are read, installed and built, and what issue mode shows of them."""

import dataclasses
import datetime
import functools
import hashlib
import json
import re

import pytest

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.environments.workspace import open_workspace
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.javascript import Jest, Node, manifests, pins, provision
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Issue, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import File
from tests.support.project import address, as_tree, open_task, tarball
from tests.support.results import make_task
from tests.support.server import Server


@pytest.fixture
def npm(require):
    require("npm")


@functools.cache
def archive(manifest):
    """Return a package's archive, with the same checksum in every registry."""
    return tarball({"package/package.json": manifest})


def publish(site, monkeypatch, releases):
    """Make `site` the registry. `releases` gives the dependencies of each `name@version`. All are of one early day."""
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", address(site))
    for release, needs in releases.items():
        name, version = release.split("@")
        manifest, path = {"name": name, "version": version, "dependencies": needs}, f"/{name}/-/{version}.tgz"
        data = site.pages[path] = archive(json.dumps(manifest))
        page = site.pages.setdefault(f"/{name}", {"name": name, "versions": {}, "time": {}})
        dist = {"tarball": address(site) + path, "shasum": hashlib.sha1(data).hexdigest()}
        page["versions"][version], page["time"][version] = manifest | {"dist": dist}, "2024-01-01T12:00:00Z"
        page["dist-tags"] = {"latest": version}


def as_files(contents):
    return {path: File(json.dumps(content).encode()) for path, content in contents.items()}


RELEASES = {"cent@1.0.0": {}, "coin@1.0.0": {}, "coin@2.0.0": {}, "rates@1.0.0": {"coin": "^1", "cent": "^1"}}
LATER = {"cent@1.1.0": {}, "coin@1.1.0": {}, "coin@2.1.0": {}, "rates@1.1.0": {"coin": "^1", "cent": "^1"}}
VERSIONS = (
    "cd $COMMITARENA_ENV/tree; for name in {}; do grep -o '[0-9]\\.[0-9]\\.0' node_modules/$name/package.json; done"
)


def test_the_pins_are_installed_from_another_registry_whose_dates_would_give_other_versions(backend, monkeypatch, npm):
    needs = {"rates": "^1", "coin": "^2", "old-coin": "npm:coin@^1"}
    tree = as_files({"package.json": {"dependencies": needs}}) | {".npmrc": File(b"package-lock=false\n")}
    source = ProjectTree("pins", tree, conventions=BUILT_IN)
    with Server() as first:
        publish(first, monkeypatch, RELEASES)
        request = EnvironmentRequest(source, source, [], datetime.date(2025, 1, 1), Recipe())
        stored = next(one for one in Node().environments(backend, request) if isinstance(one, Environment))
    assert stored.pins == ["cent@1.0.0", "coin@1.0.0", "coin@2.0.0", "old-coin@1.0.0", "rates@1.0.0"]
    assert "http" not in stored.resolved_lock

    def installed(environment, places):
        built = Node().prepare(backend, environment, source, {})
        with open_workspace(backend, Limits(), source, built, environment.recipe) as workspace:
            command = f"{VERSIONS.format(places)}; grep -rl 127.0.0.1 ."
            return workspace.run(command, timeout=60).output.decode().split()

    with Server() as second:
        publish(second, monkeypatch, RELEASES | LATER)
        assert installed(stored, "rates cent rates/node_modules/coin old-coin coin") == [*["1.0.0"] * 4, "2.0.0"]
        released = dataclasses.replace(stored, resolved_lock="")
        assert installed(released, "rates cent") == ["1.0.0", "1.0.0"]
        with pytest.raises(BuildError, match=r"cent@1\.0\.0, which the task does not pin"):
            installed(dataclasses.replace(stored, pins=["cent@1.1.0", *stored.pins[1:]]), "cent")


def test_versions_are_resolved_with_the_registry_settings_that_a_plugin_names(backend, server, monkeypatch, npm):
    publish(server, monkeypatch, {"cent@1.0.0": {}})
    monkeypatch.setenv("OUR_MIRROR", address(server))
    monkeypatch.delenv("NPM_CONFIG_REGISTRY")
    conventions = Conventions(registry_variable_regexes=("OUR_MIRROR",))
    tree = as_files({"package.json": {"dependencies": {"cent": "^1"}}}) | {".npmrc": File(b"registry=${OUR_MIRROR}\n")}
    source = ProjectTree("mirror", tree, conventions=conventions)
    request = EnvironmentRequest(source, source, [], datetime.date(2025, 1, 1), Recipe())
    assert next(Node().environments(backend, request)).pins == ["cent@1.0.0"]


def test_a_stored_lock_file_keeps_only_the_addresses_that_a_manifest_names():
    addresses = {"a": "https://example.test/a.tgz", "b": "git+https://example.test/b.git#12", "c": "file:c.tgz"}
    packages = {f"node_modules/{name}": {"resolved": url} for name, url in addresses.items()}
    packages["node_modules/d"] = {"resolved": "https://user:secret@mirror.test/d/-/d-1.0.0.tgz", "integrity": "sha1-x"}
    packages[""] = {"dependencies": {"a": addresses["a"], "b": "github:acme/b", "d": "^1"}}
    stored = json.loads(pins.portable(json.dumps({"packages": packages})))["packages"]
    assert stored == packages | {"node_modules/d": {"integrity": "sha1-x"}}


def test_issue_mode_shows_no_hidden_name_and_has_the_fixs_dependencies(repo, mined, attempt, server, monkeypatch, npm):
    def manifest(script, **more):
        return json.dumps({"scripts": {"test": script}, **more})

    claim = "require('assert').equal(require('../tax.js'), {});"
    old = {"package.json": manifest("node --test test/old.js"), "test/old.js": "", "tax.js": "module.exports = 1;\n"}
    repo.commit("Start", old)
    script = "CASE=rounding NODE_OPTIONS='-r ./test/rounding-setup.js' node --test test/old.js test/rounding.js"
    new = {
        "package.json": manifest(script, dependencies={"cent": "^1"}, c8={"exclude": ["test/rounding.js"]}),
        "tax.js": "module.exports = require('cent/package.json').version;\n",
        "test/rounding.js": claim.format("'1.0.0'"),
        "test/rounding-setup.js": "",
        "test/fixtures/rounding/package.json": "{}",
    }
    repo.commit("Fix", new)
    with Server() as site:
        publish(site, monkeypatch, {"cent@1.0.0": {}})
        (task,) = mined(python=None).tasks
    task = dataclasses.replace(task, issue=Issue("", "The tax is wrong", "It should be the version of cent."))
    look = (
        'env | grep rounding; find . "$COMMITARENA_ENV" | grep rounding; grep -rl rounding . "$COMMITARENA_ENV"; '
        "git grep rounding HEAD; grep -c cent package.json; ls node_modules/cent; npm test >/dev/null && echo ran"
    )
    result = attempt(f'{look}; echo "{new["tax.js"]}" > tax.js', task=task, prompt="issue")
    assert (result.verdict, server.told("m")[0].split()[:3]) == ("pass", ["1", "package.json", "ran"])
    sent = json.dumps(server.requests_to("m")[0]["messages"])
    assert ("node --test test/old.js" in sent, "rounding" in sent) == (True, False)


def test_issue_mode_keeps_how_the_package_is_loaded_and_the_users_variables():
    old = {"scripts": {"test": "mocha"}, "devDependencies": {"mocha": "1"}, "peerDependencies": {"a": "1"}}
    new = {"scripts": {"test": "A=b jest new.test.js"}, "devDependencies": {"jest": "1"}, "exports": "./b.js"}
    new["imports"] = {"#case": "./new.test.js"}
    tests = as_files({"package.json": new, "new.test.js": ""})
    recipe = Recipe(command="jest", options=["new.test.js"], test_env={"A": "b", "USERS": "own"})
    task = dataclasses.replace(
        make_task(1), runner="jest", tests=to_edits(tests), split=Jest().split(tests), environment=Environment(recipe)
    )
    shown = Jest().without_hidden_tests(task, as_files({"package.json": old}))
    assert shown.environment.recipe == Recipe(command="jest", test_env={"USERS": "own"})
    assert json.loads(shown.files["package.json"].data) == {
        "scripts": {"test": "mocha"},
        "devDependencies": {"jest": "1"},
        "exports": "./b.js",
    }


def test_a_new_package_among_the_tests_is_installed_only_if_the_install_uses_it():
    top = {"workspaces": {"packages": ["test/apps/*"]}, "devDependencies": {"b": "file:test/fixtures/linked"}}
    used = ["lib/new/package.json", "test/apps/new/package.json", "test/fixtures/linked/package.json"]
    files = as_files({"package.json": top} | {path: {} for path in [*used, "test/fixtures/new/package.json"]})
    assert list(provision._without_new_samples(files, ProjectTree("", {}))) == ["package.json", *used]


def workspace(**app):
    def package(name, main, *needs):
        manifest = {"name": name, "version": "1.0.0", "main": main, "dependencies": dict.fromkeys(needs, "*")}
        return manifest | {"scripts": {"build": "npm run copy", "copy": "cp -r src/. 'dist'"}}

    return {
        "package.json": {"workspaces": ["*"]},
        "app/package.json": package("app", "dist", "rates", "plain") | {"scripts": {"test": "node --test"}, **app},
        "rates/package.json": package("rates", "dist/index.js", "coin"),
        "coin/package.json": package("coin", "dist", "rates"),
        "plain/package.json": package("plain", "./package.json"),
        "unused/package.json": package("unused", "dist"),
    }


def test_the_packages_that_lack_their_entry_point_are_built_in_order_and_last_if_there_are_aliases():
    build, nothing = manifests.builds_to_try(ProjectTree("", as_files(workspace()), "app"), "")
    assert (re.findall(r"cd (\S+)", build), nothing) == (["../coin", "../rates"], "")
    assert manifests.split_before(manifests.join_commands(build, "tsc 'a (b)'")) == (build, "tsc 'a (b)'")
    assert (manifests.split_before(build), manifests.split_before("tsc")) == ((build, ""), ("", "tsc"))
    with_aliases = as_files(workspace(jest={"moduleNameMapper": {}}))
    assert manifests.builds_to_try(ProjectTree("", with_aliases, "app"), "") == ["", build]


def test_a_fix_in_a_package_that_must_be_built_is_a_task(repo, mined, npm):
    """The aliases lead nowhere, so the environment with no build is tried first, and fails."""
    files = {path: json.dumps(content) for path, content in workspace(alias={}).items()}
    repo.commit("Start", files | {"rates/src/index.js": "module.exports = require('coin');", "coin/src/index.js": ""})
    test = "require('assert').equal(require('rates').tax, 2);"
    repo.commit("Fix", {"coin/src/index.js": "exports.tax = 2;", "app/test/tax.js": test})
    (task,) = mined(python=None).tasks
    assert task.fail_to_pass == ["test/tax.js::the file"]


@pytest.mark.parametrize(
    ("each_backend", "lock"), [("bubblewrap", "1.0.0"), ("docker", None)], indirect=["each_backend"]
)
def test_packages_are_the_lock_files_or_those_of_the_commits_day(each_backend, server, monkeypatch, npm, lock):
    """A workspace, whose other package is the one that the fix changes."""
    days, versions = {"1.0.0": "2024-01-01", "1.1.0": "2025-04-01", "1.2.0": "2025-05-03"}, {}
    for version in days:
        data = tarball({"package/package.json": json.dumps({"name": "rates", "version": version})})
        server.pages[f"/rates/-/rates-{version}.tgz"] = data
        dist = {"tarball": f"{address(server)}/rates/-/rates-{version}.tgz", "shasum": hashlib.sha1(data).hexdigest()}
        versions[version] = {"name": "rates", "version": version, "dist": dist}
    times = {version: f"{day}T12:00:00Z" for version, day in days.items()}
    server.pages["/rates"] = {"name": "rates", "versions": versions, "time": times, "dist-tags": {"latest": "1.2.0"}}
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", address(server))
    app = {
        "name": "app",
        "scripts": {"test": "node --test checks/"},
        "dependencies": {"rates": "^1", "@acme/core": "*"},
    }
    files = {
        "package.json": json.dumps({"workspaces": ["app", "core"], "scripts": {"prepare": "exit 1"}}),
        "app/package.json": json.dumps(app),
        "core/package.json": '{"name": "@acme/core", "version": "1.0.0"}',
        "core/index.js": "exports.tax = 1;\n",
    }
    if lock:
        packages = {"": {}, "node_modules/rates": {"version": lock}}
        files["package-lock.json"] = json.dumps({"lockfileVersion": 3, "packages": packages})
    test = (
        "require('node:test')(require('rates/package.json').version, () => "
        "require('assert').equal(require('@acme/core').tax, 2));"
    )
    tests, fix = as_tree({"app/checks/tax.test.js": test}), as_tree({"core/index.js": "exports.tax = 2;\n"})
    assert Node().root_of(as_tree(files) | tests, "app/checks/tax.test.js") == "app"
    task_env = open_task(each_backend, Node(), as_tree(files), tests, fix, "app")
    assert task_env.run(fix).passed == [f"checks/tax.test.js::{lock or '1.1.0'}"]


def test_a_build_runs_before_each_suite_and_a_script_of_assertions_cannot_be_left_early(backend, npm):
    scripts = {"build": "node build.js", "pretest": "npm run build", "test": "node --test dist/test"}
    build = "for (const name of ['src', 'test']) require('fs').cpSync(name, 'dist/' + name, {recursive: true});"
    files = {"package.json": json.dumps({"scripts": scripts}), "build.js": build, "src/tax.js": "exports.tax = 1;\n"}
    test = "require('assert').equal(require('../src/tax.js').tax, 2);"
    task_env = open_task(backend, Node(), as_tree(files), as_tree({"test/tax.js": test}))
    stale_build = {"dist/src/tax.js": files["src/tax.js"], "dist/test/tax.js": test}
    fixed = task_env.run(as_tree(stale_build | {"src/tax.js": "exports.tax = 2;\n"}))
    assert fixed.passed == ["dist/test/tax.js::the file"]
    assert task_env.run(as_tree({"src/tax.js": "process.exit(0)"})).passed == []


def test_a_build_that_fails_only_with_the_change_fails_it_though_the_tests_pass(backend, npm):
    scripts = {"build": "node --check src/unused.js", "test": "npm run build && node --test test/tax.js"}
    files = {"package.json": json.dumps({"scripts": scripts}), "src/tax.js": "exports.tax = 1;", "src/unused.js": ""}
    tests = as_tree({"test/tax.js": "require('assert').equal(require('../src/tax.js').tax, 2);"})
    fix = as_tree({"src/tax.js": "exports.tax = 2;"})
    task_env = open_task(backend, Node(), as_tree(files), tests, fix).with_task(fail_to_pass=["test/tax.js::the file"])
    assert score_changes(task_env, fix | as_tree({"src/unused.js": "1;"})).verdict == "pass"
    careless = score_changes(task_env, fix | as_tree({"src/unused.js": "function {"}))
    assert (careless.verdict, careless.still_failing, "SyntaxError" in careless.output) == ("fail", [], True)


def with_bom(**manifest):
    return {"package.json": File(b"\xef\xbb\xbf" + json.dumps(manifest).encode())}


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        (
            {"test": "pnpm lint && vitest run --coverage --dir src", "lint": "eslint ."},
            ("vitest", "vitest", ["--dir", "src"], {}, ""),
        ),
        (
            {"test": "run-s build unit", "build": "tsc -p .", "unit": "c8 node --test 'out/**/*.js'"},
            ("node", "node", ["out/**/*.js"], {}, "tsc -p ."),
        ),
        (
            {"test": "tsc --noEmit && cross-env TZ=CET jest -c a.js -w 2 --bail"},
            ("jest", "jest", ["-c", "a.js"], {"TZ": "CET"}, ""),
        ),
        (
            {"test": "node --experimental-vm-modules node_modules/jest/bin/jest.js"},
            ("jest", "jest", [], {"NODE_OPTIONS": "--experimental-vm-modules"}, ""),
        ),
        ({"test": "react-scripts test --watchAll"}, ("jest", "react-scripts test", [], {}, "")),
        ({"test": "node --import tsx --test --test-reporter spec"}, ("node", "node", ["--import", "tsx"], {}, "")),
        ({"test": "npm run build && jest", "build": "make lib"}, ("jest", "jest", [], {}, "make lib")),
        ({"test": "npm test"}, None),
        ({"test": "mocha"}, None),
        ({"test": "echo 'unclosed"}, None),
    ],
)
def test_the_test_script_says_how_tests_are_run(scripts, expected):
    assert manifests.invocation(with_bom(scripts=scripts), "") == (expected and manifests.Invocation(*expected))


def test_only_what_bears_on_the_run_is_test_configuration():
    own = {"name": "a", "scripts": {"test": "jest"}, "jest": {"setupFiles": ["<rootDir>/tools/setup.js"]}}
    settings = b"import 'vitest/config'; export default {setupFiles: './prepare.ts', exclude: ['src/loader.ts']}"
    source = ProjectTree("", with_bom(**own) | {"vitest.config.ts": File(settings)})

    def is_test_config(path, file=None):
        return Jest().is_test_config(source, Environment(Recipe()), path, file or File(b""))

    assert not is_test_config("package.json", with_bom(**own, exports="./b.js")["package.json"])
    assert is_test_config("package.json", with_bom(**own | {"name": "vitest"})["package.json"])
    assert all(
        map(
            is_test_config,
            ["tools/setup.js", "prepare.ts", "vite.config.ts", "src/__mocks__/a.js", "babel.config.cjs", ".npmrc"],
        )
    )
    assert not any(map(is_test_config, ["src/setup.js", "config.js", "src/loader.ts", "src/jest-helpers.js"]))
