"""Mine a repository into a tasks file, keeping the tasks that the file already holds."""

from __future__ import annotations

import dataclasses
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_commitarena.environments import failures
from pytest_commitarena.errors import ArenaError, DiskFull, InputError
from pytest_commitarena.mining import destinations, pipeline
from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.history import History
from pytest_commitarena.mining.candidates.queue import CandidateQueue
from pytest_commitarena.mining.candidates.selection import LabelFilter
from pytest_commitarena.mining.destinations import Destination
from pytest_commitarena.mining.known_recipes import KnownRecipes, given_by
from pytest_commitarena.mining.outcome_cache import OutcomeCache
from pytest_commitarena.mining.prompts import trackers
from pytest_commitarena.mining.prompts.issues import Fix, Tracker, attach
from pytest_commitarena.mining.rejections import Outcome
from pytest_commitarena.mining.stage import CandidateProgress
from pytest_commitarena.mining.stopping import StoppableBackend, Stopped
from pytest_commitarena.mining.validation.shared_suites import SharedSuites
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings.loader import RepoConfig
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.tasks.repos import git
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.util import cache
from pytest_commitarena.util.threads import DaemonPool

if TYPE_CHECKING:
    from pytest_commitarena.mining.recipes.repair.asking import RecipeRepair
    from pytest_commitarena.mining.written_tests.writing import TestWriter
    from pytest_commitarena.models.ledger import Ledger

_MAX_CLONES_AT_ONCE = 4
_PAUSE_PER_WRITE = 20
"""After a write, the next waits this many times as long as it took, so that a large file costs little time."""


@dataclass(frozen=True)
class MiningRequest:
    """One repository to mine, with the parts that the registry found for its settings."""

    config: RepoConfig
    runners: Sequence[Runner]
    sandbox_config: Callable[[], SandboxConfig]
    find_runner: Callable[[str], Runner]
    """Returns any runner by its name, for a stored task whose runner is not among `runners`."""
    conventions: Conventions
    ledger: Ledger | None = None
    """The cap for the models that `setup-with` and `write-tests-with` name. Without one, neither is called."""

    @property
    def location(self) -> str:
        """The repository's location for messages: a URL without credentials, or an absolute path."""
        source = self.config.settings.repo or "."
        return git.public_url(source) if git.is_url(source) else str(Path(source).expanduser().resolve())


