"""Read and write `tasks.json`."""

from __future__ import annotations

import dataclasses
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pytest_commitarena.errors import InputError
from pytest_commitarena.tasks.formats import older, shared_lists, unknown_keys
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.repos import git
from pytest_commitarena.util import private_paths, records, userfiles
from pytest_commitarena.util.terminal import log_notice

FORMAT = 2
SHARED_FORMAT = 3
"""Format 2, with the test ids of large suites stored once. It is written only if a task needs it."""
NAME = "tasks.json"
MAX_BYTES = 512 << 20
UPGRADE = "Upgrade pytest-commitarena from the clone or git URL that you installed it from."


@dataclasses.dataclass
class TasksFile:
    """The content of a `tasks.json`: its tasks, and mining's notes in `meta`.

    In memory, a task's `repo` is a URL or an absolute path. On disk, a path is relative to the file.
    """

    tasks: list[Task]
    meta: dict[str, Any] = dataclasses.field(default_factory=dict)


def read(path: Path, clone: str | None = None) -> TasksFile:
    """Read a tasks file of any version, and hide its repositories from all sandboxes. Raises `InputError` if invalid.

    `clone` is needed only for a file of commitarena 0.1 whose repository has moved.
    """
    content = _parse(path)
    if (version := content.pop("format")) not in (1, FORMAT, SHARED_FORMAT):
        raise InputError(f"{path} has format {version!r}, and this release reads 1 to {SHARED_FORMAT}. {UPGRADE}")
    try:
        found = _read_format_1(path, content, clone) if version == 1 else _read_current(path, content, version)
    except ValueError as error:
        raise InputError(f"{path}, at {error}") from None
    for name, times in Counter(task.id for task in found.tasks).items():
        if times > 1:
            raise InputError(f"{path} has {times} tasks with the id {name}. Remove all but one.")
    for task in found.tasks:
        if task.kind == "commit" and not (task.fail_to_pass and task.fix):
            raise InputError(f"{path}: {task.id} lacks `fail_to_pass` or `fix`. Remove it, or mine it again.")
    folder = path.absolute().parent
    found.tasks = [_with_local_paths(task, lambda local: os.path.normpath(folder / local)) for task in found.tasks]
    for task in found.tasks:
        private_paths.add(task.repo, task.folder)
    return found


def _read_current(path: Path, content: dict[str, Any], version: int) -> TasksFile:
    if version == SHARED_FORMAT:
        shared_lists.expand(path, content)
    older.move_not_scored(content)
    found = records.load(TasksFile, content)
    unknown_keys.check(path, content, found)
    found.tasks = list(map(older.without_django_plugins, found.tasks))
    return found


def _read_format_1(path: Path, content: dict[str, Any], clone: str | None) -> TasksFile:
    old = records.load(older.OldFile, content)
    unknown_keys.check(path, content, old)
    tasks = [older.from_format_1(task, path, clone) for task in old.tasks]
    return TasksFile(tasks, {"commitarena_0_1": old.meta} if old.meta else {})


def write(path: Path, content: TasksFile) -> None:
    """Write the file. Keys that this release does not know are kept from the file that it replaces."""
    folder, tasks = path.absolute().parent, []
    for task in content.tasks:
        relative = _with_local_paths(task, lambda local: os.path.relpath(local, folder))
        tasks.append(dict(vars(relative)))
    shared = shared_lists.share(tasks)
    new = json.loads(records.dumps({"format": FORMAT, "meta": content.meta, "tasks": tasks}))
    if shared:
        new |= {"format": SHARED_FORMAT, shared_lists.KEY: shared}
    with suppress(InputError):  # There is no tasks file to replace.
        old = _parse(path)
        if old["format"] == SHARED_FORMAT:
            old.pop(shared_lists.KEY, None)
        unknown_keys.copy(older.without_converted_keys(old), new)
    records.write_atomically(path, f"{records.dumps(new, indent=1)}\n".encode())


@contextmanager
def locked(path: Path, max_wait: float | None) -> Iterator[None]:
    """Keep other commands from mining into a tasks file. Hold this from reading the file until its last write.

    If another holds it, wait for that to end. Raises `InputError` after `max_wait` seconds.
    """
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log_notice(f"Waiting for another `mine` that is writing {path}.")
        try:
            lock.acquire(timeout=max_wait)
        except Timeout:
            raise InputError(f"Another `mine` is still writing {path}. Wait for it, or choose another `out`.") from None
    try:
        yield
    finally:
        lock.release()


def _parse(path: Path) -> dict[str, Any]:
    """Return the JSON object in a tasks file. Raises `InputError` if it is not JSON, or has no `format`."""
    remedy = "Make one with `commitarena mine`."
    try:
        content = json.loads(userfiles.read_text(path, MAX_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}). {remedy}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} is nested too deeply, or has too long a number. {remedy}") from None
    if not (isinstance(content, dict) and "format" in content):
        raise InputError(f"{path} is not a tasks file: it has no `format`. {remedy}")
    return content


def _with_local_paths(task: Task, convert: Callable[[str], str]) -> Task:
    repo = convert(task.repo) if task.repo and not git.is_url(task.repo) else task.repo
    return dataclasses.replace(task, repo=repo, folder=task.folder and convert(task.folder))
