"""Find out which model fixes your repository's bugs, from your own git history.

Only the names in `__all__` are public. They are imported on first use, as every pytest run loads this module.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_commitarena.api import Budget, load_run, load_tasks, mine, run_task
    from pytest_commitarena.contestants.base import ContextFile
    from pytest_commitarena.errors import ArenaError
    from pytest_commitarena.report.analysis.recommendation import Recommendation, recommend
    from pytest_commitarena.runs.result import Result
    from pytest_commitarena.tasks.model import Task

__all__ = [
    "ArenaError",
    "Budget",
    "ContextFile",
    "Recommendation",
    "Result",
    "Task",
    "load_run",
    "load_tasks",
    "mine",
    "recommend",
    "run_task",
]
_OUTSIDE_API = {
    "ArenaError": "errors",
    "Recommendation": "report.analysis.recommendation",
    "recommend": "report.analysis.recommendation",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_OUTSIDE_API.get(name, 'api')}"), name)

    def __dir__() -> list[str]:
        return __all__
