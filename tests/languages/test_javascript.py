"""JavaScript tasks install their pins wherever they run, and show no hidden test's name in issue mode."""

import dataclasses
import datetime
import functools
import hashlib
import json
import re
import shutil

import pytest

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.environments.workspace import open_workspace
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.javascript import Jest, Node, manifests, pins, provision
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.tasks.model import Issue, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import File
from tests.languages.test_dependencies import tarball
from tests.support.results import make_task
from tests.support.server import Server


@pytest.fixture
def npm(missing):
    shutil.which("npm") or missing("npm is not installed")


@functools.cache
def archive(manifest):
    """Return a package's archive, with the same checksum in every registry."""
    return tarball({"package/package.json": manifest})


def publish(site, monkeypatch, releases):
    """Make `site` the registry. `releases` gives the dependencies of each `name@version`. All are of one early day."""
    address = site.url.removesuffix("/v1")
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", address)
    for release, needs in releases.items():
        name, version = release.split("@")
        manifest, path = {"name": name, "version": version, "dependencies": needs}, f"/{name}/-/{version}.tgz"
        data = site.pages[path] = archive(json.dumps(manifest))
        page = site.pages.setdefault(f"/{name}", {"name": name, "versions": {}, "time": {}})
        dist = {"tarball": address + path, "shasum": hashlib.sha1(data).hexdigest()}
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
    source = ProjectTree("pins", tree)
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


def test_a_stored_lock_file_keeps_only_the_addresses_that_a_manifest_names():
    addresses = {"a": "https://example.test/a.tgz", "b": "git+https://example.test/b.git#12", "c": "file:c.tgz"}
    packages = {f"node_modules/{name}": {"resolved": address} for name, address in addresses.items()}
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
