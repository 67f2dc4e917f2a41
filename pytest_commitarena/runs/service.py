"""Serve the controller's side of every attempt: it alone holds keys, money and results."""

from __future__ import annotations

import dataclasses
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.errors import ArenaError, BudgetExhausted, DiskFull, ProviderError
from pytest_commitarena.models.chat import ChatRequest, HttpRequest, Reply, ResponseChunk
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.relay.call import RelayedCall
from pytest_commitarena.models.session import ModelSession, Usage
from pytest_commitarena.runs import privacy
from pytest_commitarena.runs.folder import AttemptSummary, RunFolder
from pytest_commitarena.runs.manifest import now
from pytest_commitarena.runs.result import LEFT_OUT, Attempt, Result, Submission, bare_result
from pytest_commitarena.tasks import comparison, diffs
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task, to_changes
from pytest_commitarena.tasks.repos import credentials, snapshots
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.text import hide, shorten

_MAX_MESSAGE = 20_000
_log = logging.getLogger(__name__)


@dataclass
class _UnscoredSubmission:
    """A paid-for change that waits in `unscored/`, so that a resume can score it without a new call."""

    submission: Submission
    usage: Usage
    task: str
    """A digest, as a task without results may be corrected before the resume."""
    prompt_hash: str = ""


@dataclass
class _OpenAttempt:
    """The controller's state for an attempt that has begun and is not yet recorded."""

    session: ModelSession
    prompt_hash: str
    carried_usd: float = 0
    trajectory_file: str | None = None
    changes_file: str | None = None
    relayed: RelayedCall | None = None
    ended: threading.Event = field(default_factory=threading.Event)

    def name_files(self, attempt: Attempt, submission: Submission) -> None:
        """Name the files of the run folder that `submission` has content for."""
        self.trajectory_file = f"trajectories/{attempt.file_name}.json" if submission.notes.messages else None
        self.changes_file = None if submission.changes is None else f"changes/{attempt.file_name}.diff"


