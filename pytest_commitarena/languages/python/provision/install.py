"""Build the environment that a task's pins describe. It holds no source of the project."""

from __future__ import annotations

import dataclasses
import datetime
import shlex
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from pytest_commitarena.environments import building, indexes
from pytest_commitarena.environments.base import BuiltEnvironment, ProjectTree
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.platforms import platform_for
from pytest_commitarena.environments.workspace import SUPPORT
from pytest_commitarena.languages.python.provision import image, project, project_indexes, reinstall
from pytest_commitarena.languages.python.provision.project_indexes import Indexes
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import ENV, ROOT, Backend, Platform
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import EXECUTABLE, Changes, File, Tree

CURRENT = "current"
_SITE = f"{ROOT}/{SUPPORT}/site"
_FIND_PROJECT = f"import os, site; site.addsitedir(os.environ.get('COMMITARENA_SITE', '{_SITE}'))\n"
# Unchecked, the bytecode stays valid whatever an image does to the files' times.
_COMPILE = "python -I -S -m compileall -qq -j0 --invalidation-mode=unchecked-hash"
_VARIABLES = {
    "VIRTUAL_ENV": ENV,
    "COMMITARENA_SITE": _SITE,
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
}


def prepare(backend: Backend, environment: Environment, source: ProjectTree, tests: Changes) -> BuiltEnvironment:
    """Build the virtual environment unless it exists, install the project, and add the commands that rebuild it."""
    recipe = project_indexes.with_ranks(source, environment.recipe)
    platform, day = _platform(backend, recipe), _tools_day(recipe)
    installed = project.install(backend, platform, source, recipe, day)
    key, made = dependencies(backend, dataclasses.replace(environment, recipe=recipe), source)
    variables = _VARIABLES | (image.variables(source) if recipe.image else {})
    built = BuiltEnvironment(platform, key, {**installed.generated, **made}, installed.support, variables)
    return reinstall.enable(backend, built, recipe, source, tests, day)


def dependencies(backend: Backend, environment: Environment, source: ProjectTree) -> tuple[str, Tree]:
    """Build the virtual environment with the pins, unless it exists. Return its key, and the files of `setup`."""
    recipe = environment.recipe
    is_current, has_image = recipe.python == CURRENT, bool(recipe.image)
    platform, day = _platform(backend, recipe), _tools_day(recipe)
    pins = [f"{found.name}=={found.version}" for found in _host_pytest()] if is_current else environment.pins
    unused = ("install", "provides", "tag", "as_of", "command", "options", "test_args", "test_env")
    recipe = building.for_build(recipe, *unused)

    def install_dependencies(builder: Builder) -> Tree:
        sandbox = builder.sandbox
        failure = "The dependencies could not be installed"
        of_image = {"image.pth": image.path_file(builder, platform.python)} if has_image else {}
        sandbox.variables |= {"VIRTUAL_ENV": sandbox.env}
        builder.step(shlex.join(["uv", "venv", "--allow-existing", f"--python={sandbox.python}", sandbox.env]), failure)
        site = f"{sandbox.env}/lib/python{platform.python}/site-packages"
        sandbox.put(site, {"commitarena.pth": File(_FIND_PROJECT.encode()), **of_image})
        if is_current:
            sandbox.put(site, _host_pytest_files())
        if is_current or has_image:
            sandbox.put(sandbox.env, {"bin/pytest": File(b'#!/bin/sh\nexec python -m pytest "$@"\n', EXECUTABLE)})
        else:
            sandbox.put(sandbox.root, {"pins": File("\n".join(pins).encode())})
            flags = Indexes.of(recipe).uv_options(builder, pins)
            _install_dated_or_not(builder, ["--no-deps", "--requirements=pins", *flags], day, failure)
        if recipe.build_tools:
            target = f"--target={sandbox.env}/build-tools"
            flags = Indexes.of(recipe).uv_options(builder, recipe.build_tools)
            _install_dated_or_not(builder, [target, *flags, "--", *recipe.build_tools], day, failure)
        made: Tree = {}
        if recipe.setup:
            builder.step("uv pip install pip", failure)
            made = builder.run_setup(source, recipe, (".eggs", ".venv", ".tox"))
            if recipe.provides:  # `pip install .` leaves a copy that tests would import instead.
                builder.step(shlex.join(["uv", "pip", "uninstall", "--", *recipe.provides]), failure)
        builder.step(f"{_COMPILE} {shlex.quote(site)} || true", failure)
        return {path: file for path, file in made.items() if not project.is_build_leftover(path, source.tree)}

    inputs = [is_current, has_image, pins, recipe, recipe.build_tools and day, building.setup_key(recipe, source)]
    key = cache.digest(backend.identity(platform), indexes.for_python(), inputs)
    return key, building.ensure_built(backend, platform, key, install_dependencies, source.conventions)


def _platform(backend: Backend, recipe: Recipe) -> Platform:
    return platform_for(backend, recipe, interpreters.RUNNING if recipe.python == CURRENT else recipe.python)


def _tools_day(recipe: Recipe) -> datetime.date:
    return project.tools_day(recipe.as_of or datetime.date.today())


def _install_dated_or_not(builder: Builder, arguments: list[str], day: datetime.date, failure: str) -> None:
    """Run `uv pip install` with releases up to `day`, and if that fails, with any.

    The date is for the tools that build a package from source. A private index may have no dates.
    """
    commands = (["uv", "pip", "install", *flags, *arguments] for flags in (project.dated(day), []))
    builder.step(" || ".join(map(shlex.join, commands)), failure)


def _host_pytest() -> list[metadata.Distribution]:
    """Return the pytest that runs us and its dependencies, for `--python=current`."""
    found = [metadata.distribution("pytest")]
    for distribution in found:
        for requirement in map(Requirement, distribution.requires or []):
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                found.append(metadata.distribution(requirement.name))
    return found


def _host_pytest_files() -> Tree:
    paths = [path for distribution in _host_pytest() for path in distribution.files or []]
    wanted = [path for path in paths if ".." not in path.parts and path.suffix != ".pyc"]
    return {str(path): File(Path(path.locate()).read_bytes()) for path in wanted}
