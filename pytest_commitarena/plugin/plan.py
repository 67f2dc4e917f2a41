"""The plan of a run, which the controller sends to each worker."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_commitarena.attempt import AttemptRunner
from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.plugin.items import AttemptCollector
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs import order
from pytest_commitarena.runs.controller_api import ControllerAPI
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.settings import Settings
from pytest_commitarena.util import cache, private_paths


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to list and make a run's attempts. It holds no key, and of a task only id and labels."""

    settings: Settings
    labels: dict[str, list[str]]
    """Each task's id, with its labels."""
    specs: list[ContestantSpec]
    token: str
    """A random name for this run. A suite's outcome is reused only under the same one."""
    hidden_paths: list[str] = field(default_factory=list)
    """The paths that no sandbox may show, such as all tasks' repositories. The controller fills this in."""

    @functools.cached_property
    def attempts(self) -> list[Attempt]:
        """The attempts of this run or shard, in the order in which they are made."""
        settings, tasks = self.settings, list(self.labels)
        return list(order.attempts(tasks, self.specs, settings.repeat, settings.shard, shuffle=settings.stop_early))

    def attempt_function(self, controller: ControllerAPI, registry: Registry) -> Callable[[Attempt], Result]:
        """Return a function that makes one attempt and returns its result, and hide what its sandboxes must not see."""
        if not self.hidden_paths:
            for task in map(controller.task, self.labels):
                private_paths.add(task.repo, task.folder)
            self.hidden_paths.extend(private_paths.listed())
        private_paths.add(*self.hidden_paths)
        sandbox_config = functools.cache(lambda: registry.sandbox_config(cache.for_run(self.token)))
        runner = AttemptRunner(controller, registry, sandbox_config)
        specs = {spec.label: spec for spec in self.specs}
        return lambda attempt: runner.run(attempt, specs[attempt.contestant])

    def collector(self, make: Callable[[Attempt], Result]) -> AttemptCollector:
        """Return the pytest plugin that collects the attempts as items, each of which calls `make`."""
        return AttemptCollector(self.attempts, self.labels, make)
