"""Install an outside agent as a tool mount, run it in the workspace, and end it at the attempt's limits."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pytest_commitarena.contestants.base import AttemptContext, ContestantSpec, Needs, Traits, prompt, templates
from pytest_commitarena.contestants.outside import programs
from pytest_commitarena.contestants.outside.programs import Program
from pytest_commitarena.environments import building
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.toolchains import InstallerToolchain
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import InputError, ProviderError, SandboxError
from pytest_commitarena.sandbox.base import Completed, Platform
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.threads import DaemonPool
from pytest_commitarena.util.trees import Changes, File

if TYPE_CHECKING:
    from pytest_commitarena.contestants.outside.proxy import AgentProxy

DUMMY_KEY = "sk-this-is-not-a-key"
_TICK_S = 0.05
_A_WEEK_S = 7 * 86_400


class OutsideAgent:
    """The contestant that runs another agent program, such as Claude Code, and relays its model calls."""

    needs: Needs = "relay"
    traits = Traits(fingerprint_starts_row=False)

    def __init__(self, toolchains: Sequence[InstallerToolchain]) -> None:
        """`toolchains` are those that an agent's install script may use."""
        self._toolchains = toolchains

    def program(self, spec: ContestantSpec) -> Program:
        known = programs.known().get(spec.harness, Program(""))
        program = Program(
            spec.agent_command or known.command,
            spec.agent_install or known.install,
            spec.agent_version or known.version,
            known.speaks,
            known.is_native and not spec.agent_install,
        )
        if not program.command:
            raise InputError(f"{spec.label} has the harness `{spec.harness}`, so it needs `agent-command`.")
        return program

    def fingerprint(self, spec: ContestantSpec) -> object:
        return templates("outside"), spec.harness, self.program(spec), spec.side_models

    def attempt(self, ctx: AttemptContext) -> Changes:
        from pytest_commitarena.contestants.outside.proxy import AgentProxy

        program, text = self.program(ctx.spec), prompt("outside", problem=ctx.problem()).encode(errors="replace")
        with ctx.workspace(_install(ctx.task_env, program, self._toolchains)) as workspace:
            sandbox, proxy = workspace.sandbox, AgentProxy(ctx)
            sandbox.put(sandbox.root, {"prompt.txt": File(text)})
            sandbox.variables |= _variables(ctx.spec, sandbox.listen(proxy.answer))
            sandbox.variables["COMMITARENA_PROMPT_FILE"] = f"{sandbox.root}/prompt.txt"
            if program.install:
                sandbox.variables["COMMITARENA_AGENT"] = sandbox.kits[-1]
            try:
                done = _run(workspace, _command(ctx.spec, program), text, proxy, ctx.spec.max_time)
            finally:
                proxy.close()
                ctx.trajectory.seconds = proxy.seconds
                ctx.trajectory.messages += [
                    {"role": "system", "content": f"The relay refused: {why}"} for why in proxy.refusals
                ]
            ctx.trajectory.stop_reason = _why_it_stopped(ctx, proxy, done)
            return ctx.collect(workspace)


def _command(spec: ContestantSpec, program: Program) -> str:
    """Return the command, with the options that a known agent needs for this model and these `agent-files`."""
    options = []
    if spec.uses_responses and spec.harness in programs.RESPONSES_OPTIONS:
        options.append(programs.RESPONSES_OPTIONS[spec.harness])
    if spec.agent_tree and spec.harness in programs.TRUST_OPTIONS:
        options.append(programs.TRUST_OPTIONS[spec.harness])
    return program.command if spec.agent_command else " ".join([program.command.rstrip(), *options])


