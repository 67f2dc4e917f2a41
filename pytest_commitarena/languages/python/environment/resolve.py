"""From a commit to pinned environments, the likeliest first."""

from __future__ import annotations

import dataclasses
import datetime
import shlex
from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement

from pytest_commitarena.environments import building, indexes
from pytest_commitarena.environments.base import EnvironmentRequest, month_end
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.environment import locks, project, versions
from pytest_commitarena.languages.python.environment.detect import detect
from pytest_commitarena.languages.python.environment.install import CURRENT
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.tasks.model import Environment, Recipe
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.trees import File

# The recorder needs pytest 4.6, of this year.
_EARLIEST = datetime.date(2019, 12, 31)
_PYTHONS_TRIED = 2


def environments(backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
    """Yield pinned environments to try, and the errors of those that could not be resolved.

    Each is resolved only when it is asked for.
    """
    if env_request.recipe.python == CURRENT:
        yield Environment(dataclasses.replace(env_request.recipe, sources=["this installation of pytest"]))
        return
    if env_request.recipe.python:
        pythons = [] if env_request.newer_than else [env_request.recipe.python]
    elif env_request.newer_than:
        pythons = versions.newer(backend, env_request)
    else:
        pythons = versions.fitting(backend, env_request.fixed, env_request.day)
    tried = 0
    for python in pythons:
        platform = building.platform_for(env_request.recipe, python)
        try:
            backend.provide(platform, indexes.variables())
        except BuildError as error:
            yield error
            continue
        yield from _environments_for_python(backend, platform, env_request)
        tried += 1
        if tried == _PYTHONS_TRIED:
            return


def _environments_for_python(
    backend: Backend, platform: Platform, env_request: EnvironmentRequest
) -> Iterator[Environment | BuildError]:
    """Yield the environments for one Python, from the commit's own date and lock file to ever looser ones."""
    recipe, failure = detect(backend, platform, env_request)
    if failure:
        yield failure
    lock, constraints = locks.constraints(env_request.fixed)
    month, day = max(month_end(env_request.day), _EARLIEST), max(env_request.day, _EARLIEST)
    loose = [_without_versions(line) for line in recipe.requirements]
    plans = [
        (month, recipe.requirements, constraints),
        (month, recipe.requirements, []),
        (day, recipe.requirements, []),
        # A release of that very week may have broken the project before anyone noticed.
        (max(day - datetime.timedelta(days=30), _EARLIEST), recipe.requirements, []),
        (month, loose, []),
        (None, recipe.requirements, constraints),
        (None, recipe.requirements, []),
    ]
    seen: list[object] = []
    for plan in plans:
        if plan in seen:
            continue
        seen.append(plan)
        as_of, requirements, locked = plan
        sources = [*recipe.sources, *([lock] if lock and locked else [])]
        chosen = dataclasses.replace(recipe, as_of=as_of, requirements=requirements, sources=sources)
        try:
            machine, *pins = _resolve_pins(backend, platform, chosen, locked)
        except BuildError as error:
            yield error
            continue
        if pins not in seen:
            seen.append(pins)
            yield Environment(chosen, pins, machine)


def _without_versions(line: str) -> str:
    """Return a requirement line without its version bounds."""
    requirement = Requirement(line)
    requirement.specifier = type(requirement.specifier)()
    return str(requirement)


def _resolve_pins(backend: Backend, platform: Platform, recipe: Recipe, constraints: Sequence[str]) -> list[str]:
    """Resolve the requirements with uv. Return the machine's name, then the pins.

    Commits that declare the same in the same month share one resolution.
    """
    inputs = {
        "requirements": [*recipe.requirements, "pytest>=4.6"],
        "constraints": constraints,
        "excludes": recipe.provides,
    }
    flags = [*project.dated(recipe.as_of), *project.uv_indexes(recipe)]

    def compile_requirements(builder: Builder) -> bytes:
        sandbox = builder.sandbox
        sandbox.put(sandbox.root, {name: File("\n".join(lines).encode()) for name, lines in inputs.items()})
        command = [
            "uv",
            "pip",
            "compile",
            "--quiet",
            "--no-header",
            "--no-annotate",
            f"--python={sandbox.python}",
        ]
        command += [
            "requirements",
            "--constraints=constraints",
            "--excludes=excludes",
            "--output-file=pins",
            *flags,
        ]
        builder.step(shlex.join(command), "The dependencies could not be resolved")
        machine, *pins = builder.step("uname -sm; cat pins", "The pins could not be read").splitlines()
        return records.dumps([machine.lower().replace(" ", "-"), *pins]).encode()

    # What is not dated, or is dated in the future, may resolve differently tomorrow.
    today = datetime.date.today()
    key = cache.digest(backend.identity(platform), inputs, flags, min(recipe.as_of or today, today))
    return records.loads(
        list[str],
        cache.once(cache.folder("pins") / key, lambda: building.build(backend, platform, None, compile_requirements)),
    )
