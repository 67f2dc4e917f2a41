"""Which candidates are validated, in which order, and when mining stops. Histories are real; validation is scripted."""

import errno
import json
import subprocess
import threading
import time

import pytest

from pytest_commitarena import ArenaError, mine
from pytest_commitarena.mining import outcome_cache, pipeline
from pytest_commitarena.mining.candidates import queue
from pytest_commitarena.mining.rejections import Outcome, Reason
from pytest_commitarena.tasks.formats import tasks_file
from tests.support.driving import wait_for
from tests.support.scripted_mining import fix, script_validation


@pytest.fixture
def script(monkeypatch, tmp_path):
    return script_validation(monkeypatch, tmp_path)


@pytest.fixture
def titles(repo, script, tmp_path):
    """Mine into `tmp_path/tasks.json`, and give the tasks' titles."""
    repo.commit("Start", {"lib/__init__.py": ""})

    def run(**settings):
        found = mine(repo.path, out=tmp_path / "tasks.json", **{"sandbox": "unconfined", "jobs": 1} | settings)
        return [task.title for task in found]

    return run


def reasons(tmp_path):
    return {one["commit"]: one["reason"] for one in tasks_file.read(tmp_path / "tasks.json").meta["rejected"]}


def outlasting(script, title):
    """Return a validation that ends some time after that of `title`."""

    def wait():
        wait_for(lambda: title in script.validated, 30)
        time.sleep(0.2)

    return wait


def add_filler(repo, commits):
    """Add commits that change no test, quickly."""
    stamp = repo.git("log", "-1", "--format=%ct")
    header = f"commit refs/heads/main\ncommitter x <> {stamp} +0000\ndata 0\n"
    stream = [f"{header}M 100644 inline notes.md\ndata <<END\n{n}\nEND\n" for n in range(commits)]
    stream[0] = stream[0].replace("M 100644", "from refs/heads/main^0\nM 100644")
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repo.path, input="".join(stream), text=True, check=True)
    repo.git("reset", "-q", "--hard")


def test_the_default_scan_goes_on_until_there_are_enough_tasks_and_no_further(repo, titles, script, tmp_path):
    oldest = repo.commit("A", fix("a"))
    add_filler(repo, 5)
    repo.commit("B", fix("b"))
    add_filler(repo, 300)
    assert titles(scan=300) == []
    assert titles(max_tasks=1) == ["B"] == script.validated
    assert len(reasons(tmp_path)) == 300
    assert oldest not in reasons(tmp_path)


def test_an_original_far_behind_the_examined_commits_still_counts(repo, titles, tmp_path):
    repo.commit("Base", {"lib/a.py": "x = 1\n"})
    repo.commit("Original", {"lib/a.py": "x = 2\n", "tests/test_a.py": "1"})
    add_filler(repo, 1100)
    revert = repo.commit("Undo", {"lib/a.py": "x = 1\n", "tests/test_a.py": "2"})
    repo.commit("Header", {"lib/a.py": "import os\nx = 1\n"})
    repo.commit("Other", fix("b"))
    again = repo.commit("Again", {"lib/a.py": "import os\nx = 2\n", "tests/test_a.py": "3"})
    assert titles(max_tasks=1) == ["Original"]
    assert reasons(tmp_path)[again] == Reason.REPEAT
    assert titles(max_tasks=2) == ["Other", "Original"]
    assert reasons(tmp_path)[revert] == Reason.REVERT


def test_a_task_is_public_since_its_oldest_twin_even_if_that_is_no_task(repo, titles, script, tmp_path):
    repo.commit("Original", fix("a"), authored="2020-02-02")
    repo.commit("Remove", {"lib/a.py": None, "tests/test_a.py": None})
    add_filler(repo, 20)
    repo.commit("Again", fix("a"))
    script.rejections["Original"] = Reason.PASSES_BEFORE
    assert titles(max_tasks=1) == ["Again"]
    assert tasks_file.read(tmp_path / "tasks.json").tasks[0].public_date.year == 2020


