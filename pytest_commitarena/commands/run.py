"""`commitarena run`: the same run as under pytest, with shorter flags."""

from __future__ import annotations

import argparse
import os
from typing import IO

from pytest_commitarena import config, records
from pytest_commitarena.commands.common import as_pytest_flags, run_pytest, settings_of
from pytest_commitarena.errors import InputError
from pytest_commitarena.runs.result import Result


def command(arguments: argparse.Namespace) -> int:
    settings, entries = settings_of(arguments)
    if not entries:
        raise InputError("Name the models with --models=A,B. The controls builtin/gold and builtin/noop are free.")
    if not (settings.tasks or settings.repo):
        raise InputError("Name the tasks with --tasks=PATH, or a repository to mine with --repo=PATH_OR_URL.")
    file = None if settings.config else config.default_file()
    words = [*as_pytest_flags(arguments), *[f"--commitarena-config={file}"] * bool(file), *arguments.rest]
    if not arguments.json:
        return run_pytest(words)
    with os.fdopen(os.dup(1), "w", buffering=1) as output:
        os.dup2(2, 1)  # Everything else, from any process, goes to standard error.
        return run_pytest(words, [_JsonLines(output)])


class _JsonLines:
    def __init__(self, output: IO[str]) -> None:
        self._output = output

    def pytest_commitarena_result(self, result: Result) -> None:
        try:
            self._output.write(f"{records.dumps(result)}\n")
        except BrokenPipeError:  # The reader has had enough, as `head` does. The run goes on.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._output.fileno())
