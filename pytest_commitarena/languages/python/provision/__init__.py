"""Provide a Python project's environment.

`recipes` works out what a commit needs, `resolve` pins that, and `install` builds the virtual environment.
"""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Iterator

from pytest_commitarena.environments import failures
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.provision import install
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.scoring.runner import Provisioner
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import Changes


class PythonProvisioner(Provisioner):
    """Provides virtual environments, with uv."""

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        from pytest_commitarena.languages.python.provision import resolve  # Slow to import, and few workers need it.

        return resolve.environments(backend, env_request)

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        """Build the environment unless it exists. If the task has no pins, resolve them first."""
        recipe = environment.recipe
        if environment.pins or recipe.python == install.CURRENT:
            return install.prepare(backend, environment, source, tests)
        # A task folder, or a task of commitarena 0.1, has no pins: they are resolved where it runs.
        errors = []
        env_request = EnvironmentRequest(source, source, [], recipe.as_of or datetime.date.today(), recipe)
        for found in self.environments(backend, env_request):
            try:
                if isinstance(found, BuildError):
                    raise found
                return dataclasses.replace(install.prepare(backend, found, source, tests), environment=found)
            except BuildError as error:
                errors.append(error)
        raise failures.most_telling(errors)

    def describe_environment(self, recipe: Recipe) -> str:
        return f"Python {recipe.python}"
