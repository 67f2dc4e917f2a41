"""Read and write the run folder, which can be resumed after a crash at any moment."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pytest_commitarena.errors import DiskFull, InputError
from pytest_commitarena.runs import privacy
from pytest_commitarena.runs.manifest import FORMAT, Manifest
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.runs.results_index import ResultsIndex, read_index
from pytest_commitarena.tasks import comparison
from pytest_commitarena.tasks import file as tasks_file
from pytest_commitarena.tasks.model import Task, with_issue_of
from pytest_commitarena.util import cache, records, userfiles
from pytest_commitarena.util.journal import Journal
from pytest_commitarena.util.text import some
from pytest_commitarena.util.warning import warn

task_fingerprint = comparison.fingerprint

# A file that reserves room. It is deleted when the disk is full, so that attempts in flight can be recorded.
_SPARE, _SPARE_BYTES = ".spare", 4 << 20


class RunFolder:
    """The files of one run: its manifest, tasks, results, trajectories and changes.

    Anyone may read them. A run that writes them calls `open` first, which locks the folder.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.ledger_path = path / "ledger.jsonl"
        self.report_path = path / "report.html"
        self._results = Journal(path / "results.jsonl", Result)
        self._index = ResultsIndex()
        self._lock = FileLock(path / ".lock", thread_local=False)

    def manifest(self) -> Manifest:
        """Read `run.json`. Raise `InputError` if it is missing, damaged, another tool's or a later release's."""
        path = self.path / "run.json"
        if not path.is_file():
            raise InputError(
                f"{self.path} is not a run folder: it has no run.json. Name one, such as runs/<timestamp>."
            )
        try:
            content = json.loads(userfiles.read_text(path, 64 << 20))
            if isinstance(content, dict) and content.get("tool") == "commitarena":
                raise InputError(
                    f"{self.path} is a run folder of commitarena 0.1, another tool, whose results cannot be read or "
                    f"resumed here. To run its tasks, set `tasks` to {self.path / tasks_file.NAME}."
                )
            found = records.load(Manifest, content)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it, or start a new run folder.") from None
        if found.format > FORMAT:
            raise InputError(f"{self.path} was written by a later release. {tasks_file.UPGRADE}")
        return found

    def tasks(self) -> list[Task]:
        """Read the tasks that the folder stores."""
        path = self.path / tasks_file.NAME
        return tasks_file.read(path).tasks if path.exists() else []

    def as_stored(self, tasks: Sequence[Task]) -> list[Task]:
        """Return `tasks`, each with the folder's own snapshot where only junk files set the two apart."""
        held = {task.id: task for task in self._stored_tasks} if any(task.kind == "folder" for task in tasks) else {}
        return [comparison.as_stored(task, held.get(task.id, task)) for task in tasks]

    def environment_changes(self, tasks: Sequence[Task]) -> dict[str, list[str]]:
        """Return, for each of `tasks` that was scored here in another environment, the fields that differ."""
        self._update_index(repair=False)
        new = {task.id: task.environment for task in tasks}
        return {
            old.id: comparison.environment_differences(old.environment, new[old.id])
            for old in self._tasks_with_new_environment(tasks)
        }

    def lines(self) -> Iterator[tuple[int, Result]]:
        """Yield every recorded result, with its offset. The last for an attempt is the one that counts."""
        return self._results.read()

    def line_at(self, offset: int) -> Result:
        """Read the result at an offset that `lines` gave."""
        return self._results.at(offset)

    def read(self, name: str | None) -> bytes | None:
        """Return the content of a file that a result names, or None if it is gone or lies outside the folder."""
        path = (self.path / (name or "")).resolve()
        return path.read_bytes() if path.is_relative_to(self.path.resolve()) and path.is_file() else None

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
            self._update_index(repair=True)
            self._stored_tasks = self.tasks()
            merged = self._merged_tasks(tasks)
            if not is_new:
                replaced = {
                    task.id: comparison.environment_hash(task.environment)
                    for task in self._tasks_with_new_environment(tasks)
                }
                manifest = _merge_manifests(self.manifest(), dataclasses.replace(manifest, first_environments=replaced))
            self._write_manifest(manifest)
            self._update_unscored()
            try:
                tasks_file.write(self.path / tasks_file.NAME, tasks_file.TasksFile(merged))
            except OSError as error:
                raise DiskFull.at(self.path, error) from None
            del self._stored_tasks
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

    def release_spare(self) -> bool:
        """Delete the file that reserves room for a full disk. Return whether it was there."""
        with suppress(OSError):
            (self.path / _SPARE).unlink()
            return True
        return False

    def has_finished(self, attempts: Iterable[Attempt]) -> bool:
        """Tell whether all of `attempts` are finished. The folder need not be open."""
        self._update_index(repair=False)
        return all(map(self.is_finished, attempts))

    def is_finished(self, attempt: Attempt) -> bool:
        """Tell whether the open folder has a finished result for the attempt."""
        return attempt in self._index.finished

    def finished(self, attempt: Attempt) -> Result | None:
        """Return the attempt's finished result in the open folder, or None."""
        offset = self._index.finished.get(attempt)
        return None if offset is None else self._results.at(offset)

    def recorded_cost(self, attempt: Attempt) -> float:
        """Return what the results already show of the cost of an attempt's change. After a kill, that is nothing."""
        return self._index.change_costs.get(attempt, 0)

    def record(self, result: Result) -> None:
        """Append a result to `results.jsonl`. It is on the disk when this returns."""
        self._index.add(self._results.append(result), result)

    def write(self, name: str, data: bytes) -> None:
        """Replace a file in the folder atomically. Raise `DiskFull` if it cannot be written."""
        try:
            records.write_atomically(self.path / name, data)
        except OSError as error:
            raise DiskFull.at(self.path / name, error) from None

    def _write_manifest(self, manifest: Manifest) -> None:
        self.write("run.json", records.dumps(privacy.public_manifest(manifest), 1).encode())

    @functools.cached_property
    def _stored_tasks(self) -> list[Task]:
        """The folder's tasks, read once for all the comparisons of a resume."""
        return self.tasks()

    def _update_index(self, *, repair: bool) -> None:
        """Bring the index up to date with `results.jsonl`. `repair` also cuts off a torn last line."""
        self._index = read_index(self._results.path, repair=repair)

    def _tasks_with_new_environment(self, tasks: Sequence[Task]) -> list[Task]:
        """Return the stored tasks that have results, and to which `tasks` give another environment."""
        scored = {attempt.task_id for attempt in self._index.finished}
        new = {task.id: task.environment for task in tasks if task.id in scored}
        held = self._stored_tasks if new else []
        return [
            old for old in held if old.id in new and comparison.environment_differences(old.environment, new[old.id])
        ]

    def _merged_tasks(self, tasks: Sequence[Task]) -> list[Task]:
        """Return the stored tasks, updated and extended by `tasks`. One that has results must not have changed."""
        merged = {task.id: task for task in self._stored_tasks}
        scored = {attempt.task_id for attempt in self._index.finished}
        for task in tasks:
            held = merged.get(task.id, task)
            task = task if task.issue else with_issue_of(task, held)
            if task.id in scored:
                self._require_same_task(held, task)
            merged[task.id] = task
        return list(merged.values())

    def _require_same_task(self, held: Task, task: Task) -> None:
        """Refuse a task that differs from the one under which the folder's results were scored."""
        different = comparison.differences(held, task)
        if held.issue not in (None, task.issue):
            different.append("`issue`")
        if different:
            raise InputError(
                f"{self.path} has results for a different task with the id {task.id}: it differs in {some(different)}. "
                f"Choose another `out`, or run the stored tasks: `tasks` set to {self.path / tasks_file.NAME}."
            )
        scripts = comparison.scripts_with_crlf(held)
        if task.kind == "folder" and not held.tests:
            scripts += [edit.path for edit in task.tests]
        if scripts:
            warn(
                f"Earlier results for {task.id} were scored with CRLF in {some(scripts)}, which can fail a right fix. "
                f"After this run, `commitarena verify {self.path}` scores them again."
            )

    def _update_unscored(self) -> None:
        """Give the changes that wait to be scored their task's present fingerprint, so that none is paid for again."""
        waiting = list(self.path.glob("unscored/*.json"))
        for task in self._stored_tasks if waiting else ():
            old, new = (cache.digest(of(task)).encode() for of in (comparison.exact_fingerprint, task_fingerprint))
            for path in waiting if old != new else ():
                self.write(f"unscored/{path.name}", path.read_bytes().replace(old, new))


def _merge_manifests(old: Manifest, new: Manifest) -> Manifest:
    """Return `new` with the rows that only `old` has. This run's rows come last, and keep a cutoff that was given."""
    rows = {(one.label, one.harness_hash): one for one in old.contestants}
    for one in new.contestants:
        before = rows.pop((one.label, one.harness_hash), None)
        if before and before.cutoff.is_given and not one.cutoff.is_given:
            one = dataclasses.replace(one, cutoff=before.cutoff)
        rows[one.label, one.harness_hash] = one
    first = new.first_environments | old.first_environments
    return dataclasses.replace(
        new,
        started=old.started,
        contestants=list(rows.values()),
        first_environments=first,
        is_cut_short=old.is_cut_short,
    )
