"""Mine with output for a terminal: progress while it works, then what was found and why the rest was not."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from pytest_commitarena.errors import InputError
from pytest_commitarena.mining import job, miner, outcomes
from pytest_commitarena.mining.outcomes import Outcome
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.runner_extras import describe_environment
from pytest_commitarena.scoring.slots import cores
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.model import LABELS, Task
from pytest_commitarena.util.text import count, duration, printable, some

_SLOW_SUITE_S = 60
_SUITE_RUNS_PER_TASK = 3
_NEVER_VALIDATED = (outcomes.NO_TESTS, outcomes.NO_SOURCE, outcomes.FIRST, outcomes.MERGE)


def mine(
    console: Console,
    settings: Settings,
    runners: Sequence[Runner],
    sandbox_config: Callable[[], SandboxConfig],
    *,
    keep: bool,
) -> tuple[Path, list[Task]]:
    """Mine a repository, print progress and a summary, and return the path of the tasks file and the tasks.

    The file is written only with `keep`. Raises `InputError` if there are no tasks.
    """
    console.print(f"Reading {job.display_location(settings.repo or '.')}")
    mining = job.MiningJob(settings, runners, keep=keep)
    if mining.history.is_shallow:
        console.print("This is a shallow clone, so most of the history is missing. Run `git fetch --unshallow` "
                      "(in GitHub Actions, check out with `fetch-depth: 0`).", style="yellow")  # fmt: skip
    with _ProgressDisplay(console, settings, runners) as display:
        mining.mine(sandbox_config(), display)
    _print_summary(console, mining.outcomes)
    if not mining.tasks:
        raise InputError(_explain_no_tasks(mining.outcomes, mining.history.is_shallow))
    if mining.without_issue is not None:
        console.print(printable(_issue_summary(mining.tasks, mining.without_issue)))
    return mining.path, mining.tasks


class _ProgressDisplay(Progress, miner.ProgressListener):
    """Shows mining's progress in the terminal: a bar, and a line for each candidate."""

    def __init__(self, console: Console, settings: Settings, runners: Sequence[Runner]) -> None:
        columns = TextColumn("Validating"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        super().__init__(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._settings, self._candidates = settings, 0
        self._runners = {runner.name: runner for runner in runners}
        self._bar = self.add_task("", total=None)
        self._printed: set[object] = set()
        self._printed_lock = threading.Lock()

    def on_scanned(self, commits: int, candidates: int) -> None:
        """Set the bar's total, and print how many commits are candidates."""
        self._candidates = candidates
        self.update(self._bar, total=candidates)
        self.console.print(f"{candidates:,} of {count(commits, 'commit')} are small and change both tests and source.")

    def on_suite_timed(self, seconds: float, measured: bool) -> None:
        """If the suite is slow, print how long mining will take: once for an estimate and once for a measurement."""
        if seconds > _SLOW_SUITE_S and self._is_first_time(("time", measured)):
            tasks = min(self._candidates, self._settings.max_tasks)
            jobs = min(self._settings.jobs or cores(), cores())
            total = _SUITE_RUNS_PER_TASK * seconds * tasks / jobs
            self.console.print(
                f"The suite {'takes' if measured else 'may take'} about {duration(seconds)}, so mining needs about "
                f"{duration(total)}. To narrow the suite, stop and set `test-args`; finished commits are kept.",
                style="yellow",
            )

    def on_decided(self, outcome: Outcome) -> None:
        """Advance the bar and print the commit's outcome, after its environment if that is a new one."""
        self.advance(self._bar)
        task = outcome.task
        if task and self._is_first_time(recipe := _environment_line(task, self._runners[task.runner])):
            self.console.print(recipe, style="cyan")
        if task:
            line = f"task  {len(task.fail_to_pass):>3} to fix, {len(task.pass_to_pass):>4} to keep  {task.title}"
        else:
            line = f"  -   {outcome.reason}{': ' if outcome.detail else ''}{outcome.detail}"
        style = "green" if task else "dim"
        self.console.print(printable(f"{outcome.commit[:8]} {line}"), style=style, no_wrap=True, overflow="ellipsis")

    def _is_first_time(self, key: object) -> bool:
        """Return True the first time that `key` is given, so that a message is printed only once."""
        with self._printed_lock:
            known = key in self._printed
            self._printed.add(key)
        return not known


def _environment_line(task: Task, runner: Runner) -> str:
    """Return the line that says what a task's environment is, and where its packages come from."""
    recipe = task.environment.recipe
    what = describe_environment(runner, recipe)
    where = f" in {task.root}" if task.root else ""
    undated = ", undated" if "undated" in task.labels else ""
    return printable(f"Environment{where}: {what}, with packages from {some(recipe.sources, 5) or 'nowhere'}{undated}")


def _print_summary(console: Console, found: Sequence[Outcome]) -> None:
    """Print a table of the reasons for rejection, and a warning if some tests fail even with the human fix."""
    reasons = Counter(outcome.reason for outcome in found if not outcome.task)
    if reasons:
        table = Table("commits", "left out because it", "such as", box=box.SIMPLE_HEAD, pad_edge=False)
        table.columns[0].justify = "right"
        for reason, times in reasons.most_common():
            table.add_row(f"{times:,}", reason, next(one.commit[:8] for one in found if one.reason == reason))
        console.print(table)
        console.print("For one commit's reason and log: commitarena mine --why COMMIT")
    unhealthy = [
        one.health for one in found if one.task and one.health and (one.health.failed or one.health.unloadable)
    ]
    if unhealthy:
        worst = max(unhealthy, key=lambda health: (health.failed, len(health.unloadable)))
        problems = []
        if worst.failed:
            problems.append(f"{count(worst.failed, 'test')} fail")
        if worst.unloadable:
            problems.append(f"{some(worst.unloadable, 2)} cannot be loaded")
        console.print(
            printable(
                f"\nIn {count(len(unhealthy), 'task')}, some tests do not work even with the human fix, and are not "
                f"scored. At worst, {' and '.join(problems)}, most often with:\n  {worst.commonest_error}\n"
                + outcomes.remedy_for(worst.commonest_error)
            ),
            style="yellow",
        )


def _issue_summary(tasks: Sequence[Task], without: Mapping[str, str]) -> str:
    """Return a text that says how many tasks have an issue, why the others have none, and which labels apply."""
    issues = [task.issue for task in tasks if task.issue]
    reasons = Counter(without[task.id] for task in tasks if task.id in without)
    flags = Counter(label for task in tasks for label in task.labels if label.startswith("issue_"))
    lines = [f"\n{len(issues):,} of {count(len(tasks), 'task')} can be run with --prompt=issue."]
    lines += [f"  In {times:,}, {reason}." for reason, times in reasons.most_common()]
    lines += [f"  In {times:,}, {LABELS[label]} (marker {label})." for label, times in flags.most_common()]
    if unknown := sum(issue.is_edited is None and "://" in issue.source for issue in issues):
        lines.append(f"  In {unknown:,}, it takes a token to tell whether the issue was edited after the fix.")
    return "\n".join(lines)


def _explain_no_tasks(found: Sequence[Outcome], is_shallow: bool) -> str:
    """Return the error message for a run that found no task: the most common reason, and its remedy."""
    if is_shallow and len(found) < 20:
        return "No task was found, for this clone is shallow. Run `git fetch --unshallow`, then mine again."
    if not found:
        return "No commit lies in that range. Check `rev`, `since` and `until`."
    tried = [outcome for outcome in found if outcome.reason not in _NEVER_VALIDATED] or found
    reason, times = Counter(outcome.reason for outcome in tried).most_common(1)[0]
    alike = [outcome for outcome in tried if outcome.reason == reason]
    detail = Counter(outcome.detail for outcome in alike).most_common(1)[0][0]
    example = next(outcome for outcome in alike if outcome.detail == detail)
    remedy = outcomes.remedy_for(detail) if reason == outcomes.FAILS_AFTER else outcomes.REMEDIES.get(reason, "")
    message = f"No task was found. Most often ({times:,} of {len(tried):,}), a commit {reason}"
    if detail:
        message += f" ({detail})"
    message += f".\n{remedy}"
    if example.log:
        message += f"\nThe log: commitarena mine --why {example.commit[:8]}\nAfter fixing this machine, add --retry."
    return printable(message)
