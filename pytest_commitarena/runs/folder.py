"""Read and write the run folder, which can be resumed after a crash at any moment."""

from __future__ import annotations

import dataclasses
import datetime
import functools
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from pytest_commitarena.errors import DiskFull, InputError
from pytest_commitarena.runs import migrate, privacy
from pytest_commitarena.runs.manifest import Manifest
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.tasks import comparison
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.model import Task, with_issue_of
from pytest_commitarena.util import records, userfiles
from pytest_commitarena.util.text import some

# A file that reserves room. It is deleted when the disk is full, so that attempts in flight can be recorded.
_SPARE, _SPARE_BYTES = ".spare", 4 << 20


@dataclass(slots=True)
class AttemptSummary:
    """What all the lines of one attempt in `results.jsonl` come to. The controller keeps one for every attempt."""

    offset: int = 0
    """Of the last line, which is the one that counts."""
    is_finished: bool = False
    awaits_scoring: bool = False
    """A paid-for change was handed in but not scored. A resume scores it without a new call."""
    was_left_out: bool = False
    """`stop-early` left it out, and no resume has finished it since."""
    change_usd: float = 0
    """The whole cost on the last line that has a change."""
    is_complete: bool = False
    """The model got to the end. If not, the figures below are those of the try that got furthest."""
    cost_usd: float = 0
    steps: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    seconds: float = 0

    def add(self, offset: int, result: Result) -> None:
        """Take in the attempt's next line."""
        self.offset, self.is_finished = offset, result.is_finished
        self.awaits_scoring = bool(not self.is_finished and result.changes_file and result.steps)
        self.was_left_out = not self.is_finished and (self.was_left_out or result.is_left_out)
        price = result.price_usd
        if result.changes_file:
            self.change_usd = price
        is_complete = (self.is_finished or self.awaits_scoring) and result.stop_reason != "budget"
        if result.steps and (is_complete or not self.steps or price > self.cost_usd):
            self.is_complete, self.cost_usd, self.seconds = is_complete, price, result.wall_time_s
            self.steps, self.tokens_in, self.tokens_out = result.steps, result.tokens_in, result.tokens_out


