"""List the candidates that mining would take, and project its time from a short trial. No tasks file is written."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from concurrent import futures
from dataclasses import dataclass, field

from rich.console import Console

from pytest_commitarena.errors import ArenaError, InputError
from pytest_commitarena.mining import explanations
from pytest_commitarena.mining.console import open_with_notices
from pytest_commitarena.mining.history import Candidate
from pytest_commitarena.mining.job import MiningJob, MiningRequest
from pytest_commitarena.mining.progress import ProgressDisplay, outcome_line
from pytest_commitarena.scoring import slots
from pytest_commitarena.settings import Settings
from pytest_commitarena.util.text import count, duration, printable
from pytest_commitarena.util.threads import DaemonPool

TRIAL_S = 60.0
"""The longest that one repository's candidates are tried."""
_MAX_TRIED = 3
_CLOSING_S = 15


@dataclass
class Trial:
    """The times that were measured by validating a few candidates, one after the other."""

    finished: list[float] = field(default_factory=list)
    """The seconds that each took."""
    unfinished: float = 0
    """The seconds after which the last was stopped, if it was."""
    suite: float = 0
    """The seconds that the whole suite takes, measured or estimated. 0 if that is not known."""
    before_suite: float = 0
    """The seconds that passed before that was known: the time of an environment and a commit's changed tests."""

    def cost(self, whole_suites: bool) -> tuple[float, float, str]:
        """Return the seconds that are still needed once and for each candidate, and how they were found."""
        if len(self.finished) > 1:
            later = self.finished[1:]
            each = (sum(later) + self.unfinished) / len(later)
            first = f"the first candidate took {duration(self.finished[0])}, with the set-up"
            return 0, each, f"{first}, and later ones {duration(each)} each"
        if self.finished:
            each = max(self.finished[0], self.unfinished)
            return 0, each, f"one candidate took {duration(each)}, with set-up that later ones may share"
        stopped = f"no candidate finished in {duration(self.unfinished)}"
        if not self.suite:
            return 0, self.unfinished, f"{stopped}, so this is only a guess from that time"
        measured = f"{stopped}; its changed tests took {duration(self.before_suite)}, and put the suite at "
        if whole_suites:
            return 0, self.before_suite + 3 * self.suite, f"{measured}{duration(self.suite)}, three times a task"
        return self.suite, self.before_suite, f"{measured}{duration(self.suite)}, run once for all"


def dry_run(console: Console, settings: Settings, requests: Sequence[MiningRequest]) -> dict[str, Exception]:
    """Print each repository's candidates and the projected time. Return each failed repository's error."""
    display = ProgressDisplay(console, is_several=len(requests) > 1)
    cores = min(settings.jobs or slots.cores(), slots.cores())
    least = most = 0.0
    with display.showing():
        jobs, errors = open_with_notices(display, requests, settings.out, keep=True)
        limit = min(TRIAL_S, (settings.time_budget or math.inf) / max(len(jobs), 1))
        for job in jobs:
            try:
                low, high = _project(display, job, limit, cores)
                least, most = least + low, most + high
            except (ArenaError, OSError) as error:
                errors[job.name] = error
    if most:
        span = " to ".join(dict.fromkeys([duration(least), duration(most)]))
        display.print(
            None,
            f"\nMining would take about {span} on {count(cores, 'core')}: the candidates' times, shared between the "
            "cores, if every candidate becomes a task or only one in two. A new environment takes longer.",
        )
    if len(errors) < len(requests):
        display.print(None, "No tasks file was written. What the trial finished is cached.")
    return errors


def _project(display: ProgressDisplay, job: MiningJob, limit: float, cores: int) -> tuple[float, float]:
    """List and try one job's candidates. Return its seconds if all of them become tasks, and if half of them do."""
    needed, spare = _list_candidates(display, job)
    if not needed:
        if not job.planner.tasks:
            job.is_complete = True
            raise InputError(printable(explanations.why_no_tasks(job)))
        display.print(job, "Nothing is left to validate.")
        return 0, 0
    display.print(job, f"Trying up to {count(min(len(needed), _MAX_TRIED), 'candidate')} for {duration(limit)} at most")
    trial = _try(display, job, needed[:_MAX_TRIED], limit)
    once, each, method = trial.cost(job.settings.whole_suites)
    display.print(job, f"Measured: {method}.")
    left = [len(needed) - len(trial.finished), len(needed) + len(spare) - len(trial.finished)]
    low, high = (once / cores + each * max(number / cores, min(number, 1)) for number in left)
    return low, high


def _list_candidates(display: ProgressDisplay, job: MiningJob) -> tuple[list[Candidate], list[Candidate]]:
    """Print the candidates in the order of mining. Return those that are needed, and as many again in reserve."""
    wanted = job.settings.max_tasks
    while True:
        plan = job.planner.plan((), 2 * wanted, 3 * wanted)
        for outcome in plan.accepted:
            display.print(job, f"{outcome.commit[:8]} {outcome_line(outcome)}  (known already)", "dim")
        if not plan.is_scanning:
            break
    candidates = list((plan.needed | plan.spare).values())
    lacking = max(wanted - job.planner.tasks, 0) if plan.needed else 0
    needed, spare = candidates[:lacking], candidates[lacking : 2 * lacking]
    for kind, listed in (("candidate", needed), ("reserve  ", spare)):
        for one in listed:
            size = count(len(one.lines), "line")
            display.print(job, f"{one.commit[:8]} {kind}  {one.date:%Y-%m-%d}  {size:>9}  {one.title}")
    read = count(job.planner.scanned, "commit")
    display.print(job, f"{count(len(needed), 'candidate')} to validate and {len(spare):,} in reserve, from {read}.")
    return needed, spare


def _try(display: ProgressDisplay, job: MiningJob, candidates: Sequence[Candidate], limit: float) -> Trial:
    """Validate `candidates` one after the other for `limit` seconds at most, and return the times."""
    trial, first_start = Trial(), time.monotonic()

    def on_suite_timed(seconds: float, _measured: bool) -> None:
        trial.suite = seconds
        trial.before_suite = trial.before_suite or time.monotonic() - first_start

    try:
        for candidate in candidates:
            start = time.monotonic()
            future = DaemonPool(1).submit(job.miner.validate, candidate, on_suite_timed)
            if not futures.wait([future], max(first_start + limit - start, 0)).done:
                trial.unfinished = time.monotonic() - start
                break
            trial.finished.append(time.monotonic() - start)
            display.on_decided(job, future.result())
    finally:
        job.miner.backend.stop()
        job.miner.backend.wait_until_closed(_CLOSING_S)
    return trial
