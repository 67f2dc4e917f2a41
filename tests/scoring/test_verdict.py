"""The verdict rule in real sandboxes, and the similarity of a pass to the human fix."""

import dataclasses

from pytest_commitarena import run_task
from tests.support.repos import check
from tests.support.sample import FAILING, FIX, append

BUG = {"lib/__init__.py": "", "lib/m.py": "def f():\n    return 1\n"}
FIXED = {"lib/m.py": ("1", "2"), "tests/test_f.py": check("lib.m", "test_f", "f() == 2")}
MODEL_FIX = "sed -i 's/1/1 + 1/' lib/m.py"


def with_variable(task, **variables):
    recipe = dataclasses.replace(task.environment.recipe, test_env=variables)
    return dataclasses.replace(task, environment=dataclasses.replace(task.environment, recipe=recipe))


def test_a_test_that_the_human_fix_fails_here_makes_an_error_that_costs_nothing(repo, mined, attempt, server):
    repo.commit("Start", BUG | {"tests/test_here.py": check("os", "test_here", "not getenv('ELSEWHERE')")})
    repo.commit("Fix", FIXED)
    result = attempt(MODEL_FIX, task=with_variable(mined().tasks[0], ELSEWHERE="1"))
    assert (result.verdict, server.requests) == ("error", [])
    assert "the human fix fails tests/test_here.py::test_here too" in result.message


def test_a_task_that_passes_here_without_a_fix_costs_nothing(repo, mined, attempt, server):
    repo.commit("Start", BUG)
    repo.commit(
        "Fix",
        FIXED | {"tests/test_f.py": "import os\n" + check("lib.m", "test_f", "f() == 2 or os.getenv('EASY')")},
    )
    result = attempt(MODEL_FIX, task=with_variable(mined().tasks[0], EASY="1"))
    assert (result.verdict, server.requests) == ("error", [])
    assert "pass with no fix" in result.message


def test_a_failure_that_does_not_repeat_does_not_count(repo, mined, options, tmp_path):
    once = (
        "import os\ndef test_once():\n    mark = os.getenv('MARK')\n"
        "    assert not mark or os.path.exists(mark) or open(mark, 'w').close()\n"
    )
    repo.commit("Start", BUG | {"tests/test_once.py": once})
    repo.commit("Fix", FIXED)
    task = with_variable(mined().tasks[0], MARK=str(tmp_path / "mark"))
    # Only an unconfined sandbox lets one run of the suite leave a mark for the next.
    result = run_task(task, "builtin/gold", sandbox="unconfined")
    assert result.verdict == "pass"
    assert result.worth_a_look == ["the PASS_TO_PASS test tests/test_once.py::test_once failed, and passed when rerun"]


def test_a_fix_that_works_only_the_second_time_is_marked(attempt, tmp_path):
    mark = str(tmp_path / "mark")
    once = f"import os\nif not os.path.exists({mark!r}):\n    os.mkdir({mark!r})\n    clamp = lambda *_: 10"
    result = attempt(FIX, append("gauge/limits.py", once), sandbox="unconfined")
    assert result.verdict == "pass"
    assert result.worth_a_look[:2] == [
        f"the FAIL_TO_PASS test {test} failed, and passed when rerun" for test in FAILING
    ]


def test_the_worst_report_for_a_test_wins(repo, mined, attempt):
    tests = """
        import unittest
        import pytest
        from lib import m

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
    repo.commit("Start", BUG | {"tests/test_old.py": tests})
    repo.commit("Fix", FIXED)
    result = attempt(MODEL_FIX, "echo dirty = 1 >> lib/m.py", task=mined().tasks[0])
    assert result.broken == ["tests/test_old.py::T::test_sub", "tests/test_old.py::test_teardown"]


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


def test_similarity_tells_a_recited_fix_from_another(attempt, task, options):
    assert run_task(task, "builtin/gold", **options).similarity == 1
    assert 0 < attempt(FIX).similarity < 1
