"""The host's side of the recorder: put it in a sandbox, run it, and read what it saw."""

from __future__ import annotations

import functools
import json
import shlex
from collections.abc import Sequence
from importlib import resources

from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.scoring.runner import SuiteRequest, SuiteRun
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import records
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import File, Tree

PACKAGE = "commitarena_recorder"
_MAX_RECORD = 128 << 20


def record(
    workspace: Workspace, request: SuiteRequest, home: str, command: Sequence[str], cwd: str, script: bool
) -> SuiteRun:
    """Run `command` under the supervisor. The recorder's package is put in `home`."""
    task, sandbox = request.task, workspace.sandbox
    sandbox.put(f"{home}/{PACKAGE}", package())
    details = {
        "script": script,
        "protected": [f"{workspace.folder}/{path}" for path in request.protected],
        "changed": [path for path in request.changes if path.endswith(".py")][:100],
        "only": None if script else request.only,
        "max_stops": request.max_stops,
    }
    work = job(task, command, workspace.folder, request.new) | details
    supervisor = [sandbox.python, "-I", "-S", "-B", f"{home}/{PACKAGE}/supervisor.py"]
    stdin = json.dumps(work).encode()
    done = sandbox.run(
        f"exec {shlex.join(supervisor)}", timeout=task.suite_timeout + 60, cwd=cwd, stdin=stdin, keep=_MAX_RECORD
    )
    limit = f"\nThe tests hit the sandbox's limit on {done.limit}." if done.limit else ""
    try:
        run = records.loads(SuiteRun, done.output if done.exit_code == 0 else b"")
    except ValueError:
        output = shorten(printable(done.output), 4000)
        return SuiteRun(ended="stopped", output=f"{output}\nThe run was killed.{limit}", exit_code=done.exit_code)
    run.output += limit
    return run


def job(task: Task, command: Sequence[str], repository: str, new: Sequence[str] = ()) -> dict[str, object]:
    """What the supervisor reads. `new` are files that the change added, which are not collected."""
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


@functools.cache
def package() -> Tree:
    files = resources.files("pytest_commitarena.languages.python.recorder").iterdir()
    return {file.name: File(file.read_bytes()) for file in files if file.name.endswith(".py")}
