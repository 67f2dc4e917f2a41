"""The run folder. It can be resumed after a crash at any moment."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pytest_commitarena.errors import DiskFull, InputError
from pytest_commitarena.runs.manifest import FORMAT, Manifest
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.tasks import comparison
from pytest_commitarena.tasks import file as tasks_file
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import cache, records, userfiles
from pytest_commitarena.util.journal import Journal
from pytest_commitarena.util.text import some
from pytest_commitarena.util.warning import warn

task_fingerprint = comparison.fingerprint

# Given up when the disk is full, so that the attempts in flight can still be recorded.
_SPARE, _SPARE_BYTES = ".spare", 4 << 20


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.ledger_path = path / "ledger.jsonl"
        self.report_path = path / "report.html"
        self._results = Journal(path / "results.jsonl", Result)
        self._finished: dict[Attempt, int] = {}
        self._lock = FileLock(path / ".lock", thread_local=False)

    def manifest(self) -> Manifest:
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
        path = self.path / tasks_file.NAME
        return tasks_file.read(path).tasks if path.exists() else []

    def as_stored(self, tasks: Sequence[Task]) -> list[Task]:
        """Return `tasks`, each with the folder's own snapshot where only junk files set the two apart."""
        held = {task.id: task for task in self.tasks()} if any(task.kind == "folder" for task in tasks) else {}
        return [comparison.as_stored(task, held.get(task.id, task)) for task in tasks]

    def environment_changes(self, tasks: Sequence[Task]) -> dict[str, list[str]]:
        """Return, for each of `tasks` that was scored here in another environment, the fields that differ."""
        self._index(repair=False)
        new = {task.id: task.environment for task in tasks}
        return {
            old.id: comparison.environment_differences(old.environment, new[old.id]) for old in self._outdated(tasks)
        }

    def lines(self) -> Iterator[tuple[int, Result]]:
        """Every line, with its offset. The last for an attempt is the one that counts."""
        return self._results.read()

    def line_at(self, offset: int) -> Result:
        return self._results.at(offset)

    def read(self, name: str | None) -> bytes | None:
        """A file that a result names, unless it is gone or lies outside the folder."""
        path = (self.path / (name or "")).resolve()
        return path.read_bytes() if path.is_relative_to(self.path.resolve()) and path.is_file() else None

    def open(self, manifest: Manifest, tasks: Sequence[Task]) -> None:
        """Start or resume. The folder is ours until `close`."""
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
            self._index(repair=True)
            merged = self._merged_tasks(tasks)
            if not is_new:
                replaced = {task.id: comparison.environment_hash(task.environment) for task in self._outdated(tasks)}
                manifest = _merged(self.manifest(), dataclasses.replace(manifest, first_environments=replaced))
            self.write("run.json", records.dumps(manifest, 1).encode())
            self._update_unscored()
            try:
                tasks_file.write(self.path / tasks_file.NAME, tasks_file.TasksFile(merged))
            except OSError as error:
                raise DiskFull.at(self.path, error) from None
            self.write(_SPARE, bytes(_SPARE_BYTES))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.release_spare()
        with suppress(OSError):
            (self.path / "unscored").rmdir()
        self._lock.release()

    def release_spare(self) -> bool:
        with suppress(OSError):
            (self.path / _SPARE).unlink()
            return True
        return False

    def has_finished(self, attempts: Iterable[Attempt]) -> bool:
        self._index(repair=False)
        return all(map(self.is_finished, attempts))

    def is_finished(self, attempt: Attempt) -> bool:
        return attempt in self._finished

    def finished(self, attempt: Attempt) -> Result | None:
        return self._results.at(self._finished[attempt]) if attempt in self._finished else None

    def record(self, result: Result) -> None:
        offset = self._results.append(result)
        if result.is_finished:
            self._finished[result.key] = offset

    def write(self, name: str, data: bytes) -> None:
        try:
            records.write_atomically(self.path / name, data)
        except OSError as error:
            raise DiskFull.at(self.path / name, error) from None

    def _index(self, *, repair: bool) -> None:
        for offset, result in self._results.read(repair=repair):
            self._finished.pop(result.key, None)
            if result.is_finished:
                self._finished[result.key] = offset

    def _outdated(self, tasks: Sequence[Task]) -> list[Task]:
        """Return the stored tasks that have results, and to which `tasks` give another environment."""
        scored = {attempt.task_id for attempt in self._finished}
        new = {task.id: task.environment for task in tasks if task.id in scored}
        held = self.tasks() if new else []
        return [
            old for old in held if old.id in new and comparison.environment_differences(old.environment, new[old.id])
        ]

    def _merged_tasks(self, tasks: Sequence[Task]) -> list[Task]:
        merged = {task.id: task for task in self.tasks()}
        scored = {attempt.task_id for attempt in self._finished}
        for task in tasks:
            held = merged.get(task.id, task)
            task = dataclasses.replace(task, issue=task.issue or held.issue)
            if task.id in scored:
                self._require_same(held, task)
            merged[task.id] = task
        return list(merged.values())

    def _require_same(self, held: Task, task: Task) -> None:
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
        for task in self.tasks() if waiting else ():
            old, new = (cache.digest(of(task)).encode() for of in (comparison.exact_fingerprint, task_fingerprint))
            for path in waiting if old != new else ():
                self.write(f"unscored/{path.name}", path.read_bytes().replace(old, new))


def _merged(old: Manifest, new: Manifest) -> Manifest:
    """Return `new` with the rows that only `old` has. This run's rows come last, and keep a cutoff that was given."""
    rows = {(one.label, one.harness_hash): one for one in old.contestants}
    for one in new.contestants:
        before = rows.pop((one.label, one.harness_hash), None)
        if before and before.cutoff.is_given and not one.cutoff.is_given:
            one = dataclasses.replace(one, cutoff=before.cutoff)
        rows[one.label, one.harness_hash] = one
    first = new.first_environments | old.first_environments
    return dataclasses.replace(new, started=old.started, contestants=list(rows.values()), first_environments=first)
