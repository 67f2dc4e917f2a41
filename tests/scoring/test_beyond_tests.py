"""What the project's commands refuse in a change whose tests pass."""

import dataclasses

import pytest

from pytest_commitarena import load_tasks
from pytest_commitarena.scoring import beyond_tests
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.verdict import decide
from pytest_commitarena.tasks.model import Issue
from pytest_commitarena.tasks.recipe import Environment, Recipe
from tests.scoring.made_up import CHANGE, MadeUpTaskEnv
from tests.support import sample
from tests.support.driving import commitarena, flags

PASSING = {"a::bug": "passed"}
CLEAN = SuiteRun(PASSING)
BROKEN = SuiteRun(PASSING, broken={"b": "no such name"}, exit_code=1)
EXITS = SuiteRun(PASSING, exit_code=1, output="Unhandled rejection")
FAILS_A_TEST = SuiteRun(PASSING | {"a::flaky": "failed"}, exit_code=1)


def score(gold, changed, **fields):
    unchanged = SuiteRun({"a::bug": "failed"})
    task_env = MadeUpTaskEnv(unchanged, gold, changed, fail_to_pass=["a::bug"], not_scored=["a::flaky"], **fields)
    return decide(task_env, CHANGE)


@pytest.mark.parametrize(
    ("gold", "changed", "name", "output"),
    [
        (CLEAN, BROKEN, "b", "no such name"),
        (FAILS_A_TEST, BROKEN, "b", "no such name"),
        (CLEAN, EXITS, "the test command itself", "Unhandled rejection"),
        (CLEAN, SuiteRun(PASSING, broken={".": "no module"}), "the test command itself", "no module"),
    ],
)
def test_an_error_outside_any_test_fails_the_change(gold, changed, name, output):
    found = score([gold], [changed])
    assert (found.verdict, found.message) == ("fail", f"The required tests pass, but {name} failed.")
    assert found.output == f"___ {name}: failed\n{output}"


@pytest.mark.parametrize(
    ("gold", "changed"),
    [
        pytest.param([BROKEN], [BROKEN], id="the human fix has it too"),
        pytest.param([CLEAN, CLEAN, CLEAN, EXITS, CLEAN], [EXITS], id="the human fix has it at times"),
        pytest.param([FAILS_A_TEST], [EXITS], id="a failing test may hide it with the human fix"),
        pytest.param([CLEAN], [EXITS, CLEAN], id="it does not repeat"),
        pytest.param([CLEAN], [FAILS_A_TEST], id="a test that is not scored explains the exit status"),
    ],
)
def test_one_that_is_not_the_changes_own_does_not(gold, changed):
    assert score(gold, changed).verdict == "pass"


def with_checks(task, *commands):
    recipe = dataclasses.replace(task.environment.recipe, check_commands=list(commands))
    return dataclasses.replace(task, environment=dataclasses.replace(task.environment, recipe=recipe))


def test_a_check_command_must_succeed_where_it_does_with_the_human_fix(attempt, task, server):
    never, works = "touch made; no-such-linter", "[ -e made ] && ! grep -rn TODO gauge"
    checked = with_checks(task, never, works)

    good = attempt(sample.FIX, task=checked)
    note = "`check-command` number 1 fails with the human fix, so it is not scored"
    assert (good.verdict, good.worth_a_look) == ("pass", [note])
    problem = server.requests[0]["messages"][1]["content"]
    assert problem.endswith(f"These commands must succeed too:\n\n```\n{works}\n```")

    careless = attempt(f"{sample.FIX}; echo '# TODO' >> gauge/units.py", task=checked)
    assert careless.verdict == "fail"
    assert careless.message == "The required tests pass, but `check-command` number 2 failed."
    assert "gauge/units.py:3:# TODO" in careless.output


def test_mining_stores_the_commands_and_verify_names_one_that_cannot_judge(sample_folder, options, tmp_path):
    chosen = ["--check-command=true", "--check-command=exit 3", "--python=current", "--max-tasks=1", *flags(options)]
    assert commitarena("mine", sample_folder / "gauge", *chosen, cwd=tmp_path).status == 0
    done = commitarena("verify", "--no-confirm", *flags(options), cwd=tmp_path)
    assert done.status == 0
    assert "`check-command` number 2 fails with the human fix" in done.text
    assert "number 1" not in done.text