class RunFolder:
    """The files of one run: its manifest, tasks, results, trajectories and changes.

    Anyone may read them. A run that writes them calls `open` first, which locks the folder.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.ledger_path = path / "ledger.jsonl"
        self.summaries: dict[Attempt, AttemptSummary] = {}
        """Of each attempt that has a result, as of the last `refresh`, `open` or `record`."""
        self._version: object = None
        self._results = records.Journal(path / "results.jsonl", Result)
        self._lock = FileLock(path / ".lock", thread_local=False)

    def manifest(self) -> Manifest:
        """Read `run.json`. Raise `InputError` if it is missing, damaged, another tool's or a later release's."""
        path = self.path / "run.json"
        if not path.is_file():
            raise InputError(
                f"{self.path} is not a run folder: it has no run.json. Name one, such as runs/<timestamp>."
            )
        try:
            return migrate.load_manifest(json.loads(userfiles.read_text(path, 64 << 20)), self.path)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it, or start a new run folder.") from None

    def tasks(self) -> list[Task]:
        path = self.path / tasks_file.NAME
        return tasks_file.read(path).tasks if path.exists() else []

    @functools.cached_property
    def stored_tasks(self) -> list[Task]:
        """The folder's tasks, read once for all the comparisons that come before `open`."""
        return self.tasks()

    def read_results(self, *, repair: bool = False) -> Iterator[tuple[Result, AttemptSummary]]:
        """Yield every line of `results.jsonl`, with its attempt's summary up to that line.

        `repair` also cuts off a torn last line.
        """
        summaries: dict[Attempt, AttemptSummary] = defaultdict(AttemptSummary)
        for offset, result in self._results.read(repair=repair):
            summary = summaries[result.key]
            summary.add(offset, result)
            yield result, summary

    def refresh(self, *, repair: bool = False) -> None:
        """Bring `summaries` up to date. The results are parsed again only if they have changed, or need a repair."""
        version, is_torn = None, False
        # On a network file system, only opening a file makes its status current.
        with suppress(FileNotFoundError), self._results.path.open("rb") as file:
            status = os.fstat(file.fileno())
            version = status.st_ino, status.st_size, status.st_mtime_ns
            is_torn = status.st_size > 0 and os.pread(file.fileno(), 1, status.st_size - 1) != b"\n"
        if version != self._version or (repair and is_torn):
            self.summaries = {result.key: summary for result, summary in self.read_results(repair=repair)}
            self._version = version

    def environment_changes(self, tasks: Sequence[Task]) -> dict[str, list[str]]:
        """Return, for each of `tasks` that was scored here in another environment, the fields that differ."""
        scored = self._scored_task_ids()
        new = {task.id: task.environment for task in tasks if task.id in scored}
        changes = {}
        for old in self.stored_tasks if new else ():
            if old.id in new and (fields := comparison.environment_differences(old.environment, new[old.id])):
                changes[old.id] = fields
        return changes

    def line_at(self, offset: int) -> Result:
        """Read the result at an offset that a summary gave."""
        return self._results.at(offset)

    def read(self, name: str | None) -> bytes | None:
        """Return the content of a file that a result names, or None if it is gone or lies outside the folder."""
        path = os.path.realpath(os.path.join(self._real_path, name or ""))
        if not (path.startswith(self._real_path) and os.path.isfile(path)):
            return None
        with open(path, "rb") as file:
            return file.read()

    @functools.cached_property
    def _real_path(self) -> str:
        return os.path.join(os.path.realpath(self.path), "")

    def open(self, manifest: Manifest, tasks: Sequence[Task]) -> None:
        """Start or resume a run: lock the folder until `close`, and add the manifest and tasks to any it has."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            is_new = not (self.path / "run.json").exists()
            if is_new and any((self.path / name).exists() for name in (tasks_file.NAME, "results.jsonl")):
                raise InputError(f"{self.path} holds other files of ours but is no run folder. Choose another `out`.")
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another run is using {self.path}. Wait for it, or choose another `out`.") from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be the run folder: {error.strerror}. Choose another `out`.") from None
        try:
            # Until the lock was taken, another run could change what was read.
            self.refresh(repair=True)
            self.stored_tasks = self.tasks()
            merged = self._merged_tasks(tasks)
            self._write_manifest(manifest if is_new else self._merged_manifest(manifest, tasks))
            for name, data in migrate.unscored_files(self.path, self.stored_tasks):
                self.write(name, data)
            try:
                tasks_file.write(self.path / tasks_file.NAME, tasks_file.TasksFile(merged))
            except OSError as error:
                raise DiskFull.at(self.path, error) from None
            del self.stored_tasks
            self.write(_SPARE, bytes(_SPARE_BYTES))
        except BaseException:
            self.close()
            raise

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep runs out of the folder for a while. Raise `InputError` if one is using it, or if it is read-only."""
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"A run is using {self.path}. Try again when it has ended.") from None
        except OSError as error:
            raise InputError(f"{self.path} cannot be written: {error.strerror}. Work on a copy of it.") from None
        try:
            yield
        finally:
            self._lock.release()

    def close(self) -> None:
        """Remove what only a run in progress needs, and unlock the folder."""
        self.release_spare()
        with suppress(OSError):
            (self.path / "unscored").rmdir()
        self._lock.release()

    def mark_cut_short(self, is_cut_short: bool) -> None:
        """Record in `run.json` whether selected attempts still lack a result. A full disk leaves the mark as it is."""
        manifest = self.manifest()
        if manifest.is_cut_short != is_cut_short:
            with suppress(DiskFull):
                self._write_manifest(dataclasses.replace(manifest, is_cut_short=is_cut_short))

    def release_spare(self) -> None:
        with suppress(OSError):
            (self.path / _SPARE).unlink()

    def is_finished(self, attempt: Attempt) -> bool:
        summary = self.summaries.get(attempt)
        return summary is not None and summary.is_finished

    def record(self, result: Result) -> None:
        """Append a result to `results.jsonl`. It is on the disk when this returns."""
        offset = self._results.append(result)
        self.summaries.setdefault(result.key, AttemptSummary()).add(offset, result)

    def write(self, name: str, data: bytes) -> None:
        """Replace a file in the folder atomically. Raise `DiskFull` if it cannot be written."""
        try:
            records.write_atomically(self.path / name, data)
        except OSError as error:
            raise DiskFull.at(self.path / name, error) from None

    def _write_manifest(self, manifest: Manifest) -> None:
        self.write("run.json", records.dumps(privacy.public_manifest(manifest), 1).encode())

    def _scored_task_ids(self) -> set[str]:
        return {attempt.task_id for attempt, summary in self.summaries.items() if summary.is_finished}

    def _merged_tasks(self, tasks: Sequence[Task]) -> list[Task]:
        """Return the stored tasks, updated and extended by `tasks`. One that has results must not have changed."""
        merged = {task.id: task for task in self.stored_tasks}
        scored = self._scored_task_ids()
        for task in tasks:
            held = merged.get(task.id, task)
            task = task if task.issue else with_issue_of(task, held)
            if task.id in scored:
                self._require_same_task(held, task)
                migrate.warn_of_crlf(held, task, self.path)
            merged[task.id] = task
        return list(merged.values())

    def _require_same_task(self, held: Task, task: Task) -> None:
        different = comparison.differences(held, task)
        if held.issue not in (None, task.issue):
            different.append("`issue`")
        if different:
            raise InputError(
                f"{self.path} has results for a different task with the id {task.id}: it differs in {some(different)}. "
                f"Choose another `out`, or run the stored tasks: `tasks` set to {self.path / tasks_file.NAME}."
            )

    def _merged_manifest(self, new: Manifest, tasks: Sequence[Task]) -> Manifest:
        """Return `new` with the rows that only the folder has. This run's come last, and keep a given cutoff."""
        old = self.manifest()
        rows = {(row.label, row.harness_hash): row for row in old.contestants}
        for row in new.contestants:
            before = rows.pop((row.label, row.harness_hash), None)
            if before and before.cutoff.is_given and not row.cutoff.is_given:
                row = dataclasses.replace(row, cutoff=before.cutoff)
            rows[row.label, row.harness_hash] = row
        changed = self.environment_changes(tasks)
        return dataclasses.replace(
            new,
            started=old.started,
            contestants=list(rows.values()),
            first_environments=migrate.environment_hashes(old, [one for one in self.stored_tasks if one.id in changed]),
            is_cut_short=old.is_cut_short,
        )


def new_run_folder() -> Path:
    """Create and return `runs/<timestamp>`. Two runs that start in the same second get one folder each."""
    stamp = datetime.datetime.now().strftime("%Y%m%d-%H%M%S")
    for suffix in ("", *(f"-{number}" for number in range(2, 1000))):
        try:
            Path("runs", stamp + suffix).mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(
                f"The folder runs/ cannot be written: {error.strerror}. Choose another with `out`."
            ) from None
        break
    return Path("runs", stamp + suffix)
