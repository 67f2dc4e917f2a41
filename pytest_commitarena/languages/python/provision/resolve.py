"""From a commit to pinned environments, the likeliest first."""

from __future__ import annotations

import dataclasses
import datetime
import functools
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from pytest_commitarena.environments import building, indexes
from pytest_commitarena.environments.base import EnvironmentRequest, month_end
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.failures import Failures, LeftOut, Note, lacking
from pytest_commitarena.environments.platforms import platform_for
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.provision import (
    declared,
    image,
    install,
    leaving_out,
    project,
    recipes,
    versions,
)
from pytest_commitarena.languages.python.provision.declared import name_in
from pytest_commitarena.languages.python.provision.project_indexes import Indexes
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.trees import File

# The recorder needs pytest 4.6, of this year.
_EARLIEST = datetime.date(2019, 12, 31)
_PYTHONS_TRIED = 2
_MAX_LEFT_OUT = 10


def environments(backend: Backend, env_request: EnvironmentRequest) -> Iterator[Environment | BuildError]:
    """Yield pinned environments to try, and the errors of those that could not be had.

    Each is resolved and installed only when it is asked for. A dependency that the repository imports is left out only
    if no Python gives an environment with it.
    """
    recipe = env_request.recipe
    if recipe.python == install.CURRENT:
        if recipe.given_requirements:
            raise BuildError("`python: current` installs nothing, so it cannot have `requirements`. Name a version.")
        yield Environment(dataclasses.replace(recipe, sources=["this installation of pytest"]))
        return
    if recipe.image:
        yield image.environment(backend, recipe)
        return
    if recipe.python:
        pythons = [] if env_request.newer_than else [recipe.python]
    elif env_request.newer_than:
        pythons = versions.newer(backend, env_request)
    else:
        pythons = versions.fitting(backend, env_request.fixed, env_request.day)
    resolvers: list[_Resolver] = []
    for python in pythons:
        try:
            platform = platform_for(backend, recipe, python)
            backend.provide(platform, indexes.variables())
        except BuildError as error:
            yield Note.of(error)
            continue
        resolvers.append(_Resolver(backend, platform, env_request))
        yield from resolvers[-1].environments()
        if len(resolvers) == _PYTHONS_TRIED:
            break
    if resolvers and not any(resolver.found for resolver in resolvers):
        yield from resolvers[0].environments_leaving_out()


