"""Make one build of a project serve all commits that agree in what the build reads.

Such a build is made from the reduced tree alone, never from one commit for another. It can therefore hold nothing
that the task's own tree lacks, and a machine with an empty cache makes the same one.
"""

from __future__ import annotations

import dataclasses
import datetime
import posixpath
import re
from typing import NamedTuple

from pytest_commitarena.environments import failures
from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.environment import build_inputs, project
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import File, Tree

_POINTS_AT_SOURCE = re.compile(
    r"bin/[^/]+|site/(?:[^/]+\.dist-info/.+|[^/]+\.pth|_[^/]*(?:editable|impl)[^/]*\.py|\.gitignore)"
)


class Build(NamedTuple):
    """An installed project, and the date of the build tools that made it."""

    project: project.Project
    tools_day: datetime.date


def install(backend: Backend, platform: Platform, source: ProjectTree, recipe: Recipe, day: datetime.date) -> Build:
    """Install the recipe's projects for a commit of `day`: by a shared build if one serves, and else from `source`."""
    own_day, shared_day = project.tools_day(day), project.tools_day(day.replace(month=12))
    reduced = _reduced(source, recipe)
    if reduced:
        try:
            with failures.Failures(backend, platform).once(["shared build", _key(reduced, recipe), shared_day]):
                made = project.install(backend, platform, reduced, recipe, shared_day)
            if _only_points_at_source(made):
                return Build(_with_licenses(made, source.tree, recipe), shared_day)
        except BuildError as error:
            if isinstance(error, failures.TransientError):
                raise
    return Build(project.install(backend, platform, source, recipe, own_day), own_day)


def install_unless_failed(
    backend: Backend, platform: Platform, source: ProjectTree, recipe: Recipe, day: datetime.date
) -> project.Project:
    """Install as `install` does, but raise the remembered error if a commit with the same build inputs failed."""
    key = ["project", _key(_reduced(source, recipe) or source, recipe), project.tools_day(day)]
    with failures.Failures(backend, platform).once(key):
        return install(backend, platform, source, recipe, day).project


def _reduced(source: ProjectTree, recipe: Recipe) -> ProjectTree | None:
    """Return what the build reads of `source`, or None if it is not to be shared."""
    if not recipe.install or recipe.setup or recipe.build_tools:
        return None
    return build_inputs.reduce(source, recipe.install)


def _key(source: ProjectTree, recipe: Recipe) -> list[object]:
    """Return what tells one build from another."""
    return [source.key, source.folder, project.for_install(recipe)]


def _only_points_at_source(made: project.Project) -> bool:
    """Return whether the install is editable and copied nothing. A copy of a reduced tree would be empty."""
    origins = [file.data for path, file in made.support.items() if path.endswith(".dist-info/direct_url.json")]
    is_editable = bool(origins) and all(re.search(rb'"editable":\s*true', origin) for origin in origins)
    return is_editable and not made.is_compiled and all(map(_POINTS_AT_SOURCE.fullmatch, made.support))


def _with_licenses(made: project.Project, tree: Tree, recipe: Recipe) -> project.Project:
    """Return `made` with the text of the license files, which were empty in the build."""

    def filled(files: Tree) -> Tree:
        """Return `files` with the text of each empty license file in a metadata folder."""
        texts = {}
        for path, file in files.items():
            found = re.search(r"([^/]+\.dist-info)/(?:licenses/)?(.+)", path)
            if found and not file.data and build_inputs.LICENSE_FILE.fullmatch(posixpath.basename(path)):
                origin = made.support.get(f"site/{found[1]}/direct_url.json", file).data.decode(errors="replace")
                folder = max((one for one in recipe.install if f'/{one}"' in origin), key=len, default="")
                texts[path] = File(tree.get(posixpath.join(folder, found[2]), file).data, file.mode)
        return {**files, **texts}

    return dataclasses.replace(made, support=filled(made.support), generated=filled(made.generated))
