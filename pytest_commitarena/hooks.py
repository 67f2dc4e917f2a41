"""The public names that a plugin needs. `docs/hooks.md` says how they are used."""

from pytest_commitarena.contestants.base import Contestant, Entrant, Turn
from pytest_commitarena.environments.base import Prepared, Source, Wish
from pytest_commitarena.models.chat import ChatRequest
from pytest_commitarena.sandbox.backends import open_backend
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.scoring.runner import Request, Runner, SuiteRun
from pytest_commitarena.scoring.runners.junit import JUnit
from pytest_commitarena.tasks.model import Environment, Split

__all__ = [
    "Backend",
    "ChatRequest",
    "Contestant",
    "Entrant",
    "Environment",
    "JUnit",
    "Prepared",
    "Request",
    "Runner",
    "Source",
    "Split",
    "SuiteRun",
    "Turn",
    "Wish",
    "open_backend",
]
