"""A JavaScript project's own scripts are run, and each runner that they start is heard."""

import dataclasses
import json

import pytest

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.javascript import JEST, NODE, RUNNERS, VITEST, scripts
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.tasks.model import Issue, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import File
from tests.support.project import as_tree, open_task
from tests.support.results import make_task

TOOLS = {"vitest": "^3", "jest": "^29", "mocha": "^10", "typescript": "^5", "tsx": "^4", "c8": "^10", "nyc": "^15"}
TOOLS |= {"prettier": "^3", "cross-env": "^7", "yarn": "^1"}
HEADS = {
    "node --test": "import { after, describe, it } from 'node:test';",
    "vitest": "import { afterAll as after, describe, it } from 'vitest';",
    "jest": "const { afterAll: after, describe, it } = require('@jest/globals');",
    "mocha": "",
}
GOOD_AND_BAD = "it('bad', () => { throw new Error('no'); }); it('good', () => {});"
BOTH = {"test/a.test.js::bad": "failed", "test/a.test.js::good": "passed"}


@pytest.fixture
def npm(require):
    require("npm")


def manifest(test=None, scripts=(), **more):
    return json.dumps({"scripts": dict(scripts) | ({"test": test} if test else {}), **more})


def as_files(contents):
    return {path: File(json.dumps(content).encode()) for path, content in contents.items()}


@pytest.fixture
def run_script(backend, npm):
    """Run a test script in a project that has all of `TOOLS`."""
    task_env = open_task(backend, VITEST, as_tree({"package.json": manifest("vitest", devDependencies=TOOLS)}))

    def run(script, files, others=(), only=None, **more):
        own = manifest(script, others, devDependencies=TOOLS, **more)
        request = task_env.with_task(test_timeout=10).request(as_tree({"package.json": own, **files}), only)
        return task_env.runner.run(dataclasses.replace(request, new=[]))

    return run


@pytest.mark.parametrize(
    ("runner", "script"),
    [
        ("vitest", "prettier --check . && vitest watch -u --bail 1 --coverage --coverage.reporter text"),
        ("jest", "jest --watchAll --bail 1 -w 2 --injectGlobals=false --transformIgnorePatterns 'x/(?!a)/'"),
        ("jest", "cross-env NODE_OPTIONS=--no-warnings yarn run inner"),
        ("mocha", "c8 --100 mocha --watch --bail --parallel --no-warnings -R dot && c8 check-coverage --100"),
        ("mocha", "nyc --check-coverage --lines 101 _mocha"),
        ("node --test", "tsx --test --watch --test-reporter spec --test-reporter-destination stdout"),
    ],
)
def test_a_script_runs_once_with_no_linter_early_stop_or_coverage_gate(run_script, runner, script):
    inner = {"inner": "NODE_OPTIONS=--no-deprecation jest"}
    files = {"test/a.test.js": f"require('../a.js'); {GOOD_AND_BAD}", "a.js": "if (!global) {\n  global.a = 1;\n}"}
    if "import" in HEADS[runner]:
        files["test/a.test.js"] = GOOD_AND_BAD
    files["test/a.test.js"] = HEADS[runner] + files["test/a.test.js"]
    run = run_script(script, files, inner, type="module" if "import" in HEADS[runner] else "commonjs")
    assert (run.outcomes, run.broken, run.ended) == (BOTH, {}, "complete"), run.output


def test_a_failed_type_check_or_runner_hides_nothing_after_it(run_script):
    others = {"pretest": "tsc -p .", "a": "mocha", "b": "tsx --test b.ts"}
    files = {
        "a.ts": "export const a: string = 1;",
        "tsconfig.json": '{"files": ["a.ts"], "compilerOptions": {"noEmit": true, "types": []}}',
        "test/a.test.js": GOOD_AND_BAD,
        "b.ts": f"{HEADS['node --test']} it('typed', (): void => {{}});",
    }
    run = run_script("npm run a && npm run b", files, others)
    assert run.outcomes == BOTH | {"b.ts::typed": "passed"}
    assert list(run.broken) == ["`tsc -p .`"]
    assert "TS2322" in run.broken["`tsc -p .`"]


LATE = {
    "node --test": "it('late', () => { setTimeout(() => Promise.reject(new Error('down')), 50); });",
    "vitest": "it('late', async () => { Promise.reject(new Error('down')); await new Promise(r => setTimeout(r)); });",
    "mocha": "after(() => { setTimeout(() => { throw new Error('down'); }, 200); });",
    "jest": "",
}


