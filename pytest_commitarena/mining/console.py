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
from pytest_commitarena.scoring.slots import cores
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.model import LABELS, Task
from pytest_commitarena.util.text import count, duration, printable, some

_SLOW_SUITE_S = 60
_UNTRIED = (outcomes.NO_TESTS, outcomes.NO_SOURCE, outcomes.FIRST, outcomes.MERGE)


def mine(
    console: Console,
    settings: Settings,
    runners: Sequence[Runner],
    sandbox_config: Callable[[], SandboxConfig],
    *,
    keep: bool,
) -> tuple[Path, list[Task]]:
    """With `keep`, the tasks are added to a tasks file. Raises `InputError` if there are none."""
    console.print(f"Reading {job.shown(settings.repo or '.')}")
    found = job.MiningJob(settings, runners, keep=keep)
    if found.history.is_shallow:
        console.print("This is a shallow clone, so most of the history is missing. Run `git fetch --unshallow` "
                      "(in GitHub Actions, check out with `fetch-depth: 0`).", style="yellow")  # fmt: skip
    with _Watcher(console, settings) as watcher:
        found.mine(sandbox_config(), watcher)
    _summarise(console, found.outcomes)
    if not found.tasks:
        raise InputError(_explain_zero(found.outcomes, found.history.is_shallow))
    if found.without_issue is not None:
        console.print(printable(_issues(found.tasks, found.without_issue)))
    return found.path, found.tasks


class _Watcher(Progress, miner.Watcher):
    def __init__(self, console: Console, settings: Settings) -> None:
        columns = TextColumn("Validating"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        super().__init__(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._settings, self._candidates = settings, 0
        self._bar = self.add_task("", total=None)
        self._said: set[object] = set()
        self._saying = threading.Lock()

    def scanned(self, commits: int, candidates: int) -> None:
        self._candidates = candidates
        self.update(self._bar, total=candidates)
        self.console.print(f"{candidates:,} of {count(commits, 'commit')} are small and change both tests and source.")

    def timed(self, seconds: float, measured: bool) -> None:
        if seconds > _SLOW_SUITE_S and self._is_news(("time", measured)):
            total = (
                3
                * seconds
                * min(self._candidates, self._settings.max_tasks)
                / min(self._settings.jobs or cores(), cores())
            )
            self.console.print(
                f"The suite {'takes' if measured else 'may take'} about {duration(seconds)}, so mining needs about "
                f"{duration(total)}. To narrow the suite, stop and set `test-args`; finished commits are kept.",
                style="yellow",
            )

    def decided(self, outcome: Outcome) -> None:
        self.advance(self._bar)
        task = outcome.task
        if task and self._is_news(recipe := _recipe(task)):
            self.console.print(recipe, style="cyan")
        if task:
            line = f"task  {len(task.fail_to_pass):>3} to fix, {len(task.pass_to_pass):>4} to keep  {task.title}"
        else:
            line = f"  -   {outcome.reason}{': ' if outcome.detail else ''}{outcome.detail}"
        style = "green" if task else "dim"
        self.console.print(printable(f"{outcome.commit[:8]} {line}"), style=style, no_wrap=True, overflow="ellipsis")

    def _is_news(self, key: object) -> bool:
        with self._saying:
            known = key in self._said
            self._said.add(key)
        return not known


def _recipe(task: Task) -> str:
    recipe = task.environment.recipe
    what = f"Python {recipe.python}" if task.runner == "pytest" else f"{task.runner} {recipe.toolchain}".strip()
    if task.runner in ("jest", "vitest"):
        what = f"{task.runner} on node {recipe.toolchain}"
    where = f" in {task.root}" if task.root else ""
    undated = ", undated" if "undated" in task.labels else ""
    return printable(f"Environment{where}: {what}, with packages from {some(recipe.sources, 5) or 'nowhere'}{undated}")


def _summarise(console: Console, found: Sequence[Outcome]) -> None:
    reasons = Counter(outcome.reason for outcome in found if not outcome.task)
    if reasons:
        table = Table("commits", "left out because it", "such as", box=box.SIMPLE_HEAD, pad_edge=False)
        table.columns[0].justify = "right"
        for reason, times in reasons.most_common():
            table.add_row(f"{times:,}", reason, next(one.commit[:8] for one in found if one.reason == reason))
        console.print(table)
        console.print("For one commit's reason and log: commitarena mine --why COMMIT")
    ailing = [one.health for one in found if one.task and one.health and (one.health.failed or one.health.unloadable)]
    if ailing:
        worst = max(ailing, key=lambda health: (health.failed, len(health.unloadable)))
        lost = [f"{count(worst.failed, 'test')} fail"] * bool(worst.failed)
        lost += [f"{some(worst.unloadable, 2)} cannot be loaded"] * bool(worst.unloadable)
        console.print(
            printable(
                f"\nIn {count(len(ailing), 'task')}, some tests do not work even with the human fix, and are not "
                f"scored. At worst, {' and '.join(lost)}, most often with:\n  {worst.commonest_error}\n"
                + outcomes.remedy_for(worst.commonest_error)
            ),
            style="yellow",
        )


def _issues(tasks: Sequence[Task], without: Mapping[str, str]) -> str:
    issues = [task.issue for task in tasks if task.issue]
    reasons = Counter(without[task.id] for task in tasks if task.id in without)
    flags = Counter(label for task in tasks for label in task.labels if label.startswith("issue_"))
    lines = [f"\n{len(issues):,} of {count(len(tasks), 'task')} can be run with --prompt=issue."]
    lines += [f"  In {times:,}, {reason}." for reason, times in reasons.most_common()]
    lines += [f"  In {times:,}, {LABELS[label]} (marker {label})." for label, times in flags.most_common()]
    if unknown := sum(issue.is_edited is None and "://" in issue.source for issue in issues):
        lines.append(f"  In {unknown:,}, it takes a token to tell whether the issue was edited after the fix.")
    return "\n".join(lines)


def _explain_zero(found: Sequence[Outcome], is_shallow: bool) -> str:
    if is_shallow and len(found) < 20:
        return "No task was found, for this clone is shallow. Run `git fetch --unshallow`, then mine again."
    if not found:
        return "No commit lies in that range. Check `rev`, `since` and `until`."
    tried = [outcome for outcome in found if outcome.reason not in _UNTRIED] or found
    reason, times = Counter(outcome.reason for outcome in tried).most_common(1)[0]
    alike = [outcome for outcome in tried if outcome.reason == reason]
    detail = Counter(outcome.detail for outcome in alike).most_common(1)[0][0]
    example = next(outcome for outcome in alike if outcome.detail == detail)
    remedy = outcomes.remedy_for(detail) if reason == outcomes.FAILS_AFTER else outcomes.REMEDIES.get(reason, "")
    log = f"\nThe log: commitarena mine --why {example.commit[:8]}\nAfter mending this machine, add --retry." * bool(
        example.log
    )
    return printable(
        f"No task was found. Most often ({times:,} of {len(tried):,}), a commit "
        f"{reason}{f' ({detail})' * bool(detail)}.\n{remedy}{log}"
    )
