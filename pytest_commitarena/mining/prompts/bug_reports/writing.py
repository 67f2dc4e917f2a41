"""Write the missing bug reports of all mined repositories, several at once and under one cap, and store them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from concurrent import futures
from concurrent.futures import Future

from pytest_commitarena.errors import ArenaError, BudgetExhausted
from pytest_commitarena.mining.helper_model import HelperModel
from pytest_commitarena.mining.miner import Miner, MiningRequest
from pytest_commitarena.mining.prompts.bug_reports.report import NoReport, ReportConversations
from pytest_commitarena.mining.stopping import StoppableBackend, interrupts_delayed
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.scoring import hidden_tests, slots
from pytest_commitarena.scoring.hidden_tests import structure
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.settings.loader import RepoConfig
from pytest_commitarena.tasks.model import Task, with_issue_of
from pytest_commitarena.tasks.repos import credentials, snapshots
from pytest_commitarena.util import records
from pytest_commitarena.util.text import count
from pytest_commitarena.util.threads import DaemonPool

_POLL_S, _LAST_CALLS_S = 0.2, 10
_WRITERS_PER_CORE = 2
"""A writer mostly waits for its model, but has a sandbox open."""


class ReportWriting:
    """The writers of one command's repositories, with the ledger that they share."""

    def __init__(self, requests: Sequence[MiningRequest], ledger: Ledger, held: Sequence[Task] = ()) -> None:
        """Find each writer's key and price, or raise `InputError`. Call it before mining, which takes long.

        `held` are a run folder's tasks. They keep their issues, so that the run resumes.
        """
        self._held = {task.id: task for task in held if task.issue}
        self.ledger = ledger
        self._writers: dict[RepoConfig, HelperModel] = {}
        for one in requests:
            if one.config.writer:
                self._writers[one.config] = HelperModel(one.config.writer, one.config.settings, ledger)

    def write(self, miner: Miner, say: Callable[[str], None] = lambda _: None) -> None:
        """Give each selected task that has no issue a report, save the tasks file, and `say` how it went.

        Raises `ArenaError` if one is left without, and `KeyboardInterrupt` after Ctrl-C.
        """
        writer = self._writers.get(miner.request.config)
        tasks = []
        for task in miner.tasks:
            is_wanted = task.kind == "commit" and miner.selection.wants(task.labels)
            if held := self._held.get(task.id):
                miner.keep(with_issue_of(task, held))
            elif is_wanted and not (task.issue or hidden_tests.why_unfair(task, miner.request.conventions)):
                tasks.append(task)
        if not (writer and tasks):
            return
        say(f"Writing {count(len(tasks), 'bug report')} with {writer.name}")
        try:
            errors = _RepositoryWriting(miner, writer, say).run(tasks)
        finally:
            say(f"Spent on bug reports: {writer.spending()}.")
        if errors:
            first = next((error for error in errors if isinstance(error, BudgetExhausted)), errors[0])
            kind = BudgetExhausted if isinstance(first, BudgetExhausted) else ArenaError
            raise kind(
                f"No bug report was written for {len(errors):,} of {count(len(tasks), 'task')}. {first}\n"
                "The tasks and all replies are kept. To go on, run the command again: it pays only for what is missing."
            )


class _RepositoryWriting:
    """Writes one repository's reports on several threads."""

    def __init__(self, miner: Miner, writer: HelperModel, say: Callable[[str], None]) -> None:
        self._miner, self._writer, self._say = miner, writer, say
        sandbox_config = miner.request.sandbox_config()
        self._backend = StoppableBackend(sandbox_config.backend)
        self._sandbox_config = dataclasses.replace(sandbox_config, backend=self._backend)
        self._conventions = miner.request.conventions
        self._errors: list[ArenaError] = []

    def run(self, tasks: Sequence[Task]) -> list[ArenaError]:
        """Write the reports of `tasks`, and return the error of each that got none."""
        pool = DaemonPool(self._miner.settings.jobs or _WRITERS_PER_CORE * slots.cores())
        with interrupts_delayed() as interrupts:
            pending = {pool.submit(self._write, task): task for task in tasks}
            try:
                while pending and not interrupts:
                    for future in futures.wait(pending, _POLL_S, futures.FIRST_COMPLETED).done:
                        self._record(pending.pop(future), future)
            finally:
                self._writer.closed.set()
                self._backend.stop()
                # A call in flight is paid for, so its reply is worth a short wait.
                for future in futures.wait(pending, _LAST_CALLS_S).done:
                    if not future.exception():
                        self._record(pending[future], future)
                self._backend.wait_until_closed()
                self._miner.save()
        return self._errors

    def _write(self, stored: Task) -> Task:
        """Return the task with its report, or without one if no report could make it fair."""
        if self._writer.closed.is_set():
            raise ArenaError("It was interrupted.")
        settings, key = self._miner.settings, (stored.tree, stored.root, records.dumps(stored.tests))
        with self._writer.recorded("report", stored.commit or "", key) as recording:
            task = credentials.TaskCleaner(self._conventions, settings.repo).clean(stored)
            runner, parent = self._miner.request.find_runner(task.runner), snapshots.read(task, settings.repo)
            task_env = TaskEnv(self._sandbox_config, runner, task, parent, conventions=self._conventions)
            stored = dataclasses.replace(stored, structure=stored.structure or structure.find(task_env))
            if hidden_tests.why_unfair(stored, self._conventions):
                return stored
            conversations = ReportConversations(self._writer, task_env.with_task(structure=stored.structure))
            return with_issue_of(stored, recording.run(conversations.write, NoReport, retry=settings.retry))

    def _record(self, task: Task, future: Future[Task]) -> None:
        name = (task.commit or task.id)[:8]
        try:
            written = future.result()
        except ArenaError as error:
            self._errors.append(error)
            self._say(f"{name} no report: {str(error).partition('. ')[0].splitlines()[0]}")
            return
        self._miner.keep(written)
        if not written.issue:
            self._say(f"{name} needs no report, as {hidden_tests.why_unfair(written, self._conventions)}")
            return
        notes = [label for label in written.labels if label not in task.labels]
        if written.issue.open_tests:
            notes.append(f"{count(len(written.issue.open_tests), 'test')} not scored")
        self._say(f"{name} report  {written.issue.title}" + (f"  [{', '.join(notes)}]" if notes else ""))
