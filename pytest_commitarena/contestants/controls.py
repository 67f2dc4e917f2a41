"""The free controls: the human fix, and no change. They are scored like any model, and bound what one can reach."""

from __future__ import annotations

from pytest_commitarena.contestants.base import AttemptContext, Contestant, ContestantSpec, Needs
from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.util.trees import Changes

CONTROL = "builtin/"
"""The prefix of the controls' names."""
GOLD, NOOP = f"{CONTROL}gold", f"{CONTROL}noop"


class Control:
    """A contestant that uses no model: it hands in the human fix (`gold`), or no change (`noop`)."""

    needs: Needs = "nothing"

    def __init__(self, applies_fix: bool) -> None:
        self._applies_fix = applies_fix

    def fingerprint(self, spec: ContestantSpec) -> object:
        return "control"

    def attempt(self, ctx: AttemptContext) -> Changes:
        if self._applies_fix and not ctx.task_env.fix:
            raise BrokenTask(f"{ctx.task_env.task.id} has no known fix for {GOLD} to apply.")
        return ctx.task_env.fix if self._applies_fix else {}


CONTROLS: dict[str, Contestant] = {GOLD: Control(applies_fix=True), NOOP: Control(applies_fix=False)}
