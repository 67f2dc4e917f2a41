"""Show mining's progress: a line for each candidate, and what is running, live or as a line now and then."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from pytest_commitarena.mining.job import MiningJob
from pytest_commitarena.mining.outcomes import Outcome
from pytest_commitarena.mining.scheduler import ProgressListener
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.runner_extras import describe_environment
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.text import count, duration, printable, some

MAX_SILENCE_S = 20.0
"""Where the output is no terminal, the longest time between two lines."""
_SLOW_SUITE_S = 60


class ProgressDisplay(ProgressListener):
    """Prints each outcome. A terminal also shows the running commits and their stages; a log gets them when quiet."""

    def __init__(self, console: Console, *, is_several: bool) -> None:
        """With `is_several`, each line starts with its repository's name."""
        self._console, self._is_several = console, is_several
        self.jobs: Sequence[MiningJob] = ()
        """The jobs to show. It is empty while the repositories are being opened."""
        self._start = self._last_line = time.monotonic()
        self._printed: set[object] = set()
        self._printed_lock = threading.Lock()

    @contextmanager
    def showing(self) -> Iterator[None]:
        """Show what is running until the block ends."""
        with ExitStack() as stack:
            if self._console.is_interactive and self._console.file.isatty():
                stack.enter_context(Live(console=self._console, transient=True, get_renderable=self._live_text))
            else:
                ended = threading.Event()
                thread = threading.Thread(target=self._break_silences, args=[ended], daemon=True)
                thread.start()
                stack.callback(thread.join)
                stack.callback(ended.set)
            yield

    def print(self, job: MiningJob | None, text: str, style: str | None = None) -> None:
        """Print a line about `job`, or about all, without cutting it."""
        self._last_line = time.monotonic()
        self._console.print(printable(self._prefix(job) + text), style=style, soft_wrap=True)

    def on_suite_timed(self, job: MiningJob, seconds: float, measured: bool) -> None:
        """If the suite is slow, say so: once for an estimate and once for a measurement."""
        if seconds > _SLOW_SUITE_S and self._is_first_time((job.name, measured)):
            runs = "three times for each task" if job.settings.whole_suites else "at least once"
            text = (
                f"The suite {'takes' if measured else 'may take'} about {duration(seconds)}, and runs whole {runs}. "
                "To narrow it, stop and set `test-args`."
            )
            self.print(job, text, "yellow")

    def on_decided(self, job: MiningJob, outcome: Outcome) -> None:
        """Print the commit's outcome, after its environment if that is a new one."""
        task = outcome.task
        if task and (runner := job.runners.get(task.runner)):
            environment = environment_line(task, runner)
            if self._is_first_time((job.name, environment)):
                self.print(job, environment, "cyan")
        self.print(job, f"{outcome.commit[:8]} {outcome_line(outcome)}", "green" if task else "dim")

    def on_failed(self, job: MiningJob) -> None:
        """Say that one of several jobs has ended. The error itself is printed at the end."""
        if self._is_several:
            self.print(job, "An error has ended this repository; see below. The others go on.", "red")

    def _status_lines(self) -> list[str]:
        """Return a line for each job that has not ended, followed by one for each of its running commits."""
        elapsed, lines = duration(time.monotonic() - self._start), []
        for job in self.jobs:
            if job.miner.backend.is_stopped:
                continue
            prefix, planner = self._prefix(job), job.planner
            found = f"{planner.tasks:,} of {count(job.settings.max_tasks, 'task')}"
            lines.append(f"{prefix}After {elapsed}: {found}, {count(planner.scanned, 'commit')} read")
            for one in job.miner.activities():
                lines.append(f"{prefix}{one.commit[:8]}  ...  {one.stage} ({duration(one.seconds)} on this commit)")
        return lines or [f"After {elapsed}: {'finishing' if self.jobs else 'still reading or cloning'}"]

    def _live_text(self) -> Text:
        """Return what a terminal shows below the printed lines."""
        return Text(printable("\n".join(self._status_lines())), style="blue", no_wrap=True, overflow="ellipsis")

    def _break_silences(self, ended: threading.Event) -> None:
        """Print the status whenever nothing has been printed for `MAX_SILENCE_S`, until `ended` is set."""
        while not ended.wait(max(self._last_line + MAX_SILENCE_S - time.monotonic(), 0)):
            if time.monotonic() >= self._last_line + MAX_SILENCE_S:
                self.print(None, "\n".join(self._status_lines()))

    def _prefix(self, job: MiningJob | None) -> str:
        """Return what starts a line about `job`: its name, if there are several."""
        if not (job and self._is_several):
            return ""
        return f"{job.name:<{max(len(one.name) for one in self.jobs)}}  "

    def _is_first_time(self, key: object) -> bool:
        """Return True the first time that `key` is given, so that a message is printed only once."""
        with self._printed_lock:
            known = key in self._printed
            self._printed.add(key)
        return not known


def outcome_line(outcome: Outcome) -> str:
    """Return what is said of an outcome after its commit's id."""
    if task := outcome.task:
        labels = f"  [{', '.join(task.labels)}]" if task.labels else ""
        kept = "rest" if task.shared_run else len(task.pass_to_pass)  # Such a list may be a small part of them.
        return f"task  {len(task.fail_to_pass):>3} to fix, {kept:>4} to keep  {task.title}{labels}"
    return f"  -   {outcome.reason}{': ' if outcome.detail else ''}{' '.join(outcome.detail.split())}"


def environment_line(task: Task, runner: Runner) -> str:
    """Return the line that says what a task's environment is, where its packages come from, and what it lacks."""
    recipe = task.environment.recipe
    parts = [describe_environment(runner, recipe), f"with packages from {some(recipe.sources, 5) or 'nowhere'}"]
    if "undated" in task.labels:
        parts.append("undated")
    line = f"Environment{f' in {task.root}' if task.root else ''}: {', '.join(parts)}"
    if recipe.leave_out:
        line += f"; left out: {', '.join(recipe.leave_out)}"
    if recipe.services:
        line += f"; services: {', '.join(recipe.services)}"
    if recipe.migrate:
        line += f"; migrations: {' '.join(recipe.migrate.split())}"
    return line
