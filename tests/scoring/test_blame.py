"""What only the change breaks is `fail`. A fault of the machine, or of our own code, is `error`."""

import dataclasses
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from pytest_commitarena.agent.conversation import Trajectory
from pytest_commitarena.contestants.agent import Agent
from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.environments.workspace import Command, WorkspaceFault
from pytest_commitarena.errors import SandboxError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.result import Attempt, Submission
from pytest_commitarena.runs.service import AttemptService
from pytest_commitarena.scoring import blame
from pytest_commitarena.scoring.changes import Uncollectable
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.model import to_edits
from pytest_commitarena.tasks.repos.git import GitFailed
from pytest_commitarena.util.trees import File
from tests.support.sample import FIX, WRONG_FIX


def with_service(task, service):
    recipe = dataclasses.replace(task.environment.recipe, services=[service])
    return dataclasses.replace(task, environment=dataclasses.replace(task.environment, recipe=recipe))


def test_a_file_in_place_of_a_folder_fails(attempt):
    upset_git = "echo '*.py working-tree-encoding=UTF-16' > .gitattributes"
    assert attempt(f"rm -r gauge; touch gauge; {upset_git}").verdict == "fail"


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


@pytest.mark.parametrize(
    ("breaks", "cause", "can_replay", "expected"),
    [
        pytest.param("its command", SandboxError, True, True, id="the commands break a fresh workspace too"),
        pytest.param("nothing", Uncollectable, True, False, id="the fault does not come again"),
        pytest.param("everything", Uncollectable, True, False, id="an untouched workspace fails too"),
        pytest.param("opening", Uncollectable, True, False, id="no workspace opens"),
        pytest.param("nothing", Uncollectable, False, True, id="an outside agent's files cannot be read"),
        pytest.param("everything", Uncollectable, False, False, id="nor can those of an untouched workspace"),
        pytest.param("its command", SandboxError, False, False, id="an outside agent's sandbox dies"),
    ],
)
def test_whose_fault_a_broken_workspace_is(monkeypatch, breaks, cause, can_replay, expected):
    @contextmanager
    def open_workspace():
        if breaks == "opening":
            raise SandboxError("The engine died.")
        ran = []
        yield SimpleNamespace(ran=ran, run=lambda text, **_: ran.append(text))

    def collect(task_env, workspace):
        if breaks == "everything" or breaks in workspace.ran:
            raise SandboxError("The sandbox could not move files.")

    monkeypatch.setattr(blame, "collect", collect)
    fault = WorkspaceFault("It broke.", [Command("its command", 1, b"")])
    fault.__cause__ = cause("It broke.")
    assert blame.is_caused_by_commands(fault, None, open_workspace, can_replay) == expected


def score_with_faults(*faults):
    """Call a step on a change. It raises each of `faults` in turn, or works for None. Return what it was called on."""
    left, tried = list(faults), []

    def step(task_env, changes):
        tried.append((changes, task_env.memo))
        if left and (fault := left.pop(0)):
            raise fault("It broke.")

    uncached = SimpleNamespace(memo=None)
    blame.call(step, SimpleNamespace(fix="fix", memo="memo", with_memo={None: uncached}.get), "change")
    return tried


def test_after_a_fault_the_human_fix_and_the_change_are_tried_with_no_stored_run():
    assert score_with_faults(SandboxError) == [("change", "memo"), ("fix", None), ("change", None)]


@pytest.mark.parametrize(
    ("faults", "raised"),
    [
        pytest.param([SandboxError, None, SandboxError], blame.BrokenByChange, id="only the change fails"),
        pytest.param([SandboxError, SandboxError], SandboxError, id="the human fix fails too"),
        pytest.param([KeyError], KeyError, id="a bug of ours"),
        pytest.param([SandboxError, None, KeyError], KeyError, id="a bug of ours in the second try"),
    ],
)
def test_whose_fault_a_run_that_fails_is(faults, raised):
    with pytest.raises(raised):
        score_with_faults(*faults)


def test_a_fault_of_the_machine_in_scoring_is_an_error(attempt, monkeypatch):
    run, seen = TaskEnv.run, []

    def failing(task_env, changes, *more, **options):
        if seen or changes not in ({}, task_env.fix):
            seen.append(changes)
            raise SandboxError("The engine died.")
        return run(task_env, changes, *more, **options)

    monkeypatch.setattr(TaskEnv, "run", failing)
    assert attempt(FIX).verdict == "error"


def test_a_diff_is_stored_without_the_paths_that_git_refuses(monkeypatch, task, tmp_path):
    controller = AttemptService(
        Gateway(Ledger(1), []), [task], [ContestantSpec("m", "m")], RunFolder(tmp_path), conventions=BUILT_IN
    )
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
