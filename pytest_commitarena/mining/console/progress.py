"""Show mining's progress: a line for each candidate, and what is running, live or as a line now and then."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

from pytest_commitarena.mining.miner import Miner
from pytest_commitarena.mining.pool import ProgressListener
from pytest_commitarena.mining.rejections import Outcome
from pytest_commitarena.scoring.runner import Runner, describe_environment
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
        self.miners: Sequence[Miner] = ()
        """The miners to show. It is empty while the repositories are being opened."""
        self.last_stage = "finishing"
        """What is going on once no commit is being validated."""
        self._start = self._last_line = time.monotonic()
        self._printed: set[object] = set()
        self._printed_lock = threading.Lock()

    @contextmanager
    def showing(self) -> Iterator[None]:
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

    def print(self, miner: Miner | None, text: str, style: str | None = None) -> None:
        """Print a line about `miner`, or about all, without cutting it."""
        self._last_line = time.monotonic()
        self._console.print(printable(self._prefix(miner) + text), style=style, soft_wrap=True)

    def on_suite_timed(self, miner: Miner, seconds: float, measured: bool) -> None:
        """If the suite is slow, say so: once for an estimate and once for a measurement."""
        if seconds > _SLOW_SUITE_S and self._is_first_time((miner.name, measured)):
            runs = "three times for each task" if miner.settings.whole_suites else "at least once"
            text = (
                f"The suite {'takes' if measured else 'may take'} about {duration(seconds)}, and runs whole {runs}. "
                "To narrow it, stop and set `test-args`."
            )
            self.print(miner, text, "yellow")

    def on_decided(self, miner: Miner, outcome: Outcome) -> None:
        """Print the commit's outcome, after its environment if that is a new one."""
        task = outcome.task
        for runner in miner.request.runners:
            if task and task.runner == runner.name:
                environment = environment_line(task, runner)
                if self._is_first_time((miner.name, environment)):
                    self.print(miner, environment, "cyan")
        self.print(miner, f"{outcome.commit[:8]} {outcome_line(outcome)}", "green" if task else "dim")

    def on_failed(self, miner: Miner) -> None:
        """Say that one of several repositories has ended. The error itself is printed at the end."""
        if self._is_several:
            self.print(miner, "An error has ended this repository; see below. The others go on.", "red")

    def _status_lines(self) -> list[str]:
        """Return a line for each miner that has not ended, followed by one for each of its running commits."""
        elapsed, lines = duration(time.monotonic() - self._start), []
        for miner in self.miners:
            if miner.backend.is_stopped:
                continue
            prefix, queue = self._prefix(miner), miner.queue
            found = f"{queue.tasks:,} of {count(miner.settings.max_tasks, 'task')}"
            lines.append(f"{prefix}After {elapsed}: {found}, {count(len(queue.commits), 'commit')} read")
            for commit, progress in miner.progress.copy().items():
                spent = duration(time.monotonic() - progress.start)
                lines.append(f"{prefix}{commit[:8]}  ...  {progress.stage} ({spent} on this commit)")
        return lines or [f"After {elapsed}: {self.last_stage if self.miners else 'still reading or cloning'}"]

    def _live_text(self) -> Text:
        return Text(printable("\n".join(self._status_lines())), style="blue", no_wrap=True, overflow="ellipsis")

    def _break_silences(self, ended: threading.Event) -> None:
        while not ended.wait(max(self._last_line + MAX_SILENCE_S - time.monotonic(), 0)):
            if time.monotonic() >= self._last_line + MAX_SILENCE_S:
                self.print(None, "\n".join(self._status_lines()))

    def _prefix(self, miner: Miner | None) -> str:
        if not (miner and self._is_several):
            return ""
        return f"{miner.name:<{max(len(one.name) for one in self.miners)}}  "

    def _is_first_time(self, key: object) -> bool:
        with self._printed_lock:
            known = key in self._printed
            self._printed.add(key)
        return not known


def outcome_line(outcome: Outcome) -> str:
    if task := outcome.task:
        labels = f"  [{', '.join(task.labels)}]" if task.labels else ""
        kept = "rest" if task.shared_run else len(task.pass_to_pass)  # Such a list may be a small part of them.
        return f"task  {len(task.fail_to_pass):>3} to fix, {kept:>4} to keep  {task.title}{labels}"
    return f"  -   {outcome.reason}{': ' if outcome.detail else ''}{' '.join(outcome.detail.split())}"


def environment_line(task: Task, runner: Runner) -> str:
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
