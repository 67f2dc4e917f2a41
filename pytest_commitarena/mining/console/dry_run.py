"""List the candidates that mining would take, and project its time from a short trial. No tasks file is written."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from concurrent import futures
from dataclasses import dataclass, field

from rich.console import Console

from pytest_commitarena.errors import ArenaError, InputError
from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.console import open_with_notices, summary
from pytest_commitarena.mining.console.progress import ProgressDisplay, outcome_line
from pytest_commitarena.mining.miner import Miner, MiningRequest
from pytest_commitarena.scoring import slots
from pytest_commitarena.settings import Settings
from pytest_commitarena.util.text import count, duration, printable

TRIAL_S = 60.0
"""The longest that one repository's candidates are tried."""
_MAX_TRIED = 3


@dataclass
class Timing:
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
        miners, errors = open_with_notices(display, requests, settings.out, keep=True)
        limit = min(TRIAL_S, (settings.time_budget or math.inf) / max(len(miners), 1))
        for miner in miners:
            try:
                low, high = _project(display, miner, limit, cores)
                least, most = least + low, most + high
            except (ArenaError, OSError) as error:
                errors[miner.name] = error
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


def _project(display: ProgressDisplay, miner: Miner, limit: float, cores: int) -> tuple[float, float]:
    """List and try one miner's candidates. Return its seconds if all of them become tasks, and if half of them do."""
    needed, spare = _list_candidates(display, miner)
    if not needed:
        if not miner.queue.tasks:
            raise InputError(printable(summary.why_no_tasks(miner)))
        display.print(miner, "Nothing is left to validate.")
        return 0, 0
    with_tests = [one for one in needed if not one.neighbours]
    if untested := len(needed) - len(with_tests):
        display.print(miner, f"A model must write the tests of {untested:,}. Its time and cost are not projected.")
    if not with_tests:
        return 0, 0
    tried = with_tests[:_MAX_TRIED]
    display.print(miner, f"Trying up to {count(len(tried), 'candidate')} for {duration(limit)} at most")
    timing = _try(display, miner, tried, limit)
    once, each, method = timing.cost(miner.settings.whole_suites)
    display.print(miner, f"Measured: {method}.")
    left = [len(needed) - len(timing.finished), len(needed) + len(spare) - len(timing.finished)]
    low, high = (once / cores + each * max(number / cores, min(number, 1)) for number in left)
    return low, high


def _list_candidates(display: ProgressDisplay, miner: Miner) -> tuple[list[Candidate], list[Candidate]]:
    """Print the candidates in the order of mining. Return those that are needed, and as many again in reserve."""
    queue, wanted = miner.queue, miner.settings.max_tasks
    while True:
        for outcome in queue.advance(2 * wanted, wanted):
            display.print(miner, f"{outcome.commit[:8]} {outcome_line(outcome)}  (known already)", "dim")
        if not queue.is_reading:
            break
    needed = list(queue.needed.values())
    spare = list(queue.spare.values())[: len(needed)]
    for kind, listed in (("candidate", needed), ("reserve  ", spare)):
        for one in listed:
            size = count(len(one.lines), "line")
            display.print(miner, f"{one.commit[:8]} {kind}  {one.date:%Y-%m-%d}  {size:>9}  {one.title}")
    read = count(len(queue.commits), "commit")
    display.print(miner, f"{count(len(needed), 'candidate')} to validate and {len(spare):,} in reserve, from {read}.")
    return needed, spare


def _try(display: ProgressDisplay, miner: Miner, candidates: Sequence[Candidate], limit: float) -> Timing:
    """Validate `candidates` one after the other for `limit` seconds at most, and return the times."""
    timing, first_start = Timing(), time.monotonic()

    def on_suite_timed(seconds: float, _measured: bool) -> None:
        timing.suite = seconds
        timing.before_suite = timing.before_suite or time.monotonic() - first_start

    try:
        for candidate in candidates:
            start = time.monotonic()
            future = miner.start(candidate, on_suite_timed)
            if not futures.wait([future], max(first_start + limit - start, 0)).done:
                timing.unfinished = time.monotonic() - start
                break
            timing.finished.append(time.monotonic() - start)
            display.on_decided(miner, future.result())
    finally:
        miner.backend.stop()
        miner.backend.wait_until_closed()
    return timing
