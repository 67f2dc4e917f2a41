"""The public names that a plugin needs. `docs/extending.md` says how they are used."""

from pytest_commitarena.agent.conversation import Trajectory
from pytest_commitarena.contestants.base import AttemptContext, Contestant, ContestantSpec, ContextFile, Needs
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.environments.from_setup import build_from_setup
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import BuildError, PatchFailed, SandboxError
from pytest_commitarena.languages.other import JUnit
from pytest_commitarena.models.chat import ChatRequest, HttpRequest, Message, Reply, ResponseChunk
from pytest_commitarena.runs.result import Attempt, Result, Verdict
from pytest_commitarena.sandbox import open_backend
from pytest_commitarena.sandbox.base import (
    Backend,
    Completed,
    Limit,
    Limits,
    Listing,
    Platform,
    RelayConnection,
    Sandbox,
)
from pytest_commitarena.scoring.checks import Check, ConfirmingRunner, Findings
from pytest_commitarena.scoring.runner import (
    DescribingRunner,
    MixedFile,
    Outcome,
    Runner,
    Shown,
    SuiteRequest,
    SuiteRun,
)
from pytest_commitarena.scoring.supervision import CommandResult, EventTimeouts, SupervisedSuite
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Edit, Issue, SharedRun, Structure, Task, TestPaths
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import EXECUTABLE, Changes, File, Tree

__all__ = [
    "EXECUTABLE",
    "Attempt",
    "AttemptContext",
    "Backend",
    "BuildError",
    "BuiltEnvironment",
    "Changes",
    "ChatRequest",
    "Check",
    "CommandResult",
    "Completed",
    "ConfirmingRunner",
    "Contestant",
    "ContestantSpec",
    "ContextFile",
    "Conventions",
    "DescribingRunner",
    "Edit",
    "Environment",
    "EnvironmentRequest",
    "EventTimeouts",
    "File",
    "Findings",
    "HttpRequest",
    "Issue",
    "JUnit",
    "Limit",
    "Limits",
    "Listing",
    "Message",
    "MixedFile",
    "Needs",
    "Outcome",
    "PatchFailed",
    "Platform",
    "ProjectTree",
    "Recipe",
    "RelayConnection",
    "Reply",
    "ResponseChunk",
    "Result",
    "Runner",
    "Sandbox",
    "SandboxConfig",
    "SandboxError",
    "Settings",
    "SharedRun",
    "Shown",
    "Structure",
    "SuiteRequest",
    "SuiteRun",
    "SupervisedSuite",
    "Task",
    "TaskEnv",
    "TestPaths",
    "Trajectory",
    "Tree",
    "Verdict",
    "Workspace",
    "build_from_setup",
    "open_backend",
]
