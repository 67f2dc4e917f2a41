"""What the controller tells each worker. It holds no key, and no task beyond its id."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from pytest_commitarena import cache
from pytest_commitarena.attempt import Arena
from pytest_commitarena.contestants.base import Entrant
from pytest_commitarena.plugin.items import Items
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs import order
from pytest_commitarena.runs.desk import Desk
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.settings import Settings


@dataclass(frozen=True)
class Plan:
    settings: Settings
    labels: dict[str, list[str]]
    """Each task's id, with its labels."""
    entrants: list[Entrant]
    token: str
    """Names this run, within which alone a suite's outcome is reused."""

    @functools.cached_property
    def attempts(self) -> list[Attempt]:
        return list(order.attempts(list(self.labels), self.entrants, self.settings.repeat, self.settings.shard))

    def maker(self, desk: Desk, registry: Registry) -> Callable[[Attempt], Result]:
        arena = Arena(desk, functools.cache(lambda: registry.host(cache.for_run(self.token))), registry.runner)
        entrants = {entrant.label: entrant for entrant in self.entrants}

        def make(attempt: Attempt) -> Result:
            entrant = entrants[attempt.contestant]
            return arena.run_with(attempt, entrant, functools.partial(registry.contestant, entrant))

        return make

    def items(self, make: Callable[[Attempt], Result]) -> Items:
        return Items(self.attempts, self.labels, make)
