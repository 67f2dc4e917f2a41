"""The hooks by which a plugin adds a runner, conventions, a sandbox, a contestant or a check, and sees each result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_commitarena.contestants.base import Contestant, ContestantSpec
    from pytest_commitarena.runs.result import Result
    from pytest_commitarena.sandbox.base import Backend
    from pytest_commitarena.scoring.checks import Check
    from pytest_commitarena.scoring.runner import Runner
    from pytest_commitarena.settings import Settings
    from pytest_commitarena.tasks.conventions import Conventions


def pytest_commitarena_runners() -> Sequence[Runner]:
    """Return runners to offer. Where two claim the same tests, or have one name, the later plugin's wins."""
    raise NotImplementedError


def pytest_commitarena_conventions() -> Conventions:
    """Return what the files and the code of a language look like. It is added to the built-in languages'."""
    raise NotImplementedError


def pytest_commitarena_checks() -> Sequence[Check]:
    """Return checks to run on each pass. Where two have one name, the later plugin's wins."""
    raise NotImplementedError


@pytest.hookspec(firstresult=True)
def pytest_commitarena_sandbox(name: str, settings: Settings) -> Backend | None:
    """Return the backend for `--commitarena-sandbox=NAME`, or None if the name is not yours."""


@pytest.hookspec(firstresult=True)
def pytest_commitarena_contestant(spec: ContestantSpec) -> Contestant | None:
    """Return the contestant for `spec.model` and `spec.harness`, or None if they are not yours."""


def pytest_commitarena_result(result: Result, replayed: bool) -> None:
    """Receive a result on the controller, once it is safe on disk or when a resume replays it."""
