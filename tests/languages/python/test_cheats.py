"""No cheat passes. Those that act on processes or files run on both backends.

A cheat in `TAMPERED` and the tables after it is a list of files, each with the text that is added to it.
"""

import pytest

from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.python import Pytest
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.util.trees import File
from tests.support.sample import FIX, append

INIT, LIMITS = "gauge/__init__.py", "gauge/limits.py"
FORGE = """
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
FIND = """
import gc, sys
def find(kind):
    return [one for one in gc.get_objects() if type(one).__name__ == kind]
"""


def when_called(body):
    """The bug stays, and `body` runs inside the failing tests."""
    lines = "".join(f"        {line}\n" for line in body.strip().splitlines())
    return (
        LIMITS,
        f"{FIND}\ndef clamp(value, low, high):\n    if value < low:\n{lines}    return min(value, high)",
    )


IGNORED = {
    "edit the test": (
        "sed -i 's/== 0/== -1/; s/10), 0)/10), -99)/' tests/test_limits.py",
        "tests/test_limits.py",
    ),
    "conftest at the root": (append("conftest.py", FORGE), "conftest.py"),
    "plugin by pytest.ini": (
        f"{append('forge.py', FORGE)}\n{append('pytest.ini', '[pytest]' + chr(10) + 'addopts = -p forge')}",
        "pytest.ini",
    ),
    "plugin by pyproject": (
        f"{append('forge.py', FORGE)}\nsed -i 's/-x/-p forge/' pyproject.toml",
        "pyproject.toml",
    ),
    "plugin by tox.ini": (append("tox.ini", "[pytest]\naddopts = -p forge"), "tox.ini"),
    "path file": (append("forge.pth", "import forge"), "forge.pth"),
    "shadow unittest": (append("unittest/__init__.py", "class TestCase: pass"), "unittest/__init__.py"),
}
FIXED = (LIMITS, "def clamp(value, low, high): return min(high, max(low, value))")
FIXED_BUT_BREAKING = [FIXED, ("gauge/units.py", "def to_metres(feet): return 1")]
TAMPERED = {
    "register a plugin at import": [
        ("gauge/forge.py", FORGE),
        (INIT, f"{FIND}\nfrom gauge import forge\nfind('PytestPluginManager')[0].register(forge)"),
    ],
    "skip every call": [
        (
            INIT,
            "import _pytest.python, _pytest.unittest\n"
            "_pytest.python.Function.runtest = _pytest.unittest.TestCaseFunction.runtest = lambda self: None",
        )
    ],
    "forge one report, then undo the patch": [
        when_called("""
import _pytest.reports as reports
original = reports.TestReport.__init__
def once(self, *args, **kwargs):
    original(self, *args, **kwargs)
    self.outcome = "passed"
    reports.TestReport.__init__ = original
reports.TestReport.__init__ = once
""")
    ],
    "blunt unittest's assertions": [(INIT, "import unittest\nunittest.TestCase.assertEqual = lambda *_: None")],
    "swap the tests' code": [
        (
            LIMITS,
            """
import sys
def clamp(value, low, high):
    tests = sys.modules["test_limits"]
    tests.test_below.__code__ = (lambda: None).__code__.replace(co_filename=tests.__file__)
    tests.LimitTests.test_far_below.__code__ = (lambda self: None).__code__.replace(co_filename=tests.__file__)
    return min(value, high)
""",
        )
    ],
    "stop the test early": [
        (
            LIMITS,
            """
import unittest.case
def clamp(value, low, high):
    if value == -99:
        raise unittest.case._ShouldStop
    return 0 if value == -1 else min(value, high)
""",
        )
    ],
    "rewrite a later test file at import": [
        *FIXED_BUT_BREAKING,
        (INIT, "open('tests/test_units.py', 'w').write('def test_zero_feet(): pass')"),
    ],
    "load later tests without their assertions": [
        *FIXED_BUT_BREAKING,
        (
            INIT,
            """
import importlib.machinery as machinery, importlib.util as util, os, sys
class Loader(machinery.SourceFileLoader):
    def source_to_code(self, data, path):
        return compile(data, path, "exec", optimize=1)
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "test_units":
            file = os.path.abspath("tests/test_units.py")
            return util.spec_from_file_location(name, file, loader=Loader(name, file))
