"""Use the team's own image: one with a name, or the one that its Dockerfile or its dev container describes.

A Dockerfile is built from the code before the fix, so it cannot copy the fix into the image.
"""

from __future__ import annotations

import dataclasses
import posixpath
import re
import shlex
from collections.abc import Mapping
from typing import Any, Protocol, cast

from pytest_commitarena.environments import indexes
from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.environments.ci.job import texts
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Backend, ImageSource
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.trees import Changes
from pytest_commitarena.util.untrusted import table

_LOOKS_LIKE_A_FILE = re.compile(r"^\.|(?:Docker|Container)file|\.dockerfile|\.json$")
_CREATION_COMMANDS = ("onCreateCommand", "updateContentCommand", "postCreateCommand")
_MAX_CONFIG_CHARS = 100_000


class ImageBackend(Backend, Protocol):
    """A backend that can run the team's image."""

    def build_image(self, key: str, source: ImageSource, variables: Mapping[str, str]) -> str:
        """Build an image unless the one with this `key` exists, and return its name. Raises `BuildError`."""

    def with_image(self, name: str) -> Backend:
        """Return this backend with another base image."""


def backend_for(backend: Backend, recipe: Recipe, parent: ProjectTree, tests: Changes) -> Backend:
    """Return `backend` on the recipe's image, if it has one. Of `tests`, a build sees the manifests and lock files."""
    if not recipe.image:
        return backend
    if not hasattr(backend, "build_image"):
        raise BuildError(f"The image {recipe.image} needs Docker. Set `sandbox` to docker.", lasting=False)
    docker, conventions = cast(ImageBackend, backend), parent.conventions
    source = parent.with_manifests(tests, lambda path: conventions.is_manifest(path) or conventions.is_lock_file(path))
    found = _resolve(recipe.image, source)
    if isinstance(found, str):
        return docker.with_image(found)
    key = cache.digest(parent.key, trees.compare(parent.tree, source.tree), parent.root, recipe.image)
    with cache.lock(key):
        return docker.with_image(docker.build_image(key, found, indexes.variables()))


def with_dev_container(recipe: Recipe, source: ProjectTree) -> Recipe:
    """Return `recipe` with the variables of its dev container, and the commands that finish one as its `setup`."""
    if not recipe.image.endswith(".json"):
        return recipe
    config = _dev_container(source, _find(source, recipe.image))
    variables = {name: value for name, value in texts(config.get("containerEnv")).items() if "${" not in value}
    commands = []
    for name in _CREATION_COMMANDS:
        for command in table(config, name).values() or [config.get(name)]:
            if command:
                commands.append(shlex.join(map(str, command)) if isinstance(command, list) else str(command))
    setup = recipe.setup or "\n".join(commands) or None
    return dataclasses.replace(recipe, test_env=variables | recipe.test_env, setup=setup)


def _resolve(image: str, source: ProjectTree) -> str | ImageSource:
    """Return the image's name, or what it is built from."""
    if not _LOOKS_LIKE_A_FILE.search(image):
        return image
    name, _, stage = image.partition("#")
    path = _find(source, name)
    if not path.endswith(".json"):
        return ImageSource(source.tree, path, source.root if path == source.path(name) else "", stage, {})
    config = _dev_container(source, path)
    build = table(config, "build")
    dockerfile = build.get("dockerfile") or config.get("dockerFile")
    if config.get("features") or not (dockerfile or config.get("image")):
        raise BuildError(
            f"{path} uses features or Compose, which are not built here. Run `devcontainer build --image-name NAME`, "
            "and give that name as `image`."
        )
    if not dockerfile:
        return str(config["image"])
    file, context = (
        posixpath.normpath(posixpath.join(posixpath.dirname(path), str(one)))
        for one in (dockerfile, build.get("context") or config.get("context") or ".")
    )
    return ImageSource(source.tree, file, context, str(build.get("target", "")), texts(build.get("args")))


def _find(source: ProjectTree, name: str) -> str:
    """Return the repository's path of a file that is named from the project's folder or from the top."""
    for path in (source.path(name), posixpath.normpath(name)):
        if path in source.tree:
            return path
    raise BuildError(f"`image` names {name}, which the code before the fix lacks. Give its path in the repository.")


def _dev_container(source: ProjectTree, path: str) -> dict[str, Any]:
    import json5

    try:
        return table(json5.loads(read_text(source.tree, path)[:_MAX_CONFIG_CHARS]))
    except (ValueError, RecursionError) as error:
        raise BuildError(f"{path} cannot be read: {error}. Correct it, or name another `image`.") from None
