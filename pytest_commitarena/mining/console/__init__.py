"""Mine with output for a terminal: progress while it works, then what was found and why the rest was not."""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from pytest_commitarena.errors import ArenaError, InputError
from pytest_commitarena.mining.console import summary
from pytest_commitarena.mining.console.progress import ProgressDisplay
from pytest_commitarena.mining.miner import Miner, MiningRequest, open_miners
from pytest_commitarena.mining.pool import Pool
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.text import count, duration, printable, some

if TYPE_CHECKING:
    from pytest_commitarena.mining.prompts.bug_reports.writing import ReportWriting

_SHALLOW = (
    "This is a shallow clone, so most of the history is missing. Run `git fetch --unshallow` "
    "(in GitHub Actions, check out with `fetch-depth: 0`)."
)


def mine_one(
    console: Console, request: MiningRequest, *, keep: bool, writing: ReportWriting | None = None
) -> list[Task]:
    """Do as `mine_all` for one repository, and return its tasks, or raise its error."""
    miners, errors = mine_all(console, request.config.settings, [request], keep=keep, writing=writing)
    for error in errors.values():
        raise error
    return miners[0].tasks


def mine_all(
    console: Console,
    settings: Settings,
    requests: Sequence[MiningRequest],
    *,
    keep: bool,
    writing: ReportWriting | None = None,
) -> tuple[list[Miner], dict[str, Exception]]:
    """Mine the repositories, print progress and summaries, and return the miners and each failed repository's error.

    Files are written only with `keep`. To find no task is an error, unless the time budget went to other repositories.
    With `writing`, the tasks that have no issue then get bug reports.
    """
    deadline = settings.time_budget and time.monotonic() + settings.time_budget
    display = ProgressDisplay(console, is_several=len(requests) > 1)
    try:
        with display.showing(), ExitStack() as locks:
            miners, errors = open_with_notices(display, requests, settings.out, keep=keep, locks=locks)
            for miner in miners:
                for old, times in miner.moved_from.items():
                    new = miner.history.repository.location
                    display.print(miner, f"{miner.path}: `repo` of {count(times, 'task')} changes from {old} to {new}.")
            Pool(miners, settings, display).run(deadline)
            if writing:
                errors |= _write_reports(display, writing, miners)
    except KeyboardInterrupt:
        for miner in display.miners if keep else ():
            display.print(None, f"{count(len(miner.tasks), 'task')} in {miner.path}.")
        raise
    for miner in miners:
        summary.show(console, miner, is_several=len(requests) > 1)
        if miner.error:
            errors[miner.name] = miner.error
        elif miner.test_writer and miner.test_writer.fault:
            errors[miner.name] = ArenaError(miner.test_writer.unfinished())
        elif not miner.tasks and miner.queue.is_complete:
            errors[miner.name] = InputError(printable(summary.why_no_tasks(miner)))
        elif not any(other.tasks for other in miners):
            errors[miner.name] = InputError(printable(summary.why_out_of_time(miner)))
    if any(not outcome.task for miner in miners for outcome in miner.queue.outcomes):
        console.print("For one commit's reason and log: commitarena mine --why COMMIT")
    unfinished = [miner.name for miner in miners if not (miner.queue.is_complete or miner.error)]
    if unfinished and any(miner.tasks for miner in miners):
        budget = duration(settings.time_budget or 0)
        text = f"The time budget of {budget} ran out. Not finished: {some(unfinished, 10)}."
        display.print(None, f"\n{text} Run the same command to go on.", "yellow")
    return miners, errors


def _write_reports(display: ProgressDisplay, writing: ReportWriting, miners: Sequence[Miner]) -> dict[str, Exception]:
    """Write the missing bug reports, print what that cost, and return the error of each repository that lacks some."""
    errors: dict[str, Exception] = {}
    display.last_stage = "writing and checking bug reports"
    for miner in miners:
        if not miner.error:  # Its tracker may have failed, and a linked issue is better than a written one.
            try:
                writing.write(miner, functools.partial(display.print, miner))
            except ArenaError as error:
                errors[miner.name] = error
    return errors


def open_with_notices(
    display: ProgressDisplay,
    requests: Sequence[MiningRequest],
    out: Path | None,
    *,
    keep: bool,
    locks: ExitStack | None = None,
) -> tuple[list[Miner], dict[str, Exception]]:
    """Do as `open_miners`, and print which repositories are read, and what is wrong with any."""
    for request in requests:
        display.print(None, f"Reading {request.location}")
    miners, errors = open_miners(requests, out, keep=keep, locks=locks)
    display.miners = miners
    for label in errors if miners else ():
        display.print(None, f"{label} cannot be mined; see below. The others go on.", "red")
    for miner in miners:
        if miner.history.is_shallow:
            display.print(miner, _SHALLOW, "yellow")
    return miners, errors
