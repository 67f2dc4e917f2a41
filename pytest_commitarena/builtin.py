"""The built-in runners, sandboxes and contestants, registered as any plugin's are."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from pytest_commitarena.contestants import predictions
from pytest_commitarena.contestants.agent import Agent
from pytest_commitarena.contestants.base import Contestant, Entrant
from pytest_commitarena.contestants.controls import CONTROL, CONTROLS
from pytest_commitarena.contestants.oneshot import OneShot
from pytest_commitarena.contestants.outside import programs
from pytest_commitarena.contestants.outside.harness import OutsideAgent
from pytest_commitarena.sandbox.backends import NAMES, open_backend
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.runners.go import Go
from pytest_commitarena.scoring.runners.javascript import Jest, Node, Vitest
from pytest_commitarena.scoring.runners.junit import JUnit
from pytest_commitarena.scoring.runners.python import Pytest
from pytest_commitarena.scoring.runners.script import Script
from pytest_commitarena.settings import Settings

__all__ = ["CONTROLS", "HARNESSES"]

HARNESSES: dict[str, Contestant] = {"agent": Agent(), "diff": OneShot()}
HARNESSES |= dict.fromkeys([*programs.known(), programs.COMMAND], OutsideAgent())


@pytest.hookimpl(trylast=True)
def pytest_commitarena_runners() -> Sequence[Runner]:
    return [Pytest(), Go(), Vitest(), Jest(), Node(), JUnit(), Script()]


@pytest.hookimpl(trylast=True)
def pytest_commitarena_sandbox(name: str, settings: Settings) -> Backend | None:
    return open_backend(name, settings.base_image) if name in NAMES else None


@pytest.hookimpl(tryfirst=True, specname="pytest_commitarena_contestant")
def pytest_commitarena_control(entrant: Entrant) -> Contestant | None:
    """These have no harness, whichever the run has."""
    return predictions.Predictions() if entrant.model.startswith(predictions.PREFIX) else CONTROLS.get(entrant.model)


@pytest.hookimpl(trylast=True)
def pytest_commitarena_contestant(entrant: Entrant) -> Contestant | None:
    return None if entrant.model.startswith(CONTROL) else HARNESSES.get(entrant.harness)