@pytest.mark.parametrize("runner", LATE)
def test_an_error_outside_the_tests_is_seen_beside_a_failing_test(run_script, runner):
    files = {"test/a.test.js": HEADS[runner] + GOOD_AND_BAD + LATE[runner]}
    files["end.cjs"] = "module.exports = () => { throw new Error('down'); };"
    kind = "module" if "import" in HEADS[runner] else "commonjs"
    run = run_script(runner, files, type=kind, jest={"globalTeardown": "./end.cjs"})
    assert run.outcomes.items() >= BOTH.items()
    ((key, error),) = run.broken.items()
    assert (key.startswith(f"`{runner}`"), "down" in error) == (True, True)


def test_what_the_tests_start_is_left_alone(run_script):
    test = """const { spawnSync } = require('child_process'), assert = require('assert');
    for (const command of ['prettier --check bad.js', 'tsc -p .', 'node --test bad.js']) {
        const env = { PATH: process.env.PATH };
        it(command, () => assert.notEqual(spawnSync(command, { shell: true, env }).status, 0)).timeout(0);
    }"""
    run = run_script("mocha", {"test/a.js": test, "bad.js": "("})
    assert (len(run.passed), len(run.outcomes), run.broken) == (3, 3, {})


def test_mocha_goes_on_after_a_file_or_a_hook_that_fails_and_keeps_shared_hooks(run_script):
    files = {
        "test/a.js": "describe('a', () => { it('early', () => {}); require('./missing'); });",
        "test/b.js": "describe('b', () => { before(() => { throw new Error('no'); }); it('one', () => {}); });",
        "test/c.js": "it('set up', () => { global.ready.length; }); it('set up', () => { throw new Error(); });",
        "test/setup.js": "before(() => { global.ready = []; });",
    }
    twins = {"test/c.js::set up": "failed", "test/c.js::set up#1": "passed", "test/c.js::set up#2": "failed"}
    run = run_script("mocha", files)
    assert run.outcomes == twins | {"test/b.js::b > one": "failed"}
    assert sorted(run.broken) == ["`mocha` (a hook > b)", "test/a.js"]


@pytest.mark.parametrize("script", ["echo passed", "exit 1 && mocha"])
def test_a_script_that_starts_no_runner_has_not_started(run_script, script):
    assert run_script(script, {"test/a.js": GOOD_AND_BAD}).ended == "not started"


def claim(module, expected=2):
    return f"require('assert').equal(require('{module}').tax, {expected});"


def test_all_packages_of_a_workspace_are_tested_and_must_build(backend, npm):
    def package(name, **scripts):
        return manifest("node --test", scripts, name=name, version="1.0.0")

    files = {
        "package.json": json.dumps({"workspaces": ["packages/*"]}),
        "packages/core/package.json": package("core"),
        "packages/core/index.js": "exports.tax = 1; exports.rate = { tax: 5 };",
        "packages/shop/package.json": package("shop"),
        "packages/shop/index.js": "module.exports = require('core').rate;",
        "packages/shop/test/rate.js": claim("..", 5),
        "packages/tool/package.json": manifest(None, {"build": "node --check index.js"}, name="tool"),
        "packages/tool/index.js": "",
    }
    tests = as_tree({"packages/core/test/tax.js": claim("..")})
    fix = as_tree({"packages/core/index.js": "exports.tax = 2; exports.rate = { tax: 5 };"})
    assert NODE.root_of(as_tree(files) | tests, *tests) == ""
    task_env = open_task(backend, NODE, as_tree(files), tests, fix)
    task_env = task_env.with_task(fail_to_pass=["packages/core/test/tax.js::the file"])
    assert task_env.run({}).passed == ["packages/shop/test/rate.js::the file"]
    assert task_env.run(fix, ["packages/core/test/tax.js"]).passed == task_env.task.fail_to_pass
    careless = score_changes(task_env, as_tree({"packages/core/index.js": "exports.tax = 2;"}))
    assert careless.broken == ["packages/shop/test/rate.js::the file"]
    unbuilt = score_changes(task_env, fix | as_tree({"packages/tool/index.js": "function {"}))
    assert (unbuilt.verdict, "SyntaxError" in unbuilt.output) == ("fail", True)


def test_a_linter_in_the_build_decides_no_verdict(backend, npm):
    own = manifest("node --test", {"build": "prettier --check tax.js"}, devDependencies={"prettier": "^3"})
    parent, fix = as_tree({"package.json": own, "tax.js": ""}), as_tree({"tax.js": "exports.tax = 2;\n"})
    task_env = open_task(backend, NODE, parent, as_tree({"test/tax.js": claim("../tax.js")}), fix)
    task_env = task_env.with_task(fail_to_pass=["test/tax.js::the file"])
    assert score_changes(task_env, as_tree({"tax.js": "exports.tax=2"})).verdict == "pass"


