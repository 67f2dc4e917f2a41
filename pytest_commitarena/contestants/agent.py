"""The built-in harness: our agent, with one system prompt and the same limits for every model."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Collection

from pytest_commitarena.agent import loop
from pytest_commitarena.agent.conversation import NOTICES
from pytest_commitarena.agent.shell import SHOWN_OUTPUT
from pytest_commitarena.contestants.base import (
    BUILT_IN_HARNESS,
    AttemptContext,
    ContestantSpec,
    Needs,
    prompt,
    start_conversation,
    templates,
)
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.util.trees import Changes, Tree

_UNCHANGED = (
    "You have not changed the source yet, and nothing runs unless you call the tool `bash`. Go on and fix the bug."
)


class Agent:
    """The contestant in which a model fixes the bug by calling one bash tool."""

    needs: Needs = "tools"
    traits = BUILT_IN_HARNESS

    def fingerprint(self, spec: ContestantSpec) -> object:
        bounds = SHOWN_OUTPUT, loop.MAX_CALLS, loop.MAX_REMINDERS, loop.MAX_CUT_OFF, loop.MAX_WITHOUT_PROGRESS
        return templates("agent"), {**NOTICES, "unchanged": _UNCHANGED}, loop.TOOL, bounds

    def attempt(self, ctx: AttemptContext) -> Changes:
        spec = ctx.spec
        system = prompt("agent", timeout=f"{spec.command_timeout:g}", steps=spec.max_steps)
        conversation = start_conversation(ctx, system, ctx.problem())
        limits = loop.LoopLimits(spec.max_steps, spec.max_time, spec.command_timeout)
        with ctx.workspace() as workspace:
            remind = functools.partial(remind_unless_source_changed, workspace.source.tree, ctx.task_env.task.split)
            ctx.trajectory.stop_reason = loop.run_loop(conversation, workspace, limits, remind)
            return ctx.collect(workspace)


def remind_unless_source_changed(tree: Tree, split: TestPaths, changed: Collection[str]) -> str | None:
    """Return a reminder, unless a source file was edited, or one was added with an ending that the project uses.

    The stored split tells tests from source, as `TaskEnv.is_test` would give away which files the fix changes.
    """
    endings = {posixpath.splitext(path)[1] for path in tree} - {""}
    for path in changed:
        if not split.is_test(path) and (path in tree or posixpath.splitext(path)[1] in endings):
            return None
    return _UNCHANGED
