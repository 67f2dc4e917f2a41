"""Provide a Python project's environment.

`recipes` works out what a commit needs, `resolve` pins that, and `install` builds the virtual environment.
"""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Iterator, Sequence

from pytest_commitarena.environments import failures
from pytest_commitarena.environments.base import BuiltEnvironment, EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python import django_command
from pytest_commitarena.languages.python.provision import install
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.scoring.runner import Provisioner
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import trees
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
        if environment.pins or recipe.image or recipe.python == install.CURRENT:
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


class DjangoProvisioner(PythonProvisioner):
    """Adds the project's own test command to the recipe."""

    def environments(self, backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
        try:
            recipe = _with_command(env_request.recipe, env_request.fixed, env_request.changed)
        except BuildError as error:
            return iter([error])
        return super().environments(backend, dataclasses.replace(env_request, recipe=recipe))

    def prepare(
        self, backend: Backend, environment: Environment, source: ProjectTree, tests: Changes
    ) -> BuiltEnvironment:
        """Build the environment. A task that was mined under pytest has no command yet."""
        built = super().prepare(backend, environment, source, tests)
        if environment.recipe.command:
            return built
        start = dataclasses.replace(source, tree=trees.apply(source.tree, tests))
        recipe = _with_command(environment.recipe, start, list(tests))
        return dataclasses.replace(built, environment=dataclasses.replace(environment, recipe=recipe))


def _with_command(recipe: Recipe, source: ProjectTree, changed: Sequence[str]) -> Recipe:
    if recipe.command:
        return recipe
    command = django_command.find(source, recipe.variables.get(django_command.SETTINGS, ""))
    if not command:
        raise BuildError(
            "Found no manage.py, runner script or settings for Django. Mine with `runner: django` and `test-command`."
        )
    labels = django_command.folders_to_name(source, changed) if django_command.takes_labels(command) else []
    return dataclasses.replace(recipe, command=command, options=labels)