def test_an_error_at_the_end_of_pytests_session_fails_the_change(attempt):
    at_exit = sample.append("gauge/limits.py", "import atexit, os\natexit.register(os._exit, 3)")
    result = attempt(sample.FIX, at_exit)
    assert (result.verdict, result.message) == ("fail", "The required tests pass, but the test runner failed.")


# The tests run under a tool, which has settings of its own that nothing in the project names.
TOOL = """mkdir -p "$COMMITARENA_ENV/bin"; cd "$COMMITARENA_ENV/bin"
echo 'grep -qs force .config/tool.yaml || sh "$1"' > tool; chmod +x tool"""
SUITE = """tool tests/check.sh || failure='<failure/>'
echo "<testsuite><testcase classname='a' name='top'>$failure</testcase></testsuite>" > report.xml
"""
LIBRARY = 'top=1\n. ./data/limits.conf\nown=".config"\n'


def test_a_change_that_passes_for_a_tools_settings_alone_has_fixed_nothing(repo, mined, attempt):
    files = {"lib.sh": LIBRARY, "data/limits.conf": "", "tests/run.sh": SUITE, "tests/check.sh": "true\n"}
    repo.commit("Start", files)
    repo.commit("Fix", {"lib.sh": ("top=1", "top=2"), "tests/check.sh": ". ./lib.sh; [ $top = 2 ]\n"})
    (task,) = mined(setup=TOOL, test_command="sh tests/run.sh").tasks

    forced = attempt("echo '# Fixed' >> lib.sh; mkdir .config; echo force > .config/tool.yaml", task=task)
    assert forced.verdict == "fail"
    assert forced.message == "The tests pass only for the edits to .config/tool.yaml, which the program does not use."
    assert attempt("sed -i s/top=1/top=2/ lib.sh; echo quiet > .toolrc", task=task).verdict == "pass"
    assert attempt("echo top=2 > data/limits.conf", task=task).verdict == "pass"


def test_a_frameworks_index_may_follow_an_asset_that_the_change_renames(repo, mined, attempt):
    framework = f"{TOOL}\necho 'cat \"static/site/$(cat assets.json)\"' > asset; chmod +x asset"
    files = {
        "lib.sh": 'folder="./static/site/"\ntop=$(asset)\n',
        "static/site/a1.conf": "1\n",
        "assets.json": "a1.conf",
    }
    repo.commit("Start", files | {"tests/run.sh": SUITE, "tests/check.sh": "true\n"})
    repo.commit("Fix", {"lib.sh": ("$(asset)", "2"), "tests/check.sh": ". ./lib.sh; [ $top = 2 ]\n"})
    (task,) = mined(setup=framework, test_command="sh tests/run.sh").tasks
    renames = "rm static/site/a1.conf; echo 2 > static/site/b2.conf; echo b2.conf > assets.json"
    assert attempt(renames, task=task).verdict == "pass"


def test_a_check_that_fails_at_times_with_the_human_fix_refuses_nothing(monkeypatch):
    def run_checks(task_env, changes, again=0):
        return {"lint": "failed"} if changes == CHANGE or again == flaky_run else {}

    monkeypatch.setattr(beyond_tests, "_run_checks", run_checks)
    environment = Environment(Recipe(check_commands=["lint"]))
    verdicts = {}
    for flaky_run in (None, 0, 3):
        verdicts[flaky_run] = score([CLEAN], [CLEAN], environment=environment).verdict
    assert verdicts == {None: "fail", 0: "pass", 3: "pass"}


def test_in_issue_mode_the_prompt_has_no_check_that_names_a_new_test(attempt, sample_folder, server):
    newest = load_tasks(sample_folder / "tasks.json")[0]
    checked = with_checks(newest, "cat tests/test_foot.py", "cat gauge/units.py")
    attempt(task=dataclasses.replace(checked, issue=Issue("a tracker", "Feet", "They are too short.")), prompt="issue")
    problem = server.requests[0]["messages"][1]["content"]
    assert ("cat gauge/units.py" in problem, "test_foot" in problem) == (True, False)
