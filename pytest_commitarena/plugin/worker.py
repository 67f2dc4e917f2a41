"""An xdist worker: it holds sandboxes, and asks the controller for everything else."""

from __future__ import annotations

import functools
import gc
import logging
import os
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

import pytest

from pytest_commitarena.attempt import AttemptRunner
from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.plugin import internals
from pytest_commitarena.plugin.channel import ControllerClient
from pytest_commitarena.plugin.items import NODE_ID_PREFIX, AttemptCollector, ordered_attempts
from pytest_commitarena.plugin.output.log import log_to_channel
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs.controller_api import ControllerAPI
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.settings import Settings
from pytest_commitarena.util import cache, private_paths, records
from pytest_commitarena.util.threads import exit_guard

_log = logging.getLogger(__name__)
_EXIT_PATIENCE_S = 10


@dataclass(frozen=True)
class RunSpec:
    """All that a worker needs to list and make a run's attempts. It holds no key, and of a task only id and labels."""

    settings: Settings
    labels: dict[str, list[str]]
    """Each task's id, with its labels."""
    contestants: list[ContestantSpec]
    token: str
    """A random name for this run. A suite's outcome is reused only under the same one."""
    hidden_paths: list[str] = field(default_factory=list)
    """The paths that no sandbox may show, such as all tasks' repositories. The controller fills this in."""

    @functools.cached_property
    def attempts(self) -> list[Attempt]:
        """The attempts of this run or shard, in the order in which they are made."""
        given = self.settings
        tasks = list(self.labels)
        return list(ordered_attempts(tasks, self.contestants, given.repeat, given.shard, shuffle=given.stop_early))

    @functools.cached_property
    def by_node_id(self) -> dict[str, Attempt]:
        return {NODE_ID_PREFIX + attempt.name: attempt for attempt in self.attempts}

    def attempts_of(self, node_ids: Sequence[str]) -> list[Attempt]:
        """Return the attempts of these items. Another plugin's items have none."""
        return [self.by_node_id[one] for one in node_ids if one in self.by_node_id]

    def attempt_function(self, controller: ControllerAPI, registry: Registry) -> Callable[[Attempt], Result]:
        """Return a function that makes one attempt and returns its result, and hide what its sandboxes must not see."""
        private_paths.add(*self.hidden_paths)
        sandbox_config = functools.cache(lambda: registry.sandbox_config(cache.for_run(self.token)))
        runner = AttemptRunner(controller, registry, sandbox_config)
        specs = {spec.label: spec for spec in self.contestants}
        return lambda attempt: runner.run(attempt, specs[attempt.contestant])


class Worker:
    """The pytest plugin of an xdist worker. It makes the attempts that xdist sends, and exits with its controller."""

    def __init__(self, config: pytest.Config) -> None:
        given = internals.worker_input(config)
        log_to_channel(config, given["commitarena_log_channel"])
        _log.info("worker started in process %d on %s", os.getpid(), platform.node())
        spec = records.loads(RunSpec, given["commitarena_spec"])
        self._is_done = False
        controller = cast(ControllerAPI, ControllerClient(given["commitarena_channel"], self._exit_without_controller))
        make = spec.attempt_function(controller, Registry(spec.settings, config.pluginmanager))
        config.pluginmanager.register(AttemptCollector(spec.attempts, spec.labels, make))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """Note that the work is done, so that the closing of the channel is no longer a fault."""
        self._is_done = True

    def _exit_without_controller(self) -> None:
        """Exit at once when the controller is gone, as nothing could be recorded. Sandboxes end with their pipes."""
        if not self._is_done:
            exit_guard.exit(1, _EXIT_PATIENCE_S)


def start(config: pytest.Config) -> None:
    config.pluginmanager.register(Worker(config))
    gc.freeze()  # The controller turned the collector off for our start.
    gc.enable()
