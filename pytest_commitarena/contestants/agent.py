"""The agent: one system prompt, one bash tool and the same limits for every model."""

from __future__ import annotations

import json
import posixpath
import re
import time
from contextlib import suppress

from pytest_commitarena.contestants import edits, feedback
from pytest_commitarena.contestants.base import (
    AttemptContext,
    ContestantSpec,
    Needs,
    Traits,
    prompt,
    templates,
    without_agent_settings,
)
from pytest_commitarena.contestants.conversation import Conversation
from pytest_commitarena.contestants.feedback import feedback_text
from pytest_commitarena.contestants.repeats import RepeatDetector
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models.chat import Message, Reply
from pytest_commitarena.sandbox.base import Completed
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import Changes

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
MAX_REMINDERS = 3
"""Replies in a row with no command that are asked again."""
MAX_CUT_OFF = 4
"""Replies in a row that are cut off before any command, after which the attempt ends."""
MAX_WITHOUT_PROGRESS = 10
"""Replies in a row that run nothing new, after which the attempt ends."""
_CALL_AS_TEXT = re.compile(
    r"""<tool_call|<function[= ]|<invoke |\[TOOL_CALLS\]|["']name["']: *["']bash["']|^\s*(?:bash\W*)?\{\s*"command":""",
    re.MULTILINE,
)


class Agent:
    """The built-in harness, in which a model fixes the bug by calling one bash tool."""

    needs: Needs = "tools"
    traits = Traits(prepare_spec=without_agent_settings, fingerprint_starts_row=False)

    def fingerprint(self, spec: ContestantSpec) -> object:
        """Return the prompts, feedback texts, tool and fixed limits that define this harness."""
        bounds = SHOWN_OUTPUT, MAX_CALLS, MAX_REMINDERS, MAX_CUT_OFF, MAX_WITHOUT_PROGRESS
        return templates("agent"), feedback.TEXTS, TOOL, bounds

    def attempt(self, ctx: AttemptContext) -> Changes:
        """Let the model run commands in a workspace until it stops, and return what it changed."""
        spec = ctx.spec
        system = prompt("agent", timeout=f"{spec.command_timeout:g}", steps=spec.max_steps)
        conversation = Conversation(ctx, system, ctx.problem())
        with ctx.workspace() as workspace:
            ctx.trajectory.stop_reason = _run_loop(ctx, conversation, _Shell(ctx, workspace))
            return ctx.collect(workspace)


def _run_loop(ctx: AttemptContext, conversation: Conversation, shell: _Shell) -> str:
    """Ask the model and run its commands until it is done, is stuck or meets a limit. Return why it stopped."""
    reminders = cut_off = without_progress = 0
    for step in range(ctx.spec.max_steps):
        reply = conversation.ask([TOOL])
        if reply.kind == "overflow":
            return "context_overflow"
        message, commands = _normalise_reply(reply, step)
        conversation.add_reply(message, reply)
        new_before = shell.new_commands
        cut_off_feedback = feedback_text("reply_cut", max_tokens=ctx.spec.max_tokens) if reply.kind == "cut off" else ""
        for number, (call, command) in enumerate(commands.items()):
            answer = shell.answer(command) if number < MAX_CALLS else feedback_text("too_many", most=MAX_CALLS)
            conversation.add(
                {"role": "tool", "tool_call_id": call, "content": f"{answer}\n{cut_off_feedback}".rstrip()}
            )
        if commands:
            reminders = 0
        elif reply.kind != "whole":
            conversation.add({"role": "user", "content": cut_off_feedback or feedback_text("malformed")})
        elif (reminder := _reminder_for(reply, shell)) and reminders < MAX_REMINDERS:
            reminders += 1
            conversation.add({"role": "user", "content": feedback_text(reminder)})
        elif reminder == "empty" and not reply.tokens_out:
            raise ProviderError(f"The provider of {ctx.spec.label} kept sending replies of no tokens.")
        else:
            return "no_progress" if reminder in ("empty", "call_as_text") else "done"

        cut_off = cut_off + 1 if cut_off_feedback and not any(commands.values()) else 0
        without_progress = 0 if shell.new_commands > new_before else without_progress + 1
        if ctx.trajectory.seconds >= ctx.spec.max_time:
            return "max_time"
        if cut_off == MAX_CUT_OFF:
            return "cut_off"
        if without_progress == MAX_WITHOUT_PROGRESS:
            return "no_progress"
    return "max_steps"


def _reminder_for(reply: Reply, shell: _Shell) -> str | None:
    """Return the name of the reminder for a reply with no tool call. None if the model is really done."""
    text = str(reply.message.get("content") or "").strip()
    if not text:
        return "empty"
    if _CALL_AS_TEXT.search(text):
        return "call_as_text"
    return None if shell.has_changed_source() else "unchanged"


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


class _Shell:
    """Runs the model's commands in its workspace, and writes the tool result that the model gets for each."""

    def __init__(self, ctx: AttemptContext, workspace: Workspace) -> None:
        self._ctx, self._workspace = ctx, workspace
        self._repeats = RepeatDetector(workspace)
        self.new_commands = 0
        """How many commands have run that were not repeats."""

    def answer(self, command: str | None) -> str:
        """Run `command`, and return its output and exit code with any feedback. None stands for a malformed call."""
        spec, trajectory = self._ctx.spec, self._ctx.trajectory
        if command is None:
            return feedback_text("malformed")
        if trajectory.seconds >= spec.max_time:
            return feedback_text("out_of_time")
        timeout = min(spec.command_timeout, spec.max_time - trajectory.seconds + 1)
        done, is_repeat = self._repeats.run(command, lambda: self._execute(command, timeout))
        parts = [printable(done.output).rstrip(), f"[exit code {done.exit_code}]"]
        if done.limit:
            parts.append(feedback_text(done.limit, timeout=f"{timeout:.3g}" if timeout < 100 else f"{timeout:.0f}"))
        if done.cut:
            parts.append(feedback_text("output_cut"))
        if is_repeat:
            trajectory.repeated_commands += 1
            parts.append(feedback_text("repeated"))
        else:
            self.new_commands += 1
        return "\n".join(filter(None, parts))

    def has_changed_source(self) -> bool:
        """Return whether a source file was edited, or one was added with an ending that the project uses.

        The stored split tells tests from source, as `TaskEnv.is_test` would give away which files the fix changes.
        """
        changed = edits.changed_file_hashes(self._workspace) if self.new_commands else {}
        if changed is None:
            return True
        tree, split = self._workspace.source.tree, self._ctx.task_env.task.split
        endings = {posixpath.splitext(path)[1] for path in tree} - {""}
        return any(
            not split.is_test(path) and (path in tree or posixpath.splitext(path)[1] in endings) for path in changed
        )

    def _execute(self, command: str, timeout: float) -> Completed:
        """Run a command in the workspace, and add its duration to the attempt's time."""
        start = time.monotonic()
        done = self._workspace.run(command, timeout=timeout, keep=SHOWN_OUTPUT)
        self._ctx.trajectory.seconds += time.monotonic() - start
        return done
