"""What tells two recipes apart, in a build's cache key and in mining's search."""

import dataclasses
import datetime
from unittest import mock

import pytest

from pytest_commitarena.environments import building
from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.mining.recipes.search import RecipeSearch
from pytest_commitarena.mining.rejections import Rejected
from pytest_commitarena.mining.stage import CandidateProgress
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.tasks.recipe import Environment, Recipe

SOURCE, DAY = ProjectTree("", {}), datetime.date(2025, 5, 1)


def tried(*recipes):
    opened = []

    def fail_to_open(environment):
        opened.append(environment.recipe)
        raise BuildError("It does not build.")

    environments = [Environment(recipe, ["a==1"]) for recipe in recipes]
    with pytest.raises(Rejected):
        RecipeSearch(EnvironmentRequest(SOURCE, SOURCE, [], DAY, Recipe()), lambda _: environments, fail_to_open)
    return opened


def test_progress_names_a_build_that_a_later_stage_needs():
    progress, stages = CandidateProgress(), []
    environments = [Environment(Recipe(toolchain=version), ["a==1"]) for version in ("1", "2")]

    def build(environment):
        stages.append(progress.stage)
        return mock.Mock(**{"task.environment": environment})

    request = EnvironmentRequest(SOURCE, SOURCE, [], DAY, Recipe())
    search = RecipeSearch(request, lambda _: iter(environments), build, progress=progress)
    progress.stage = "testing"
    assert search.try_newer_runtime(SuiteRun())
    assert [*stages, progress.stage] == ["building its environment", "building another environment", "testing"]


@pytest.mark.parametrize(
    "other",
    [
        Recipe(setup="make"),
        Recipe(command="make check"),
        Recipe(runner_data={"indexes": ["https://a.test"]}),
        Recipe(test_env={"A": ""}),
    ],
)
def test_recipes_that_differ_in_one_field_are_both_tried(other):
    assert tried(Recipe(), other, other) == [Recipe(), other]


def test_equal_pins_are_tried_once_however_they_were_found():
    assert tried(Recipe(), Recipe(as_of=DAY, requirements=["a"], sources=["uv.lock"])) == [Recipe()]


@pytest.mark.parametrize("change", [{"tag": "v2"}, {"provides": ["a"]}, {"runner_data": {"a": "b"}}])
def test_what_setup_may_depend_on_is_in_its_key(change):
    recipe = Recipe(setup="make")
    assert building.setup_key(recipe, SOURCE) != building.setup_key(dataclasses.replace(recipe, **change), SOURCE)


def test_a_build_cannot_read_a_field_that_its_key_leaves_out():
    recipe = Recipe(tag="v2", memory=1, lock="yarn.lock")
    assert building.for_build(recipe, "tag") == Recipe(lock="yarn.lock")
