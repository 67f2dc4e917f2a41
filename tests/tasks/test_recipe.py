"""A recipe keeps its stored form, whatever its fields in memory."""

import json

import pytest

from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import records

KEYS = """
    python requirements sources indexes install provides tag build_tools options as_of setup test_args system_packages
    test_env services migrate leave_out given_requirements toolchain lock before command reports memory
    check_commands prepare supplemental_indexes package_indexes
"""


def stored(recipe):
    return json.loads(records.dumps(recipe))


def test_the_stored_keys_include_those_of_every_release():
    assert list(stored(Recipe())) == KEYS.split()
    assert records.load(Recipe, stored(Recipe())) == records.load(Recipe, {}) == Recipe()


def test_a_runners_own_data_is_stored_and_read_back():
    recipe = Recipe(runner_data={"package_indexes": {"a": "https://a.test"}, "profile": ["ci"]})
    changed = {"package_indexes": {"a": "https://a.test"}, "runner_data": {"profile": ["ci"]}}
    assert stored(recipe) == stored(Recipe()) | changed
    assert records.load(Recipe, stored(recipe)) == recipe


@pytest.mark.parametrize("key", ["indexes", "runner_data"])
def test_a_value_of_the_wrong_type_is_named(key):
    with pytest.raises(ValueError, match=rf"^0\.{key}: "):
        records.load(list[Recipe], [{key: "https://a.test"}])
