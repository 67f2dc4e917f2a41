"""`commitarena mine`: find tasks in a history, or say why one commit was left out."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.errors import InputError
from pytest_commitarena.mining import job, miner, outcomes
from pytest_commitarena.mining.console import mine
from pytest_commitarena.mining.outcomes import Outcome
from pytest_commitarena.registry import Registry
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import file as tasks_file
from pytest_commitarena.util import terminal
from pytest_commitarena.util.text import count, printable


def command(arguments: argparse.Namespace) -> int:
    """Mine the repository and write a tasks file, or explain one commit for `--why`. Return the exit status."""
    console, settings = terminal.console(), settings_of(arguments)[0]
    if not arguments.out:  # The file's `out` is for runs.
        settings.out = None
    if settings.why:
        console.print(_explain_commit(settings), soft_wrap=True)
        return 0
    registry = Registry(settings)
    path, tasks = mine(console, settings, registry.runners_for_mining(), registry.sandbox_config, keep=True)
    console.print(
        f"\n{count(len(tasks), 'task')} in {path}. Try them with the free controls, then with models:", soft_wrap=True
    )
    console.print(
        f"  commitarena run --tasks={shlex.quote(str(path))} --models=builtin/gold,builtin/noop", soft_wrap=True
    )
    return 0


def _explain_commit(settings: Settings) -> str:
    """Return why the commit that `--why` names was left out, with its log and a remedy, or that it is a task."""
    prefix = settings.why or ""
    paths = [job.file_for(settings.out)] if settings.out else sorted(Path("tasks").glob(f"*/{tasks_file.NAME}"))
    rejected = [one for path in paths if path.is_file() for one in tasks_file.read(path).meta.get("rejected", [])]
    matching = [
        Outcome(one["commit"], None, one["reason"], one["detail"])
        for one in rejected
        if one["commit"].startswith(prefix)
    ]
    outcome = miner.stored_outcome(prefix)
    if matching and (outcome is None or outcome.reason != matching[0].reason):
        outcome = matching[0]
    if outcome is None:
        raise InputError(
            f"No commit that starts with {prefix} was looked at. Mine first, or name the tasks file with `out`."
        )
    if outcome.task:
        return f"{outcome.commit[:8]} is a task."
    summary = f"{outcome.commit[:8]} {outcome.reason}{': ' if outcome.detail else '.'}{outcome.detail}"
    return printable("\n\n".join(filter(None, [summary, outcome.log.strip(), outcomes.REMEDIES.get(outcome.reason)])))
