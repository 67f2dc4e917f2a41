"""The environment of a project whose packages only the user's `setup` command installs."""

from __future__ import annotations

from collections.abc import Callable

from pytest_commitarena.environments.base import BuiltEnvironment, ProjectTree
from pytest_commitarena.environments.building import Builder, ensure_built, setup_key
from pytest_commitarena.environments.platforms import platform_for
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.trees import Changes, Tree


def build_from_setup(
    backend: Backend, recipe: Recipe, source: ProjectTree, tests: Changes, is_manifest: Callable[[str], object]
) -> BuiltEnvironment:
    """Build an environment from the recipe's system packages and `setup` command alone, unless it exists.

    `setup` runs with a network, in `source` with those of `tests` applied whose path `is_manifest`.
    """
    platform = platform_for(backend, recipe)
    checkout = source.with_manifests(tests, is_manifest)

    def run_setup(builder: Builder) -> Tree:
        return builder.run_setup(checkout, recipe) if recipe.setup else {}

    manifests = recipe.setup and trees.compare(source.tree, checkout.tree)
    key = cache.digest(backend.identity(platform), setup_key(recipe, source), manifests)
    return BuiltEnvironment(platform, key, ensure_built(backend, platform, key, run_setup, source.conventions))
