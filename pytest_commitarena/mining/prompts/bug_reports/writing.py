"""Write the missing bug reports of all mined repositories, under one cap, and add them to the tasks files.

For each, a model is asked a few times at most, and its best reply is taken. Each reply is kept in the cache as it
arrives, so that none is paid for twice.
"""

from __future__ import annotations

import dataclasses
import re
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pytest_commitarena.errors import ArenaError, BudgetExhausted, DiskFull, TooLarge
from pytest_commitarena.mining.miner import Miner, MiningRequest
from pytest_commitarena.mining.prompts.bug_reports import request, review
from pytest_commitarena.mining.prompts.bug_reports.request import NewTests
from pytest_commitarena.mining.prompts.bug_reports.review import Reviewer
from pytest_commitarena.mining.prompts.describe import MAX_FAILURES
from pytest_commitarena.mining.prompts.issues import with_issue
from pytest_commitarena.mining.stopping import StoppableBackend, interrupts_delayed
from pytest_commitarena.models import endpoints
from pytest_commitarena.models.chat import ChatRequest, Message
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.scoring import slots, verdict
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.task_env import TaskEnv, with_needed_documents
from pytest_commitarena.settings import Settings
from pytest_commitarena.settings.loader import ContestantConfig, RepoConfig
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import WRITTEN_BY, Issue, Task, in_prompt_order, to_changes, with_issue_of
from pytest_commitarena.tasks.repos import credentials, snapshots
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.text import count, shorten, usd
from pytest_commitarena.util.threads import DaemonPool
from pytest_commitarena.util.trees import Tree

MAX_REPLIES = 3
"""How often one model is asked for one task's report."""
_LEAST_MATERIAL = 2000
_POLL_S, _LAST_CALLS_S = 0.2, 10


@dataclass(frozen=True)
class Draft:
    """One reply, as it came."""

    text: str
    is_cut_off: bool = False


@dataclass
class Drafts:
    """All that one writer wrote for one task."""

    failures: str
    """What the tests printed without the fix."""
    replies: list[Draft] = field(default_factory=list)
    is_finished: bool = False
    """Whether one of them has become the task's report. The writer is not asked after that."""


