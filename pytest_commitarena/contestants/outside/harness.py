"""Install an outside agent as a kit, run it in the workspace, and end it at the attempt's limits."""

from __future__ import annotations

import dataclasses
import math
import re
from typing import TYPE_CHECKING

from pytest_commitarena.contestants.base import Entrant, Needs, Turn, prompt, templates
from pytest_commitarena.contestants.outside import programs
from pytest_commitarena.contestants.outside.programs import Program
from pytest_commitarena.environments import building
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.javascript import install
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import InputError, ProviderError, SandboxError
from pytest_commitarena.sandbox.base import Completed, Platform
from pytest_commitarena.scoring.bench import Bench
from pytest_commitarena.text import printable, shorten
from pytest_commitarena.threads import DaemonPool
from pytest_commitarena.trees import Changes, File

if TYPE_CHECKING:
    from pytest_commitarena.contestants.outside.switchboard import Switchboard

DUMMY_KEY = "sk-this-is-not-a-key"
_NODE = 22
_TICK_S = 0.05
_A_WEEK_S = 7 * 86_400


class OutsideAgent:
    needs: Needs = "tools"

    def program(self, entrant: Entrant) -> Program:
        """The user's settings win over what is known of the agent."""
        known = programs.known().get(entrant.harness, Program(""))
        program = Program(
            entrant.agent_command or known.command,
            entrant.agent_install or known.install,
            entrant.agent_version or known.version,
            known.speaks,
            known.is_native and not entrant.agent_install,
        )
        if not program.command:
            raise InputError(f"{entrant.label} has the harness `{entrant.harness}`, so it needs `agent-command`.")
        return program

    def fingerprint(self, entrant: Entrant) -> object:
        return templates("outside"), entrant.harness, self.program(entrant), entrant.side_models

    def attempt(self, turn: Turn) -> Changes:
        from pytest_commitarena.contestants.outside.switchboard import Switchboard

        program, text = self.program(turn.entrant), prompt("outside", problem=turn.problem()).encode(errors="replace")
        with turn.workspace(_kits(turn.bench, program)) as workspace:
            sandbox, board = workspace.sandbox, Switchboard(turn)
            sandbox.put(sandbox.root, {"prompt.txt": File(text)})
            sandbox.variables |= _variables(turn.entrant, sandbox.listen(board.answer))
            sandbox.variables["COMMITARENA_PROMPT_FILE"] = f"{sandbox.root}/prompt.txt"
            sandbox.variables |= {"COMMITARENA_AGENT": sandbox.kits[-1]} if program.install else {}
            try:
                done = _run(workspace, _command(turn.entrant, program), text, board, turn.entrant.max_time)
            finally:
                board.close()
                turn.notes.seconds = board.seconds
                turn.notes.messages += [
                    {"role": "system", "content": f"The relay refused: {why}"} for why in board.refusals
                ]
            turn.notes.stop_reason = _why_it_stopped(turn, board, done)
            return turn.take(workspace)


def _command(entrant: Entrant, program: Program) -> str:
    """Return the command, with the options that make a known agent use the Responses API if the model needs it."""
    if entrant.uses_responses and not entrant.agent_command and entrant.harness in programs.RESPONSES_OPTIONS:
        return f"{program.command.rstrip()} {programs.RESPONSES_OPTIONS[entrant.harness]}"
    return program.command


def _kits(bench: Bench, program: Program) -> list[str]:
    """The agent's own comes last. Node.js is there for an installation that uses it."""
    if not program.install:
        return []
    backend, platform = bench.host.backend, Platform(bench.prepared.platform.python)
    if re.search(r"\b(?:npm|npx|node)\b", program.install):
        platform = dataclasses.replace(platform, kits=(install.node_kit(backend, platform, _NODE, or_any=True),))

    def work(builder: Builder) -> None:
        sandbox = builder.sandbox
        install.use_shared_cache(builder)
        sandbox.variables |= {"COMMITARENA_AGENT": sandbox.env, "COMMITARENA_AGENT_VERSION": program.version}
        builder.step(program.install, "The agent could not be installed", cwd=f"{sandbox.root}/scratch")

    own = building.kit(backend, platform, (program.install, program.version), work)
    return [*(() if program.is_native else platform.kits), own]


def _variables(entrant: Entrant, port: int) -> dict[str, str]:
    address = f"http://127.0.0.1:{port}"
    return {
        **dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], DUMMY_KEY),
        **dict.fromkeys(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"], address),
        **dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], f"{address}/v1"),
        "COMMITARENA_PROTOCOL": "anthropic" if entrant.provider == "anthropic" else "openai",
        "COMMITARENA_MODEL": entrant.model_name,
        "COMMITARENA_SIDE_MODEL": [*entrant.side_models, entrant.model_name][0],
        "COMMITARENA_MAX_TOKENS": str(entrant.max_tokens),
        "COMMITARENA_COMMAND_TIMEOUT": str(math.ceil(entrant.command_timeout)),
    }


def _run(workspace: Workspace, command: str, text: bytes, board: Switchboard, max_time: float) -> Completed | None:
    """None if the agent had to be ended."""
    running = DaemonPool(1).submit(workspace.run, command, timeout=_A_WEEK_S, stdin=text, keep=8000)
    running.add_done_callback(lambda _: board.over.set())
    while not board.over.wait(_TICK_S) and board.seconds < max_time:
        pass
    board.over.set()
    done = running.result() if running.done() else None
    workspace.sandbox.stop()
    return done


def _why_it_stopped(turn: Turn, board: Switchboard, done: Completed | None) -> str:
    """Raises if the fault is not the model's, so that the attempt gets no verdict."""
    if board.error:
        raise board.error
    if board.stop_reason:
        return board.stop_reason
    last, has_failed = board.last, done is None or done.exit_code != 0
    output = shorten(printable(done.output).strip(), 3000) if done else "(it was ended at `max-time`)"
    if done and done.limit:
        output += f"\nIt hit the sandbox's limit on {done.limit}."
    if last and last.is_overflow and board.steps:
        return "context_overflow"
    # Only the agents that we know can be trusted to exit with an error when they give up.
    # Even they take a stream that broke off for a whole reply.
    if last and (has_failed or not board.steps or turn.entrant.agent_command or (last.fault and last.status == 200)):
        if last.fault:
            raise ProviderError(
                f"The provider of {turn.entrant.label} failed the agent's last call. It said: {last.fault}"
            )
        if last.refusal:
            raise ProviderError(f"The relay refused the last call of {turn.entrant.label}. {last.refusal}")
    if not board.steps:
        refused = f" The relay refused: {board.refusals[-1]}" if board.refusals else ""
        raise SandboxError(
            f"The agent of {turn.entrant.label} ended without a call to its model.{refused} It printed:\n{output}"
        )
    if done and has_failed:
        turn.notes.messages.append(
            {"role": "system", "content": f"The agent's exit status was {done.exit_code}:\n{output}"}
        )
    if done is None:
        return "max_time"
    if board.progress.is_last_reply_cut:  # Some agents then exit with an error, and others as if they had finished.
        return "cut_off"
    return "agent_failed" if has_failed else "done"
