"""From a commit to pinned environments, the likeliest first."""

from __future__ import annotations

import dataclasses
import datetime
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_commitarena import cache, records, trees
from pytest_commitarena.environments import building, indexes
from pytest_commitarena.environments.base import Wish, month_end
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.python import declared, files, locks, needs, project, versions
from pytest_commitarena.environments.python.install import CURRENT
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.tasks.model import Environment, Recipe
from pytest_commitarena.trees import File, Tree

# The recorder needs pytest 4.6, of this year.
_EARLIEST = datetime.date(2019, 12, 31)
_PYTHONS_TRIED = 2


def environments(backend: Backend, wish: Wish) -> Iterator[Environment | BuildError]:
    """Each is resolved only when the one before was found wanting. A failure to resolve is yielded too."""
    if wish.recipe.python == CURRENT:
        yield Environment(dataclasses.replace(wish.recipe, sources=["this installation of pytest"]))
        return
    pythons = [wish.recipe.python] if wish.recipe.python else versions.fitting(backend, wish.fixed, wish.day)
    tried = 0
    for python in pythons:
        platform = building.platform_for(wish.recipe, python)
        try:
            backend.provide(platform, indexes.variables())
        except BuildError as error:
            yield error
            continue
        yield from _for_python(backend, platform, wish)
        tried += 1
        if tried == _PYTHONS_TRIED:
            return


def _for_python(backend: Backend, platform: Platform, wish: Wish) -> Iterator[Environment | BuildError]:
    recipe, failure = _detect(backend, platform, wish)
    if failure:
        yield failure
    lock, constraints = locks.constraints(wish.fixed)
    month, day = max(month_end(wish.day), _EARLIEST), max(wish.day, _EARLIEST)
    loose = [_without_versions(line) for line in recipe.requirements]
    plans = [
        (month, recipe.requirements, constraints),
        (month, recipe.requirements, []),
        (day, recipe.requirements, []),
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
            machine, *pins = _compile(backend, platform, chosen, locked)
        except BuildError as error:
            yield error
            continue
        if pins not in seen:
            seen.append(pins)
            yield Environment(chosen, pins, machine)


def _detect(backend: Backend, platform: Platform, wish: Wish) -> tuple[Recipe, BuildError | None]:
    """A project that cannot be built, as many applications cannot, is imported from its folder instead."""
    parent, fixed = wish.parent, wish.fixed
    local = _local_projects(parent.tree)
    near = [fixed.root, *(_owner(path, local) for path in wish.changed)]
    folders = [folder for folder in dict.fromkeys(near) if folder in local.values()]
    recipe = dataclasses.replace(wish.recipe, python=platform.python, indexes=declared.indexes(fixed))
    groups = declared.groups(fixed)
    declares_anew = any(
        re.search(r"(?:^|/)(?:pyproject\.toml|setup\.\w+|[^/]*requirements.*)$", p) for p in wish.changed
    )
    day = project.tools_day(wish.day)
    failure, built = None, {}
    while True:
        recipe = dataclasses.replace(recipe, install=folders)
        try:
            installed = project.install(backend, platform, parent, recipe, day)
            described = project.install(backend, platform, fixed, recipe, day) if declares_anew else installed
            built = described.groups()
        except BuildError as error:
            if not error.lasting:
                raise
            failure, folders = error, []
            continue
        main = files.project_name(parent.tree, fixed.root) or next(iter(built), "")
        own = built.get(main) or (next(iter(built.values())) if len(built) == 1 else [])
        chosen = needs.choose(fixed, _merged(groups, own), wish.missing)
        for name, others in built.items():
            for group in others:
                for requirement in group.requirements if group.name == declared.RUNTIME else []:
                    chosen.add(requirement, group.source if others is own else f"{name}'s metadata")
        requirements = _outside(list(chosen.requirements.values()), built, {*built, *local})
        wanted = {canonicalize_name(found.name) for found in requirements[1]}
        more = [folder for name, folder in local.items() if name in wanted and folder not in folders]
        if failure or not more:
            break
        folders = [*folders, *more]
    return dataclasses.replace(
        recipe,
        requirements=sorted(requirements[0]),
        sources=chosen.sources,
        indexes=list(dict.fromkeys([*recipe.indexes, *chosen.indexes])),
        provides=sorted({*built, *(name for name, folder in local.items() if folder in near)}),
        build_tools=project.build_tools(parent.tree, folders) if installed.is_compiled else [],
        test_env=chosen.test_env | recipe.test_env,
        options=chosen.options,
    ), failure


def _merged(groups: list[declared.Group], own: list[declared.Group]) -> list[declared.Group]:
    """A library's metadata says what it runs on; its requirements.txt is then a list for developers."""
    if not own:
        return groups
    is_library = any(group.name == declared.RUNTIME for group in own)
    merged = [group for group in groups if "(extra" not in group.source]
    for index, group in enumerate(merged):
        if is_library and group.name == declared.RUNTIME and not group.source.startswith("pyproject.toml"):
            merged[index] = dataclasses.replace(group, name="dev")
    return merged + own


def _outside(
    requirements: list[Requirement], built: dict[str, list[declared.Group]], local: set[str]
) -> tuple[set[str], list[Requirement]]:
    """Split into those for the index and those of this repository, whose extras are expanded."""
    outside, inside = set(), []
    for requirement in requirements:
        name = canonicalize_name(requirement.name)
        if name not in local:
            outside.add(str(requirement))
        elif requirement not in inside:
            inside.append(requirement)
            extras = {canonicalize_name(extra) for extra in requirement.extras}
            for group in built.get(name, []):
                requirements += group.requirements if canonicalize_name(group.name) in extras else []
    return outside, inside


def _local_projects(tree: Tree) -> dict[str, str]:
    """The folders that can be installed, by their project's name. Samples and fixtures do not count."""
    folders = {posixpath.dirname(path) for path in tree if posixpath.basename(path) in files.PROJECT_FILES}
    real = [
        folder for folder in folders if not re.search(r"(?:^|/)(?:tests?|examples?|docs?|vendor\w*)/", folder)
    ]
    installable = [
        folder for folder in sorted(real, key=len, reverse=True) if files.is_installable(tree, folder)
    ]
    return {files.project_name(tree, folder) or f"./{folder}": folder for folder in installable}


def _owner(path: str, local: dict[str, str]) -> str:
    return next((folder for folder in trees.parents(path) if folder in local.values()), "")


def _without_versions(line: str) -> str:
    requirement = Requirement(line)
    requirement.specifier = type(requirement.specifier)()
    return str(requirement)


def _compile(backend: Backend, platform: Platform, recipe: Recipe, constraints: Sequence[str]) -> list[str]:
    """The machine, then the pins. Commits that declare the same in the same month share one resolution."""
    inputs = {
        "requirements": [*recipe.requirements, "pytest>=4.6"],
        "constraints": constraints,
        "excludes": recipe.provides,
    }
    flags = [*project.dated(recipe.as_of), *project.uv_indexes(recipe)]

    def work(builder: Builder) -> bytes:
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
        cache.once(cache.folder("pins") / key, lambda: building.build(backend, platform, None, work)),
    )
