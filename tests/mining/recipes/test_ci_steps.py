"""Tests that lack something get the variables and steps of the project's CI, and later commits start from those."""

import dataclasses
import json
import os
import uuid

import pytest
import yaml

from pytest_commitarena import run_task
from pytest_commitarena.languages.python import Pytest
from pytest_commitarena.mining import pipeline
from pytest_commitarena.mining.recipes import ci
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.tasks.model import Issue
from pytest_commitarena.tasks.recipe import Environment
from tests.support.project import address
from tests.support.repos import check
from tests.support.scripted_mining import mine_command

WORKFLOW = ".github/workflows/ci.yml"
START = {"lib.py": "N = 1\n", "tests/data.txt": "old\n", ".gitignore": "made/\n"}
NEEDS_MODE = {"tests/conftest.py": "import os\nos.environ['SHOP_MODE']\n"}
NEEDS_DATA = {"tests/test_old.py": check("os", "test_old", "stat('made/data') and listdir('made/empty') == []")}
UNPACK = "mkdir -p made/empty && cp tests/data.txt made/data"


@pytest.fixture(autouse=True)
def own_history(monkeypatch):
    """Equal commits would share their cached outcomes with other tests."""
    monkeypatch.setitem(START, "README", uuid.uuid4().hex)


def fix(number):
    return {"lib.py": f"N = {number}\n", f"tests/test_{number}.py": check("lib", "test_it", f"N >= {number}")}


def workflow(*steps, **job):
    steps = [step if isinstance(step, dict) else {"run": step} for step in steps]
    return {WORKFLOW: json.dumps({"jobs": {"test": {"steps": steps, **job}, "other": {"steps": [{"run": "touch o"}]}}})}


def test_only_the_steps_that_add_files_are_kept_and_none_has_a_network(repo, mined, server, each_options):
    steps = [
        "pip install -e . pytest",
        f'python -c \'import urllib.request as web; web.urlopen("{address(server)}/reset"); open("reached", "w")\'',
        "echo FROM_FILE=1 >> $GITHUB_ENV; echo 'N = 2' > lib.py",
        {"run": "touch secret", "env": {"KEY": "${{ secrets.KEY }}"}},
        f"uv run {UNPACK}\nexport EXPORTED='a b'\nSHOP_MODE=ci pytest\ntouch after",
        "touch later",
    ]
    server.pages["/reset"] = b"done"
    repo.commit("Start", START | NEEDS_MODE | NEEDS_DATA | workflow(*steps, env={"OF_JOB": "1", "PATH": "/a"}))
    repo.commit("Fix", fix(2))
    (task,) = mined(**each_options).tasks
    recipe = task.environment.recipe
    assert recipe.test_env == {"OF_JOB": "1", "FROM_FILE": "1", "EXPORTED": "a b", "SHOP_MODE": "ci"}
    assert recipe.prepare == [f"{UNPACK}\nexport EXPORTED='a b'"]
    assert task.pass_to_pass == ["tests/test_old.py::test_old"]
    assert [run_task(task, f"builtin/{name}", **each_options).verdict for name in ("gold", "noop")] == ["pass", "fail"]


def test_what_make_would_do_before_the_tests_is_done(repo, mined):
    makefile = f"all: test\n\ttouch after\ntest: made\n\tpytest\nmade:\n\t{UNPACK}\n"
    repo.commit("Start", START | NEEDS_DATA | workflow("make") | {"Makefile": makefile})
    repo.commit("Fix", fix(2))
    (task,) = mined().tasks
    assert (task.environment.recipe.prepare, task.pass_to_pass) == ([UNPACK], ["tests/test_old.py::test_old"])


@pytest.fixture
def followed(monkeypatch):
    jobs, follow = [], ci.follow
    monkeypatch.setattr(ci, "follow", lambda task_env, job: jobs.append(job) or follow(task_env, job))
    return jobs


def test_a_job_is_not_followed_if_all_tests_pass(repo, mined, followed):
    repo.commit("Start", START | workflow(UNPACK, "pytest"))
    repo.commit("Fix", fix(2))
    assert (len(mined().tasks), followed) == (1, [])


