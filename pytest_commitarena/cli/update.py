"""`commitarena update`: mine what is new, make the attempts that the run folder lacks, and report."""

from __future__ import annotations

import argparse

from pytest_commitarena.cli import mine, run
from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.errors import InputError
from pytest_commitarena.settings import names_where

_ONLY_FOR_MINING = names_where(lambda option: option.group in ("Mining", "Environments"))


def command(arguments: argparse.Namespace) -> int:
    settings, contestants = settings_of(arguments)
    if not contestants:
        raise InputError("Name every model to keep up to date, old and new, with --models=A,B or in commitarena.yaml.")
    if len(settings.tasks) > 1:
        raise InputError("`update` keeps its tasks in one place. Give `tasks` one file, or for several repos a folder.")
    if settings.dry_run:
        raise InputError("`update` has no dry run. Use `commitarena mine`, and then `commitarena run --dry-run`.")
    for_mining = {"out": list(map(str, settings.tasks)), "repos": arguments.repo or []}
    mined = mine.mine(argparse.Namespace(**{**vars(arguments), **for_mining}), is_whole_command=False)
    paths = [str(miner.path) for miner in mined.miners if miner.tasks]
    if not paths:
        return mined.status
    out = settings.out or run.BENCHMARK_FOLDER
    limit = run.cap_after(out, max(settings.max_cost - mined.spent_usd, 0))
    for_run = {**dict.fromkeys(_ONLY_FOR_MINING), "repo": None, "tasks": paths, "out": [str(out)], "max_cost": [limit]}
    return run.command(argparse.Namespace(**{**vars(arguments), **for_run})) or mined.status
