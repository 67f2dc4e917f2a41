"""Check that tests fail and pass by their own checks under a recipe that a model wrote.

The model's files and variables are there when the tests run, so they could forge results. It does not know the fix, so
it can only make results depend on whether the source has changed at all. A change that does nothing shows that.
"""

from __future__ import annotations

import posixpath
import secrets
from collections.abc import Sequence

from pytest_commitarena.mining.rejections import Reason, Rejected
from pytest_commitarena.scoring.runner import units_of
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.util.text import some
from pytest_commitarena.util.trees import LINK, Changes, File


def require_real_results(task_env: TaskEnv, fail_to_pass: Sequence[str]) -> None:
    """Raise `Rejected` if a model's recipe adds tests, interferes with them or decides their outcome."""
    if not task_env.task.environment.recipe.setup_model:
        return
    is_named_as_test = TestPaths(names=task_env.task.split.names).is_test
    made = {path: task_env.tree[path] for path in task_env.built.prepared if path in task_env.tree}
    if added := [path for path, file in made.items() if is_named_as_test(path) or _is_config(task_env, path, file)]:
        raise Rejected(Reason.FALSE_RESULTS, f"`prepare` adds a test or configures the runner: {some(added)}")
    run = task_env.run(_idle_change(task_env), units_of(fail_to_pass), max_stops=MAX_STOPS)
    if run.tampering:
        raise Rejected(Reason.FALSE_RESULTS, next(iter(run.tampering.values())))
    if passed := sorted(set(fail_to_pass).intersection(run.passed)):
        raise Rejected(Reason.FALSE_RESULTS, f"a change that does nothing makes {some(passed)} pass")


def _is_config(task_env: TaskEnv, path: str, file: File) -> bool:
    return task_env.runner.is_test_config(task_env.parent, task_env.task.environment, path, file)


def _idle_change(task_env: TaskEnv) -> Changes:
    """Return the files that the fix changes, each with one more line that has no effect."""
    lines = dict(entry.split(" ", 1) for entry in task_env.conventions.idle_lines)
    changes = {}
    for path in [path for path in task_env.fix if path in task_env.tree] or task_env.fix:
        file = task_env.tree.get(path, File(b""))
        line = lines.get(posixpath.splitext(path)[1], "").replace("NUMBER", str(secrets.randbelow(10**9)))
        if file.mode != LINK:
            changes[path] = File(file.data + f"\n{line}\n".encode(), file.mode)
    return changes
