"""Prove a task on this machine."""

from __future__ import annotations

from pytest_commitarena.attempt import judge
from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring import leaks
from pytest_commitarena.scoring.bench import Bench
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import snapshots
from pytest_commitarena.tasks.model import Task, with_limits


class Benches:
    """Their host has no memo, so no outcome is ever reused."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._registry = settings, Registry(settings)
        self.host = self._registry.host()

    def open(self, task: Task) -> Bench:
        tree = snapshots.read(task, self._settings.repo)
        return Bench(self.host, self._registry.runner(task.runner), with_limits(task, self._settings), tree)


def prove(benches: Benches, task: Task) -> str:
    """Says what was proven, or raises `ArenaError`."""
    bench = benches.open(task)
    if judge(bench, {})["verdict"] != "fail":
        raise BrokenTask("With no change it does not simply fail.")
    if not bench.fix:
        return "noop fails; there is no known fix to try"
    if (gold := judge(bench, bench.fix)["verdict"]) != "pass":
        raise BrokenTask(f"The human fix gets the verdict {gold}.")
    leaks.require_none(bench, everywhere=True)
    return "gold passes, noop fails, the fix is hidden"
