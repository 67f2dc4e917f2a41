"""An xdist worker: it holds sandboxes, and asks the controller for everything else."""

from __future__ import annotations

import gc
import os
from typing import Any, cast

import pytest

from pytest_commitarena.plugin.channel import ControllerClient
from pytest_commitarena.plugin.plan import Plan
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs.controller_api import ControllerAPI
from pytest_commitarena.util import records


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        given = cast(Any, config).workerinput
        plan = records.loads(Plan, given["commitarena_plan"])
        self._is_done = False
        controller = cast(ControllerAPI, ControllerClient(given["commitarena_channel"], self._leave))
        config.pluginmanager.register(plan.items(plan.maker(controller, Registry(plan.settings, config.pluginmanager))))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._is_done = True

    def _leave(self) -> None:
        """Without a controller, nothing that is done here could be recorded. Sandboxes end with their pipes."""
        if not self._is_done:
            os._exit(1)


def start(config: pytest.Config) -> None:
    config.pluginmanager.register(Worker(config))
    gc.freeze()  # The controller turned the collector off for our start.
    gc.enable()
