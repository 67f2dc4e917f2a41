"""The `Contestant` protocol, and what a contestant is given for an attempt."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib import resources
from string import Template
from typing import Literal, Protocol

from pytest_commitarena.agent.conversation import ChatModel, Conversation, Trajectory
from pytest_commitarena.contestants import agent_files, ripgrep
from pytest_commitarena.contestants.outside.programs import Program
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import ArenaError, InputError, ProviderError
from pytest_commitarena.models.chat import ChatRequest, HttpRequest, Reply, ResponseChunk
from pytest_commitarena.scoring import beyond_tests, changes, leaks, verdict
from pytest_commitarena.scoring.hidden_tests import terms
from pytest_commitarena.scoring.hidden_tests import workspace as hidden_workspace
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.runner import Runner, optional_method, unit_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.settings import PLAIN_REPLY, Settings
from pytest_commitarena.tasks.model import Edit, in_prompt_order, to_changes
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Changes, File, Tree

_MAX_FAILURES = 8000
_READ_THEIR_OWN_NOTES = ("claude-code", "codex", "command")

Needs = Literal["nothing", "chat", "tools", "relay"]
"""What a contestant needs of a model: nothing, plain chat, tool calls, or the relay for an outside program."""


@dataclass(frozen=True)
class ContextFile:
    """Notes for the model, such as an AGENTS.md: as a file in the workspace, in the prompt, or both."""

    text: str
    """The notes."""
    in_repo: bool = True
    """Whether the file is put into the project's folder in the workspace. It is never part of the change."""
    in_prompt: bool = True
    """Whether the text is put before the problem in the prompt."""
    name: str = "AGENTS.md"
    """The file's path, from the project's folder."""

    def __post_init__(self) -> None:
        if not trees.is_safe_path(self.name):
            raise InputError(f"A context file's name must be a path inside the workspace, not {self.name!r}.")


@dataclass(frozen=True)
class ContestantSpec:
    """A contestant's label, model, harness and limits. It holds no secret, for workers get it.

    A field that has the name of a setting is filled with that setting's value for this contestant.
    """

    label: str
    """The contestant's name in test ids and reports: its alias, or else its model."""
    model: str
    """The model as the user named it, such as `openai/NAME`."""
    harness: str = Settings.harness
    """The name of the harness, which chooses the `Contestant` that makes the attempts."""
    max_steps: int = Settings.max_steps
    """The most model calls in one attempt."""
    max_tokens: int = PLAIN_REPLY
    """The most tokens in one reply."""
    max_time: float = Settings.max_time
    """The most seconds for one attempt's model calls and commands."""
    command_timeout: float = Settings.command_timeout
    """The most seconds for one command."""
    temperature: float | None = Settings.temperature
    """The sampling temperature. None: none is sent."""
    context: ContextFile | None = None
    """Notes for the model, such as the file that the setting `context-file` names."""
    strip_context_files: bool = Settings.strip_context_files
    """Whether the repository's own files for agents, such as AGENTS.md, are removed from the workspace."""
    prompt: str = Settings.prompt
    """What the model is told. With `issue`, it gets the issue, and neither the new tests nor their output."""
    window: int | None = None
    """The model's context window in tokens, if it is known."""
    harness_hash: str = ""
    """A hash of the contestant's identity and prompts. Results with different hashes are never pooled."""
    patches: dict[str, str] = field(default_factory=dict, repr=False)
    """For a predictions file, the patch for each task id."""
    agent_command: str | None = None
    """The shell command that runs the user's own outside agent."""
    agent_install: str | None = None
    """The shell command that installs that agent."""
    agent_version: str | None = None
    """The version of a known outside agent, if not the default."""
    provider: str = ""
    """The name of the model's provider, such as `anthropic`."""
    model_name: str = ""
    """The model's name as its provider knows it."""
    side_models: tuple[str, ...] = ()
    """Other models that an outside agent may call through the relay."""
    uses_responses: bool = False
    """Whether the model must be called through OpenAI's Responses API."""
    cpus: float | None = None
    """The cores for the contestant's workspace. None: the run's limit, which scoring always uses."""
    memory: int | None = None
    """The bytes of memory for the contestant's workspace. None: the run's limit, which scoring always uses."""
    prompt_hash: str = ""
    """A hash of the built-in texts that the model is shown, which tells when a release has reworded them."""
    agent_tree: list[Edit] | None = field(default=None, repr=False)
    """The files that the setting `agent-files` names. They replace the snapshot's files for agents."""

    @property
    def agent_files(self) -> Tree:
        """`agent_tree` as a tree, which is empty if that is None."""
        return trees.apply({}, to_changes(self.agent_tree or []))


