"""The code that runs in an exported image, so that a task is built and scored there as it is here.

`build.py` runs during `docker build` and `grade.py` after the agent, both on the backend in `backend.py`. This module
says where things are in the image, and what the export, the build and the grader hand to each other.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pytest_commitarena.environments.base import BuiltEnvironment
from pytest_commitarena.errors import InputError
from pytest_commitarena.runs.result import Result
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Edit
from pytest_commitarena.tasks.recipe import Environment

AGENT = "agent"
"""The user that the agent must run as. It can write neither the environment nor the grader."""
START_SERVICES = "start-services"
"""The command with which the agent starts the task's services."""

HOME = Path("/opt/commitarena")
PRIVATE = HOME / "grader"
"""Only root can read it. It holds our code, and the following files."""
REQUEST, RUNNER, TREE, RESULT = "request.json", "runner.pickle", "tree.zlib", "built.pickle"
TASK = "task.json"
"""The whole task, with its fix. It comes with the tests, and is never in the image."""
ORIGIN = "origin.json"
"""The first two fields of a `Graded`. It comes with the tests too."""
GRADED, CHANGE = "commitarena.json", "change.diff"
"""What the grader leaves beside Harbor's reward: a `Graded`, and the agent's whole change."""


@dataclass(frozen=True)
class BuildRequest:
    """The part of a task that its image is built from. The first four fields are those of its `ProjectTree`."""

    key: str
    root: str
    folder: str
    conventions: Conventions
    environment: Environment
    tests: list[Edit]
    tests_for_building: list[str]
    """The paths among those that a build may see, as it has a network."""
    hidden: list[Edit]
    """The changes that take the new tests out of the agent's workspace. Empty if it may see them."""
    shown_environment: Environment | None
    """If so, the environment whose options and variables name no hidden test."""


@dataclass(frozen=True)
class Graded:
    """The grader's result, and the task that it is for. The result does not say whose attempt it was."""

    task_digest: str
    """Of the task as it was before the export."""
    prompt: str
    result: Result


@dataclass(frozen=True)
class BuildResult:
    """What the build leaves for the grader."""

    built: BuiltEnvironment
    path: str
    """The base image's PATH."""
    variable_names: list[str]
    """The base image's variables. Their values are not kept, as a build's argument may be a credential."""


def require_image() -> None:
    """Raise `InputError` outside an exported image, as the build and the grader empty folders and end processes."""
    if not Path(__file__).is_relative_to(PRIVATE):
        raise InputError("This runs only inside the image of an exported task. Build that from its Dockerfile.")
