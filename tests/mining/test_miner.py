"""The tasks file and the cache of outcomes, also with two commands at once. Validation is scripted."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_commitarena import ArenaError, load_tasks, mine
from pytest_commitarena.mining import outcome_cache
from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.util import cache
from tests.support.driving import wait_for
from tests.support.scripted_mining import fix, mine_command, script_validation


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
            mine(repo.path, rev="HEAD~", time_budget="0.2s", **given)

    script.during["b"] = run_the_second
    assert [task.title for task in mine(repo.path, **given)] == ["b"]


def test_a_file_keeps_its_tasks_and_no_commit_is_validated_twice(repo, script, mined, tmp_path):
    script.rejections["b"] = Reason.PASSES_BEFORE
    mined(out=tmp_path / "kept.json")
    assert [task.title for task in mined().tasks] == ["a"]
    repo.commit("c", fix("c"))
    assert [task.title for task in mined(out=tmp_path / "kept.json", scan=1).tasks] == ["c", "a"]
    assert sorted(script.validated) == ["a", "b", "c"]


def test_an_outcome_cached_under_other_rules_is_not_used(script, mined, monkeypatch):
    mined(scan=1)
    monkeypatch.setattr(outcome_cache, "RULES", outcome_cache.RULES + 1)
    mined(scan=1)
    assert script.validated == ["b", "b"]


@pytest.mark.parametrize(("reason", "advice"), [(Reason.BREAKS, "`test-args`"), ("is odd to another release", "")])
def test_a_rejection_that_was_stored_without_a_remedy_is_explained(repo, script, tmp_path, capsys, reason, advice):
    script.rejections["b"] = reason
    commit, out = repo.git("rev-parse", "HEAD"), f"--out={tmp_path / 'tasks.json'}"
    mine_command(capsys, repo.path, out, "--sandbox=unconfined")
    (path,) = cache.folder("mined").glob(f"{commit}-*")
    path.write_text(json.dumps({"commit": commit, "reason": reason, "detail": "", "log": "from the cache"}))
    text = mine_command(capsys, "--why", commit, out).text
    assert all(part in text for part in (reason, "from the cache", advice))
    path.unlink()
    text = mine_command(capsys, "--why", commit, out).text
    assert all(part in text for part in (reason, advice))


@pytest.mark.parametrize(
    ("rejections", "troubles", "expected"),
    [
        ({}, {}, "was still following the script. Raise it"),
        ({}, {"slow": "KeyError: 'SECRET_KEY'"}, "failed: KeyError: 'SECRET_KEY' If they need a variable, set it"),
        ({"quick": Reason.NO_ENVIRONMENT}, {}, "a commit got no environment"),
    ],
)
def test_more_time_is_advised_only_if_nothing_else_is_wrong(
    repo, script, capsys, tmp_path, rejections, troubles, expected
):
    for title in ("slow", "quick"):
        repo.commit(title, fix(title))
    ended = threading.Event()
    script.rejections, script.troubles = {"quick": Reason.PASSES_BEFORE} | rejections, troubles
    script.during["slow"] = lambda: ended.wait(30)
    flags = ["--sandbox=unconfined", "--time-budget=2s", "--jobs=2", "--scan=2", f"--out={tmp_path}/tasks.json"]
    text = mine_command(capsys, repo.path, *flags).text
    ended.set()
    assert expected in text
    assert ("Raise it" in text) == (not rejections and not troubles)
