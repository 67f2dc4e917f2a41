"""The order in which the sources of recipes are asked."""

from pytest_commitarena.errors import BuildError
from pytest_commitarena.mining import recipes
from tests.support.repos import check


def test_a_source_is_asked_only_if_those_before_it_gave_nothing_that_works(repo, mined, monkeypatch):
    asked = []

    def failing(trial, request):
        asked.append(request.recipe.test_env)
        yield BuildError("There is nothing to read.")

    monkeypatch.setattr(recipes, "SOURCES", [failing, recipes.detect, failing])
    repo.commit("Start", {"lib.py": "N = 1\n"})
    repo.commit("Fix", {"lib.py": "N = 2\n", "tests/test_it.py": check("lib", "test_it", "N == 2")})
    assert mined(test_env={"A": "1"}).tasks
    assert asked == [{"A": "1"}]