@pytest.mark.parametrize(("slow", "quick"), ["fg", "gf"])
def test_a_task_reaches_the_file_while_another_commit_runs_and_a_spare_one_does_not(
    repo, titles, script, tmp_path, slow, quick
):
    for name in "abcdefg":
        repo.commit(name, fix(name))
    path = tmp_path / "tasks.json"

    def wait_for_the_others():
        wait_for(lambda: path.exists() and "e" in script.validated, 30)
        assert [task["title"] for task in json.loads(path.read_text())["tasks"]] == [quick]

    script.during[slow] = wait_for_the_others
    assert titles(max_tasks=2, jobs=2) == ["g", "f"]
    assert sorted(script.validated) == ["e", "f", "g"]


def test_a_slow_commit_lets_no_more_fail_behind_it_than_would_stop_the_search(repo, titles, script, monkeypatch):
    monkeypatch.setattr(queue, "MAX_FAILURES", 2)
    for name in "abcdef":
        repo.commit(name, fix(name))
    script.rejections |= dict.fromkeys("bcde", Reason.NO_ENVIRONMENT)
    script.during["f"] = outlasting(script, "d")
    assert titles(jobs=2) == ["f"]
    assert sorted(script.validated) == ["d", "e", "f"]


def test_the_tasks_do_not_depend_on_which_commit_finishes_first(repo, titles, script):
    for name in "abcdef":
        repo.commit(name, fix(name))
    script.rejections["e"] = Reason.PASSES_BEFORE
    script.during["f"] = outlasting(script, "c")
    assert titles(max_tasks=2, jobs=4) == ["f", "d"]


@pytest.mark.parametrize("jobs", [1, 4])
def test_failures_of_one_kind_stop_the_default_scan_but_not_a_given_one(repo, titles, script, monkeypatch, jobs):
    monkeypatch.setattr(queue, "MAX_FAILURES", 3)
    for name in "abcde":
        repo.commit(name, fix(name))
    script.rejections |= dict.fromkeys("bcd", Reason.NO_ENVIRONMENT)
    if jobs > 1:
        script.during["c"] = outlasting(script, "a")
    assert titles(jobs=jobs) == ["e"]
    assert titles(jobs=jobs, scan=100) == ["e", "a"]


def test_only_selected_tasks_count_and_the_others_stay_cached(repo, titles, script, tmp_path):
    commits = {title: repo.commit(title, fix(title[-1])) for title in ("a", "b", "c", "feat: d")}
    script.labels |= {"c": ["feature"], "feat: d": ["feature"]}
    assert titles(labels="not feature", max_tasks=1) == ["b"]
    assert script.validated == ["c", "b"]
    assert reasons(tmp_path) == {commits["c"]: Reason.UNWANTED, commits["feat: d"]: Reason.UNWANTED}
    assert titles(max_tasks=3) == ["feat: d", "c", "b"]
    assert script.validated == ["c", "b", "feat: d"]


@pytest.mark.parametrize("is_raised", [True, False])
def test_a_full_disk_is_named_and_held_against_no_commit(repo, titles, monkeypatch, is_raised):
    commit = repo.commit("a", fix("a"))

    def run(*_):
        if is_raised:
            raise OSError(errno.ENOSPC, "No space left on device")
        outcome = Outcome(commit, reason=Reason.NO_ENVIRONMENT, log="write: Disk quota exceeded")
        return pipeline.Result(outcome, outcome.hints, None, None, "")

    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "run", run)
        with pytest.raises(ArenaError, match="The disk is full"):
            titles()
    assert outcome_cache.latest(commit) is None
    assert titles() == ["a"]


def test_the_time_budget_keeps_what_was_found(repo, titles, script):
    for name in "ab":
        repo.commit(name, fix(name))
    release = threading.Event()
    script.during["b"] = release.wait
    try:
        assert titles(jobs=2, time_budget="1s") == ["a"]
    finally:
        release.set()
