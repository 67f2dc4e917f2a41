"""The second stage: find an environment in which a candidate's tests can run.

Every recipe has the user's settings. The first also has hints: what worked for the nearest task, or a model's answer,
from `repair/`. The runner detects the rest. `search.py` builds the environments in turn, and repairs one as the tests'
failures suggest: with services, or with the steps of the project's CI, from `ci.py`. After changing this order, raise
`outcome_cache.RULES`, so that rejected commits are tried again.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from pytest_commitarena.environments import platforms
from pytest_commitarena.environments.base import EnvironmentRequest
from pytest_commitarena.environments.failures import Note, lacking
from pytest_commitarena.errors import BuildError
from pytest_commitarena.mining.known_recipes import KnownRecipes, with_hints
from pytest_commitarena.mining.recipes import ci
from pytest_commitarena.mining.recipes.search import RecipeSearch
from pytest_commitarena.mining.stage import CandidateProgress
from pytest_commitarena.mining.trial import Trial
from pytest_commitarena.tasks.recipe import Environment, Recipe

Proposals = Iterator[Environment | BuildError]


def find(
    trial: Trial,
    known: KnownRecipes | None = None,
    missing_modules: frozenset[str] = frozenset(),
    progress: CandidateProgress | None = None,
) -> RecipeSearch:
    """Return the search at the first environment that can be built, or raise `Rejected`.

    `missing_modules` are those that other commits' tests turned out to need.
    """
    candidate, given = trial.candidate, trial.request.recipe
    hinted, backend = with_hints(given, candidate.hints), trial.sandbox_config.backend

    def propose(request: EnvironmentRequest) -> Proposals:
        def detect(recipe: Recipe) -> Proposals:
            for found in candidate.runner.environments(backend, dataclasses.replace(request, recipe=recipe)):
                yield _with_toolchain(found, recipe.toolchain) if isinstance(found, Environment) else found

        def with_packages_of_ci() -> Proposals:
            job = ci.job_for(candidate.runner, request.fixed)
            named = platforms.obtainable(backend, job.system_packages if job else [])
            if packages := sorted(set(named) - set(hinted.system_packages)):
                yield from detect(dataclasses.replace(hinted, system_packages=[*hinted.system_packages, *packages]))

        likeliest, with_packages = detect(hinted), with_packages_of_ci()
        for found in _up_to_first_environment(likeliest):
            yield found
            if isinstance(found, BuildError) and not isinstance(found, Note) and lacking(found.log):
                yield from _up_to_first_environment(with_packages)  # No other versions will find that header.
        if hinted != given:  # The hints may be wrong for this commit.
            yield from _up_to_first_environment(detect(given))
        yield from likeliest
        yield from with_packages

    request = dataclasses.replace(trial.request, missing=missing_modules)
    return RecipeSearch(request, propose, trial.build, known, progress)


def _up_to_first_environment(proposals: Proposals) -> Proposals:
    for found in proposals:
        yield found
        if isinstance(found, Environment):
            return


def _with_toolchain(found: Environment, version: str) -> Environment:
    """Return `found` with a hint's version of its toolchain, cut to the major version if it goes by those."""
    detected = found.recipe.toolchain
    if not (version and detected):
        return found
    chosen = version if "." in detected else version.partition(".")[0]
    return dataclasses.replace(found, recipe=dataclasses.replace(found.recipe, toolchain=chosen))
