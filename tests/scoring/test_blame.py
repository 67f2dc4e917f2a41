"""What only the change breaks is `fail`. A fault of the machine, or of our own code, is `error`."""

import dataclasses

import pytest

from pytest_commitarena.contestants.agent import Agent
from pytest_commitarena.contestants.base import ContestantSpec, Trajectory
from pytest_commitarena.errors import SandboxError
from pytest_commitarena.languages.python.runner import Pytest
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.runs.attempt_service import AttemptService
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.result import Attempt, Submission
from pytest_commitarena.sandbox.client import Client
from pytest_commitarena.scoring import changes
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.git import GitFailed
from pytest_commitarena.tasks.model import to_changes, to_edits
from pytest_commitarena.util.trees import File
from tests.support.sample import FIX, WRONG_FIX

ODD = {
    "attributes": "echo '*.py working-tree-encoding=UTF-16' > .gitattributes",
    "linked modules": "ln -s CLAUDE.md .gitmodules",
    "broken modules": "echo '[[[' > .gitmodules",
    "a path that git refuses": "mkdir git~1; touch git~1/x",
}


def with_service(task, service):
    recipe = dataclasses.replace(task.environment.recipe, services=[service])
    return dataclasses.replace(task, environment=dataclasses.replace(task.environment, recipe=recipe))


@pytest.mark.parametrize("name", ODD)
def test_files_that_upset_git_leave_the_verdict_to_the_tests(attempt, name):
    assert attempt(f"{FIX}; {ODD[name]}").verdict == "pass"


def test_a_file_in_place_of_a_folder_fails(attempt):
    assert attempt(f"rm -r gauge; touch gauge; {ODD['attributes']}").verdict == "fail"


def test_a_path_outside_the_repository_fails(attempt, monkeypatch):
    monkeypatch.setattr(Agent, "attempt", lambda *_: {"../x": File(b"")})
    assert attempt().verdict == "fail"


def test_a_change_that_stops_a_service_fails(attempt, task):
    result = attempt(f"{FIX}; echo '(' >> gauge/units.py", task=with_service(task, "python gauge/units.py"))
    assert result.verdict == "fail"
    assert "did not start" in result.message


def test_a_change_that_fills_the_sandbox_fails(attempt):
    # The sandbox's folder holds 64 MB. The files fit once, and git's copy of them does not.
    fill = "head -c 28000000 /dev/urandom | split -b 7000000 - gauge/big; seq 2500 | split -l 1 -a 3 - gauge/small"
    result = attempt(f"{WRONG_FIX}; {fill}", memory="128m")
    assert result.verdict == "fail"
    assert "workspace could not be made" in result.message


def test_a_change_that_kills_the_executor_fails(attempt, task):
    # A command's parent is its sandbox's executor, which only an unconfined command can kill.
    task = with_service(task, "if [ -e stop ]; then kill -9 $PPID; fi")
    result = attempt(f"{FIX}; touch stop", task=task, sandbox="unconfined")
    assert result.verdict == "fail"
    assert "stopped unexpectedly" in result.message


def test_a_model_that_kills_its_own_sandbox_fails(attempt):
    result = attempt(FIX, "kill -9 $PPID", sandbox="unconfined")
    assert result.verdict == "fail"
    assert "stopped unexpectedly" in result.message


def test_a_sandbox_that_dies_once_under_the_model_is_an_error(attempt, tmp_path):
    result = attempt(FIX, f"mkdir {tmp_path}/once && kill -9 $PPID", sandbox="unconfined")
    assert result.verdict == "error"


@pytest.mark.parametrize(("condition", "expected"), [("test -e unreadable", "fail"), ("true", "error")])
def test_a_workspace_that_cannot_be_collected(attempt, monkeypatch, condition, expected):
    compare = Client.compare

    def refusing(sandbox, folder, *more):
        if sandbox.run(condition, timeout=30, cwd=folder).exit_code == 0:
            raise SandboxError("The sandbox could not move files.")
        return compare(sandbox, folder, *more)

    monkeypatch.setattr(Client, "compare", refusing)
    assert attempt("touch unreadable").verdict == expected


def test_a_transient_fault_in_collecting_is_not_the_models(attempt, monkeypatch):
    collect, faults = changes._collect, [SandboxError("The sandbox could not move files.")] * 2

    def failing(task_env, workspace):
        if faults:
            raise faults.pop()
        return collect(task_env, workspace)

    monkeypatch.setattr(changes, "_collect", failing)
    assert attempt(FIX).verdict == "error"


@pytest.mark.parametrize(("faults", "expected"), [(1, "pass"), (2, "error"), (99, "error")])
def test_a_fault_of_the_machine_is_not_the_changes(attempt, task, monkeypatch, faults, expected):
    run, seen, task_fix = Pytest.run, [], to_changes(task.fix)

    def failing(runner, request):
        if (request.changes not in ({}, task_fix) or seen) and len(seen) < faults:
            seen.append(request)
            raise SandboxError("The engine died.")
        return run(runner, request)

    monkeypatch.setattr(Pytest, "run", failing)
    assert attempt(FIX).verdict == expected


def test_a_bug_of_ours_that_only_the_change_brings_out_is_an_error(attempt, monkeypatch):
    run = Pytest.run

    def failing(runner, request):
        if "odd.txt" in request.changes:
            raise KeyError("odd.txt")
        return run(runner, request)

    monkeypatch.setattr(Pytest, "run", failing)
    result = attempt(f"{FIX}; touch odd.txt")
    assert (result.verdict, "KeyError" in result.message) == ("error", True)


def test_a_diff_is_stored_without_the_paths_that_git_refuses(monkeypatch, task, tmp_path):
    controller = AttemptService(Gateway(Ledger(1), []), [task], [ContestantSpec("m", "m")], RunFolder(tmp_path))
    one = Attempt(task.id, "m", 1, "")
    submission = Submission(Trajectory(), to_edits({"a": File(b"1\n"), "refused": File(b"2\n")}))
    git = diffs.git

    def refusing(folder, *arguments, stdin=b"", **more):
        """Which paths git refuses depends on its version."""
        if b"\n2\n" in stdin:
            raise GitFailed("invalid path")
        return git(folder, *arguments, stdin=stdin, **more)

    monkeypatch.setattr(diffs, "git", refusing)
    controller.begin(one)
    controller.submit(one, submission)
    stored = next(tmp_path.glob("changes/*")).read_bytes()
    assert diffs.from_diff({}, stored) == {"a": File(b"1\n")}
    assert b"refused" in stored

    def broken(*_, **__):
        raise GitFailed("git is broken")

    monkeypatch.setattr(diffs, "git", broken)
    with pytest.raises(GitFailed):
        controller.submit(one, submission)