class Writer:
    """A model that writes bug reports under a cap. Any number of threads may use it."""

    def __init__(self, entry: ContestantConfig, settings: Settings, ledger: Ledger, conventions: Conventions) -> None:
        """Raises `InputError` if the model's key is missing or its price is unknown. It makes no paid call."""
        self.model, self._conventions = entry.model, conventions
        self.endpoint = endpoint = endpoints.connect(entry, needs_tools=False)
        self._identity = entry.model, endpoints.canonical_address(entry.model, endpoint.api_base), entry.params
        self._gateway = Gateway(ledger, [endpoint])
        self._settings = dataclasses.replace(settings, **entry.overrides)
        self._max_tokens = self._settings.max_tokens or endpoints.affordable_reply(
            endpoint, endpoints.default_reply(endpoint), ledger.cap
        )
        self.closed = threading.Event()
        """Once it is set, no further call is made."""

    @property
    def is_unusable(self) -> bool:
        """Whether the provider has refused the model, or has kept failing."""
        queue = self._gateway.queues[self.endpoint.label]
        return bool(queue.refusal) or queue.is_down

    def has_written(self, task: Task) -> bool:
        """Return whether the cache holds this writer's finished report for `task`."""
        stored = _read_drafts(self._drafts_file(task))
        return bool(stored and stored.is_finished)

    def write(self, task: Task, parent: Tree, run_tests: Callable[[], str], *, retry: bool) -> Task:
        """Return `task` with a report as its issue. Replies that the cache holds are not asked for again.

        `run_tests` returns the tests' output without the fix. With `retry`, replies that were no report are forgotten.
        Raises an `ArenaError` if no reply is a report, or none can be had.
        """
        path = self._drafts_file(task)
        with cache.lock(path.stem):  # Another process may be writing the same report.
            stored = _read_drafts(path)
            if stored is None:
                self._gateway.require_ready(self._session(task))
                stored = Drafts(run_tests())
            tests = NewTests(task, parent, stored.failures, self._conventions)
            reviewer = Reviewer(tests, to_changes(task.fix))

            def review_of(draft: Draft) -> review.Review:
                return reviewer.review(draft.text, is_cut_off=draft.is_cut_off)

            if retry and not any(review_of(draft).body for draft in stored.replies):
                stored = Drafts(stored.failures)
            while not stored.is_finished and all(review_of(draft).faults for draft in stored.replies):
                if len(stored.replies) >= MAX_REPLIES:
                    break
                stored.replies.append(self._ask(task, tests, [(draft, review_of(draft)) for draft in stored.replies]))
                _write_drafts(path, stored)
            best = min(reversed(stored.replies), key=lambda draft: review_of(draft).rank)
            found = review_of(best)
            if not found.body:
                raise ArenaError(
                    f"None of {MAX_REPLIES} replies was a report. {found.faults[0].partition('. ')[0]}. "
                    "Choose another model, or ask again with --retry; for replies that are cut off, raise `max-tokens`."
                )
            if not stored.is_finished:
                _write_drafts(path, dataclasses.replace(stored, is_finished=True))
        labels = {"issue_hidden_name": bool(found.missing), "issue_copies_tests": found.copies_tests}
        issue = Issue(WRITTEN_BY + self.model, found.title, found.body)
        return with_issue(task, parent, issue, self._conventions, [label for label in labels if labels[label]])

    def _ask(self, task: Task, tests: NewTests, earlier: list[tuple[Draft, review.Review]]) -> Draft:
        """Ask for the report, after the `earlier` replies and their faults. If the prompt overflows, show less."""
        later: list[Message] = []
        for draft, found in earlier:
            later.append({"role": "assistant", "content": shorten(draft.text.strip(), review.MAX_BODY) or "(nothing)"})
            later.append({"role": "user", "content": review.feedback(found)})
        # Half the window is left for the reply, and a token of code has about three characters.
        room = max(min(request.MAX_MATERIAL, self.endpoint.window or request.MAX_MATERIAL), _LEAST_MATERIAL)
        while room >= _LEAST_MATERIAL:
            messages = [{"role": "user", "content": request.first_request(tests, room)}, *later]
            reply = self._gateway.chat(self._session(task), ChatRequest(messages))
            if reply.kind != "overflow":
                return Draft(str(reply.message.get("content") or ""), reply.kind == "cut off")
            room //= 2
        raise TooLarge(f"Even a short prompt overflows the window of {self.model}. Lower `max-tokens`.")

    def _drafts_file(self, task: Task) -> Path:
        """It depends on neither the task's id nor its tasks file."""
        start = re.sub(r"\W", "", task.commit or "")[:8]
        key = cache.digest(task.commit, task.tree, task.root, self._identity)
        return cache.folder("bug-reports") / f"{start}-{key}.json"

    def _session(self, task: Task) -> ModelSession:
        name, settings = f"bug report for {task.id}", self._settings
        return ModelSession(
            name, self.endpoint.label, self._max_tokens, settings.temperature, settings.max_time, closed=self.closed
        )


def _read_drafts(path: Path) -> Drafts | None:
    """Return the drafts in a file, or None if it is missing or damaged."""
    with suppress(FileNotFoundError, ValueError):
        return records.loads(Drafts, path.read_bytes())
    return None


def _write_drafts(path: Path, drafts: Drafts) -> None:
    try:
        records.write_atomically(path, records.dumps(drafts).encode())
    except OSError as error:
        raise DiskFull.at(path, error) from None


class ReportWriting:
    """The writers of one command's repositories, with the ledger that they share."""

    def __init__(self, requests: Sequence[MiningRequest], ledger: Ledger, held: Sequence[Task] = ()) -> None:
        """Find each writer's key and price, or raise `InputError`. Call it before mining, which takes long.

        `held` are a run folder's tasks. They keep their issues, so that the run resumes.
        """
        self._held = {task.id: task for task in held if task.issue}
        self.ledger, self._spent = ledger, 0.0
        self._writers: dict[RepoConfig, Writer] = {}
        for one in requests:
            if one.config.writer:
                self._writers[one.config] = Writer(one.config.writer, one.config.settings, ledger, one.conventions)

    def spending(self) -> str:
        free = sorted({one.model for one in self._writers.values() if one.endpoint.price.source == "free"})
        note = f" Counted as free, for want of a price: {', '.join(free)}." if free else ""
        return f"Spent on bug reports: {usd(self._spent)} of a cap of {usd(self.ledger.cap)}.{note}"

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
        before = self.ledger.spent
        try:
            errors = _RepositoryWriting(miner, writer, say).run(tasks)
        finally:
            self._spent += self.ledger.spent - before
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
