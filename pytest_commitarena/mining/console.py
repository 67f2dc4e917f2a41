"""Mine with output for a terminal: progress while it works, then what was found and why the rest was not."""

from __future__ import annotations

import functools
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table

from pytest_commitarena.errors import ArenaError, InputError
from pytest_commitarena.mining import explanations, outcomes
from pytest_commitarena.mining.job import MiningJob, MiningRequest, open_jobs
from pytest_commitarena.mining.outcomes import Outcome
from pytest_commitarena.mining.progress import ProgressDisplay
from pytest_commitarena.mining.scheduler import Scheduler
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings import Settings
from pytest_commitarena.settings.loader import RepoConfig
from pytest_commitarena.tasks.model import LABELS, Task
from pytest_commitarena.util.text import count, duration, printable, some

if TYPE_CHECKING:
    from pytest_commitarena.mining.bug_reports.writing import ReportWriting

_SHALLOW = (
    "This is a shallow clone, so most of the history is missing. Run `git fetch --unshallow` "
    "(in GitHub Actions, check out with `fetch-depth: 0`)."
)


def mine(
    console: Console,
    settings: Settings,
    runners: Sequence[Runner],
    sandbox_config: Callable[[], SandboxConfig],
    *,
    keep: bool,
) -> tuple[Path, list[Task]]:
    """Do as `mine_all` for one repository, and return the path of the tasks file and the tasks, or raise its error."""
    request = MiningRequest(RepoConfig(settings), runners, sandbox_config)
    jobs, errors = mine_all(console, settings, [request], keep=keep)
    for error in errors.values():
        raise error
    return jobs[0].path, jobs[0].tasks


def mine_all(
    console: Console,
    settings: Settings,
    requests: Sequence[MiningRequest],
    *,
    keep: bool,
    writing: ReportWriting | None = None,
) -> tuple[list[MiningJob], dict[str, Exception]]:
    """Mine the repositories, print progress and summaries, and return the jobs and each failed repository's error.

    Files are written only with `keep`. To find no task is an error, unless the time budget went to other repositories.
    With `writing`, the tasks that have no issue then get bug reports.
    """
    deadline = settings.time_budget and time.monotonic() + settings.time_budget
    display = ProgressDisplay(console, is_several=len(requests) > 1)
    try:
        with display.showing(), ExitStack() as locks:
            jobs, errors = open_with_notices(display, requests, settings.out, keep=keep, locks=locks)
            for job in jobs:
                for old, times in job.moved_from.items():
                    new = job.history.repository.location
                    display.print(job, f"{job.path}: `repo` of {count(times, 'task')} changes from {old} to {new}.")
            Scheduler(jobs, settings, display).run(deadline)
            if writing:
                errors |= _write_reports(display, writing, jobs)
    except KeyboardInterrupt:
        for job in display.jobs if keep else ():
            display.print(None, f"{count(len(job.tasks), 'task')} in {job.path}.")
        raise
    for job in jobs:
        _print_summary(console, job, is_several=len(requests) > 1)
        if job.error:
            errors[job.name] = job.error
        elif not job.tasks and (job.is_complete or not any(other.tasks for other in jobs)):
            errors[job.name] = InputError(printable(explanations.why_no_tasks(job)))
    if any(not outcome.task for job in jobs for outcome in job.planner.outcomes):
        console.print("For one commit's reason and log: commitarena mine --why COMMIT")
    if any(job.tasks for job in jobs) and not all(job.is_complete or job.error for job in jobs):
        unfinished = some([job.name for job in jobs if not (job.is_complete or job.error)], 10)
        text = f"\nThe time budget of {duration(settings.time_budget or 0)} ran out. Not finished: {unfinished}."
        display.print(None, f"{text} Run the same command to go on.", "yellow")
    return jobs, errors


def _write_reports(display: ProgressDisplay, writing: ReportWriting, jobs: Sequence[MiningJob]) -> dict[str, Exception]:
    """Write the jobs' missing bug reports, print what that cost, and return the error of each job that lacks some."""
    errors: dict[str, Exception] = {}
    try:
        for job in jobs:
            if not job.error:  # Its tracker may have failed, and a linked issue is better than a written one.
                try:
                    writing.write(job, functools.partial(display.print, job))
                except ArenaError as error:
                    errors[job.name] = error
    finally:
        display.print(None, writing.spending())
    return errors


