"""Use the Python packages of the team's own image as they are. Nothing is resolved or installed but by `setup`."""

from __future__ import annotations

import dataclasses
import shlex

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.python.manifests import local_projects
from pytest_commitarena.languages.python.provision import project
from pytest_commitarena.sandbox.base import ROOT, Backend
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.util.trees import File

_PRINT_FOLDERS = """
import os, sys
for folder in sys.path:
    if os.path.isdir(folder) and not os.path.exists(folder + "/os.py") and not folder.endswith("lib-dynload"):
        print("import site; site.addsitedir(%r)" % folder)
"""


def environment(backend: Backend, recipe: Recipe) -> Environment:
    """Return the environment with the user's Python, or else the first on the image's path."""
    python = recipe.python or next(iter(backend.pythons() or ()), "")
    if not python:
        raise BuildError(f"The image {recipe.image} has no Python on its path. Name another `image`, or a later stage.")
    return Environment(dataclasses.replace(recipe, python=python, sources=[f"the image {recipe.image}"]))


def path_file(builder: Builder, python: str) -> File:
    """Return a `.pth` file with the image's folders of packages, which may be those of a virtual environment."""
    command = f'"$(command -v python{python} || command -v python3)" -W ignore -c {shlex.quote(_PRINT_FOLDERS)}'
    return File(builder.step(command, "The image's Python does not run").encode())


def variables(source: ProjectTree) -> dict[str, str]:
    """Return the variables that put the workspace before the image's own copy of the project, for every interpreter."""
    folders = dict.fromkeys([source.root, *local_projects(source.tree, source.root).values()])
    roots = [root for folder in folders for root in project.import_roots(source.tree, folder)]
    return {"PYTHONPATH": ":".join(f"{ROOT}/{source.folder}/{root}".rstrip("/") for root in roots)}
