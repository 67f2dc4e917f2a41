"""The `mine` command: several repositories, what it prints, and how it stops."""

import re
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from pytest_commitarena import load_tasks
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.mining.console import dry_run, progress, summary
from pytest_commitarena.mining.rejections import Outcome, Reason, SuiteHealth
from pytest_commitarena.settings import values
from pytest_commitarena.util.terminal import warn
from tests.support.driving import finish, flags, start, wait_for
from tests.support.repos import Repo, check
from tests.support.results import make_task
from tests.support.scripted_mining import fix, mine_command, script_validation


@pytest.fixture
def script(monkeypatch, tmp_path):
    return script_validation(monkeypatch, tmp_path)


@pytest.fixture
def mine(script, tmp_path, monkeypatch, capsys):
    """Run `commitarena mine` in this process, with scripted validation."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: mine_command(capsys, *arguments, "--sandbox=unconfined")


def history(path, names):
    repo = Repo(Path(path).absolute())
    repo.commit(f"Start {path}", {"lib/__init__.py": ""})
    for name in names:
        repo.commit(name, fix(name))
    return repo


def names_and_titles(path="tasks"):
    return sorted((task.id[:-9], task.title) for task in load_tasks(path))


def test_namesakes_get_their_own_files_and_ids_and_keep_them(mine):
    history("one/api", "ab"), history("two/api", "cd"), history("three/api", "e")
    done = mine("one/api", "--max-tasks=1", "two/api", "./one/api/")
    assert done.status == 0
    assert "commitarena run --tasks=tasks --models" in done.text
    assert names_and_titles() == [("one-api", "b"), ("two-api", "d")]
    assert "--tasks=tasks/two-api/tasks.json" in mine("two/api").text
    assert "--tasks=tasks/three-api/tasks.json --tasks=tasks/two-api/tasks.json " in mine("three/api", "two/api").text
    for owner, name in (("four", "f"), ("five", "g")):
        history(f"{owner}/api", name)
        mine(f"{owner}/api")
    found = {title: name for name, title in names_and_titles()}
    assert found == {"b": "one-api", "c": "two-api", "d": "two-api", "e": "three-api", "f": "api", "g": "five-api"}


def test_each_entry_of_the_file_has_its_own_settings(mine, script):
    history("web", "abc"), history("api", "def")
    script.labels["f"] = ["feature"]
    entry = "  - {repo: api, name: billing, max-tasks: 2, labels: not feature}\n"
    Path("commitarena.yaml").write_text(f"max-tasks: 1\nrepos:\n  - web\n{entry}")
    assert mine().status == 0
    assert names_and_titles() == [("billing", "d"), ("billing", "e"), ("web", "c")]
    mine("billing", "--max-tasks=1", "--out=alone")
    assert names_and_titles("alone") == [("billing", "e")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("repos: [{max-tasks: 1}]", "line 1: this entry needs `repo`"),
        ("repos: [{repo: a, max-task: 1}]", "Did you mean `max-tasks`"),
        ("repos: [{repo: a, name: ../x}]", "a name of letters"),
        ("repos: [{repo: a, name: x}, {repo: b, name: X}]", "two repositories have the name"),
        ("repo: [a, b]", "under `repos`"),
        ("time-budget: soon", "a length of time"),
    ],
)
def test_a_faulty_file_is_refused(mine, text, message):
    Path("commitarena.yaml").write_text(text)
    assert message in mine().text


def test_lengths_of_time_are_read():
    assert list(map(values.duration, ["600", " 20M", "1h 30m", "1.5 h", "2 min"])) == [600, 1200, 5400, 5400, 120]
    for text in ["", "0", "-5", "1d", "1h30", "1 2", "nan"]:
        with pytest.raises(ValueError, match="length of time"):
            values.duration(text)


def test_a_failure_costs_the_other_repositories_nothing(mine, script):
    history("good", "ab"), history("bad", "c")

    def fail():
        raise OSError("the sandbox is gone")

    script.during["c"] = fail
    done = mine("absent", "bad", "good")
    assert done.status == 1
    assert all(part in done.text for part in ("does not exist", "bad: the sandbox is gone", "--tasks=tasks --models"))
    assert names_and_titles() == [("good", "a"), ("good", "b")]


def test_repositories_share_the_threads_from_the_start(mine, script):
    history("one", "ab"), history("two", "cd")
    script.during |= dict.fromkeys("bd", threading.Barrier(2, timeout=30).wait)
    assert mine("one", "two", "--jobs=2").status == 0
    assert sorted(script.validated[:2]) == ["b", "d"]


def test_mining_again_follows_a_renamed_repository(mine, tmp_path):
    repo = history("old", "a")
    mine("old")
    before = load_tasks("tasks")[0].id
    repo.path = repo.path.rename(tmp_path / "new")
    for name in "bc":
        repo.commit(name, fix(name))
        mine("new")
    tasks = load_tasks("tasks")
    assert ([task.title for task in tasks], tasks[-1].id) == (["c", "b", "a"], before)
    assert {task.repo for task in tasks} == {str(repo.path)}


def monorepo():
    """Make `mono` with one fix in each of two projects, and return their commits."""
    repo, projects = Repo(Path("mono").absolute()), ("api", "web")
    repo.commit("Start", {f"{one}/pyproject.toml": f"[project]\nname = '{one}'\n" for one in projects})
    return [repo.commit(one, {f"{one}/{path}": text for path, text in fix(one).items()}) for one in projects]


def test_a_project_mined_alone_keeps_its_file_and_a_repeat_is_warned_of(mine, capsys):
    monorepo()
    mine("mono/api", "mono/web"), mine("mono/api")
    assert names_and_titles() == [("mono-api", "api"), ("mono-web", "web")]
    assert "warning" not in capsys.readouterr().err
    mine("mono/api", "--out=tasks/again")
    warn.cache_clear()
    load_tasks("tasks")
    assert re.search(r"again/tasks.json and \S*mono-api/tasks.json share 1 commit", capsys.readouterr().err)


def test_why_answers_for_the_commits_own_project(mine, script):
    api, web = monorepo()
    script.rejections["web"] = Reason.BREAKS
    mine("mono/api", "mono/web")
    assert "is a task" in mine("--why", api).text
    assert Reason.BREAKS in mine("--why", web).text


def test_a_second_clone_does_not_take_over_the_tasks(mine, tmp_path):
    repo = history("one/api", "a")
    repo.git("clone", "-q", repo.path, tmp_path / "scratch/api")
    mine("one/api"), mine("scratch/api"), mine("scratch/api", "--out=tasks/api")
    assert [task.repo for task in load_tasks("tasks/api")] == [str(repo.path)]
    assert Path("tasks/scratch-api/tasks.json").exists()
    repo.path.rename(tmp_path / "moved")
    assert "`repo` of 1 task changes from" in mine("moved").text


def test_a_fork_takes_over_the_tasks_only_if_their_file_is_named(mine, tmp_path):
    repo = history("one/api", "a")
    repo.git("clone", "-q", repo.path, tmp_path / "fork/api")
    first, fork = (f"file://{tmp_path}/{owner}/api" for owner in ("one", "fork"))
    mine(first), mine(fork)
    assert [task.repo for task in load_tasks("tasks")] == [first, fork]
    assert f"changes from {first} to {fork}" in mine(fork, "--out=tasks/api").text
    assert [task.repo for task in load_tasks("tasks/api")] == [fork]


def test_each_entry_of_one_repository_has_its_own_error(mine):
    history("lib", "a")
    Path("commitarena.yaml").write_text("repos: [{repo: lib, name: x, rev: v8}, {repo: lib, rev: v9}]")
    assert re.search(r"lib \(x\): .*`v8`.*lib \(entry 2\): .*`v9`", mine().text)


def test_a_shallow_clone_does_not_hide_why_its_candidates_failed(mine, script, tmp_path):
    repo = history("lib", "ab")
    repo.git("clone", "-q", "--depth=2", f"file://{repo.path}", tmp_path / "shallow")
    script.rejections["b"] = Reason.BREAKS
    text = mine("shallow").text
    assert all(part in text for part in (f"a commit {Reason.BREAKS}", "This clone is shallow"))


def test_one_failing_test_is_reported_with_its_whole_error():
    error = "ValueError: " + "word " * 30 + "end"
    found = Outcome("a" * 40, make_task(0), health=SuiteHealth(1, 1, commonest_error=error))
    assert f"1 test fails, most often with:\n  {error}\n" in summary.unscored_tests_warning([found], BUILT_IN)


def test_a_log_names_the_commit_the_stage_the_environment_and_whole_reasons(mine, script, monkeypatch):
    monkeypatch.setattr(progress, "MAX_SILENCE_S", 0.2)
    slow = history("lib", "ab").git("rev-parse", "HEAD")
    script.during["b"] = lambda: time.sleep(0.6)
    script.rejections["b"] = Reason.BREAKS
    output = mine("lib").output
    assert f"{slow[:8]}  ...  following the script" in output
    assert "word " * 40 + "end\n" in output
    assert "left out: mysqlclient; services: redis" in output


def test_the_advice_for_no_candidates_fits_the_history(mine):
    Repo(Path("untested").absolute()).commit("Start", {"lib/a.py": ""})
    text = mine("untested").text
    assert ("there are no tests" in text, "`scan`" in text) == (True, False)

    repo = history("mixed", "a")
    repo.commit("Front end", {"web/a.rb": "1", "web/spec/a_spec.rb": "1"})
    text = mine("mixed", "--scan=1").text
    assert ("`scan` ended the search" in text, "test-command" in text) == (True, False)

    repo.commit("No Python", {"tests/test_a.py": None})
    assert "`test-command`" in mine("mixed", "--scan=2").text


def test_a_dry_run_lists_and_projects_and_writes_nothing(mine, script):
    history("lib", "abcdefghijk")
    done = mine("lib", "--dry-run", "--max-tasks=5")
    assert (done.status, script.validated, Path("tasks").exists()) == (0, ["k", "j", "i"], False)
    assert (done.text.count(" candidate 2025"), done.text.count(" reserve 2025")) == (5, 5)
    assert all(part in done.text for part in ("Measured: the first candidate took", "Mining would take about"))


def test_a_trial_that_did_not_finish_projects_from_the_suite():
    trial = dry_run.Timing(unfinished=60, suite=200, before_suite=15)
    assert [trial.cost(whole_suites)[:2] for whole_suites in (False, True)] == [(200, 15), (0, 615)]


def test_a_signal_and_the_time_budget_end_the_running_suite_and_keep_the_tasks(repo, options, tmp_path, capsys):
    marker = f"{time.time():.6f}"
    repo.commit("Start", {"lib/__init__.py": "", "lib/m.py": "A = 1\n"})
    hangs = f"import os\ndef test_it():\n    os.system('sleep {marker}')\n"
    hanging = repo.commit("Hangs", {"lib/x.py": "x = 1\n", "tests/test_x.py": hangs})
    repo.commit("Clear", {"tests/test_x.py": None})
    repo.commit("Fix", {"lib/m.py": "A = 2\n", "tests/test_m.py": check("lib.m", "test_it", "A == 2")})
    words = [
        repo.path,
        f"--out={tmp_path / 'tasks'}",
        "--python=current",
        "--jobs=1",
        "--test-timeout=900",
        *flags(options),
    ]

    def is_sleeping():
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if marker.encode() in path.read_bytes():
                    return True
        return False

    process = start("commitarena", "mine", *words, cwd=tmp_path)
    wait_for(is_sleeping, 300)
    assert len(load_tasks(tmp_path / "tasks")) == 1
    process.terminate()
    process.terminate()
    done = finish(process)
    assert (done.status, "1 task in" in done.text, is_sleeping()) == (130, True, False)

    done = mine_command(capsys, *words, "--time-budget=3s")
    assert (done.status, "time budget" in done.text, is_sleeping()) == (0, True, False)
    assert [task.title for task in load_tasks(tmp_path / "tasks")] == ["Fix"]
    assert "No commit that starts with" in mine_command(capsys, "--why", hanging, words[1]).text
