"""The agent: one system prompt, one bash tool and the same limits for every model."""

from __future__ import annotations

import json
import time
from contextlib import suppress

from pytest_commitarena.contestants import notices
from pytest_commitarena.contestants.base import Entrant, Needs, Turn, prompt, templates
from pytest_commitarena.contestants.conversation import Conversation
from pytest_commitarena.contestants.notices import notice
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.models.chat import Message, Reply
from pytest_commitarena.sandbox.base import Completed
from pytest_commitarena.scoring.changes import LITTER
from pytest_commitarena.text import printable
from pytest_commitarena.trees import Changes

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
SHOWN_OUTPUT = 10_000
MAX_CALLS = 20


class Agent:
    needs: Needs = "tools"

    def fingerprint(self, entrant: Entrant) -> object:
        return templates("agent"), notices.TEXTS, TOOL, SHOWN_OUTPUT, MAX_CALLS

    def attempt(self, turn: Turn) -> Changes:
        entrant = turn.entrant
        system = prompt("agent", timeout=f"{entrant.command_timeout:g}", steps=entrant.max_steps)
        conversation = Conversation(turn, system, turn.problem())
        with turn.workspace() as workspace:
            turn.notes.stop_reason = _loop(turn, conversation, _Shell(turn, workspace))
            return turn.take(workspace)


def _loop(turn: Turn, conversation: Conversation, shell: _Shell) -> str:
    """Returns why it stopped."""
    for step in range(turn.entrant.max_steps):
        reply = conversation.ask([TOOL])
        if reply.kind == "overflow":
            return "context_overflow"
        message, commands = _tidy(reply, step)
        conversation.add_reply(message, reply)
        cut_off = [notice("reply_cut", max_tokens=turn.entrant.max_tokens)] * (reply.kind == "cut off")
        for number, (call, command) in enumerate(commands.items()):
            answer = shell.answer(command) if number < MAX_CALLS else notice("too_many", most=MAX_CALLS)
            conversation.add({"role": "tool", "tool_call_id": call, "content": "\n".join([answer, *cut_off])})
        if not commands:
            if reply.kind == "whole":
                return "done"
            conversation.add({"role": "user", "content": "".join(cut_off) or notice("malformed")})
        if turn.notes.seconds >= turn.entrant.max_time:
            return "max_time"
    return "max_steps"


def _tidy(reply: Reply, step: int) -> tuple[Message, dict[str, str | None]]:
    """The message as providers accept it back, and each call's command: None if the call is malformed."""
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
    elif not message.get("content"):
        message["content"] = "(no answer)"
    return message, commands


class _Shell:
    def __init__(self, turn: Turn, workspace: Workspace) -> None:
        self._turn, self._workspace = turn, workspace
        self._seen: dict[str, Completed] = {}

    def answer(self, command: str | None) -> str:
        entrant, notes = self._turn.entrant, self._turn.notes
        if command is None:
            return notice("malformed")
        if notes.seconds >= entrant.max_time:
            return notice("out_of_time")
        timeout, start = min(entrant.command_timeout, entrant.max_time - notes.seconds + 1), time.monotonic()
        done = self._workspace.run(command, timeout=timeout, keep=SHOWN_OUTPUT)
        notes.seconds += time.monotonic() - start
        parts = [printable(done.output).rstrip(), f"[exit code {done.exit_code}]"]
        if done.limit:
            parts.append(notice(done.limit, timeout=f"{timeout:.3g}" if timeout < 100 else f"{timeout:.0f}"))
        if done.cut:
            parts.append(notice("output_cut"))
        if self._is_repeat(command.strip(), done):
            notes.repeated_commands += 1
            parts.append(notice("repeated"))
        return "\n".join(filter(None, parts))

    def _is_repeat(self, command: str, done: Completed) -> bool:
        """Output is not compared, as a test run's timings differ every time."""
        earlier, self._seen[command] = self._seen.get(command), done
        if earlier is None or earlier.exit_code != done.exit_code:
            return False
        return self._workspace.sandbox.last_change(self._workspace.folder, LITTER) <= earlier.ended
