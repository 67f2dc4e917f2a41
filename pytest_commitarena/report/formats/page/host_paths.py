"""Take the host's absolute paths out of the page, which gets passed on. They name people, clients and projects."""

from __future__ import annotations

import functools
import html
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from urllib.parse import quote_plus

from pytest_commitarena.contestants import predictions
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.util import cache

_STYLE_SHEET_PATH = re.compile(r"(\n \* CUSTOM CSS)\r?\n \* [^\n]*")
"""The comment that pytest-html puts before each style sheet."""
_ESCAPE = re.compile(r"(?:\\.|%..)$")
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: html.escape(text).replace("&#x27;", "&#39;"),
    lambda text: json.dumps(text)[1:-1],
    quote_plus,
)
"""How the page writes a text: in a style sheet, in HTML, in its data and in a link."""


def removed_from(page: Iterable[str], run: StoredRun | None) -> Iterator[str]:
    """Yield the pieces of a page without the host's paths. No path spans two pieces."""
    remove = remover(run)
    return (remove(_STYLE_SHEET_PATH.sub(r"\1", piece)) for piece in page)


def remover(run: StoredRun | None) -> Callable[[str], str]:
    """Return a function that writes `.` for the current folder, `~` for the home, and `FOLDER1` and on for others."""
    names = {os.path.expanduser("~"): "~"}
    if len(Path.cwd().parts) > 2:
        names[os.getcwd()] = "."
    names.pop("/", None)
    numbers = itertools.count(1)
    for folder in sorted(set(_host_folders(run)), key=lambda folder: (len(folder.parts), folder)):
        # One such as /usr or /tmp says nothing about the host, and sandboxes have it too.
        if folder.is_absolute() and len(folder.parts) > 2 and not any(map(folder.is_relative_to, names)):
            names[str(folder)] = f"FOLDER{next(numbers)}"
    spelt = {spell(folder): spell(name) for folder, name in names.items() for spell in _SPELLINGS}
    starts = "|".join(map(re.escape, sorted(spelt, key=len, reverse=True)))

    def replace(found: re.Match[str]) -> str:
        before = found.string[max(found.start() - 3, 0) : found.start()]
        is_inside_a_path = (before[-1:].isalnum() or before.endswith(".")) and not _ESCAPE.search(before)
        return found[0] if is_inside_a_path else spelt[found[0]]

    return functools.partial(re.compile(rf"(?:{starts})(?![\w-])").sub, replace) if spelt else str


def _host_folders(run: StoredRun | None) -> Iterator[Path]:
    """Yield the folders of this installation, and those that hold what the run's settings and tasks name."""
    yield from (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[3], cache.root())
    if run is None:
        return
    values: list[object] = [os.path.abspath(folder.path) for folder in run.folders]
    values += [task.repo for task in run.tasks.values()]
    values += [[row.model.removeprefix(predictions.PREFIX), row.params] for row in run.contestants.values()]
    values += [manifest.settings for manifest in run.manifests]
    while values:
        value = values.pop()
        if isinstance(value, dict):
            values += [*value, *value.values()]
        elif isinstance(value, list):
            values += value
        elif isinstance(value, str) and value.startswith("/"):
            yield from (Path(value), Path(value).parent)
