"""Runs after the agent, as root: collect its change, and score that in fresh workspaces as any attempt is scored.

The exit status is 0 for a pass and `FAILED` for any other verdict. Any other status means that there is no verdict.
"""

from __future__ import annotations

import dataclasses
import json
import os
import pickle
import pwd
import sys
import tempfile
import zlib
from pathlib import Path

from pytest_commitarena.attempt import with_score
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import ArenaError, TooLarge
from pytest_commitarena.export import container
from pytest_commitarena.export.container import AGENT, HOME, PRIVATE, BuildRequest, BuildResult
from pytest_commitarena.export.container.backend import InContainer, clear_up_after
from pytest_commitarena.runs.result import Result
from pytest_commitarena.sandbox.base import NOBODY, Limits
from pytest_commitarena.scoring import leaks
from pytest_commitarena.scoring.changes import Uncollectable, collect, outside_of
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.model import Task, to_changes
from pytest_commitarena.util import records, trees
from pytest_commitarena.util.text import printable, some

FAILED = 10
"""Not 1, with which Python ends after an error of its own."""


def grade(tests: Path) -> tuple[Result, bytes]:
    """Return the result for the agent's workspace, and its diff. `tests` is the folder with the whole task."""
    container.require_image()
    task = records.loads(Task, (tests / container.TASK).read_bytes())
    request = records.loads(BuildRequest, (PRIVATE / container.REQUEST).read_bytes())
    failed = Result(task_id=task.id, contestant="", model="", attempt=1, harness_hash="", verdict="fail", passed=False)
    runner: Runner = pickle.loads((PRIVATE / container.RUNNER).read_bytes())
    result: BuildResult = pickle.loads((PRIVATE / container.RESULT).read_bytes())
    parent = trees.unpack(zlib.decompress((PRIVATE / container.TREE).read_bytes()))
    variables = {name: os.environ[name] for name in result.variable_names if name in os.environ}
    backend = InContainer(variables | {"PATH": result.path}, keeps_root=True)
    os.environ["COMMITARENA_CACHE"] = str(HOME / "cache")
    os.environ["PATH"] += f":{result.path}"  # The task's Python may be anywhere on the base image's path.

    for user in (pwd.getpwnam(AGENT).pw_uid, NOBODY):
        clear_up_after(user)
    with tempfile.TemporaryDirectory(dir=PRIVATE) as memo:
        sandbox_config = SandboxConfig(backend, Limits(), Path(memo))
        task_env = TaskEnv(sandbox_config, runner, task, parent, result.built, conventions=request.conventions)
        hidden = to_changes(request.hidden)
        shown = dataclasses.replace(task_env.source, tree=trees.apply(task_env.tree, hidden))
        try:
            with backend.inspect(result.built.platform) as sandbox:
                workspace = Workspace(sandbox, shown, result.built, task_env.task.environment.recipe)
                changes = outside_of(hidden, task_env, collect(task_env, workspace).changes)
        except (TooLarge, Uncollectable) as error:
            return dataclasses.replace(failed, message=str(error)), b""
        leaks.require_none(task_env)
        score = score_changes(task_env, changes)
        scored = dataclasses.replace(failed, verdict=score.verdict, passed=score.verdict == "pass")
        return with_score(scored, task_env, score), diffs.to_partial_diff(task_env.tree, changes)


def describe(result: Result) -> str:
    lists = {"Ignored edits": result.ignored_test_edits, "Still failing": result.still_failing, "Broken": result.broken}
    lines = [result.output, result.message, *result.evidence, *result.worth_a_look]
    lines += [f"{title}: {some(names)}" for title, names in lists.items() if names]
    return printable("\n".join(filter(None, [*lines, f"Verdict: {result.verdict}"])))


def main(tests: Path) -> int:
    result, diff = grade(tests)
    origin = json.loads((tests / container.ORIGIN).read_bytes())
    (PRIVATE / container.GRADED).write_text(records.dumps(container.Graded(**origin, result=result)))
    (PRIVATE / container.CHANGE).write_bytes(diff)
    print(describe(result))
    return 0 if result.passed else FAILED


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1])))
    except ArenaError as error:
        sys.exit(f"There is no verdict. {error}")
