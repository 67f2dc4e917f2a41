"""Build the environment that a task's pins describe. It holds no source of the project."""

from __future__ import annotations

import datetime
import shlex
from importlib import metadata, resources
from pathlib import Path

from packaging.requirements import Requirement

from pytest_commitarena.environments import building
from pytest_commitarena.environments.base import BuiltEnvironment, ProjectTree
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.workspace import SUPPORT
from pytest_commitarena.languages.python.environment import project
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import ENV, ROOT, Backend
from pytest_commitarena.tasks.model import Environment
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import EXECUTABLE, File, Tree

CURRENT = "current"
REBUILD = "rebuild-extensions"
_SITE = f"{ROOT}/{SUPPORT}/site"
_FIND_PROJECT = f"import os, site; site.addsitedir(os.environ.get('COMMITARENA_SITE', '{_SITE}'))\n"
_VARIABLES = {
    "VIRTUAL_ENV": ENV,
    "COMMITARENA_SITE": _SITE,
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
}


def prepare(backend: Backend, environment: Environment, source: ProjectTree) -> BuiltEnvironment:
    """Build the virtual environment with the pinned dependencies, unless it exists, and install the project."""
    recipe = environment.recipe
    is_current = recipe.python == CURRENT
    platform = building.platform_for(recipe, interpreters.RUNNING if is_current else recipe.python)
    day = project.tools_day(recipe.as_of or datetime.date.today())
    installed = project.install(backend, platform, source, recipe, day)
    pins = [f"{found.name}=={found.version}" for found in _host_pytest()] if is_current else environment.pins
    flags = project.uv_indexes(recipe)

    def install_dependencies(builder: Builder) -> Tree:
        sandbox = builder.sandbox
        failure = "The dependencies could not be installed"
        sandbox.variables |= {"VIRTUAL_ENV": sandbox.env}
        builder.step(
            f"uv venv --allow-existing --python={shlex.quote(sandbox.python)} {shlex.quote(sandbox.env)}",
            failure,
        )
        site = f"{sandbox.env}/lib/python{platform.python}/site-packages"
        sandbox.put(site, {"commitarena.pth": File(_FIND_PROJECT.encode())})
        if is_current:
            sandbox.put(site, _host_pytest_files())
            sandbox.put(sandbox.env, {"bin/pytest": File(b'#!/bin/sh\nexec python -m pytest "$@"\n', EXECUTABLE)})
        else:
            sandbox.put(sandbox.root, {"pins": File("\n".join(pins).encode())})
            _install_dated_or_not(builder, ["--no-deps", "--requirements=pins", *flags], day, failure)
        if recipe.build_tools:
            target = f"--target={sandbox.env}/build-tools"
            _install_dated_or_not(builder, [target, *flags, "--", *recipe.build_tools], day, failure)
        made: Tree = {}
        if recipe.setup:
            builder.step("uv pip install pip", failure)
            made = builder.run_setup(source, recipe, (".eggs", ".venv", ".tox"))
            if recipe.provides:  # `pip install .` leaves a copy that tests would import instead.
                builder.step(shlex.join(["uv", "pip", "uninstall", "--", *recipe.provides]), failure)
        # Unchecked, the bytecode stays valid whatever an image does to the files' times.
        compiling = f"python -m compileall -qq -j0 --invalidation-mode=unchecked-hash {shlex.quote(site)}"
        builder.step(f"{compiling} || true", failure)
        return {path: file for path, file in made.items() if not project.is_build_leftover(path, source.tree)}

    key = cache.digest(
        backend.identity(platform), is_current, pins, recipe.build_tools, building.setup_key(recipe, source)
    )
    made = building.ensure_built(backend, platform, key, install_dependencies)
    support = dict(installed.support)
    if recipe.build_tools:
        script = resources.files(__package__).joinpath("rebuild.sh").read_text("utf-8")
        folders = shlex.join(f"{ROOT}/{source.folder}/{folder}" for folder in recipe.install)
        support[f"bin/{REBUILD}"] = File(script.replace("@FOLDERS@", folders).encode(), EXECUTABLE)
    return BuiltEnvironment(platform, key, {**installed.generated, **made}, support, _VARIABLES)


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
    """Return the files of the pytest that runs us and of its dependencies."""
    paths = [path for distribution in _host_pytest() for path in distribution.files or []]
    wanted = [path for path in paths if ".." not in path.parts and path.suffix != ".pyc"]
    return {str(path): File(Path(path.locate()).read_bytes()) for path in wanted}
