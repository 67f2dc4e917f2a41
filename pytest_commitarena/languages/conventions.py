"""The conventions of the built-in languages, from the `conventions.toml` in each one's folder."""

from __future__ import annotations

import tomllib
from importlib import resources

from pytest_commitarena.tasks.conventions import Conventions


def _read_all() -> dict[str, Conventions]:
    found = {}
    for folder in sorted(resources.files(__package__).iterdir(), key=lambda folder: folder.name):
        file = folder.joinpath("conventions.toml")
        if file.is_file():
            table = tomllib.loads(file.read_text("utf-8"))
            found[folder.name] = Conventions(**{key: tuple(texts) for key, texts in table.items()})
    return found


BY_LANGUAGE = _read_all()
"""Each language's conventions, by the name of its folder."""
BUILT_IN = Conventions.union(BY_LANGUAGE.values())
