"""`commitarena run`: the same run as under pytest, with shorter flags."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NoReturn

from pytest_commitarena.cli.common import run_pytest, settings_of
from pytest_commitarena.errors import InputError
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.plugin.options import TypedCommand, as_pytest_flags, suggestion
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.result import Result
from pytest_commitarena.settings import loader
from pytest_commitarena.util import records

BENCHMARK_FOLDER = Path("runs/benchmark")
"""The run folder that `update` and `compare` add to, unless `out` names another."""


def command(arguments: argparse.Namespace, plugins: Sequence[object] = ()) -> int:
    settings, contestants = settings_of(arguments)
    if not contestants:
        _refuse(arguments, "Name the models with --models=A,B. The controls builtin/gold and builtin/noop are free.")
    if not (settings.tasks or settings.repo):
        _refuse(arguments, "Name the tasks with --tasks=PATH, or a repository to mine with --repo=PATH_OR_URL.")
    words = [*as_pytest_flags(vars(arguments)), *arguments.rest]
    if not settings.config and (file := loader.default_file()):
        words.insert(0, f"--commitarena-config={file}")
    typed = TypedCommand(arguments.words)
    if not arguments.json:
        return run_pytest(words, [typed, *plugins])
    with os.fdopen(os.dup(1), "w", buffering=1) as output:
        os.dup2(2, 1)  # Everything else, from any process, goes to standard error.
        return run_pytest(words, [typed, _JsonLinePrinter(output), *plugins])


def cap_after(out: Path, more_usd: float) -> str:
    """Return the `max-cost` that lets a run folder spend `more_usd` beyond what it has spent."""
    path = RunFolder(out).ledger_path
    return repr(round(more_usd + (Ledger(0, path, repair=False).spent if path.exists() else 0), 9))


def _refuse(arguments: argparse.Namespace, message: str) -> NoReturn:
    """Raise `InputError` with `message` about a missing setting, naming first a misspelt flag that may be its cause."""
    for word in arguments.rest:
        if word.startswith("--") and (hint := suggestion(word, "--")):
            raise InputError(f"There is no option {word.partition('=')[0]}. {hint}\n{message}")
    raise InputError(message)


class _JsonLinePrinter:
    """A pytest plugin that prints each result as one line of JSON, for `--json`."""

    def __init__(self, output: IO[str]) -> None:
        self._output = output

    def pytest_commitarena_result(self, result: Result) -> None:
        try:
            self._output.write(f"{records.dumps(result)}\n")
        except BrokenPipeError:  # The reader has had enough, as `head` does. The run goes on.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._output.fileno())