class _Resolver:
    """Resolves and installs one commit's dependencies for one Python."""

    def __init__(self, backend: Backend, platform: Platform, env_request: EnvironmentRequest) -> None:
        self._backend, self._platform, self._env_request = backend, platform, env_request
        self._detected = recipes.detect(backend, platform, env_request)
        self._dependencies = leaving_out.Dependencies(env_request, self._detected.removed_by_fix)
        self._indexes = Indexes.of(self._detected.recipe)
        self._failures = Failures(backend, platform)
        self._last_error: BuildError | None = None
        self.found: list[list[str]] = []
        """The pins of each environment that was yielded."""

    def environments(self) -> Iterator[Environment | BuildError]:
        """Yield the environments that have every dependency which the repository imports."""
        if self._detected.failure:
            yield Note.of(self._detected.failure)
        yield from self._ever_looser(self._detected.recipe)

    def environments_leaving_out(self) -> Iterator[Environment | BuildError]:
        """Leave out one failing dependency after another, until there are environments. The tests may not need them."""
        recipe = self._detected.recipe
        for _ in range(_MAX_LEFT_OUT):
            error = self._last_error
            name = error and leaving_out.failed_package(error)
            if self.found or not (error and name) or name in recipe.leave_out:
                return
            if not self._dependencies.may_leave_out(name):
                return
            yield LeftOut(name, error, is_needed=self._dependencies.is_missed(name))
            recipe = dataclasses.replace(leaving_out.without(recipe, name), leave_out=[*recipe.leave_out, name])
            yield from self._ever_looser(recipe)

    def _ever_looser(self, recipe: Recipe) -> Iterator[Environment | BuildError]:
        """Yield the environments of `recipe`, from the commit's own date and lock file to ever looser ones."""
        env_request = self._env_request
        lock, constraints = declared.locked_versions(env_request.fixed)
        if self._detected.removed_by_fix:
            names = set(map(name_in, constraints))
            earlier = declared.locked_versions(env_request.parent)[1]
            constraints += [line for line in earlier if lock and name_in(line) not in names]
        month, day = max(month_end(env_request.day), _EARLIEST), max(env_request.day, _EARLIEST)
        loose = [_without_versions(line) for line in recipe.requirements]
        tries = [
            (month, recipe.requirements, constraints),
            (month, recipe.requirements, []),
            (day, recipe.requirements, []),
            # A release of that very week may have broken the project before anyone noticed.
            (max(day - datetime.timedelta(days=30), _EARLIEST), recipe.requirements, []),
            (month, loose, []),
            (None, recipe.requirements, constraints),
            (None, recipe.requirements, []),
        ]
        tried = []
        for as_of, requirements, locked in tries:
            if (as_of, requirements, locked) in tried:
                continue
            tried.append((as_of, requirements, locked))
            sources = [*recipe.sources, *([lock] if lock and locked else [])]
            chosen = dataclasses.replace(recipe, as_of=as_of, requirements=requirements, sources=sources)
            yield from self._without_unused(chosen, locked)
            if not self.found and self._last_error and leaving_out.is_at_url(self._last_error):
                return  # No other date or version changes what lies there.

    def _without_unused(self, recipe: Recipe, constraints: Sequence[str]) -> Iterator[Environment | BuildError]:
        """Yield the environment of `recipe`, less the requirements that cannot be had and that nothing imports.

        A package that another one requires stays, and its failure is yielded.
        """
        dropped: set[str] = set()
        while True:
            try:
                environment = self._install(recipe, constraints)
                break
            except BuildError as raw:
                self._last_error = error = leaving_out.explained(raw)
                name = leaving_out.failed_package(raw) or ""
                lines = [line for line in recipe.requirements if name_in(line) == name]
                if not (lines and leaving_out.is_regardless_of_date(raw) and self._dependencies.is_unused(name)):
                    yield error
                    return
                for line in lines:
                    self._failures.remember(["requirement", line, self._indexes], raw)
                yield LeftOut(name, error, is_needed=False)
                recipe = leaving_out.without(recipe, name)
                dropped.add(name)
        if environment.pins not in self.found:
            self.found.append(environment.pins)
            absent = dropped - {re.split(r"[^\w.-]", pin)[0] for pin in environment.pins}
            recipe = dataclasses.replace(recipe, leave_out=sorted({*recipe.leave_out, *absent}))
            yield dataclasses.replace(environment, recipe=recipe)

    def _install(self, recipe: Recipe, constraints: Sequence[str]) -> Environment:
        """Resolve and install the recipe's requirements. What failed before raises its error without a new try."""
        failures = self._failures
        for line in recipe.requirements:
            known = failures.recall(["requirement", line, self._indexes])
            if known and self._dependencies.is_unused(name_in(line)):
                raise known
        self._raise_if_unbuildable(map(_as_pin, recipe.requirements))
        try:
            machine, *pins = self._resolve(recipe, constraints)
        except BuildError as error:
            # For any other cause, the build tools of another date may do better.
            if lacking(error.log) and (pin := leaving_out.unbuilt_pin(error)):
                failures.remember(["pin", pin, self._indexes], error)
            raise
        environment = Environment(recipe, pins, machine)
        with cache.lock(cache.digest("install", self._platform, pins, recipe.setup and self._env_request.parent.key)):
            self._raise_if_unbuildable(pins)
            try:
                install.dependencies(self._backend, environment, self._env_request.parent)
            except BuildError as error:
                if (pin := leaving_out.unbuilt_pin(error)) in pins:
                    failures.remember(["pin", pin, self._indexes], error)
                raise
        return environment

    def _resolve(self, recipe: Recipe, constraints: Sequence[str]) -> list[str]:
        """Resolve the requirements with uv. Return the machine's name, then the pins.

        uv takes only a direct requirement from the index that it names. So if another package turns out to need such a
        one, that is added, and all are resolved again.
        """
        while True:
            failure, found = None, []
            try:
                found = self._compile(recipe, constraints)
                needed = [requirement.name for requirement in declared.parse(found[1:]) if not requirement.url]
            except BuildError as error:
                failure, needed = error, [leaving_out.failed_package(error) or ""]
            direct = set(map(name_in, recipe.requirements))
            more = [name for name in needed if name and name not in direct and self._indexes.for_package(name)]
            if more:
                recipe = dataclasses.replace(recipe, requirements=[*recipe.requirements, *more])
            elif failure:
                raise failure
            else:
                return found

    def _compile(self, recipe: Recipe, constraints: Sequence[str]) -> list[str]:
        """Run `uv pip compile` once. Commits that declare the same in the same month share one resolution."""
        inputs = {
            "requirements": [*recipe.requirements, "pytest>=4.6"],
            "constraints": constraints,
            "excludes": [*recipe.provides, *recipe.leave_out],
        }
        # Until a package with its own index is a direct requirement, uv may find a stranger's, whose build must
        # not run.
        named = {requirement.name for requirement in declared.parse(self._indexes.by_package)}
        indirect = sorted(named - set(map(name_in, recipe.requirements)))
        flags = [*project.dated(recipe.as_of), *(f"--only-binary={name}" for name in indirect)]
        # What is not dated, or is dated in the future, may resolve differently tomorrow.
        today = datetime.date.today()
        day = min(recipe.as_of or today, today)

        def compile_requirements(builder: Builder) -> bytes:
            sandbox = builder.sandbox
            sandbox.put(sandbox.root, {name: File("\n".join(lines).encode()) for name, lines in inputs.items()})
            command = ["uv", "pip", "compile", "--quiet", "--no-header", "--no-annotate", f"--python={sandbox.python}"]
            command += ["requirements", "--constraints=constraints", "--excludes=excludes", "--output-file=pins"]
            command += flags + self._indexes.uv_options(builder, inputs["requirements"], file_option="")
            builder.step(shlex.join(command), "The dependencies could not be resolved")
            machine, *pins = builder.step("uname -sm; cat pins", "The pins could not be read").splitlines()
            return records.dumps([machine.lower().replace(" ", "-"), *pins]).encode()

        backend, platform, conventions = self._backend, self._platform, self._env_request.fixed.conventions
        key = cache.digest(backend.identity(platform), indexes.for_python(), inputs, flags, self._indexes, day)
        build = functools.partial(building.build, backend, platform, None, compile_requirements, conventions)
        with self._failures.once(["pins", key]):
            pins = cache.once(cache.folder("pins") / key, build)
        return records.loads(list[str], pins)

    def _raise_if_unbuildable(self, pins: Iterable[str]) -> None:
        for pin in pins:
            if known := self._failures.recall(["pin", pin, self._indexes]):
                raise known


def _as_pin(line: str) -> str:
    """Return a requirement as uv writes a pin, if it allows one version and has no condition."""
    requirement = Requirement(line)
    return line if requirement.marker else f"{name_in(line)}{requirement.specifier}"


def _without_versions(line: str) -> str:
    requirement = Requirement(line)
    requirement.specifier = SpecifierSet()
    return str(requirement)
