"""FORWARDER"""

from pytest_commitarena.mining.diagnosis import error_line as error_line
from pytest_commitarena.mining.diagnosis import explain_build_error as _explain_build_error
from pytest_commitarena.mining.diagnosis import explain_no_environment as _explain_no_environment
from pytest_commitarena.mining.recipes.search import RecipeSearch as EnvironmentSearch

__all__ = ["EnvironmentSearch", "_explain_build_error", "_explain_no_environment", "error_line"]
