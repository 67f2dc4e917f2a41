"""`commitarena run`: the same run as under pytest, with shorter flags."""

from __future__ import annotations

import argparse

from pytest_commitarena import config
from pytest_commitarena.commands.common import as_pytest_flags, run_pytest, settings_of
from pytest_commitarena.errors import InputError


def command(arguments: argparse.Namespace) -> int:
    settings, entries = settings_of(arguments)
    if not entries:
        raise InputError("Name the models with --models=A,B. The controls builtin/gold and builtin/noop are free.")
    if not (settings.tasks or settings.repo):
        raise InputError("Name the tasks with --tasks=PATH, or a repository to mine with --repo=PATH_OR_URL.")
    file = None if settings.config else config.default_file()
    return run_pytest([*as_pytest_flags(arguments), *[f"--commitarena-config={file}"] * bool(file), *arguments.rest])