def test_a_job_that_does_not_help_is_followed_once_and_not_kept(repo, mined, followed):
    repo.commit("Start", START | NEEDS_DATA | workflow("touch other", "pytest", env={"A": "1"}))
    for number in (2, 3):
        repo.commit("Fix", fix(number))
    recipes = [task.environment.recipe for task in mined().tasks]
    assert ([(recipe.prepare, recipe.test_env) for recipe in recipes], len(followed)) == ([([], {})] * 2, 1)


def test_no_step_runs_without_a_sandbox(repo, mined, tmp_path):
    repo.commit("Start", START | NEEDS_MODE | workflow(f"touch {tmp_path}/ran", "pytest", env={"SHOP_MODE": "ci"}))
    repo.commit("Fix", fix(2))
    assert (len(mined(sandbox="unconfined").tasks), (tmp_path / "ran").exists()) == (1, False)


def test_the_summary_names_what_was_passed_over_and_its_settings_work(repo, options, tmp_path, capsys, monkeypatch):
    steps = [{"name": "Samples", "uses": "a/b@v1"}, {"name": "Download", "run": "false"}, UNPACK, "pytest"]
    repo.commit("Start", START | NEEDS_MODE | NEEDS_DATA | workflow(*steps, env={"SHOP_MODE": "a: [b]"}))
    repo.commit("Fix", fix(2))
    monkeypatch.chdir(tmp_path)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()] + ["--python=current"]
    text = mine_command(capsys, repo.path, *flags).output
    assert f"With 1 variable and 1 step of the job `test` in {WORKFLOW}, more tests pass." in text
    assert "`Samples`, which is an action" in text
    assert "`Download`, which fails in a sandbox with no network" in text
    settings = text.partition("commitarena.yaml takes them:\n")[2].partition("\nF")[0]
    assert yaml.safe_load(settings) == {"prepare": [UNPACK], "test-env": {"SHOP_MODE": "a: [b]"}}

    (tmp_path / "commitarena.yaml").write_text(settings)
    text = mine_command(capsys, repo.path, *flags, "--out=again.json").text
    assert ("1 task in" in text, "the job" in text, "takes them" in text, "not scored" in text) == (True, *[False] * 3)


def test_files_made_from_hidden_tests_are_hidden_too(repo, mined, attempt, server):
    repo.commit("Start", START | NEEDS_DATA)
    repo.commit("Fix", fix(2) | {"tests/data.txt": "new\n"})
    (task,) = mined(prepare=[UNPACK]).tasks
    task = dataclasses.replace(task, issue=Issue(title="N is wrong", body="It should be 2.", source="a test"))
    for prompt, seen in (("tests", "new"), ("issue", "old")):
        result = attempt("cat made/data; echo 'N = 2' > lib.py", task=task, prompt=prompt, model=f"openai/{prompt}")
        assert (server.told(prompt)[0].split()[0], result.verdict, "made/" in result.patch) == (seen, "pass", False)


def test_a_prepare_command_that_fails_is_named(repo, mined):
    repo.commit("Start", START)
    repo.commit("Fix", fix(2))
    rejected = mined(prepare=["no-such-program"]).meta["rejected"][0]
    assert rejected["detail"].startswith("A `prepare` command failed")
    assert "no-such-program" in rejected["detail"]


def test_a_hint_serves_later_commits_and_those_that_were_rejected_without_it(repo, mined, tmp_path):
    repo.commit("Start", START | NEEDS_MODE)
    older = repo.commit("Fix", fix(2))
    repo.commit("Fix", fix(3))
    out = tmp_path / "kept.json"
    assert mined(out=out).reasons[older] == Reason.NO_START
    assert len(mined(out=out, test_env={"SHOP_MODE": "a"}, max_tasks=1).tasks) == 1
    newer = repo.commit("Fix", fix(4))
    found = {task.commit: task.environment.recipe.test_env for task in mined(out=out).tasks}
    assert found[older] == found[newer] == {"SHOP_MODE": "a"}


