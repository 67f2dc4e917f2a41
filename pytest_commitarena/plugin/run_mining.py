"""Mine the tasks of a run that names a repository and no tasks, with bug reports if it asks for them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from rich.console import Console

from pytest_commitarena.errors import InputError
from pytest_commitarena.mining.console import mine_one
from pytest_commitarena.mining.miner import MiningRequest
from pytest_commitarena.mining.prompts.bug_reports.writing import ReportWriting
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.settings import Settings, flag, loader
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.terminal import warn


def mine_for_run(
    console: Console,
    settings: Settings,
    flags: Mapping[str, Any],
    registry: Registry,
    folder: RunFolder | None,
    *,
    makes_attempts: bool,
) -> tuple[list[Task], float]:
    """Return the tasks of `settings.repo`, and the USD that were spent on bug reports. `folder` is being resumed."""
    for name in ("setup_with", "write_tests_with"):
        if name in flags:
            raise InputError(f"`{flag(name)}` is for `commitarena mine`. Run that first, and name its `tasks`.")
    writer = None
    if settings.describe_with and settings.prompt == "issue":
        if settings.shard or not makes_attempts:
            why = "Each shard would get other bug reports" if makes_attempts else "A dry run writes no bug report"
            raise InputError(f"{why}. Run `commitarena mine --describe-with MODEL` first, and name its `tasks`.")
        writer = loader.load_writer(flags, settings.describe_with)
    elif "describe_with" in flags:
        warn("`describe-with` has no effect on a run unless `prompt` is `issue`.")
    config = loader.RepoConfig(dataclasses.replace(settings, write_tests_with=None), writer=writer)
    request = MiningRequest(
        config, registry.runners_for_mining(), registry.sandbox_config, registry.runner, registry.conventions
    )
    writing = None
    if writer:
        spent = Ledger(0, folder.ledger_path, repair=False).spent if folder else 0
        held = folder.tasks() if folder else []
        writing = ReportWriting([request], Ledger(max(settings.max_cost - spent, 0)), held)
    tasks = mine_one(console, request, keep=False, writing=writing)
    return tasks, writing.ledger.spent if writing else 0
