"""Share what one whole run shows about a large suite: how long it takes, and what it needs in order to run.

No test's outcome is shared. Scoring runs the whole suite with the human fix, and requires what passes there. So to run
less here changes no verdict, except that a flaky test is less likely to be noticed.

Choosing tests by what they touch would save little. In networkx, 265 of 267 test files import the whole package. In
sqlparse, recording coverage with pytest-testmon 2.4.2 takes 2.5 times the suite's time, and still selects 42% of it.
"""

from __future__ import annotations

import datetime
import posixpath
import re
import threading
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.known_recipes import KnownRecipes
from pytest_commitarena.mining.rejections import SuiteHealth
from pytest_commitarena.mining.trial import SuiteSetup
from pytest_commitarena.scoring.required import LARGE_SUITE_S, LARGE_SUITE_TESTS
from pytest_commitarena.scoring.runner import SuiteRun, units_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache

MAX_DISTANCE = datetime.timedelta(days=730)
"""How far from the commit of a whole run another may be, and still share it."""


@dataclass(frozen=True)
class SharedSuite:
    """A large suite, as one whole run with the human fix found it."""

    commit: str
    date: datetime.datetime
    recipe: Recipe
    setup: SuiteSetup
    health: SuiteHealth

    @property
    def is_long(self) -> bool:
        """Whether the suite takes too long to be run at every commit."""
        return self.health.seconds >= LARGE_SUITE_S


@dataclass
class SuiteGroup:
    """The commits whose environments are alike, with the whole runs that they can share."""

    suites: list[SharedSuite] = field(default_factory=list)
    is_unshared: bool = False
    """The suite has turned out to be too small to share, or its runner cannot run a part of it."""
    lock: threading.Lock = field(default_factory=threading.Lock)
    """Held while one commit runs the whole suite, so that the others wait for what it finds."""


class SharedSuites:
    """The whole runs of one repository, and the recipes that worked in it. Any number of threads may use it."""

    def __init__(self, recipes: KnownRecipes | None = None) -> None:
        self.recipes = recipes or KnownRecipes()
        self._groups: dict[Hashable, SuiteGroup] = {}
        self.missing_modules: dict[str, frozenset[str]] = defaultdict(frozenset)
        """For a project's root, the modules that whole runs showed its environment to need."""

    def group(self, candidate: Candidate, recipe: Recipe) -> SuiteGroup:
        # A model's recipe must prove itself, and must not lend its commands to one that is not marked as a model's.
        answer = recipe.setup_model and cache.digest(
            recipe.offline_env, recipe.prepare, recipe.migrate, recipe.services
        )
        key = candidate.runner.name, candidate.root, recipe.python, recipe.toolchain, tuple(recipe.options), answer
        return self._groups.setdefault(key, SuiteGroup())

    def near(self, candidate: Candidate, recipe: Recipe) -> SharedSuite | None:
        """Return a whole run that the candidate may share. Its recipe needs all the packages that that run had."""
        packages = _package_names(recipe)
        for suite in self.group(candidate, recipe).suites:
            if abs(suite.date - candidate.date) <= MAX_DISTANCE and _package_names(suite.recipe) <= packages:
                return suite
        return None


def _package_names(recipe: Recipe) -> set[str]:
    """Return the packages that a recipe declares, with their extras and without their versions."""
    return {re.split(r"[^\w.\[\],-]", line)[0].lower() for line in recipe.requirements}


def is_worth_sharing(task_env: TaskEnv, run: SuiteRun) -> bool:
    """Return whether a whole run is large, and is made of files or folders that can run alone."""
    seconds = sum(run.seconds.get(test, 0) for test in run.passed)
    folders = {posixpath.dirname(path) or "." for path in task_env.source.paths()}
    are_paths = all(task_env.source.path(unit) in task_env.tree or unit in folders for unit in units_of(run.outcomes))
    is_built_first = task_env.task.environment.recipe.before or any(map(task_env.embeds_tests, task_env.tree))
    return are_paths and not is_built_first and (len(run.passed) >= LARGE_SUITE_TESTS or seconds >= LARGE_SUITE_S)
