"""Write the missing bug reports of all mined repositories, under one cap, and add them to the tasks files."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from concurrent import futures
from concurrent.futures import Future

from pytest_commitarena.errors import ArenaError, BudgetExhausted, DiskFull
from pytest_commitarena.mining.miner import Miner, MiningRequest
from pytest_commitarena.mining.prompts.bug_reports.writer import Writer
from pytest_commitarena.mining.prompts.describe import MAX_FAILURES
from pytest_commitarena.mining.stopping import StoppableBackend, interrupts_delayed
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.scoring import slots, verdict
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.task_env import TaskEnv, with_needed_documents
from pytest_commitarena.settings.loader import RepoConfig
from pytest_commitarena.tasks.model import Task, in_prompt_order, with_issue_of
from pytest_commitarena.tasks.repos import credentials, snapshots
from pytest_commitarena.util.text import count, usd
from pytest_commitarena.util.threads import DaemonPool

_POLL_S, _LAST_CALLS_S = 0.2, 10


class ReportWriting:
    """The writers of one command's repositories, with the ledger that they share."""

    def __init__(self, requests: Sequence[MiningRequest], ledger: Ledger, held: Sequence[Task] = ()) -> None:
        """Find each writer's key and price, or raise `InputError`. Call it before mining, which takes long.

        `held` are a run folder's tasks. They keep their issues, so that the run resumes.
        """
        self._held = {task.id: task for task in held if task.issue}
        self.ledger = ledger
        self._writers: dict[RepoConfig, Writer] = {}
        for request in requests:
            if (config := request.config).writer:
                self._writers[config] = Writer(config.writer, config.settings, ledger, request.conventions)

    def spending(self) -> str:
        """Return a sentence that says what the reports have cost."""
        free = sorted({one.model for one in self._writers.values() if one.endpoint.price.source == "free"})
        note = f" Counted as free, for want of a price: {', '.join(free)}." if free else ""
        return f"Spent on bug reports: {usd(self.ledger.spent)} of a cap of {usd(self.ledger.cap)}.{note}"

    def write(self, miner: Miner, say: Callable[[str], None] = lambda _: None) -> None:
        """Give each selected task that has no issue a report, save the tasks file, and `say` how it went.

        Raises `ArenaError` if one is left without, and `KeyboardInterrupt` after Ctrl-C.
        """
        writer = self._writers.get(miner.request.config)
        for task in miner.tasks:
            if held := self._held.get(task.id):
                miner.keep_issue(with_issue_of(task, held))
        wanted = [one for one in miner.tasks if one.kind == "commit" and miner.selection.wants(one.labels)]
        if not (writer and (tasks := [task for task in wanted if not task.issue])):
            return
        say(f"Writing {count(len(tasks), 'bug report')} with {writer.model}")
        errors = _RepositoryWriting(miner, writer, say).run(tasks)
        if errors:
            first = next((error for error in errors if isinstance(error, BudgetExhausted)), errors[0])
            kind = BudgetExhausted if isinstance(first, BudgetExhausted) else ArenaError
            raise kind(
                f"No bug report was written for {len(errors):,} of {count(len(tasks), 'task')}. {first}\n"
                "The tasks and all replies are kept. To go on, run the command again: it pays only for what is missing."
            )


class _RepositoryWriting:
    """Writes one repository's reports on several threads."""

    def __init__(self, miner: Miner, writer: Writer, say: Callable[[str], None]) -> None:
        self._miner, self._writer, self._say = miner, writer, say
        sandbox_config = miner.request.sandbox_config()
        self._backend = StoppableBackend(sandbox_config.backend)
        self._sandbox_config = dataclasses.replace(sandbox_config, backend=self._backend)
        self._conventions = miner.request.conventions
        self._cleaner = credentials.TaskCleaner(self._conventions, miner.settings.repo)
        self._errors: list[ArenaError] = []
        self._fatal: ArenaError | None = None
        """An error after which no further call is worth making."""

    def run(self, tasks: Sequence[Task]) -> list[ArenaError]:
        """Write the reports of `tasks`, and return the error of each that got none."""
        pool = DaemonPool(self._miner.settings.jobs or slots.cores())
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
        """Return the task with its report. After a fatal error, only a report that the cache holds is taken."""
        if self._writer.closed.is_set():
            raise ArenaError("It was interrupted.")
        task = self._cleaner.clean(stored)
        parent = credentials.with_stand_ins(task, snapshots.read(task, self._miner.settings.repo))
        task = with_needed_documents(task, parent, self._conventions)
        if self._fatal and not self._writer.has_written(task):
            raise self._fatal

        def run_tests() -> str:
            runner = self._miner.request.find_runner(task.runner)
            task_env = TaskEnv(self._sandbox_config, runner, task, parent, conventions=self._conventions)
            return failure_output(verdict.run_unchanged(task_env), in_prompt_order(task), MAX_FAILURES)

        try:
            return with_issue_of(stored, self._writer.write(task, parent, run_tests, retry=self._miner.settings.retry))
        except ArenaError as error:
            if isinstance(error, DiskFull) or self._writer.is_unusable:
                self._fatal = error
            raise

    def _record(self, task: Task, future: Future[Task]) -> None:
        name = (task.commit or task.id)[:8]
        try:
            written = future.result()
        except ArenaError as error:
            self._errors.append(error)
            self._say(f"{name} no report: {str(error).partition('. ')[0].splitlines()[0]}")
            return
        assert written.issue
        self._miner.keep_issue(written)
        labels = [label for label in written.labels if label not in task.labels]
        self._say(f"{name} report  {written.issue.title}" + (f"  [{', '.join(labels)}]" if labels else ""))
