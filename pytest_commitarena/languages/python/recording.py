"""The host's side of the recorder: put it in a sandbox, run it, and read what it saw."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.languages.python import recorder
from pytest_commitarena.scoring import supervision
from pytest_commitarena.scoring.runner import SuiteRequest, SuiteRun
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.trees import Tree

PACKAGE = supervision.PACKAGE
_MAX_REPLY_BYTES = 128 << 20


def record(
    workspace: Workspace, request: SuiteRequest, home: str, command: Sequence[str], cwd: str, script: bool
) -> SuiteRun:
    """Run `command` under the supervisor, and return the outcomes that pytest reported.

    The recorder's package is put in `home`. With `script`, the command is a task folder's script, which may start
    pytest any number of times, and is neither restarted nor told which tests to run.
    """
    task, sandbox = request.task, workspace.sandbox
    sandbox.put(f"{home}/{PACKAGE}", package())
    from_request = {
        "script": script,
        "protected": supervision.protected_paths(workspace, request),
        "changed": [path for path in request.changes if path.endswith(".py")][:100],
        "only": None if script else request.only,
        "max_stops": request.max_stops,
    }
    reply = supervision.run_supervisor(
        sandbox,
        [f"{home}/{PACKAGE}/supervisor.py"],
        job(task, command, workspace.folder, request.new) | from_request,
        SuiteRun,
        if_killed=lambda output, exit_code: SuiteRun(ended="stopped", output=output, exit_code=exit_code),
        cwd=cwd,
        seconds=task.suite_timeout,
        max_bytes=_MAX_REPLY_BYTES,
    )
    reply.result.output += reply.limit_note
    return reply.result


def job(task: Task, command: Sequence[str], repository: str, new: Sequence[str] = ()) -> dict[str, object]:
    """Return the supervisor's job for a run of the whole suite.

    `new` are files that the change added, from which no tests are collected.
    """
    return {
        "command": command,
        "script": False,
        "repository": repository,
        "protected": [],
        "changed": [],
        "only": None,
        "ignore": [*task.left_out, *(f"{repository}/{path}" for path in new)],
        "skip": task.left_out,
        "watch": task.fail_to_pass[:200],
        "test_timeout": task.test_timeout,
        "suite_timeout": task.suite_timeout,
        "max_stops": 3,
    }


def package() -> Tree:
    """Return the files of `PACKAGE`: the supervisor's shared modules and the recorder's, side by side."""
    return {**supervision.package(), **supervision.modules_of(recorder.__name__)}