def _install(task_env: TaskEnv, program: Program, toolchains: Sequence[InstallerToolchain]) -> list[str]:
    """Install the agent unless it is installed, and return the tool mounts that it runs with. Its own comes last."""
    if not program.install:
        return []
    backend, bare = task_env.sandbox_config.backend, Platform(task_env.built.platform.python)
    mounts = [mount for toolchain in toolchains if (mount := toolchain.mount_for(backend, bare, program.install))]

    def install_agent(builder: Builder) -> None:
        sandbox = builder.sandbox
        for toolchain in toolchains:
            toolchain.configure(builder)
        sandbox.variables |= {"COMMITARENA_AGENT": sandbox.env, "COMMITARENA_AGENT_VERSION": program.version}
        builder.step(program.install, "The agent could not be installed", cwd=f"{sandbox.root}/scratch")

    platform = dataclasses.replace(bare, tool_mounts=tuple(mounts))
    own = building.tool_mount(
        backend, platform, (program.install, program.version), install_agent, task_env.conventions
    )
    return [own] if program.is_native else [*mounts, own]


def _variables(spec: ContestantSpec, port: int) -> dict[str, str]:
    address = f"http://127.0.0.1:{port}"
    return {
        **dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], DUMMY_KEY),
        **dict.fromkeys(["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"], address),
        **dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], f"{address}/v1"),
        "COMMITARENA_PROTOCOL": "anthropic" if spec.provider == "anthropic" else "openai",
        "COMMITARENA_MODEL": spec.model_name,
        "COMMITARENA_SIDE_MODEL": [*spec.side_models, spec.model_name][0],
        "COMMITARENA_MAX_TOKENS": str(spec.max_tokens),
        "COMMITARENA_COMMAND_TIMEOUT": str(math.ceil(spec.command_timeout)),
    }


def _run(workspace: Workspace, command: str, text: bytes, proxy: AgentProxy, max_time: float) -> Completed | None:
    """Run the agent's command until it exits or must be ended. Return None if it had to be ended."""
    running = DaemonPool(1).submit(workspace.run, command, timeout=_A_WEEK_S, stdin=text, keep=8000)
    running.add_done_callback(lambda _: proxy.over.set())
    while not proxy.over.wait(_TICK_S) and proxy.seconds < max_time:
        pass
    proxy.over.set()
    done = running.result() if running.done() else None
    workspace.sandbox.stop()
    return done


def _why_it_stopped(ctx: AttemptContext, proxy: AgentProxy, done: Completed | None) -> str:
    """Return the attempt's stop reason. Raise if the fault is not the model's, so that it gets no verdict."""
    if proxy.error:
        raise proxy.error
    if proxy.stop_reason:
        return proxy.stop_reason
    last, has_failed = proxy.last, done is None or done.exit_code != 0
    output = shorten(printable(done.output).strip(), 3000) if done else "(it was ended at `max-time`)"
    if done and done.limit:
        output += f"\nIt hit the sandbox's limit on {done.limit}."
    if last and last.is_overflow and proxy.steps:
        return "context_overflow"
    # Only the agents that we know can be trusted to exit with an error when they give up.
    # Even they take a stream that broke off for a whole reply.
    if last and (has_failed or not proxy.steps or ctx.spec.agent_command or (last.fault and last.status == 200)):
        if last.fault:
            raise ProviderError(f"The provider of {ctx.spec.label} failed the agent's last call. It said: {last.fault}")
        if last.refusal:
            raise ProviderError(f"The relay refused the last call of {ctx.spec.label}. {last.refusal}")
    if not proxy.steps:
        refused = f" The relay refused: {proxy.refusals[-1]}" if proxy.refusals else ""
        raise SandboxError(
            f"The agent of {ctx.spec.label} ended without a call to its model.{refused} It printed:\n{output}"
        )
    if done and has_failed:
        ctx.trajectory.messages.append(
            {"role": "system", "content": f"The agent's exit status was {done.exit_code}:\n{output}"}
        )
    if done is None:
        return "max_time"
    if proxy.progress.is_last_reply_cut:  # Some agents then exit with an error, and others as if they had finished.
        return "cut_off"
    return "agent_failed" if has_failed else "done"
