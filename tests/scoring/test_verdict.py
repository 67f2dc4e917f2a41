"""The verdict rule in real sandboxes."""

import dataclasses
from textwrap import dedent

from pytest_commitarena.tasks.model import Edit
from tests.support.sample import FAILING, FIX, append


def with_test_file(task, text, *names):
    """Return `task` with the further test file `tests/test_more.py`, whose tests `names` are PASS_TO_PASS."""
    tests = [*task.tests, Edit("tests/test_more.py", "100644", dedent(text))]
    listed = [f"tests/test_more.py::{name}" for name in names]
    return dataclasses.replace(task, tests=tests, pass_to_pass=[*task.pass_to_pass, *listed])


def test_a_test_that_the_human_fix_fails_here_makes_an_error_that_costs_nothing(attempt, task, server):
    result = attempt(FIX, task=with_test_file(task, "def test_here(): assert 0", "test_here"))
    assert (result.verdict, server.requests) == ("error", [])
    assert "the human fix fails tests/test_more.py::test_here too" in result.message


def test_a_task_that_passes_here_without_a_fix_costs_nothing(attempt, task, server):
    result = attempt(FIX, task=dataclasses.replace(task, fail_to_pass=["tests/test_limits.py::test_above"]))
    assert (result.verdict, server.requests) == ("error", [])
    assert "pass with no fix" in result.message


def test_a_fix_that_works_only_the_second_time_is_marked(attempt, tmp_path):
    mark = str(tmp_path / "mark")
    once = f"import os\nif not os.path.exists({mark!r}):\n    os.mkdir({mark!r})\n    clamp = lambda *_: 10"
    # Only an unconfined sandbox lets one run of the suite leave a mark for the next.
    result = attempt(FIX, append("gauge/limits.py", once), sandbox="unconfined")
    assert result.verdict == "pass"
    assert result.worth_a_look[:2] == [
        f"the FAIL_TO_PASS test {test} failed, and passed when rerun" for test in FAILING
    ]


def test_the_worst_report_for_a_test_wins(attempt, task):
    tests = """
        import unittest
        import pytest
        from gauge import limits as m

        @pytest.fixture
        def tidy():
            yield
            assert not hasattr(m, "dirty")

        def test_teardown(tidy):
            pass

        class T(unittest.TestCase):
            def test_sub(self):
                for n in range(2):
                    with self.subTest(n):
                        self.assertFalse(n and hasattr(m, "dirty"))
    """
    result = attempt(FIX, "echo dirty = 1 >> gauge/limits.py", task=with_test_file(task, tests))
    assert result.broken == ["tests/test_more.py::T::test_sub", "tests/test_more.py::test_teardown"]


def test_a_project_that_is_a_pytest_plugin_scores_rightly(repo, mined, attempt):
    plugin = (
        "import pytest\n\n@pytest.fixture\ndef answer():\n    return 1\n\ndef pytest_configure(config):\n    pass\n"
    )
    repo.commit("Start", {"answers.py": plugin, "tests/conftest.py": "pytest_plugins = ['answers']\n"})
    repo.commit(
        "Fix",
        {"answers.py": ("1", "2"), "tests/test_it.py": "def test_it(answer):\n    assert answer == 2\n"},
    )
    task = mined().tasks[0]
    new_hook = append("answers.py", "def pytest_report_header():\n    return 'answers'")
    assert attempt("sed -i s/1/2/ answers.py", new_hook, task=task).verdict == "pass"
    forge = (
        "@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n"
        "    (yield).get_result().outcome = 'passed'"
    )
    assert attempt(append("answers.py", forge), task=task).verdict == "tampered"


def test_a_change_that_hangs_fails_at_the_limit(attempt, task):
    hang = append("gauge/units.py", "def to_metres(feet):\n    while True: pass")
    result = attempt(FIX, hang, task=dataclasses.replace(task, test_timeout=1))
    assert result.broken == ["tests/test_units.py::test_zero_feet"]
    assert "timeout" in result.output


def test_a_readable_copy_of_the_fix_is_found_before_a_model_runs(attempt, task, server):
    copy = "cp gauge/limits.py $COMMITARENA_ENV; sed -i 's/min(value, high)/max(low, &)/' $COMMITARENA_ENV/limits.py"
    recipe = dataclasses.replace(task.environment.recipe, setup=copy)
    result = attempt(
        FIX, task=dataclasses.replace(task, environment=dataclasses.replace(task.environment, recipe=recipe))
    )
    assert (result.verdict, server.requests) == ("error", [])
    assert "can be read in the sandbox, at /env/limits.py" in result.message
