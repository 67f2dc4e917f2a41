"""Runs after the agent, as root: collect its change, and score that in fresh workspaces as any attempt is scored.

The exit status is 0 for a pass and `FAILED` for any other verdict. Any other status means that there is no verdict.
"""

from __future__ import annotations

import os
import pickle
import pwd
import sys
import tempfile
import zlib
from pathlib import Path

from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import ArenaError, TooLarge
from pytest_commitarena.export import container
from pytest_commitarena.export.container import AGENT, HOME, PRIVATE, BuildRequest, BuildResult
from pytest_commitarena.export.container.backend import InContainer, clear_up_after
from pytest_commitarena.sandbox.base import NOBODY, Limits
from pytest_commitarena.scoring import leaks
from pytest_commitarena.scoring.changes import Uncollectable, collect
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.scoring.verdict import Score, score_changes
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import records, trees
from pytest_commitarena.util.text import printable, some

FAILED = 10
"""Not 1, with which Python ends after an error of its own."""


def grade(tests: Path) -> Score:
    """Return the score of the agent's workspace. `tests` is the folder with the whole task."""
    container.require_image()
    task = records.loads(Task, (tests / container.TASK).read_bytes())
    conventions = records.loads(BuildRequest, (PRIVATE / container.REQUEST).read_bytes()).conventions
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
        task_env = TaskEnv(sandbox_config, runner, task, parent, result.built, conventions=conventions)
        try:
            with backend.inspect(result.built.platform) as sandbox:
                workspace = Workspace(sandbox, task_env.source, result.built, task_env.task.environment.recipe)
                changes = collect(task_env, workspace).changes
        except (TooLarge, Uncollectable) as error:
            return Score("fail", message=str(error))
        leaks.require_none(task_env)
        return score_changes(task_env, changes)


def describe(score: Score) -> str:
    lists = {"Ignored edits": score.ignored, "Still failing": score.still_failing, "Broken": score.broken}
    lines = [score.output, score.message, *score.evidence, *score.warnings]
    lines += [f"{title}: {some(names)}" for title, names in lists.items() if names]
    return printable("\n".join(filter(None, [*lines, f"Verdict: {score.verdict}"])))


if __name__ == "__main__":
    try:
        final = grade(Path(sys.argv[1]))
    except ArenaError as error:
        sys.exit(f"There is no verdict. {error}")
    print(describe(final))
    sys.exit(0 if final.verdict == "pass" else FAILED)