def test_a_commit_whose_tests_only_another_script_runs_is_a_task(repo, mined, npm):
    own = manifest("node --test old.test.js", {"test:unit": "node --test tax.test.js"})
    repo.commit("Start", {"package.json": own, "old.test.js": "", "tax.js": ""})
    repo.commit("Fix", {"tax.js": "exports.tax = 2;", "tax.test.js": claim("./tax.js")})
    (task,) = mined(python=None).tasks
    assert (NODE.command(task, []), task.fail_to_pass) == ("npm run test:unit", ["tax.test.js::the file"])


@pytest.mark.parametrize("paths", ["checks/", "checks/**/*.js"])
def test_a_stored_recipe_names_a_program_and_its_options(backend, npm, paths):
    files = {"package.json": manifest("exit 1"), "checks/a.js": "", "checks/deep/b.js": "", "test/c.js": ""}
    task_env = open_task(backend, NODE, as_tree(files))
    stored = task_env.task.environment
    recipe = dataclasses.replace(stored.recipe, command="node", options=["--no-warnings", paths])
    tests = ["checks/a.js::the file", "checks/deep/b.js::the file"]
    task_env = task_env.with_task(environment=dataclasses.replace(stored, recipe=recipe), fail_to_pass=tests[:1])
    assert sorted(task_env.run({}).passed) == tests


def test_issue_mode_shows_no_hidden_name_and_has_the_fixs_dependencies(repo, mined, attempt, server, npm):
    claim = "require('assert').equal(require('../tax.js'), {});"
    old = {"package.json": manifest("node --test test/old.js"), "test/old.js": "", "tax.js": "module.exports = 1;\n"}
    repo.commit("Start", old)
    script = "CASE=rounding NODE_OPTIONS='-r ./test/rounding-setup.js' node --test test/old.js test/rounding.js"
    new = {
        "package.json": manifest(script, dependencies={"ms": "2.0.0"}, c8={"exclude": ["test/rounding.js"]}),
        "tax.js": "module.exports = require('ms/package.json').version;\n",
        "test/rounding.js": claim.format("'2.0.0'"),
        "test/rounding-setup.js": "",
        "test/fixtures/rounding/package.json": "{}",
    }
    repo.commit("Fix", new)
    (task,) = mined(python=None).tasks
    task = dataclasses.replace(task, issue=Issue("", "The tax is wrong", "It should be the version of ms."))
    look = (
        'env | grep rounding; find . "$COMMITARENA_ENV" | grep rounding; grep -rl rounding . "$COMMITARENA_ENV"; '
        "git grep rounding HEAD; grep -cw ms package.json; ls node_modules/ms | grep json; "
        "npm test >/dev/null && echo ran"
    )
    result = attempt(f'{look}; echo "{new["tax.js"]}" > tax.js', task=task, prompt="issue")
    assert (result.verdict, server.told("m")[0].split()[:3]) == ("pass", ["1", "package.json", "ran"])
    sent = json.dumps(server.requests_to("m")[0]["messages"])
    assert ("npm test" in sent, "rounding" in sent) == (True, False)


def test_issue_mode_keeps_how_the_package_is_loaded_and_the_users_variables():
    old = {"scripts": {"test": "mocha"}, "devDependencies": {"mocha": "1"}, "peerDependencies": {"a": "1"}}
    new = {"scripts": {"test": "A=b jest new.test.js"}, "devDependencies": {"jest": "1"}, "exports": "./b.js"}
    new["imports"] = {"#case": "./new.test.js"}
    tests = as_files({"package.json": new, "new.test.js": ""})
    recipe = Recipe(install=[""], command="jest", options=["new.test.js"], test_env={"A": "b", "USERS": "own"})
    task = dataclasses.replace(
        make_task(1), runner="jest", tests=to_edits(tests), split=JEST.split(tests), environment=Environment(recipe)
    )
    shown = JEST.without_hidden_tests(task, as_files({"package.json": old}))
    assert shown.environment.recipe == Recipe(install=[""], command="npm test", test_env={"USERS": "own"})
    assert json.loads(shown.files["package.json"].data) == {
        "scripts": {"test": "mocha"},
        "devDependencies": {"jest": "1"},
        "exports": "./b.js",
    }


def test_a_build_runs_before_each_suite_and_a_script_of_assertions_cannot_be_left_early(backend, npm):
    scripts = {"build": "node build.js", "pretest": "npm run build", "test": "node --test dist/test/*.js"}
    build = "for (const name of ['src', 'test']) require('fs').cpSync(name, 'dist/' + name, {recursive: true});"
    files = {"package.json": json.dumps({"scripts": scripts}), "build.js": build, "src/tax.js": "exports.tax = 1;\n"}
    test = "require('assert').equal(require('../src/tax.js').tax, 2);"
    task_env = open_task(backend, NODE, as_tree(files), as_tree({"test/tax.js": test}))
    stale_build = {"dist/src/tax.js": files["src/tax.js"], "dist/test/tax.js": test}
    task_env = task_env.with_task(fail_to_pass=["dist/test/tax.js::the file"])
    fixed = task_env.run(as_tree(stale_build | {"src/tax.js": "exports.tax = 2;\n"}))
    assert fixed.passed == ["dist/test/tax.js::the file"]
    assert task_env.run(as_tree({"src/tax.js": "process.exit(0)"})).passed == []