class Miner:
    """Takes one repository's candidates through the pipeline, finds the tasks' issues, and writes its tasks file."""

    def __init__(self, request: MiningRequest, repository: Repository, destination: Destination, *, keep: bool) -> None:
        """Read the existing tasks file. Without `keep`, no file is read or written."""
        self.request = request
        self.settings = settings = request.config.settings
        self.name, self.path, self._keep = destination.name, destination.path, keep
        self.selection = LabelFilter(settings.labels)
        self.history = History(repository, settings)
        self._stored = tasks_file.read(self.path) if keep and self.path.exists() else tasks_file.TasksFile([])
        if keep:
            self._refuse_run_folder()
        before = self._stored.tasks
        self._stored.tasks = destinations.following(repository, destination, before)
        self.moved_from = Counter(
            old.repo for old, new in zip(before, self._stored.tasks, strict=True) if old.repo and old.repo != new.repo
        )
        """For each location that stored tasks no longer name, the number of those tasks."""
        if destination.is_named:
            self._stored.meta[destinations.IS_NAMED] = True
        self._tracker = _open_tracker(request.config, repository)
        self._amended: dict[str, Task] = {}
        self.without_issue: dict[str, str] | None = None
        """For the id of each task that has no issue, the reason. None if no tracker was named."""
        sandbox_config = request.sandbox_config()
        self.backend = StoppableBackend(sandbox_config.backend)
        self._sandbox_config = dataclasses.replace(sandbox_config, backend=self.backend)
        if settings.retry:
            failures.forget_all()
        self.recipes = KnownRecipes([] if settings.retry else self._stored.tasks, given_by(settings))
        self.repair = _open_repair(request, repository.location, self.backend.name)
        self.test_writer = _open_test_writer(request)
        self._cache, self._suites = OutcomeCache(settings, sandbox_config, self.recipes), SharedSuites(self.recipes)
        self._known = {task.commit: task for task in self._stored.tasks if task.commit}
        self.reader = CommitReader(self.history, request.runners, request.conventions)
        self.queue = CandidateQueue(self.reader, self._cache, self.name, self._known)
        self.running: dict[str, Future[Outcome]] = {}
        """The candidates that have been started, and whose outcomes the queue has not been given."""
        self.progress: dict[str, CandidateProgress] = {}
        """Of the candidates that are in the pipeline now."""
        self.cut_short: dict[str, CandidateProgress] = {}
        """Of those that were still in it when mining ended."""
        self.error: Exception | None = None
        """What ended it early. The other repositories go on."""
        self._saved_tasks, self._next_write = len(self._stored.tasks), 0.0

    @property
    def tasks(self) -> list[Task]:
        """All tasks, newest first: those that the file held and those found in this run."""
        found = {task.id: task for task in self._stored.tasks}
        found |= {outcome.task.id: outcome.task for outcome in self.queue.tried if outcome.task}
        return sorted((found | self._amended).values(), key=lambda task: str(task.date), reverse=True)

    def keep(self, task: Task) -> None:
        """Replace one of the tasks by `task`, which has more, such as an issue."""
        self._amended[task.id] = task

    def start(self, candidate: Candidate, on_suite_timed: Callable[[float, bool], None]) -> Future[Outcome]:
        """Start the pipeline for a candidate, on a new thread."""
        progress = self.progress[candidate.commit] = CandidateProgress(on_suite_timed)

        def run(hints: Recipe, memo: Path) -> Outcome:
            sandbox_config = dataclasses.replace(self._sandbox_config, memo=memo)

            def try_with(hints: Recipe) -> pipeline.Result:
                hinted = dataclasses.replace(candidate, hints=hints)
                return pipeline.run(hinted, self.history, sandbox_config, self._suites, progress, self.test_writer)

            result = try_with(hints)
            outcome = result.outcome
            if self.repair and result.trial and outcome.needs_repair:
                outcome = self.repair.improve(result, result.trial, try_with, progress)
            if self.backend.is_stopped:  # The outcome may be an effect of that, so it must not be cached.
                raise Stopped
            return outcome

        future = self.running[candidate.commit] = DaemonPool(1).submit(self._cache.once, candidate, run)
        future.add_done_callback(lambda _: self.progress.pop(candidate.commit))
        return future

    def advance(self, limit: int, max_spare: int) -> list[Outcome]:
        """Give the queue the outcomes that are finished, do as `CandidateQueue.advance`, and save any new task."""
        for commit, future in list(self.running.items()):
            if future.done():
                self.queue.record(self.running.pop(commit).result())
        if self.test_writer and self.test_writer.fault:
            self.reader.takes_untested = False
        new = self.queue.advance(limit, max_spare)
        start = time.monotonic()
        if not self.queue.is_complete and start >= self._next_write and len(self.tasks) > self._saved_tasks:
            self.save()
            self._next_write = time.monotonic() + _PAUSE_PER_WRITE * (time.monotonic() - start)
        return new

    def attach_issues(self) -> None:
        """Look up the tasks' issues, if a tracker was named. What was found before an interruption is saved too."""
        if self._tracker:
            try:
                self._find_issues(self._tracker)
            finally:
                self.save()

    def _find_issues(self, tracker: Tracker) -> None:
        """Ask the tracker for the issue of each task that has none.

        Earlier answers are not asked for again, so that a run which met a rate limit gets further the next time.
        """
        asked, before = cache.digest(tracker.identity), self._stored.meta.get("issues", {})
        is_same = tracker.identity is not None and before.get("asked") == asked and not self.settings.retry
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
                    parent = self.history.repository.view(task.tree)
                    self.keep(attach(task, parent, fix, found, self.request.conventions))

    def save(self) -> None:
        """Write the tasks file, with the rejected commits and each suite's health in its `meta`."""
        if not self._keep or (self.queue.is_complete and not self.queue.commits and not self._stored.tasks):
            return
        self._refuse_run_folder()  # A run may have started there meanwhile, and the file is then the run's.
        rejected = {one["commit"]: one for one in self._stored.meta.get("rejected", [])}
        health = dict(self._stored.meta.get("suites", {}))
        for outcome in self.queue.outcomes:
            rejected.pop(outcome.commit, None)
            if not outcome.task and outcome.commit not in self._known:
                rejected[outcome.commit] = {
                    "commit": outcome.commit,
                    "reason": outcome.reason,
                    "detail": outcome.detail,
                }
                if outcome.remedy is not None:
                    rejected[outcome.commit]["remedy"] = outcome.remedy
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
        self._saved_tasks = len(self.tasks)

    def _refuse_run_folder(self) -> None:
        if (self.path.parent / "run.json").exists():
            raise InputError(f"{self.path.parent} is a run folder. For `mine`, `out` is the tasks file.")


