"""The controller's side of every attempt: it alone holds keys, money and results."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.errors import ArenaError, BudgetExhausted, DiskFull, ProviderError
from pytest_commitarena.models.chat import ChatRequest, HttpRequest, Reply, ResponseChunk
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.relay.call import RelayedCall
from pytest_commitarena.models.session import ModelSession, Usage
from pytest_commitarena.runs.folder import RunFolder, task_fingerprint
from pytest_commitarena.runs.manifest import now
from pytest_commitarena.runs.result import Attempt, Result, Submission, bare_result
from pytest_commitarena.tasks import comparison, diffs, snapshots
from pytest_commitarena.tasks.model import Task, to_changes
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.text import hide, shorten

_MAX_MESSAGE = 20_000


@dataclass
class _Unscored:
    submission: Submission
    usage: Usage
    task: str
    """A digest, as a task without results may be mended before the resume."""
    prompt_hash: str = ""


@dataclass
class _Open:
    session: ModelSession
    prompt_hash: str
    carried_usd: float = 0
    files: dict[str, str] = field(default_factory=dict)
    relayed: RelayedCall | None = None
    ended: threading.Event = field(default_factory=threading.Event)


class AttemptService:
    """A `ControllerAPI`, for any number of threads. Without a folder, nothing is stored."""

    def __init__(
        self,
        gateway: Gateway,
        tasks: Sequence[Task],
        specs: Sequence[ContestantSpec],
        folder: RunFolder | None = None,
        clone: str | None = None,
        on_result: Callable[[Result, bool], object] = lambda *_: None,
    ) -> None:
        self.gateway, self._folder, self._clone, self._on_result = gateway, folder, clone, on_result
        self._tasks = {task.id: task for task in tasks}
        self._specs = {spec.label: spec for spec in specs}
        self._open: dict[Attempt, _Open] = {}
        self._lock = threading.RLock()
        self.halted: str | None = None
        """Why no further attempt is begun."""

    def begin(self, attempt: Attempt, gone: threading.Event | None = None) -> Result | Submission | None:
        """`gone` is set when the calling worker has died. Nothing is opened for it then, as nobody would finish it."""
        spec = self._specs[attempt.contestant]
        session = ModelSession(attempt.name, spec.label, spec.max_tokens, spec.temperature, spec.max_time)
        state = _Open(session, spec.prompt_hash)
        while True:
            with self._lock:
                if gone and gone.is_set():
                    raise ArenaError("The attempt was given up.")
                if self._folder and (result := self._folder.finished(attempt)):
                    self._on_result(result, True)
                    return result
                if self.halted:
                    return bare_result(attempt, spec, "error", message=self.halted, stop_reason="error")
                if (holder := self._open.setdefault(attempt, state)) is state:
                    break
            holder.ended.wait()  # Its worker died, and its last call is still being settled.
        if unscored := self._unscored(attempt):
            session.usage, state.prompt_hash = unscored.usage, unscored.prompt_hash
            state.carried_usd = min(self._paid_for(attempt), unscored.usage.cost_usd)
            state.files = _files(attempt, unscored.submission)
            return unscored.submission
        try:
            if spec.label in self.gateway.queues:
                self.gateway.require_ready(session)
        except BudgetExhausted as error:
            return self.finish(bare_result(attempt, spec, "skipped", message=str(error), stop_reason="budget"))
        except ProviderError as error:
            return self.finish(bare_result(attempt, spec, "error", message=str(error), stop_reason="error"))
        return None

    def task(self, task_id: str) -> Task:
        return self._tasks[task_id]

    def tree(self, task_id: str) -> bytes:
        return snapshots.find(self._tasks[task_id], self._clone)

    def chat(self, attempt: Attempt, request: ChatRequest) -> Reply:
        with self._spending():
            return self.gateway.chat(self._state(attempt).session, request)

    def relay(self, attempt: Attempt, call: HttpRequest | None) -> ResponseChunk:
        state = self._state(attempt)
        with self._spending(is_new=call is not None):
            if call:
                state.relayed = RelayedCall(self.gateway, state.session, call)
            assert state.relayed
            return state.relayed.next_chunk()

    def submit(self, attempt: Attempt, submission: Submission) -> None:
        state, folder = self._state(attempt), self._folder
        if not folder:
            return
        state.files = names = _files(attempt, submission)
        if submission.changes is not None and state.session.usage.steps:
            unscored = self._without_keys(
                _Unscored(submission, state.session.usage, self._digest(attempt), state.prompt_hash)
            )
            self._storing(lambda: folder.write(_unscored_name(attempt), unscored))
        if "trajectory_file" in names:
            trajectory = {**vars(attempt), "model": self._specs[attempt.contestant].model, **vars(submission.notes)}
            self._storing(lambda: folder.write(names["trajectory_file"], self._without_keys(trajectory)))
        if submission.changes is not None:
            base = {path: file for path, file in to_changes(submission.base).items() if file}
            diff = diffs.to_partial_diff(base, to_changes(submission.changes))
            self._storing(lambda: folder.write(names["changes_file"], diff))

    def finish(self, result: Result) -> Result:
        with self._lock:
            state, folder = self._state(result.key), self._folder
            usage: dict[str, Any] = dataclasses.asdict(state.session.usage) | state.files
            usage["cost_usd"] = round(usage["cost_usd"] - state.carried_usd, 12)
            result = dataclasses.replace(
                result,
                **usage,
                carried_usd=state.carried_usd,
                prompt_hash=state.prompt_hash,
                environment_hash=comparison.environment_hash(self._tasks[result.task_id].environment),
                finished_at=now(),
            )
            result = records.loads(Result, self._without_keys(result))
            result = dataclasses.replace(result, message=shorten(result.message, _MAX_MESSAGE))
            try:
                if folder:
                    self._storing(lambda: folder.record(result))
                    if result.is_finished:
                        (folder.path / _unscored_name(result.key)).unlink(missing_ok=True)
            except DiskFull as error:
                return dataclasses.replace(result, verdict="error", passed=False, message=str(error))
            finally:
                self._open.pop(result.key).ended.set()
            self._on_result(result, False)
            return result

    @property
    def unfinished(self) -> list[Attempt]:
        return list(self._open)

    def abandon(self, attempt: Attempt, reason: str, patience: float) -> None:
        """Record an attempt that nobody will finish, with its cost, once its last call has ended."""
        if state := self._open.get(attempt):
            self._abandon(attempt, state, reason, patience)

    def abandon_soon(self, attempt: Attempt, reason: str) -> None:
        """The same, without waiting. If the attempt is begun anew, that waits instead."""
        with self._lock:  # A `begin` that is under way has opened the attempt by now, or will refuse to.
            state = self._open.get(attempt)
        if state:
            threading.Thread(target=self._abandon, args=(attempt, state, reason, -1), daemon=True).start()

    def _abandon(self, attempt: Attempt, state: _Open, reason: str, patience: float) -> None:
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

    def _state(self, attempt: Attempt) -> _Open:
        if attempt not in self._open:
            raise ArenaError("The attempt was given up.")
        return self._open[attempt]

    @contextmanager
    def _spending(self, is_new: bool = True) -> Iterator[None]:
        if self.halted and is_new:
            raise ArenaError(self.halted)
        try:
            yield
        except DiskFull as error:
            self.halted = str(error)
            raise

    def _storing(self, write: Callable[[], object]) -> None:
        """On a full disk, use the spare room for what is in flight, and begin nothing more."""
        assert self._folder
        try:
            write()
        except DiskFull as error:
            self.halted = str(error)
            self._folder.release_spare()
            write()

    def _unscored(self, attempt: Attempt) -> _Unscored | None:
        stored = self._folder.read(_unscored_name(attempt)) if self._folder else None
        with suppress(ValueError):
            found = records.loads(_Unscored, stored or b"")
            return found if found.task == self._digest(attempt) else None
        return None

    def _digest(self, attempt: Attempt) -> str:
        return cache.digest(task_fingerprint(self._tasks[attempt.task_id]))

    def _paid_for(self, attempt: Attempt) -> float:
        """What a line already shows of a stored submission's cost. After a kill, there is no such line."""
        assert self._folder
        lines = [line for _, line in self._folder.lines() if line.key == attempt and line.changes_file]
        return lines[-1].price_usd if lines else 0

    def _without_keys(self, value: object) -> bytes:
        return hide(records.dumps(value), self.gateway.secrets).encode()


def _files(attempt: Attempt, submission: Submission) -> dict[str, str]:
    files = {"trajectory_file": f"trajectories/{attempt.file_name}.json"} if submission.notes.messages else {}
    return files | ({} if submission.changes is None else {"changes_file": f"changes/{attempt.file_name}.diff"})


def _unscored_name(attempt: Attempt) -> str:
    return f"unscored/{attempt.file_name}.json"
