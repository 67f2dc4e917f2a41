"""What a contestant is given, and what it hands in."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib import resources
from string import Template
from typing import Literal, Protocol

from pytest_commitarena.contestants.outside.programs import Program
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import ArenaError, InputError, ProviderError
from pytest_commitarena.models.chat import ChatRequest, HttpRequest, Message, Reply, ResponseChunk
from pytest_commitarena.scoring import changes, leaks, verdict
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.settings import PLAIN_REPLY, Settings
from pytest_commitarena.tasks.conventions import ALL, any_of
from pytest_commitarena.tasks.model import in_prompt_order
from pytest_commitarena.util import trees
from pytest_commitarena.util.renames import old_arguments, old_attributes
from pytest_commitarena.util.trees import Changes, File

_CONTEXT_FILES = re.compile(
    r"(?:^|/)(?:(?:AGENTS?|CLAUDE|GEMINI|QWEN|CONVENTIONS)(?:\.\w+)?\.md|\.(?:cursor|windsurf|cline)rules"
    r"|copilot-instructions\.md|\.(?:claude|cursor|codex|windsurf|clinerules)/.*|\.github/instructions/.*)$"
)
# The environment was built from the fix's version of these, and they name no test.
_DEPENDENCIES = re.compile(rf"(?:^|/)(?:{any_of(ALL.dependency_file_regexes)}|[^/]*[-.]lock(?:\.json|\.yaml)?)$")
_MAX_FAILURES = 8000

Needs = Literal["nothing", "chat", "tools", "relay"]


@dataclass(frozen=True)
class ContextFile:
    """Notes for the model, such as an AGENTS.md: as a file in the workspace, in the prompt, or both."""

    text: str
    in_repo: bool = True
    in_prompt: bool = True
    name: str = "AGENTS.md"

    def __post_init__(self) -> None:
        if not trees.is_safe_path(self.name):
            raise InputError(f"A context file's name must be a path inside the workspace, not {self.name!r}.")


@dataclass(frozen=True)
class ContestantSpec:
    """A contestant's label, model, harness and limits. It holds no secret, for workers get it.

    A field that has the name of a setting is filled with that setting's value for this contestant.
    """

    label: str
    model: str
    harness: str = Settings.harness
    max_steps: int = Settings.max_steps
    max_tokens: int = PLAIN_REPLY
    max_time: float = Settings.max_time
    command_timeout: float = Settings.command_timeout
    temperature: float | None = Settings.temperature
    context: ContextFile | None = None
    strip_context_files: bool = Settings.strip_context_files
    prompt: str = Settings.prompt
    """`issue`: the model gets the issue, and neither the new tests nor their output."""
    window: int | None = None
    harness_hash: str = ""
    patches: dict[str, str] = field(default_factory=dict, repr=False)
    """By task, for a predictions file."""
    agent_command: str | None = None
    agent_install: str | None = None
    agent_version: str | None = None
    provider: str = ""
    model_name: str = ""
    """As its provider knows it."""
    side_models: tuple[str, ...] = ()
    uses_responses: bool = False
    """Whether the model must be called through OpenAI's Responses API."""
    cpus: float | None = None
    memory: int | None = None
    """These two are for its own workspace. Scoring has the run's."""
    prompt_hash: str = ""


@dataclass
class Trajectory:
    """What happened on the way. It is saved whatever happens."""

    messages: list[Message] = field(default_factory=list)
    stop_reason: str = "done"
    seconds: float = 0
    """Of the model's calls and commands."""
    repeated_commands: int = 0
    repaired: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


