"""The agent's loop: ask the model, run its commands, and stop when it is done, is stuck or meets a limit.

A reply with no tool call ends the loop, unless it is empty, has a tool call written as text, or comes too early. Such
a reply is kept and answered with a reminder. Empty replies with no tokens at all are the provider's fault.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from pytest_commitarena.agent.conversation import Conversation, notice
from pytest_commitarena.agent.shell import Shell
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models.chat import Message, Reply

TOOL = {
    "type": "function",
    "function": {
        "name": "bash",
        "description": "Run a command in a new bash shell, and get its output and exit code.",
        "parameters": {
            "type": "object",
            "properties": {"command": {"type": "string", "description": "The command."}},
            "required": ["command"],
        },
    },
}
MAX_CALLS = 20
MAX_REMINDERS = 3
"""Replies in a row with no command that are asked again."""
MAX_CUT_OFF = 4
"""Replies in a row that are cut off before any command, after which the loop ends."""
MAX_WITHOUT_PROGRESS = 10
"""Replies in a row that run nothing new, after which the loop ends."""
_CALL_AS_TEXT = re.compile(
    r"""<tool_call|<function[= ]|<invoke |\[TOOL_CALLS\]|["']name["']: *["']bash["']|^\s*(?:bash\W*)?\{\s*"command":""",
    re.MULTILINE,
)


@dataclass(frozen=True)
class LoopLimits:
    """The most model calls, the most seconds for all calls and commands, and the most seconds for one command."""

    max_steps: int
    max_time: float
    command_timeout: float


def run_loop(
    conversation: Conversation,
    workspace: Workspace,
    limits: LoopLimits,
    remind: Callable[[Collection[str]], str | None],
) -> str:
    """Let the model run commands in `workspace` until it stops or must be stopped, and return the reason.

    That is `done`, `max_steps`, `max_time`, `cut_off`, `no_progress` or `context_overflow`.

    When the model says that it is done, `remind` gets the paths that it has changed. It returns what to tell a model
    that has stopped too early, or None. Raises `ProviderError` if the provider fails.
    """
    model, trajectory = conversation.model, conversation.trajectory
    shell = Shell(workspace, trajectory)
    reminders = cut_off = without_progress = 0
    for step in range(limits.max_steps):
        reply = conversation.ask([TOOL])
        if reply.kind == "overflow":
            return "context_overflow"
        message, commands = _normalise_reply(reply, step)
        conversation.add_reply(message, reply)
        cut_notice = notice("reply_cut", max_tokens=model.max_tokens) if reply.kind == "cut off" else ""
        new_before = shell.new_commands

        for number, (call, command) in enumerate(commands.items()):
            result = _tool_result(shell, number, command, limits, trajectory.seconds)
            conversation.add({"role": "tool", "tool_call_id": call, "content": f"{result}\n{cut_notice}".rstrip()})
        if commands:
            reminders = 0
        elif reply.kind != "whole":
            conversation.add({"role": "user", "content": cut_notice or notice("malformed")})
        else:
            fault = _fault_in_answer(reply)
            if fault:
                reminder: str | None = notice(fault)
            else:
                edits = shell.edits()
                reminder = None if edits is None else remind(edits)
            if not reminder or reminders == MAX_REMINDERS:
                if fault == "empty" and not reply.tokens_out:
                    raise ProviderError(f"The provider of {model.label} kept sending replies of no tokens.")
                return "no_progress" if fault else "done"
            reminders += 1
            conversation.add({"role": "user", "content": reminder})

        cut_off = cut_off + 1 if cut_notice and not any(commands.values()) else 0
        without_progress = 0 if shell.new_commands > new_before else without_progress + 1
        if trajectory.seconds >= limits.max_time:
            return "max_time"
        if cut_off == MAX_CUT_OFF:
            return "cut_off"
        if without_progress == MAX_WITHOUT_PROGRESS:
            return "no_progress"
    return "max_steps"


def _tool_result(shell: Shell, number: int, command: str | None, limits: LoopLimits, seconds_used: float) -> str:
    if number >= MAX_CALLS:
        return notice("too_many", most=MAX_CALLS)
    if command is None:
        return notice("malformed")
    if seconds_used >= limits.max_time:
        return notice("out_of_time")
    return shell.run(command, min(limits.command_timeout, limits.max_time - seconds_used + 1))


def _fault_in_answer(reply: Reply) -> str | None:
    """Return the name of the notice for a reply that has no tool call and is no final answer either."""
    text = str(reply.message.get("content") or "").strip()
    if not text:
        return "empty"
    return "call_as_text" if _CALL_AS_TEXT.search(text) else None


def _normalise_reply(reply: Reply, step: int) -> tuple[Message, dict[str, str | None]]:
    """Return the reply as a message that providers accept back, and the command of each tool call by its id.

    A malformed call's command is None.
    """
    message, commands = {"role": "assistant", **reply.message}, {}
    calls = []
    for number, call in enumerate(message.pop("tool_calls", None) or []):
        function, arguments = call.get("function") or {}, None
        with suppress(ValueError, TypeError, RecursionError):
            arguments = json.loads(function.get("arguments", ""))
        if not isinstance(arguments, dict):
            arguments = {"unparsable": str(function.get("arguments"))[:2000]}
            function = {**function, "arguments": json.dumps(arguments)}
        name = call.get("id") if call.get("id") and call["id"] not in commands else f"call{step:03}{number:02}"
        command = arguments.get("command") if function.get("name") == "bash" else None
        commands[name] = command if isinstance(command, str) and "\0" not in command else None
        calls.append({**call, "id": name, "function": {**function, "name": function.get("name") or "unnamed"}})
    if calls:
        message["tool_calls"] = calls
    elif not str(message.get("content") or "").strip():
        message["content"] = "(no answer)"
    return message, commands
