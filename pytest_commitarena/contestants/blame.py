"""Decide whether a model broke its own workspace, or the machine did."""

from __future__ import annotations

from pytest_commitarena.contestants.base import AttemptContext
from pytest_commitarena.environments.workspace import Command, WorkspaceFault
from pytest_commitarena.errors import SandboxError
from pytest_commitarena.scoring import changes


def is_models_doing(ctx: AttemptContext, fault: WorkspaceFault, can_replay: bool) -> bool:
    """Return whether an untouched workspace works, while the fault repeats after the model's commands.

    It repeats if the commands break a fresh workspace too. Where they cannot be replayed, it is enough that collecting
    failed twice in a sandbox that still answered.
    """
    is_repeated = isinstance(fault.__cause__, changes.Uncollectable)
    if not (fault.commands and (is_repeated or can_replay)):
        return False
    try:
        return not _breaks(ctx, []) and (not can_replay or _breaks(ctx, fault.commands))
    except SandboxError:  # No workspace opens, so the fault is the machine's, and its first message says most.
        return False


def _breaks(ctx: AttemptContext, commands: list[Command]) -> bool:
    """Run `commands` in a fresh workspace, and collect its change. A fault in opening it passes through."""
    with ctx.workspace() as workspace:
        try:
            for command in commands:
                workspace.run(command.text, timeout=command.timeout, stdin=command.stdin)
            changes.collect(ctx.task_env, workspace)
        except SandboxError:
            return True
    return False
