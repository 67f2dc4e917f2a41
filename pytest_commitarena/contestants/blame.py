"""Decide whether a model broke its own workspace, or the machine did."""

from __future__ import annotations

from pytest_commitarena.contestants.base import AttemptContext
from pytest_commitarena.environments.workspace import Command, WorkspaceFault
from pytest_commitarena.errors import SandboxError
from pytest_commitarena.scoring import changes


def is_caused_by_model(ctx: AttemptContext, fault: WorkspaceFault, can_replay: bool) -> bool:
    """Return whether the model's commands, and not the machine, caused a fault in its workspace.

    That is so if an untouched workspace works, and the commands break a fresh one too. Where they cannot be replayed,
    it is enough that collecting the changes failed twice in a sandbox that still answered.
    """
    is_repeated = isinstance(fault.__cause__, changes.Uncollectable)
    if not (fault.commands and (is_repeated or can_replay)):
        return False
    try:
        return not _commands_break_workspace(ctx, []) and (
            not can_replay or _commands_break_workspace(ctx, fault.commands)
        )
    except SandboxError:  # No workspace opens, so the fault is the machine's, and its first message says most.
        return False


def _commands_break_workspace(ctx: AttemptContext, commands: list[Command]) -> bool:
    """Return whether a fresh workspace fails while running `commands` or while its changes are collected.

    A fault in opening the workspace is raised.
    """
    with ctx.workspace() as workspace:
        try:
            for command in commands:
                workspace.run(command.text, timeout=command.timeout, stdin=command.stdin)
            changes.collect(ctx.task_env, workspace)
        except SandboxError:
            return True
    return False