@old_attributes(bench="task_env", entrant="spec", notes="trajectory", take="collect")
@dataclass(frozen=True)
class AttemptContext:
    """One attempt, from the contestant's side."""

    task_env: TaskEnv
    spec: ContestantSpec
    chat: Callable[[ChatRequest], Reply]
    relay: Callable[[HttpRequest], Iterator[ResponseChunk]]
    trajectory: Trajectory = field(default_factory=Trajectory)
    _unfinished: dict[str, File | None] = field(default_factory=dict, repr=False)

    def problem(self) -> str:
        """The task, with what its tests print now. It has neither the commit's message nor its fix.

        A task that does not fail here raises `BrokenTask`, before any money is spent.
        """
        task_env, context = self.task_env, self.spec.context
        tests = in_prompt_order(task_env.task)
        failures = verdict.failure_output(verdict.run_unchanged(task_env), tests, _MAX_FAILURES)
        if self.spec.prompt == "issue":
            issue = task_env.task.issue
            assert issue
            text = prompt(
                "issue", title=issue.title, body=issue.body, command=task_env.runner.command(task_env.task, [])
            )
        else:
            command = task_env.runner.command(task_env.task, tests)
            text = prompt(
                "failures" if command else "check",
                problem=task_env.task.prompt.strip(),
                failures=failures,
                command=command,
            )
        if context and context.in_prompt:
            text = prompt("context", name=context.name, text=context.text.strip()) + f"\n\n{text}"
        return text

    @property
    def context_changes(self) -> Changes:
        """How the model's workspace differs from the tree that is scored."""
        context, task = self.spec.context, self.task_env.task
        found: dict[str, File | None] = {}
        if self.spec.prompt == "issue":
            found |= {
                edit.path: self.task_env.parent.tree.get(edit.path)
                for edit in task.tests
                if not _DEPENDENCIES.search(edit.path)
            }
        if self.spec.strip_context_files:
            found |= dict.fromkeys(filter(_CONTEXT_FILES.search, self.task_env.tree.keys() - self.task_env.fix.keys()))
        if context and context.in_repo:
            found[posixpath.join(task.root, context.name)] = File(context.text.encode(errors="replace"))
        return found

    @old_arguments(kits="tool_mounts")
    @contextmanager
    def workspace(self, tool_mounts: Sequence[str] = ()) -> Iterator[Workspace]:
        """Open a sandbox with the failing code. If the provider fails meanwhile, what was changed there is kept."""
        leaks.require_none(self.task_env, tool_mounts=tool_mounts)
        usual = self.task_env.sandbox_config.limits
        limits = replace(usual, cpus=self.spec.cpus or usual.cpus, memory=self.spec.memory or usual.memory)
        with self.task_env.open(self.context_changes, tool_mounts=tool_mounts, limits=limits) as workspace:
            workspace.start_services()
            try:
                yield workspace
            except ProviderError:
                with suppress(ArenaError):
                    self._unfinished.update(self.collect(workspace))
                raise

    def collect(self, workspace: Workspace) -> Changes:
        collected = changes.collect(self.task_env, workspace)
        self.trajectory.passed_over = collected.passed_over[:50]
        ours = self.context_changes
        return {path: file for path, file in collected.changes.items() if path not in ours}


def unfinished_changes(ctx: AttemptContext) -> Changes:
    """Return what had been changed in the workspace when the provider failed."""
    return ctx._unfinished


class Contestant(Protocol):
    needs: Needs
    """Of a model. With `nothing`, no key and no price are asked for. With `relay`, it is a `RelayedContestant`."""

    def fingerprint(self, spec: ContestantSpec) -> object:
        """All that makes this harness what it is, apart from the limits, such as its prompts.

        It goes into `harness_hash`, so a run with another fingerprint starts a new row.
        """

    def attempt(self, ctx: AttemptContext) -> Changes:
        """The change set, relative to `ctx.task_env.tree`. May raise `PatchFailed`."""


class RelayedContestant(Contestant, Protocol):
    """A contestant that runs a program in the sandbox, whose model calls go through the relay. It `needs` "relay"."""

    def program(self, spec: ContestantSpec) -> Program:
        """Return the program, with its version and the API format that it speaks."""


@dataclass(frozen=True)
class Traits:
    """What a contestant may declare beyond `Contestant`, as its attribute `traits`. Most need none of it."""

    prepare_spec: Callable[[ContestantSpec], ContestantSpec] = lambda spec: spec
    """Adjusts the spec on the controller, once, before the row's identity is made from it."""
    fingerprint_starts_row: bool = True
    """False where the fingerprint holds only prompts that a release may reword. A stored row is then resumed."""


def traits_of(contestant: Contestant) -> Traits:
    """Return the traits that a contestant declares, or else the defaults."""
    declared = getattr(contestant, "traits", None)
    return declared if isinstance(declared, Traits) else Traits()


def without_agent_settings(spec: ContestantSpec) -> ContestantSpec:
    """Return `spec` without the settings for outside agents, for a harness that they do not concern."""
    return replace(spec, agent_command=None, agent_install=None, agent_version=None)


def prompt(template: str, /, **fields: object) -> str:
    return Template(_read(template)).substitute(fields).strip()


def templates(*names: str) -> list[str]:
    return [_read(name) for name in ("failures", "check", "context", *names)]


@functools.cache
def _read(name: str) -> str:
    return resources.files(__package__).joinpath(f"prompts/{name}.txt").read_text("utf-8")
