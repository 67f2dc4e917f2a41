"""What the controller tells each worker. It holds no key, and no task beyond its id."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from pytest_commitarena.attempt import AttemptRunner
from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.plugin.items import Items
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs import order
from pytest_commitarena.runs.controller_api import ControllerAPI
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.settings import Settings
from pytest_commitarena.util import cache


@dataclass(frozen=True)
class Plan:
    settings: Settings
    labels: dict[str, list[str]]
    """Each task's id, with its labels."""
    specs: list[ContestantSpec]
    token: str
    """Names this run, within which alone a suite's outcome is reused."""

    @functools.cached_property
    def attempts(self) -> list[Attempt]:
        return list(order.attempts(list(self.labels), self.specs, self.settings.repeat, self.settings.shard))

    def maker(self, controller: ControllerAPI, registry: Registry) -> Callable[[Attempt], Result]:
        sandbox_config = functools.cache(lambda: registry.sandbox_config(cache.for_run(self.token)))
        runner, specs = AttemptRunner(controller, registry, sandbox_config), {spec.label: spec for spec in self.specs}
        return lambda attempt: runner.run(attempt, specs[attempt.contestant])

    def items(self, make: Callable[[Attempt], Result]) -> Items:
        return Items(self.attempts, self.labels, make)
