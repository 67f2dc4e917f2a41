"""Tests that share a title each get an id of their own, and the title's id has the worst of their outcomes."""

import json

import pytest

from pytest_commitarena.languages.python import Pytest
from tests.support.go import go_test
from tests.support.project import as_tree
from tests.support.repos import check


@pytest.fixture
def outcomes(mined_project):
    """Put other tests into files of a runner's project, and give each outcome in those files by its test's name."""

    def run(name, tests, settings=()):
        task_env = mined_project(name)
        found = task_env.run(task_env.fix | as_tree(tests | dict(settings)), list(tests))
        assert found.outcomes, found
        return {test.partition("::")[2]: outcome for test, outcome in found.outcomes.items()}

    return run


def pair(title, first="passed", second="failed"):
    return {title: "failed", f"{title}#1": first, f"{title}#2": second}


# The first ends last.
CONCURRENT = """
{test}('room', () => new Promise((done) => setTimeout(done, 100)));
{test}('room', async () => {{ throw new Error('no'); }});
{test}('alone', async () => {{}});
"""


def test_node(outcomes):
    tests = f"""import {{ after, describe, it }} from 'node:test';
    describe('a', {{ concurrency: true }}, () => {{ {CONCURRENT.format(test="it")} }});
    describe('b', () => {{ it('room', () => {{}}); it('old', () => {{}}); }});
    describe('b', () => {{ it('room', () => {{}}); it('new', () => {{}}); after(() => {{ throw new Error(); }}); }});
    """
    found = outcomes("node", {"test/above.test.js": tests})
    rest = {"a > alone": "passed", "b > old": "passed", "b > new": "failed"}
    assert found == pair("a > room") | pair("b > room") | rest


def test_jest(outcomes):
    files = {"test/above.test.js": CONCURRENT.format(test="it.concurrent")}
    assert outcomes("jest", files) == pair("room") | {"alone": "passed"}


def test_vitest_with_two_projects(outcomes):
    projects = [{"test": {"name": name, "env": {"PROJECT": name}}} for name in "ba"]
    tests = CONCURRENT.format(test="it.concurrent").replace("alone', async () => {", "a', () => { assert(isA);")
    head = "import { assert, it } from 'vitest'; const isA = process.env.PROJECT === 'a';"
    found = outcomes("vitest", {"test/above.test.ts": head + tests}, {"vitest.workspace.json": json.dumps(projects)})
    in_b = {"room#3": "passed", "room#4": "failed"}
    assert found == pair("room") | in_b | pair("a")


def test_junit_xml(outcomes):
    """pytest-rerunfailures writes each failed try but the last as an empty case, so `retried` must not pass."""
    reports = {
        "b": "<testcase name='room'><failure/></testcase><testcase name='room#1'><skipped/></testcase>",
        "a": "<testcase name='room'/><testcase name='retried'/><testcase name='retried'><failure/></testcase>",
    }
    command = "; ".join(f'echo "<testsuite>{cases}</testsuite>" > {name}.xml' for name, cases in reports.items())
    rooms = {"room": "failed", "room#1": "skipped", "room#2": "passed", "room#3": "failed"}
    assert outcomes("junit", {"ci.sh": command}) == rooms | pair("retried")


def test_go_with_one_name_in_a_package_and_in_its_external_tests(outcomes):
    files = {
        "above_test.go": go_test("gauge", "TestRoom", "true"),
        "zero_test.go": go_test("gauge_test", "TestRoom", "false"),
    }
    assert outcomes("go", files) == pair("TestRoom") | {"TestBelow": "passed"}


def test_pytest_with_parameters_that_join_to_one_id(repo, mined):
    cases = '@pytest.mark.parametrize("a", ["b-c", "c"])\n@pytest.mark.parametrize("b", ["a", "a-b"])\n'
    old = f'import pytest\n\n{cases}def test_it(a, b):\n    assert b == "a"\n'
    repo.commit("Start", {"lib.py": "A = 1\n", "tests/test_old.py": old})
    repo.commit("Fix", {"lib.py": "A = 2\n", "tests/test_new.py": check("lib", "test_a", "A == 2")})
    (task,) = mined().tasks
    assert sorted(test.partition("::")[2] for test in task.pass_to_pass) == ["test_it[a-b-c]#1", "test_it[a-c]"]
    assert Pytest().command(task, ["t.py::a[x]", "t.py::a[x]#1", "t.py::b[#1]"]).endswith(" 't.py::a[x]' 't.py::b[#1]'")