def test_a_build_that_fails_only_with_the_change_fails_it(backend, npm):
    scripts = {"build": "node --check src/unused.js", "test": "npm run build && node --test test/tax.js"}
    files = {"package.json": json.dumps({"scripts": scripts}), "src/tax.js": "exports.tax = 1;", "src/unused.js": ""}
    tests = as_tree({"test/tax.js": "require('assert').equal(require('../src/tax.js').tax, 2);"})
    fix = as_tree({"src/tax.js": "exports.tax = 2;"})
    task_env = open_task(backend, NODE, as_tree(files), tests, fix).with_task(fail_to_pass=["test/tax.js::the file"])
    assert score_changes(task_env, fix | as_tree({"src/unused.js": "1;"})).verdict == "pass"
    careless = score_changes(task_env, fix | as_tree({"src/unused.js": "function {"}))
    assert (careless.verdict, "SyntaxError" in careless.output) == ("fail", True)


def with_bom(**manifest):
    return {"package.json": File(b"\xef\xbb\xbf" + json.dumps(manifest).encode())}


@pytest.mark.parametrize(
    ("own", "runner", "commands"),
    [
        ({"test": "vitest --dir src"}, "vitest", ["npm test"]),
        ({"test": "run-s lint test:*", "test:a": "c8 node --test"}, "node", ["npm test", "node"]),
        ({"test": "react-scripts test"}, "jest", ["npm test"]),
        (
            {"test": "karma", "test:unit": "mocha", "test:watch": "mocha"},
            "mocha",
            ["npm test", "npm run test:unit", "mocha"],
        ),
        ({"test": "echo 'Error: no test specified' && exit 1"}, "jest", ["jest"]),
        ({"test": "npm test"}, "jest", ["npm test", "jest"]),
        ({"test": "ava"}, None, []),
    ],
)
def test_the_scripts_say_which_runner_and_commands_to_try(own, runner, commands):
    tree = with_bom(scripts=own, devDependencies={"jest": "29"})
    claiming = [one.name for one in RUNNERS if one.root_of(tree, "a.test.js") == ""]
    assert claiming == ([runner] if runner else [])
    if runner:
        assert list(scripts.test_commands(runner, ProjectTree("", tree), [], "npm")) == commands


def test_only_what_bears_on_the_run_is_test_configuration():
    own = {"name": "a", "scripts": {"test": "jest"}, "jest": {"setupFiles": ["<rootDir>/tools/setup.js"]}}
    settings = b"import 'vitest/config'; export default {setupFiles: './prepare.ts', exclude: ['src/loader.ts']}"
    source = ProjectTree("", with_bom(**own) | {"vitest.config.ts": File(settings)})

    def is_test_config(path, file=None):
        return JEST.is_test_config(source, Environment(Recipe()), path, file or File(b""))

    assert not is_test_config("package.json", with_bom(**own, exports="./b.js")["package.json"])
    assert is_test_config("package.json", with_bom(**own | {"name": "vitest"})["package.json"])
    assert all(
        map(
            is_test_config,
            ["tools/setup.js", "prepare.ts", "vite.config.ts", "src/__mocks__/a.js", "babel.config.cjs", ".npmrc"],
        )
    )
    assert not any(map(is_test_config, ["src/setup.js", "config.js", "src/loader.ts", "src/jest-helpers.js"]))


def test_what_a_package_of_the_workspace_loads_first_is_test_configuration():
    files = {
        "package.json": "{}",
        "pnpm-workspace.yaml": "packages: ['./apps/*', '!apps/other']",
        "apps/a/package.json": manifest("npm run unit", {"unit": "mocha -r ./first.js"}),
        "apps/a/.mocharc.yml": "require:\n  - ./second.js\n  - third.js\nwatch-files: [src/a.js]",
        "apps/other/package.json": manifest("mocha -r ./first.js"),
    }
    source = ProjectTree("", as_tree(files))
    paths = ["apps/a/first.js", "apps/a/second.js", "apps/a/third.js", "apps/a/src/a.js", "apps/other/first.js"]
    assert [path for path in paths if JEST.is_test_config(source, Environment(Recipe()), path, None)] == paths[:3]