def _open_repair(request: MiningRequest, location: str, backend: str) -> RecipeRepair | None:
    entry = request.config.setup_model
    if not (entry and request.ledger):
        return None
    if backend == "unconfined":
        raise InputError("`setup-with` runs a model's commands, so it needs the docker or the bubblewrap sandbox.")
    from pytest_commitarena.mining.helper_model import HelperModel  # Plain mining starts faster without these.
    from pytest_commitarena.mining.recipes.repair.asking import RecipeRepair

    return RecipeRepair(HelperModel(entry, request.config.settings, request.ledger), location)


def _open_test_writer(request: MiningRequest) -> TestWriter | None:
    if not (request.config.test_writer and request.ledger):
        return None
    from pytest_commitarena.mining.helper_model import HelperModel
    from pytest_commitarena.mining.written_tests.writing import TestWriter

    return TestWriter(HelperModel(request.config.test_writer, request.config.settings, request.ledger))


def _open_tracker(config: RepoConfig, repository: Repository) -> Tracker | None:
    settings = config.settings
    if settings.issues:
        return trackers.open_tracker(settings.issues, repository.origin)
    if settings.prompt == "issue":
        try:
            return trackers.open_tracker(trackers.ORIGIN, repository.origin)
        except InputError as error:
            if not config.writer:
                raise InputError(f"{error} Or have a model write bug reports, with `describe-with`.") from None
    return None


def open_miners(
    requests: Sequence[MiningRequest], out: Path | None, *, keep: bool, locks: ExitStack | None = None
) -> tuple[list[Miner], dict[str, Exception]]:
    """Open the repositories, and return their miners, and the error of each that cannot be mined, by its label.

    `out` is the tasks file of a single repository, and the folder of the folders of several. With `keep`, each file
    stays locked until `locks` is closed. Only a caller that saves no file may leave that out.
    """
    if out and len(requests) > 1 and destinations.file_for(out) == out:
        raise InputError(f"Each repository gets its own tasks file, so `out` must be a folder, not {out}.")
    for request in requests:
        LabelFilter(request.config.settings.labels)  # A misspelt label is refused before anything is cloned.
    errors: dict[str, Exception] = {}
    labels = _labels(requests)
    repositories: dict[RepoConfig, Repository] = {}
    with DaemonPool(_MAX_CLONES_AT_ONCE) as pool:
        opening = [(one, pool.submit(Repository, one.config.settings.repo or ".", refresh=True)) for one in requests]
        for request, future in opening:
            try:
                repositories[request.config] = future.result()
            except (ArenaError, OSError) as error:
                errors[labels[request.config]] = error
    if len(requests) == 1 and (out or not keep):
        path = destinations.file_for(out or destinations.DEFAULT_FOLDER)
        chosen = {
            config: Destination(config.name or one.name, path, is_users_choice=True)
            for config, one in repositories.items()
        }
    else:
        chosen = destinations.choose(out or destinations.DEFAULT_FOLDER, repositories)
    if keep and locks:
        # In one order, so that two commands cannot each wait for a file that the other holds.
        for config in sorted(chosen, key=lambda config: chosen[config].path.resolve()):
            try:
                locks.enter_context(tasks_file.locked(chosen[config].path, config.settings.time_budget))
            except (ArenaError, OSError) as error:
                errors[labels[config]] = error
                del chosen[config]
    miners = []
    for request in requests:
        if request.config in chosen:
            try:
                miners.append(Miner(request, repositories[request.config], chosen[request.config], keep=keep))
            except (ArenaError, OSError) as error:
                errors[labels[request.config]] = error
    return miners, errors


def _labels(requests: Sequence[MiningRequest]) -> dict[RepoConfig, str]:
    """Return what messages call each request: its location, and what tells it from others with that location."""
    labels = {}
    for request in requests:
        alike = [one.config for one in requests if one.location == request.location]
        marks = [config.name or config.settings.root for config in alike]
        index = alike.index(request.config)
        mark = marks[index] if marks[index] and marks.count(marks[index]) == 1 else f"entry {index + 1}"
        labels[request.config] = f"{request.location} ({mark})" if len(alike) > 1 else request.location
    return labels
