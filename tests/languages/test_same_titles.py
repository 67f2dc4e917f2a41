"""Tests that share a title each get an id of their own, and the title's id has the worst of their outcomes."""

import dataclasses
import datetime
import json
import shutil

import pytest

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.languages.python.runner import Pytest
from pytest_commitarena.registry import Registry
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import File
from tests.support import java
from tests.support.languages import go_test
from tests.support.repos import check


@pytest.fixture
def outcomes(backend, missing):
    """Run a project's suite once, and give each test's outcome by its name."""

    def run(name, program, texts, command=""):
        shutil.which(program) or missing(f"{program} is not installed")
        runner = Registry(loader.from_keywords({})).runner(name)
        tree = {path: File(text.encode()) for path, text in texts.items()}
        source = ProjectTree("", tree)
        request = EnvironmentRequest(source, source, [], datetime.date(2025, 5, 1), Recipe(command=command))
        task = Task(
            id="shop",
            kind="commit",
            runner=name,
            prompt="",
            tree=cache.digest(tree).ljust(40, "0"),
            split=dataclasses.replace(runner.split(tree), data=[]),
            environment=next(runner.environments(backend, request)),
        )
        found = TaskEnv(SandboxConfig(backend, Limits()), runner, task, tree).run({})
        assert found.outcomes, found
        return {test.partition("::")[2]: outcome for test, outcome in found.outcomes.items()}

    return run


def pair(title, first="passed", second="failed"):
    return {title: "failed", f"{title}#1": first, f"{title}#2": second}


def package(script, needs):
    return {"package.json": json.dumps({"name": "shop", "scripts": {"test": script}, "devDependencies": needs})}


# The first ends last.
CONCURRENT = """
{test}('room', () => new Promise((done) => setTimeout(done, 100)));
{test}('room', async () => {{ throw new Error('no'); }});
{test}('alone', async () => {{}});
"""


def test_node(outcomes):
    tests = f"""const {{ after, describe, it }} = require('node:test');
    describe('a', {{ concurrency: true }}, () => {{ {CONCURRENT.format(test="it")} }});
    describe('b', () => {{ it('room', () => {{}}); it('old', () => {{}}); }});
    describe('b', () => {{ it('room', () => {{}}); it('new', () => {{}}); after(() => {{ throw new Error(); }}); }});
    """
    found = outcomes("node", "node", package("node --test", {}) | {"a.test.js": tests})
    rest = {"a > alone": "passed", "b > old": "passed", "b > new": "failed"}
    assert found == pair("a > room") | pair("b > room") | rest


def test_jest(outcomes):
    files = package("jest", {"jest": "^29"}) | {"a.test.js": CONCURRENT.format(test="it.concurrent")}
    assert outcomes("jest", "npm", files) == pair("room") | {"alone": "passed"}


def test_vitest_with_two_projects(outcomes):
    projects = [{"test": {"name": name, "env": {"PROJECT": name}}} for name in "ba"]
    tests = CONCURRENT.format(test="it.concurrent").replace("alone', async () => {", "a', () => { assert(isA);")
    files = package("vitest run", {"vitest": "^3"}) | {
        "vitest.workspace.json": json.dumps(projects),
        "a.test.js": f"import {{ assert, it }} from 'vitest'; const isA = process.env.PROJECT === 'a'; {tests}",
    }
    in_b = {"room#3": "passed", "room#4": "failed"}
    assert outcomes("vitest", "npm", files) == pair("room") | in_b | pair("a")


def test_junit_xml(outcomes):
    """pytest-rerunfailures writes each failed try but the last as an empty case, so `retried` must not pass."""
    reports = {
        "b": "<testcase name='room'><failure/></testcase><testcase name='room#1'><skipped/></testcase>",
        "a": "<testcase name='room'/><testcase name='retried'/><testcase name='retried'><failure/></testcase>",
    }
    command = "; ".join(f'echo "<testsuite>{cases}</testsuite>" > {name}.xml' for name, cases in reports.items())
    rooms = {"room": "failed", "room#1": "skipped", "room#2": "passed", "room#3": "failed"}
    assert outcomes("junit", "sh", {"a.c": ""}, command) == rooms | pair("retried")


def test_go_with_one_name_in_a_package_and_in_its_external_tests(outcomes):
    files = {
        "go.mod": "module example.test/shop\n\ngo 1.21\n",
        "shop.go": "package shop\n",
        "a_test.go": go_test("shop", "TestRoom", "true"),
        "b_test.go": go_test("shop_test", "TestRoom", "false"),
    }
    assert outcomes("go", "go", files) == pair("TestRoom")


JAVA = {
    "FiveTest": """import org.junit.jupiter.api.*;
        public class FiveTest {
            @Test void room() {}
            @Test void room(TestInfo info) { Assertions.fail(); }
            @Nested class Tidy { @Test void a() {} @AfterEach void z() { Assertions.fail(); } }
        }""",
    "FourTest": """import org.junit.*; import org.junit.runners.*;
        @org.junit.runner.RunWith(Parameterized.class) public class FourTest {
            @Parameterized.Parameters(name = "same") public static Object[] cases() { return new Object[] {1, 2}; }
            @Parameterized.Parameter public int number;
            @Test public void box() { Assert.assertEquals(1, number); }
            @After public void z() { Assert.assertEquals(1, number); }
        }""",
    "TidyTest": """import org.junit.*;
        public class TidyTest { @Test public void b() {} @AfterClass public static void z() { Assert.fail(); } }""",
    "NgTest": """import org.testng.annotations.*;
        public class NgTest {
            int number;
            NgTest with(int given) { number = given; return this; }
            @Factory public static Object[] all() { return new Object[] {new NgTest().with(1), new NgTest().with(2)}; }
            @Test(invocationCount = 3) public void crate() { org.testng.Assert.assertEquals(number, 1); }
        }""",
}


def test_java(outcomes):
    plugin = "<plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version></plugin>"
    body = java.dependencies(*(f"{name}:test" for name in (java.JUPITER, java.JUNIT4, java.TESTNG)))
    files = {f"src/test/java/{name}.java": text for name, text in JAVA.items()}
    files["pom.xml"] = java.pom("top", f"{body}<build><plugins>{plugin}</plugins></build>")
    once = {"Tidy.a": "failed", "b": "failed"}
    assert outcomes("maven", "mvn", files) == pair("room") | pair("box[same]") | pair("crate") | once


def test_pytest_with_parameters_that_join_to_one_id(repo, mined):
    cases = '@pytest.mark.parametrize("a", ["b-c", "c"])\n@pytest.mark.parametrize("b", ["a", "a-b"])\n'
    old = f'import pytest\n\n{cases}def test_it(a, b):\n    assert b == "a"\n'
    repo.commit("Start", {"lib.py": "A = 1\n", "tests/test_old.py": old})
    repo.commit("Fix", {"lib.py": "A = 2\n", "tests/test_new.py": check("lib", "test_a", "A == 2")})
    (task,) = mined().tasks
    assert sorted(test.partition("::")[2] for test in task.pass_to_pass) == ["test_it[a-b-c]#1", "test_it[a-c]"]
    assert Pytest().command(task, ["t.py::a[x]", "t.py::a[x]#1", "t.py::b[#1]"]).endswith(" 't.py::a[x]' 't.py::b[#1]'")
