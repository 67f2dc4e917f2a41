"""Mine a repository into a tasks file, keeping the tasks that the file already holds."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from pytest_commitarena.errors import DiskFull, InputError
from pytest_commitarena.mining.history import History
from pytest_commitarena.mining.issues import trackers
from pytest_commitarena.mining.issues.attach import attach
from pytest_commitarena.mining.issues.base import Fix, Tracker
from pytest_commitarena.mining.miner import Miner, ProgressListener
from pytest_commitarena.mining.outcomes import Outcome
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import file as tasks_file
from pytest_commitarena.tasks import git
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.repository import Repository
from pytest_commitarena.util import cache


class MiningJob:
    """One run of `mine`: finds a repository's tasks, attaches their issues and saves them to the tasks file."""

    def __init__(self, settings: Settings, runners: Sequence[Runner], *, keep: bool) -> None:
        """Open the repository and read the existing tasks file. Without `keep`, no file is read or written."""
        self._settings, self._keep = settings, keep
        repository = Repository(settings.repo or ".", refresh=True)
        self.history = History(repository, settings, runners)
        self.history.resolve(settings.rev)
        self.path = file_for(settings.out or Path("tasks", repository.name))
        self._stored = tasks_file.read(self.path) if keep and self.path.exists() else tasks_file.TasksFile([])
        if keep and (self.path.parent / "run.json").exists():
            raise InputError(f"{self.path.parent} is a run folder. For `mine`, `out` is the tasks file.")
        self.outcomes: list[Outcome] = []
        self._tracker: Tracker | None = None
        if source := settings.issues or (trackers.ORIGIN if settings.prompt == "issue" else None):
            self._tracker = trackers.open_tracker(source, repository.origin)
        self._with_issue: dict[str, Task] = {}
        self.without_issue: dict[str, str] | None = None
        """For the id of each task that has no issue, the reason. None if no tracker was named."""

    @property
    def tasks(self) -> list[Task]:
        """All tasks, newest first: those that the file held and those found in this run."""
        found = {task.id: task for task in self._stored.tasks}
        found |= {outcome.task.id: outcome.task for outcome in self.outcomes if outcome.task}
        return sorted((found | self._with_issue).values(), key=lambda task: str(task.date), reverse=True)

    def mine(self, sandbox_config: SandboxConfig, listener: ProgressListener) -> None:
        """Validate the commits, look up their issues and save. What was found before an interruption is saved too."""
        try:
            for outcome in Miner(self.history, sandbox_config, self._settings, listener, self._stored.tasks).outcomes():
                self.outcomes.append(outcome)
            if self._tracker:
                self._find_issues(self._tracker)
        finally:
            if self._keep and (self.outcomes or self._with_issue):
                self._save()

    def _find_issues(self, tracker: Tracker) -> None:
        """Ask the tracker for the issue of each task that has none.

        Earlier answers are not asked for again, so that a run which met a rate limit gets further the next time.
        """
        asked, before = cache.digest(tracker.identity), self._stored.meta.get("issues", {})
        is_same = tracker.identity is not None and before.get("asked") == asked and not self._settings.retry
        self.without_issue = without = dict(before.get("without", {})) if is_same else {}
        self._stored.meta["issues"] = {"asked": asked, "without": without}
        for task in self.tasks:
            messages = {} if task.issue or task.id in without else self.history.commit_messages(task.commit or "0" * 40)
            if messages and task.public_date:
                fix = Fix(list(messages), list(messages.values()), task.public_date)
                found = tracker.find(fix)
                if isinstance(found, str):
                    without[task.id] = found
                else:
                    self._with_issue[task.id] = attach(task, self.history.repository.view(task.tree), fix, found)

    def _save(self) -> None:
        """Write the tasks file, with the rejected commits and each suite's health in its `meta`."""
        rejected = {one["commit"]: one for one in self._stored.meta.get("rejected", [])}
        health = dict(self._stored.meta.get("suites", {}))
        for outcome in self.outcomes:
            rejected.pop(outcome.commit, None)
            if not outcome.task:
                rejected[outcome.commit] = {name: getattr(outcome, name) for name in ("commit", "reason", "detail")}
            if outcome.health:
                health[outcome.commit] = dataclasses.asdict(outcome.health)
        meta = {
            "version": metadata.version("pytest-commitarena"),
            "rejected": list(rejected.values()),
            "suites": health,
        }
        try:
            tasks_file.write(self.path, tasks_file.TasksFile(self.tasks, self._stored.meta | meta))
        except OSError as error:
            raise DiskFull.at(self.path, error) from None


def file_for(out: Path) -> Path:
    """Return the path of the tasks file for the setting `out`, which may name the file or its folder."""
    return out if out.suffix.lower() == ".json" or out.is_file() else out / tasks_file.NAME


def display_location(source: str) -> str:
    """Return a repository's location for messages: a URL without credentials, or an absolute path."""
    return git.public_url(source) if git.is_url(source) else str(Path(source).expanduser().resolve())
