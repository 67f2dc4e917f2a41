"""The second stage: find an environment in which a candidate's tests can run.

Every recipe has the user's settings. The first also has the hints that worked for the nearest task, from `known.py`.
The runner detects the rest. `search.py` builds the environments in turn, and repairs one as the tests' failures
suggest: with services, or with the steps of the project's CI, from `ci.py`. After changing this order, raise
`outcome_cache.RULES`, so that rejected commits are tried again.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

from pytest_commitarena.environments.base import EnvironmentRequest
from pytest_commitarena.errors import BuildError
from pytest_commitarena.mining.recipes import ci
from pytest_commitarena.mining.recipes.known import KnownRecipes, with_hints
from pytest_commitarena.mining.recipes.search import RecipeSearch
from pytest_commitarena.mining.trial import Trial
from pytest_commitarena.tasks.recipe import Environment, Recipe

Proposals = Iterator[Environment | BuildError]


def find(
    trial: Trial,
    known: KnownRecipes | None = None,
    missing_modules: frozenset[str] = frozenset(),
    on_trouble: Callable[[str], None] = lambda cause: None,
) -> RecipeSearch:
    """Return the search at the first environment that can be built, or raise `Rejected`.

    `missing_modules` are those that other commits' tests turned out to need. `on_trouble` is told why a try failed.
    """
    candidate, given = trial.candidate, trial.request.recipe
    hinted = with_hints(given, candidate.hints)

    def propose(request: EnvironmentRequest) -> Proposals:
        def detect(recipe: Recipe) -> Proposals:
            backend = trial.sandbox_config.backend
            return candidate.runner.environments(backend, dataclasses.replace(request, recipe=recipe))

        likeliest = detect(hinted)
        yield from _up_to_first_environment(likeliest)
        if hinted != given:  # The hints may be wrong for this commit.
            yield from _up_to_first_environment(detect(given))
        yield from likeliest
        job = ci.job_for(candidate.runner, request.fixed)
        if job and (packages := sorted(set(job.system_packages) - set(hinted.system_packages))):
            yield from detect(dataclasses.replace(hinted, system_packages=[*hinted.system_packages, *packages]))

    request = dataclasses.replace(trial.request, missing=missing_modules)
    return RecipeSearch(request, propose, trial.build, known, on_trouble)


def _up_to_first_environment(proposals: Proposals) -> Proposals:
    for found in proposals:
        yield found
        if isinstance(found, Environment):
            return
