"""The memory of failed builds."""

import pytest

from pytest_commitarena.environments.failures import Failures
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Platform
from pytest_commitarena.sandbox.interpreters import RUNNING
from pytest_commitarena.sandbox.local import Unconfined


@pytest.mark.parametrize("variable", ["npm_config_registry", "GOPROXY", "CARGO_REGISTRIES_OURS_INDEX", "PIP_INDEX_URL"])
def test_a_failure_is_forgotten_when_any_languages_registry_changes(variable, monkeypatch):
    def failures():
        return Failures(Unconfined(), Platform(RUNNING))

    monkeypatch.setenv(variable, "https://wrong.example.test")
    failures().remember(variable, BuildError("It lacks a package."))
    assert failures().recall(variable)
    monkeypatch.setenv(variable, "https://right.example.test")
    assert failures().recall(variable) is None