def open_with_notices(
    display: ProgressDisplay,
    requests: Sequence[MiningRequest],
    out: Path | None,
    *,
    keep: bool,
    locks: ExitStack | None = None,
) -> tuple[list[MiningJob], dict[str, Exception]]:
    """Do as `open_jobs`, and print which repositories are read, and what is wrong with any."""
    for request in requests:
        display.print(None, f"Reading {request.location}")
    jobs, errors = open_jobs(requests, out, keep=keep, locks=locks)
    display.jobs = jobs
    for label in errors if jobs else ():
        display.print(None, f"{label} cannot be mined; see below. The others go on.", "red")
    for job in jobs:
        if job.history.is_shallow:
            display.print(job, _SHALLOW, "yellow")
    return jobs, errors


def _print_summary(console: Console, job: MiningJob, *, is_several: bool) -> None:
    """Print how far a job has read, why it left commits out, and what is wrong with its tasks."""
    planner = job.planner
    start = f"{job.name}: " if is_several else ""
    text = f"{planner.candidates:,} of {count(planner.reached, 'commit')} are small and change both tests and source."
    console.print(printable(f"\n{start}{text}"), style="bold" if is_several else None, soft_wrap=True)
    _print_rejections(console, planner.outcomes)
    if job.tasks and job.is_complete and planner.tasks < job.settings.max_tasks:
        style = "yellow" if planner.gave_up_on else None
        console.print(printable(explanations.why_too_few(job)), style=style, soft_wrap=True)
    if job.tasks and (job.without_issue is not None or job.request.config.writer):
        console.print(printable(_issue_summary(job.tasks, job.without_issue or {})))
        if not (job.request.config.writer or all(task.issue for task in job.tasks)):
            console.print("To have a model write bug reports for the others, add --describe-with MODEL.")


def _print_rejections(console: Console, found: Sequence[Outcome]) -> None:
    """Print a table of the reasons for rejection, and a warning if some tests fail even with the human fix."""
    reasons = Counter(outcome.reason for outcome in found if not outcome.task)
    if reasons:
        table = Table("commits", "left out because it", "such as", box=box.SIMPLE_HEAD, pad_edge=False)
        table.columns[0].justify = "right"
        for reason, times in reasons.most_common():
            table.add_row(f"{times:,}", reason, next(one.commit[:8] for one in found if one.reason == reason))
        console.print(table)
    unhealthy = [
        one.health for one in found if one.task and one.health and (one.health.failed or one.health.unloadable)
    ]
    if unhealthy:
        worst = max(unhealthy, key=lambda health: (health.failed, len(health.unloadable)))
        problems = []
        if worst.failed:
            problems.append(f"{count(worst.failed, 'test')} {'fails' if worst.failed == 1 else 'fail'}")
        if worst.unloadable:
            problems.append(f"{some(worst.unloadable, 2)} cannot be loaded")
        console.print(
            printable(
                f"\nIn {count(len(unhealthy), 'task')}, some tests do not work even with the human fix, and are not "
                f"scored. At worst, {' and '.join(problems)}, most often with:\n  {worst.commonest_error}\n"
                + outcomes.remedy_for(worst.commonest_error)
            ),
            style="yellow",
            soft_wrap=True,
        )


def _issue_summary(tasks: Sequence[Task], without: Mapping[str, str]) -> str:
    """Return a text that says how many tasks have an issue, why the others have none, and which labels apply."""
    issues = [task.issue for task in tasks if task.issue]
    reasons = Counter(without[task.id] for task in tasks if task.id in without and not task.issue)
    flags = Counter(label for task in tasks for label in task.labels if label.startswith("issue_"))
    lines = [f"\n{len(issues):,} of {count(len(tasks), 'task')} can be run with --prompt=issue."]
    writers = Counter(issue.writer for issue in issues if issue.writer)
    lines += [f"  In {times:,}, the issue was written by {writer}." for writer, times in writers.most_common()]
    lines += [f"  In {times:,}, {reason}." for reason, times in reasons.most_common()]
    lines += [f"  In {times:,}, {LABELS[label]} (marker {label})." for label, times in flags.most_common()]
    if unknown := sum(issue.is_edited is None and "://" in issue.source for issue in issues):
        lines.append(f"  In {unknown:,}, it takes a token to tell whether the issue was edited after the fix.")
    return "\n".join(lines)
