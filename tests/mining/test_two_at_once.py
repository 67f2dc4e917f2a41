"""Two commands mine into one tasks file at the same time."""

import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_commitarena import ArenaError, load_tasks, mine
from tests.support.driving import wait_for
from tests.support.scripted_mining import fix, script_validation


@pytest.fixture
def script(repo, monkeypatch, tmp_path):
    repo.commit("Start", {"lib/__init__.py": ""})
    for name in "ab":
        repo.commit(name, fix(name))
    return script_validation(monkeypatch, tmp_path)


def test_the_file_ends_with_the_tasks_of_both(repo, script, tmp_path, caplog):
    given = {"out": tmp_path / "new/tasks.json", "sandbox": "unconfined", "jobs": 1, "scan": 1}
    second = []

    def start_the_second():
        second.append(pool.submit(mine, repo.path, rev="HEAD~", **given))
        wait_for(lambda: second[0].done() or "Waiting for" in caplog.text, 30)

    script.during["b"] = start_the_second
    with ThreadPoolExecutor() as pool, caplog.at_level(logging.WARNING):
        mine(repo.path, **given)
        second[0].result()
    assert [task.title for task in load_tasks(given["out"])] == ["b", "a"]


def test_the_second_waits_no_longer_than_its_time_budget(repo, script, tmp_path):
    given = {"out": tmp_path / "tasks.json", "sandbox": "unconfined", "jobs": 1, "scan": 1}

    def run_the_second():
        with pytest.raises(ArenaError, match="Another `mine` is still writing"):
            mine(repo.path, rev="HEAD~", time_budget="1s", **given)

    script.during["b"] = run_the_second
    assert [task.title for task in mine(repo.path, **given)] == ["b"]
