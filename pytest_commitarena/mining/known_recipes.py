"""Remember what the recipes of a repository's tasks needed, so that the next commit starts from that."""

from __future__ import annotations

import dataclasses
import shlex
import threading
from collections.abc import Iterable
from typing import Any

import yaml

from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.settings import OPTIONS, Settings
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.recipe import Recipe, recipe_from
from pytest_commitarena.util.text import redact

_HINTS = (
    *("given_requirements", "setup", "prepare", "test_args", "system_packages"),
    *("test_env", "services", "migrate", "memory", "image"),
)
"""The fields that come from the user or from a repair."""
DETECTED = ("python", "toolchain", "leave_out")
"""These are hints only where a recipe names them in `chosen`. All other fields are detected anew for each commit."""


class KnownRecipes:
    """What has worked in one repository, in this run or an earlier one. Any number of threads may use it."""

    def __init__(self, tasks: Iterable[Task] = (), given: Recipe | None = None) -> None:
        """`given` are the user's settings."""
        self._tasks, self._given = list(tasks), given or Recipe()
        self.followed_jobs: dict[str, str] = {}
        """What came of each CI job that was followed in this run, in words for the user."""
        self.useless_jobs: set[str] = set()
        """A hash for each job and failure against which it did nothing."""
        self.job_lock = threading.Lock()
        """Held while a job is tried, so that other commits do not try a useless one at the same time."""

    def add(self, task: Task) -> None:
        self._tasks.append(task)

    def hints_for(self, candidate: Candidate) -> Recipe:
        """Return the hints of the same project's task that is nearest in time, if they add to the user's settings."""
        same = [task for task in self._tasks if (task.runner, task.root) == (candidate.runner.name, candidate.root)]
        nearest = min(same, key=lambda task: abs((task.date or candidate.date) - candidate.date), default=None)
        hints = with_hints(Recipe(), nearest.environment.recipe if nearest else Recipe())
        return Recipe() if with_hints(self._given, hints) == self._given else hints


def given_by(settings: Settings) -> Recipe:
    """Return the part of a recipe that the user set."""
    recipe = recipe_from(settings)
    return dataclasses.replace(recipe, chosen=[name for name in DETECTED if getattr(recipe, name)])


def with_hints(given: Recipe, hints: Recipe) -> Recipe:
    """Return the user's recipe, with the hints for all that it does not set."""
    chosen = [name for name in DETECTED if name in given.chosen or name in hints.chosen]
    fields: dict[str, Any] = {name: getattr(given, name) or getattr(hints, name) for name in (*_HINTS, *chosen)}
    fields["test_env"] = hints.test_env | given.test_env
    fields["offline_env"] = {name: value for name, value in hints.offline_env.items() if name not in given.test_env}
    hinted = dataclasses.replace(given, **fields, chosen=chosen)
    return given if hinted == given else dataclasses.replace(hinted, setup_model=hints.setup_model)


def as_settings(recipe: Recipe, given: Recipe) -> str:
    """Return, as lines for `commitarena.yaml`, the hints in `recipe` that are not `given`. There may be none."""
    found: dict[str, object] = {}
    recipe, hints = dataclasses.replace(recipe, test_env=recipe.variables), (*_HINTS, *recipe.chosen)
    for name, option in OPTIONS.items():
        if option.recipe in hints and (value := getattr(recipe, option.recipe)) != getattr(given, option.recipe):
            if option.shape == "pairs":
                value = dict(sorted(value.items() - given.test_env.items()))
            found[name.replace("_", "-")] = shlex.join(value) if option.shape == "words" else value
    lines = yaml.safe_dump(found, sort_keys=False, allow_unicode=True, width=1000).splitlines(True) if found else []
    return "".join(line if "@localhost" in line else redact(line) for line in lines)  # That is the sandbox's own.
