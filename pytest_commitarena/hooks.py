"""The public names that a plugin needs. `docs/hooks.md` says how they are used."""

from pytest_commitarena.contestants.base import AttemptContext, Contestant, ContestantSpec
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.languages.other.runner import JUnit
from pytest_commitarena.models.chat import ChatRequest
from pytest_commitarena.sandbox.backends import open_backend
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.scoring.checks.base import Check, Findings
from pytest_commitarena.scoring.runner import Runner, SuiteRequest, SuiteRun
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.model import Environment, TestPaths

# The first release's names for the same classes.
Entrant, Turn = ContestantSpec, AttemptContext
Prepared, Source, Wish = BuiltEnvironment, ProjectTree, EnvironmentRequest
Request, Split = SuiteRequest, TestPaths

__all__ = [
    "AttemptContext",
    "Backend",
    "BuiltEnvironment",
    "ChatRequest",
    "Check",
    "Contestant",
    "ContestantSpec",
    "Entrant",
    "Environment",
    "EnvironmentRequest",
    "Findings",
    "JUnit",
    "Prepared",
    "ProjectTree",
    "Request",
    "Runner",
    "Source",
    "Split",
    "SuiteRequest",
    "SuiteRun",
    "TaskEnv",
    "TestPaths",
    "Turn",
    "Wish",
    "open_backend",
]
