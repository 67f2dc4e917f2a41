"""The free controls. They go through the same scoring, and bound what any model can reach."""

from __future__ import annotations

from pytest_commitarena.contestants.base import Contestant, Entrant, Needs, Turn
from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.trees import Changes

CONTROL = "builtin/"
GOLD, NOOP = f"{CONTROL}gold", f"{CONTROL}noop"


class Control:
    needs: Needs = "nothing"

    def __init__(self, applies_fix: bool) -> None:
        self._applies_fix = applies_fix

    def fingerprint(self, entrant: Entrant) -> object:
        return "control"

    def attempt(self, turn: Turn) -> Changes:
        if self._applies_fix and not turn.bench.fix:
            raise BrokenTask(f"{turn.bench.task.id} has no known fix for {GOLD} to apply.")
        return turn.bench.fix if self._applies_fix else {}


CONTROLS: dict[str, Contestant] = {GOLD: Control(applies_fix=True), NOOP: Control(applies_fix=False)}
