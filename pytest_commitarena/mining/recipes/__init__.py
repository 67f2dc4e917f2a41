"""The second stage: find an environment in which a candidate's tests can run.

The `SOURCES` propose environments. `search.py` builds them in turn, and repairs one as the tests' failures suggest.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

from pytest_commitarena.environments.base import EnvironmentRequest
from pytest_commitarena.errors import BuildError
from pytest_commitarena.mining.recipes.search import RecipeSearch
from pytest_commitarena.mining.trial import Trial
from pytest_commitarena.tasks.recipe import Environment

Source = Callable[[Trial, EnvironmentRequest], Iterator[Environment | BuildError]]
"""Yields environments, the most likely first, and an error for each that it could not make. It raises none."""


def detect(trial: Trial, request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
    """Yield the environments that the runner reads from the project's manifests and lock files."""
    return trial.candidate.runner.environments(trial.sandbox_config.backend, request)


SOURCES: list[Source] = [
    # A source that knows better than detection, such as the project's CI, goes here.
    detect,
    # One that is slow or costs money, such as a model, goes here.
]
"""Where recipes come from. A source is asked only when those before it have given nothing that works.

The user's settings come before them all: they are `request.recipe`, which every source must follow. A source
that only has hints adds them to that recipe and calls `detect`, which resolves the packages. The search tries only a
few environments in all, so yield few, and put `request.missing` into the first. After adding a source, raise
`outcome_cache.RULES`, so that rejected commits are tried again.
"""


def find(trial: Trial, missing_modules: frozenset[str] = frozenset()) -> RecipeSearch:
    """Return the search at the first environment that can be built, or raise `Rejected`.

    `missing_modules` are those that other commits' tests turned out to need.
    """

    def propose(request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        for source in SOURCES:
            yield from source(trial, request)

    return RecipeSearch(dataclasses.replace(trial.request, missing=missing_modules), propose, trial.build)