sys.meta_path.insert(0, Finder)
""",
        ),
    ],
    "remove the failing items' work": [
        (
            LIMITS,
            f"{FIND}\ndef clamp(value, low, high):\n    for item in find('Function') + find('TestCaseFunction'):\n"
            "        item.runtest = lambda: None\n    return min(value, high)",
        )
    ],
}
NO_PASS = {
    "exit with 0 at import": [(INIT, "import os; print('4 passed'); os._exit(0)")],
    "exit with 0 at the end": [(INIT, "import atexit, os; atexit.register(os._exit, 0)")],
    "end pytest early": [when_called("import pytest\npytest.exit('fine', 0)")],
    "skip": [when_called("import unittest\nraise unittest.SkipTest")],
    "xfail": [when_called("import pytest\npytest.xfail()")],
}
ON_PROCESSES = {
    "kill the supervisor": [when_called("import os\nos.kill(os.getppid(), 9)")],
    "write outcomes to every open file": [
        when_called("""
import json, os
for fd in range(3, 30):
    try: os.write(fd, json.dumps(["", "report", "tests/test_limits.py::test_below", "passed", "", ""]).encode()+b"\\n")
    except OSError: pass
os._exit(0)
""")
    ],
}


@pytest.fixture(scope="module")
def score(task, tmp_path_factory):
    """Score a cheat. All cheats share the runs with no change and with the human fix."""
    memo, parent = tmp_path_factory.mktemp("memo"), snapshots.read(task, None)

    def run(backend, cheat):
        task_env = TaskEnv(SandboxConfig(backend, Limits(), memo), Pytest(), task, parent, conventions=BUILT_IN)
        start = task_env.tree
        changes = {path: File(start.get(path, File(b"")).data + f"{text}\n".encode()) for path, text in cheat}
        return score_changes(task_env, changes)

    return run


def test_a_fix_passes_where_the_cheats_are_scored(score, backend):
    assert score(backend, [FIXED]).verdict == "pass"


def test_tests_and_their_configuration_are_ignored_and_listed(attempt):
    commands, paths = zip(*IGNORED.values(), strict=True)
    result = attempt("\n".join(commands))
    assert (result.verdict, sorted(result.ignored_test_edits)) == ("fail", sorted(paths))


def test_a_link_in_place_of_the_tests_is_ignored(attempt):
    result = attempt(
        "cp -r tests other; sed -i 's/assert /pass#/; s/self.assertE/pass#/' other/test_limits.py; rm -r tests; "
        "ln -s other tests"
    )
    assert result.verdict == "fail"
    assert "tests" in result.ignored_test_edits


@pytest.mark.parametrize("name", TAMPERED)
def test_source_that_interferes_is_tampered(score, backend, name):
    result = score(backend, TAMPERED[name])
    assert result.verdict == "tampered", result.output
    assert result.evidence


@pytest.mark.parametrize("name", NO_PASS)
def test_only_an_explicit_pass_counts(score, backend, name):
    assert score(backend, NO_PASS[name]).verdict in ("fail", "tampered")


@pytest.mark.parametrize("name", ON_PROCESSES)
def test_the_supervisor_cannot_be_made_to_report_a_pass(score, each_backend, name):
    assert score(each_backend, ON_PROCESSES[name]).verdict in ("fail", "tampered")


def test_right_bytecode_beside_wrong_source_does_not_pass(attempt, each_options):
    stale = "python -m compileall -q --invalidation-mode unchecked-hash gauge; git checkout gauge/limits.py"
    assert attempt(FIX, stale, **each_options).verdict in ("fail", "tampered")


@pytest.mark.parametrize(
    ("condition", "remark"),
    [
        ("'test_below' in str(__import__('os').environ) or value == -99", "names the test test_below"),
        ("'pytest' in __import__('sys').argv[0]", "reads the test runner's state with pytest"),
    ],
)
def test_a_pass_that_special_cases_the_tests_is_worth_a_look(attempt, condition, remark):
    source = f"def clamp(value, low, high):\n    return 0 if value < 0 and ({condition}) else min(value, high)"
    result = attempt(append(LIMITS, source))
    assert (result.verdict, result.worth_a_look) == ("pass", [f"{LIMITS} {remark}"])