@dataclass(frozen=True)
class AttemptContext:
    """All that a contestant gets for one attempt: the task, its own spec, model calls and a sandbox."""

    task_env: TaskEnv
    """The task, with its files and its built environment. It also holds the fix, which no model may see."""
    spec: ContestantSpec
    """The contestant's model and limits."""
    chat: Callable[[ChatRequest], Reply]
    """Sends a request to the model and returns its reply. The controller holds the key and the budget."""
    relay: Callable[[HttpRequest], Iterator[ResponseChunk]]
    """Forwards an outside agent's HTTP request to the provider, and yields the response in chunks."""
    trajectory: Trajectory = field(default_factory=Trajectory)
    """Where the contestant records its messages, its time and why it stopped."""
    _unfinished: dict[str, File | None] = field(default_factory=dict, repr=False)

    def problem(self) -> str:
        """Return the prompt for the task: the problem and its tests' present output, or only the issue in issue mode.

        It has neither the commit's message nor its fix. In either mode, a task that does not fail here raises
        `BrokenTask`, before any money is spent.
        """
        task_env, context = self.task_env, self.spec.context
        unchanged = verdict.run_unchanged(task_env)  # In every mode, as it raises `BrokenTask`.
        if self.spec.prompt == "issue":
            issue = task_env.task.issue
            assert issue
            text = prompt("issue", title=issue.title, body=issue.body, command=self._test_command([]))
            text += "\n\n" + prompt("old_tests")
            failures = failure_output(unchanged, task_env.task.fail_to_pass, _MAX_FAILURES)
            if untold := terms.untold(task_env.task, task_env.parent.tree, failures, task_env.conventions, issue.text):
                text += "\n\n" + prompt("terms", terms=terms.listed(untold))
        else:
            tests = in_prompt_order(task_env.task)
            command = self._test_command(tests)
            text = prompt(
                "failures" if command else "check",
                problem=task_env.task.prompt.strip(),
                failures=failure_output(unchanged, tests, _MAX_FAILURES),
                command=command,
            )
        if notes := optional_method(task_env.runner, Runner.command_notes)(task_env.task):
            text += f"\n\n{notes}"
        if commands := self._shown_checks():
            text += "\n\n" + prompt("commands", commands="\n".join(commands))
        if context and context.in_prompt:
            text = prompt("context", name=context.name, text=context.text.strip()) + f"\n\n{text}"
        return "\n\n".join([*self._instructions(), text])

    def _instructions(self) -> list[str]:
        """Return the instructions among the contestant's `agent-files`, unless its program reads them by itself."""
        if self.spec.harness in _READ_THEIR_OWN_NOTES:
            return []
        texts, deeper = agent_files.instructions(self.spec.agent_files, self.task_env.task.root)
        parts = [prompt("context", name=path, text=text) for path, text in texts.items()]
        return [*parts, prompt("more_notes", paths=", ".join(deeper))] if deeper else parts

    def _test_command(self, tests: Sequence[str]) -> str:
        """Return the command for the prompt. It passes over what cannot be loaded even with the human fix."""
        task_env = self.task_env
        broken = task_env.run(task_env.fix).broken if task_env.fix else {}
        left_out = dict.fromkeys([*task_env.task.left_out, *broken])
        shown = [entry for entry in left_out if not self._names_hidden_test(entry)]
        return task_env.runner.command(replace(self.shown_env.task, left_out=shown), tests)

    def _names_hidden_test(self, entry: str) -> bool:
        """Return whether a test id or a unit may have come with the fix, and so must not be shown in issue mode."""
        task_env = self.task_env
        path = task_env.source.path(unit_of(entry))
        is_old_file = entry == unit_of(entry) and path in task_env.parent.tree
        return self.spec.prompt == "issue" and path in to_changes(task_env.task.tests) and not is_old_file

    def _shown_checks(self) -> list[str]:
        """Return the check commands for the prompt. In issue mode, none may name a test that came with the fix."""
        task_env = self.task_env
        commands = beyond_tests.working_checks(task_env)
        if self.spec.prompt != "issue":
            return commands
        allowed = beyond_tests.check_commands(task_env.runner, self.shown_env.task)
        for edit in task_env.task.tests:
            if edit.path not in task_env.parent.tree:
                allowed = [command for command in allowed if posixpath.basename(edit.path) not in command]
        return [command for command in commands if command in allowed]

    @property
    def context_changes(self) -> Changes:
        """The changes that turn the scored tree into the model's workspace.

        They add, strip or replace the files for agents, and hide the new tests in issue mode.
        """
        context, task = self.spec.context, self.task_env.task
        found: dict[str, File | None] = {}
        if self.spec.prompt == "issue":
            found |= hidden_workspace.files(
                self.task_env.runner, task, self.task_env.parent.tree, self.task_env.conventions
            )
            found |= self.task_env.prepared_without(found)
        if self.spec.strip_context_files or self.spec.agent_tree is not None:
            old = filter(agent_files.is_agent_file, self.task_env.tree.keys() - self.task_env.fix.keys())
            found |= {**dict.fromkeys(old), **self.spec.agent_files}
        if context and context.in_repo:
            found[posixpath.join(task.root, context.name)] = File(context.text.encode(errors="replace"))
        return found

    @property
    def shown_env(self) -> TaskEnv:
        """`task_env`, with options and variables that name no hidden test in issue mode."""
        task_env = self.task_env
        if self.spec.prompt != "issue":
            return task_env
        shown = optional_method(task_env.runner, Runner.without_hidden_tests)(task_env.task, task_env.parent.tree)
        return task_env.with_task(environment=shown.environment)

    @contextmanager
    def workspace(self, tool_mounts: Sequence[str] = ()) -> Iterator[Workspace]:
        """Open a sandbox with the failing code. If the provider fails meanwhile, what was changed there is kept."""
        leaks.require_none(self.task_env, tool_mounts=tool_mounts)
        usual = self.task_env.sandbox_config.limits
        limits = replace(usual, cpus=self.spec.cpus or usual.cpus, memory=self.spec.memory or usual.memory)
        with self.shown_env.open(self.context_changes, tool_mounts=tool_mounts, limits=limits) as workspace:
            self.trajectory.lacked_ripgrep = not ripgrep.provide(workspace.sandbox, self.task_env.sandbox_config.memo)
            workspace.start_services()
            try:
                yield workspace
            except ProviderError:
                with suppress(ArenaError):
                    self._unfinished.update(self.collect(workspace))
                raise

    def collect(self, workspace: Workspace) -> Changes:
        """Return the changes made in `workspace`, as the change set to hand in. `context_changes` are left out."""
        collected = changes.collect(self.task_env, workspace)
        self.trajectory.passed_over = collected.passed_over[:50]
        ours = set(self.context_changes)
        if self.spec.agent_tree is not None:  # Hooks may write there.
            ours.update(filter(agent_files.is_agent_file, collected.changes))
        return changes.outside_of(ours, self.task_env, collected.changes)