def test_a_hint_that_does_not_fit_a_commit_is_dropped_for_it(repo, mined, tmp_path):
    repo.commit("Start", START)
    older = repo.commit("Fix", fix(2))
    repo.commit("Add a script", {"unpack.sh": UNPACK})
    repo.commit("Fix", fix(3))
    out = tmp_path / "kept.json"
    mined(out=out, prepare=["sh unpack.sh"], max_tasks=1)
    assert {task.commit: task.environment.recipe.prepare for task in mined(out=out).tasks}[older] == []


def test_a_missing_variable_is_not_looked_for_in_one_environment_after_another(repo, mined, monkeypatch):
    asked = []

    def environments(self, backend, request):
        for number in range(9):
            asked.append(number)
            yield Environment(dataclasses.replace(request.recipe, test_env={"TRY": str(number)}))

    monkeypatch.setattr(Pytest, "environments", environments)
    repo.commit("Start", START | NEEDS_MODE)
    commit = repo.commit("Fix", fix(2))
    assert (mined().reasons[commit], asked) == (Reason.NO_START, [0, 1])


def test_one_files_hints_do_not_reach_another_through_the_cache(repo, mined, tmp_path):
    repo.commit("Start", START | {"other/test_it.py": check("lib", "test_it", "N")})
    repo.commit("Fix", fix(2))
    repo.commit("Fix", fix(3))
    out = tmp_path / "narrow.json"
    mined(out=out, test_args="tests", max_tasks=1)
    assert [task.environment.recipe.test_args for task in mined(out=out).tasks] == [["tests"]] * 2
    assert [task.environment.recipe.test_args for task in mined().tasks] == [[], []]


def test_a_python_that_the_user_chose_serves_later_commits(repo, mined, tmp_path):
    repo.commit("Start", START)
    repo.commit("Fix", fix(2))
    mined(out=tmp_path / "kept.json", python="current")
    repo.commit("Fix", fix(3))
    found = mined(out=tmp_path / "kept.json", python=None)
    assert [task.environment.recipe.python for task in found.tasks] == ["current"] * 2


def test_tests_that_all_hang_are_not_waited_for_one_by_one(repo, mined, suites_run):
    waits = "import os, time\nfrom lib import N\n" + "".join(
        f"def test_{number}():\n    time.sleep(0 if 'MODE' in os.environ else 99)\n    assert N == 2\n"
        for number in range(6)
    )
    repo.commit("Start", START | workflow("MODE=ci pytest"))
    repo.commit("Fix", {"lib.py": "N = 2\n", "tests/test_it.py": waits})
    (task,) = mined(test_timeout=1).tasks
    assert len(task.fail_to_pass) == 6
    assert max(list(run.outcomes.values()).count("timeout") for run in suites_run) == 2


def test_a_commit_that_was_cut_short_keeps_its_finished_runs(repo, mined, suites_run, monkeypatch):
    repo.commit("Start", START)
    repo.commit("Fix", fix(2))
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "describe", lambda *_: os.stat("/no/such/folder"))
        with pytest.raises(OSError, match="no/such"):
            mined()
    finished = len(suites_run)
    assert (len(mined().tasks), len(suites_run)) == (1, finished)


@pytest.fixture
def suites_run(monkeypatch):
    runs, run = [], Pytest.run
    monkeypatch.setattr(Pytest, "run", lambda self, request: runs.append(run(self, request)) or runs[-1])
    return runs


def test_the_toolchain_that_the_compiler_asks_for_is_tried_next(repo, mined, monkeypatch):
    def environments(self, backend, request):
        yield Environment(dataclasses.replace(request.recipe, toolchain="17"))

    def prepare(self, backend, environment, *more, real=Pytest.prepare):
        built = real(self, backend, environment, *more)
        return dataclasses.replace(built, variables=built.variables | {"TOOL": environment.recipe.toolchain})

    monkeypatch.setattr(Pytest, "environments", environments)
    monkeypatch.setattr(Pytest, "prepare", prepare)
    conftest = "import os\nassert os.environ['TOOL'] == '25', 'error: invalid target release: 25'\n"
    repo.commit("Start", START | {"tests/conftest.py": conftest})
    repo.commit("Fix", fix(2))
    assert [task.environment.recipe.toolchain for task in mined().tasks] == ["25"]