class AttemptService:
    """Begins attempts, makes their model calls and records their results. It implements `ControllerAPI`.

    Any number of threads may use it. Without a folder, nothing is stored.
    """

    def __init__(
        self,
        gateway: Gateway,
        tasks: Sequence[Task],
        specs: Sequence[ContestantSpec],
        folder: RunFolder | None = None,
        clone: str | None = None,
        on_result: Callable[[Result, bool], object] = lambda *_: None,
        *,
        conventions: Conventions,
    ) -> None:
        """`on_result` gets each result, and whether it was replayed from the folder."""
        self.gateway, self._folder, self._clone, self._on_result = gateway, folder, clone, on_result
        self._tasks = {task.id: task for task in tasks}
        self._cleaner, self._cleaner_lock = credentials.TaskCleaner(conventions, clone), threading.Lock()
        self._specs = {spec.label: spec for spec in specs}
        self.secrets = privacy.secrets_in(map(vars, specs), tasks)
        """The texts of private settings, which no result or log may have."""
        self._open: dict[Attempt, _OpenAttempt] = {}
        self._lock = threading.RLock()
        self.halted: str | None = None
        """Why no further attempt is begun."""
        self.reason_to_leave_out: Callable[[Attempt], str | None] = lambda _: None
        """Asked before anything is spent on an attempt. It and `on_result` are never called at the same time."""

    def begin(self, attempt: Attempt, gone: threading.Event | None = None) -> Result | Submission | None:
        """Open an attempt. Return its result if there is nothing to do, or a change that only needs scoring, or None.

        `gone` is set when the calling worker has died. Nothing is opened for it then, as nobody would finish it.
        """
        spec = self._specs[attempt.contestant]
        session = ModelSession(attempt.name, spec.label, spec.max_tokens, spec.temperature, spec.max_time)
        state = _OpenAttempt(session, spec.prompt_hash)
        while True:
            with self._lock:
                if gone and gone.is_set():
                    raise ArenaError("The attempt was given up.")
                if self._folder and self._folder.is_finished(attempt):
                    result = self._folder.line_at(self._folder.summaries[attempt].offset)
                    result = privacy.without_secrets(result, self.secrets)
                    self._on_result(result, True)
                    return result
                if self.halted:
                    return bare_result(attempt, spec, "error", message=self.halted, stop_reason="error")
                if (holder := self._open.setdefault(attempt, state)) is state:
                    break
            holder.ended.wait()  # Its worker died, and its last call is still being settled.
        if self._folder and (unscored := self._read_unscored(attempt)):
            _log.info("%s: begun, with a stored change that only needs scoring", attempt.name)
            session.usage, state.prompt_hash = unscored.usage, unscored.prompt_hash
            recorded = self._folder.summaries.get(attempt) or AttemptSummary()  # After a kill, no line has the cost.
            state.carried_usd = min(recorded.change_usd, unscored.usage.cost_usd)
            state.name_files(attempt, unscored.submission)
            return unscored.submission
        with self._lock:
            if reason := self.reason_to_leave_out(attempt):
                return self.finish(bare_result(attempt, spec, "skipped", message=reason, stop_reason=LEFT_OUT))
        _log.info("%s: begun", attempt.name)
        try:
            if spec.label in self.gateway.queues:
                self.gateway.require_ready(session)
        except BudgetExhausted as error:
            return self.finish(bare_result(attempt, spec, "skipped", message=str(error), stop_reason="budget"))
        except ProviderError as error:
            return self.finish(bare_result(attempt, spec, "error", message=str(error), stop_reason="error"))
        return None

    def task(self, task_id: str) -> Task:
        """Return the task with this id, without the credentials that its repository no longer has."""
        with self._cleaner_lock:  # Threads cannot share an open repository.
            return self._cleaner.clean(self._tasks[task_id])

    def tree(self, task_id: str) -> bytes:
        return snapshots.find(self._tasks[task_id], self._clone)

    def chat(self, attempt: Attempt, request: ChatRequest) -> Reply:
        with self._halt_on_full_disk():
            return self.gateway.chat(self._require_open(attempt).session, request)

    def relay(self, attempt: Attempt, call: HttpRequest | None) -> ResponseChunk:
        state = self._require_open(attempt)
        with self._halt_on_full_disk(is_new=call is not None):
            if call:
                state.relayed = RelayedCall(self.gateway, state.session, call)
            assert state.relayed
            return state.relayed.next_chunk()

    def submit(self, attempt: Attempt, submission: Submission) -> None:
        """Store an attempt's trajectory and change before it is scored. A paid-for change is also kept for a resume."""
        state, folder = self._require_open(attempt), self._folder
        _log.info("%s: submitted after %d steps", attempt.name, state.session.usage.steps)
        if not folder:
            return
        state.name_files(attempt, submission)
        if submission.changes is not None and state.session.usage.steps:
            unscored = self._json_without_keys(
                _UnscoredSubmission(submission, state.session.usage, self._task_digest(attempt), state.prompt_hash)
            )
            self._store(lambda: folder.write(_unscored_name(attempt), unscored))
        if trajectory_file := state.trajectory_file:
            trajectory = {**vars(attempt), "model": self._specs[attempt.contestant].model, **vars(submission.notes)}
            self._store(lambda: folder.write(trajectory_file, self._json_without_keys(trajectory)))
        if changes_file := state.changes_file:
            base = {path: file for path, file in to_changes(submission.base).items() if file}
            diff = diffs.to_partial_diff(base, to_changes(submission.changes or []))
            self._store(lambda: folder.write(changes_file, diff))

    def finish(self, result: Result) -> Result:
        """Add the attempt's usage and files to `result`, record it and return it. The attempt is then closed.

        If the disk is full, the result that is returned is an `error`.
        """
        with self._lock:
            state, folder = self._require_open(result.key), self._folder
            result = dataclasses.replace(
                _with_usage(result, state.session.usage, state.carried_usd),
                trajectory_file=state.trajectory_file,
                changes_file=state.changes_file,
                prompt_hash=state.prompt_hash,
                environment_hash=comparison.environment_hash(self._tasks[result.task_id].environment),
                finished_at=now(),
            )
            result = records.loads(Result, self._json_without_keys(privacy.without_secrets(result, self.secrets)))
            result = dataclasses.replace(result, message=shorten(result.message, _MAX_MESSAGE))
            try:
                if folder:
                    self._store(lambda: folder.record(result))
                    if result.is_finished:
                        (folder.path / _unscored_name(result.key)).unlink(missing_ok=True)
            except DiskFull as error:
                _log.info("%s: not recorded, as the run folder cannot be written", result.key.name)
                return dataclasses.replace(result, verdict="error", passed=False, message=str(error))
            finally:
                self._open.pop(result.key).ended.set()
            _log.info("%s: recorded as %s, for $%.4f", result.key.name, result.verdict, result.cost_usd)
            self._on_result(result, False)
            return result

    @property
    def unfinished(self) -> list[Attempt]:
        return list(self._open)

    def abandon(self, attempt: Attempt, reason: str, patience: float) -> None:
        """Record an attempt that nobody will finish as an `error`, with its cost.

        Its last call gets `patience` seconds to end first.
        """
        if state := self._open.get(attempt):
            self._abandon(attempt, state, reason, patience)

    def abandon_soon(self, attempt: Attempt, reason: str) -> None:
        """Abandon an attempt in the background. If it is begun anew meanwhile, that `begin` waits."""
        with self._lock:  # A `begin` that is under way has opened the attempt by now, or will refuse to.
            state = self._open.get(attempt)
        if state:
            threading.Thread(target=self._abandon, args=(attempt, state, reason, -1), daemon=True).start()

    def _abandon(self, attempt: Attempt, state: _OpenAttempt, reason: str, patience: float) -> None:
        """Stop the calls, wait for the one in flight, and record an `error`. A `patience` of -1 has no end."""
        _log.info("%s: abandoned. %s", attempt.name, hide(reason, self.gateway.secrets))
        state.session.closed.set()
        if state.session.calling.acquire(timeout=patience):
            state.session.calling.release()
        with self._lock:
            if self._open.get(attempt) is state:
                spec = self._specs[attempt.contestant]
                try:
                    self.finish(bare_result(attempt, spec, "error", message=reason, stop_reason="interrupted"))
                finally:  # Even if it cannot be recorded, its next `begin` must not wait for ever.
                    self._open.pop(attempt, None)
                    state.ended.set()

    def _require_open(self, attempt: Attempt) -> _OpenAttempt:
        if attempt not in self._open:
            raise ArenaError("The attempt was given up.")
        return self._open[attempt]

    @contextmanager
    def _halt_on_full_disk(self, is_new: bool = True) -> Iterator[None]:
        """Guard a model call: refuse a new one after a halt, and halt the run if the ledger cannot be written."""
        if self.halted and is_new:
            raise ArenaError(self.halted)
        try:
            yield
        except DiskFull as error:
            self.halted = str(error)
            raise

    def _store(self, write: Callable[[], object]) -> None:
        """Call `write`. On a full disk, halt the run, free the folder's spare room and call it once more."""
        assert self._folder
        try:
            write()
        except DiskFull as error:
            self.halted = str(error)
            self._folder.release_spare()
            write()

    def _read_unscored(self, attempt: Attempt) -> _UnscoredSubmission | None:
        """Return the attempt's stored, unscored submission, unless it is damaged or its task has changed."""
        stored = self._folder.read(_unscored_name(attempt)) if self._folder else None
        with suppress(ValueError):
            found = records.loads(_UnscoredSubmission, stored or b"")
            return found if found.task == self._task_digest(attempt) else None
        return None

    def _task_digest(self, attempt: Attempt) -> str:
        return cache.digest(comparison.fingerprint(self._tasks[attempt.task_id]))

    def _json_without_keys(self, value: object) -> bytes:
        return hide(records.dumps(value), self.gateway.secrets).encode()


def _with_usage(result: Result, usage: Usage, carried_usd: float) -> Result:
    """Return `result` with what its attempt used. `carried_usd` of the cost is on an earlier line already."""
    return dataclasses.replace(
        result,
        cost_usd=round(usage.cost_usd - carried_usd, 12),
        carried_usd=carried_usd,
        cached_cost_usd=usage.cached_cost_usd,
        tokens_in=usage.tokens_in,
        tokens_out=usage.tokens_out,
        tokens_cached=usage.tokens_cached,
        steps=usage.steps,
        cut_off_replies=usage.cut_off_replies,
        cut_prompts=usage.cut_prompts,
        temperature=usage.temperature,
        max_tokens=usage.max_tokens,
    )


def _unscored_name(attempt: Attempt) -> str:
    return f"unscored/{attempt.file_name}.json"