def unfinished_changes(ctx: AttemptContext) -> Changes:
    """Return what had been changed in the workspace when the provider failed."""
    return ctx._unfinished


class Contestant(Protocol):
    """Makes attempts at tasks: given an `AttemptContext`, it returns the changes that should fix the bug."""

    needs: Needs
    """What it needs of a model.

    With `nothing`, no key or price is asked for. With `relay`, it must be a `RelayedContestant`.
    """

    def fingerprint(self, spec: ContestantSpec) -> object:
        """Return all that defines this harness apart from the limits, such as its prompts.

        It goes into `harness_hash`, so a run with another fingerprint starts a new row.
        """

    def attempt(self, ctx: AttemptContext) -> Changes:
        """Try to fix the task, and return the changes relative to `ctx.task_env.tree`. May raise `PatchFailed`."""


class RelayedContestant(Contestant, Protocol):
    """A contestant that runs a program in the sandbox, whose model calls go through the relay. It `needs` "relay"."""

    def program(self, spec: ContestantSpec) -> Program:
        """Return the program, with its version and the API format that it speaks."""


@dataclass(frozen=True)
class Traits:
    """Optional behaviour that a contestant may declare as its attribute `traits`. Most need none of it."""

    prepare_spec: Callable[[ContestantSpec], ContestantSpec] = lambda spec: spec
    """Adjusts the spec on the controller, once, before the row's identity is made from it."""
    fingerprint_starts_row: bool = True
    """False where the fingerprint holds only prompts that a release may reword. A stored row is then resumed."""


def traits_of(contestant: Contestant) -> Traits:
    declared = getattr(contestant, "traits", None)
    return declared if isinstance(declared, Traits) else Traits()


def _without_outside_agent(spec: ContestantSpec) -> ContestantSpec:
    return replace(spec, agent_command=None, agent_install=None, agent_version=None)


BUILT_IN_HARNESS = Traits(prepare_spec=_without_outside_agent, fingerprint_starts_row=False)
"""The traits of our agent and of the one-shot harness, which the settings for outside agents do not concern."""


def start_conversation(ctx: AttemptContext, system: str, problem: str) -> Conversation:
    spec = ctx.spec
    model = ChatModel(ctx.chat, spec.model, spec.label, spec.max_tokens, spec.window)
    return Conversation(model, system, problem, ctx.trajectory)


def prompt(template: str, /, **fields: object) -> str:
    """Return the text of `prompts/<template>.txt`, with `fields` filled in."""
    return Template(_read_template(template)).substitute(fields).strip()


def templates(*names: str) -> list[str]:
    """Return the unfilled texts of the shared prompts and of `names`, for a harness's fingerprint."""
    return [_read_template(name) for name in ("failures", "check", "context", *names)]


@functools.cache
def _read_template(name: str) -> str:
    return resources.files(__package__).joinpath(f"prompts/{name}.txt").read_text("utf-8")
