"""`commitarena export`: write tasks or a run in Harbor's, ATIF's or SWE-bench's format."""

from __future__ import annotations

import argparse
import functools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.cli.verification import TaskEnvFactory
from pytest_commitarena.environments.exporting import ExportingRunner
from pytest_commitarena.errors import ArenaError, BrokenTask, InputError
from pytest_commitarena.export import harbor, swebench
from pytest_commitarena.export.bundle import Bundle, ExportBundle
from pytest_commitarena.export.container.bundle import ContainerBundle
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.scoring import required, slots
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import data_files, disk, snapshots, sources
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import cache, terminal
from pytest_commitarena.util.text import count, hide, printable, some
from pytest_commitarena.util.threads import DaemonPool
from pytest_commitarena.util.trees import File

B = TypeVar("B", bound=Bundle)


def command(arguments: argparse.Namespace) -> int:
    """Export the tasks or the run at the given path into an empty folder."""
    console, settings, path = terminal.console(), settings_of(arguments)[0], Path(arguments.path)
    out = settings.out if arguments.out and settings.out else Path("export", arguments.format)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty. Remove it, or name another folder with --out.")
    if arguments.format == "atif":
        written = [_write_trajectories(StoredRun([path]), out)]
    elif arguments.format == "harbor":
        written = [_write_harbor_tasks(_harbor_bundles(console, path, settings), settings, out)]
    else:
        written = [_write_instances(_swebench_bundles(console, path, settings), out)]
        if (path / "run.json").exists():
            written.append(_write_predictions(StoredRun([path]), out))
    console.print(f"Wrote {' and '.join(written)} to {out}.", soft_wrap=True)
    return 0


def _harbor_bundles(console: Console, path: Path, settings: Settings) -> Iterator[Bundle]:
    """Return a bundle for each task at `path`: with its runner's own image and grader if it has them, or else ours."""
    runners = Registry(settings).runners
    tasks = _tasks_with(runners, console, path, settings, "Name a plugin's runner with `plugins`.")
    exporting = {name: one for name, one in runners.items() if isinstance(one, ExportingRunner)}

    def bundle(task: Task) -> Bundle:
        if task.runner in exporting:
            return ExportBundle(task, exporting[task.runner], settings)
        return ContainerBundle(task, runners[task.runner], settings)

    exact = _with_exact_lists(console, [task for task in tasks if task.runner in exporting], settings)
    return _bundles(console, [*exact, *(task for task in tasks if task.runner not in exporting)], bundle)


def _swebench_bundles(console: Console, path: Path, settings: Settings) -> Iterator[ExportBundle]:
    """Return a bundle for each task at `path` whose grader prints what SWE-bench can parse."""
    runners = {
        name: one
        for name, one in Registry(settings).runners.items()
        if isinstance(one, ExportingRunner) and one.swebench_log_parser
    }
    tasks = _tasks_with(runners, console, path, settings, "The format `harbor` takes every runner.")
    exact = _with_exact_lists(console, tasks, settings)
    return _bundles(console, exact, lambda task: ExportBundle(task, runners[task.runner], settings))


def _bundles(console: Console, tasks: Iterable[Task], bundle: Callable[[Task], B]) -> Iterator[B]:
    """Yield each task's bundle, and say which tasks are left out as broken."""
    for task in tasks:
        try:
            yield bundle(task)
        except BrokenTask as error:
            console.print(printable(f"Left out: {error}"), style="yellow")


def _tasks_with(runners: Collection[str], console: Console, path: Path, settings: Settings, remedy: str) -> list[Task]:
    """Return the tasks at `path` that have one of `runners`, and say which are left out."""
    tasks = sources.load([path], settings)
    others = [task.id for task in tasks if task.runner not in runners]
    if len(others) == len(tasks):
        raise InputError(
            f"This format takes tasks with the runner {' or '.join(runners)}, and there are none here. {remedy}"
        )
    if others:
        console.print(printable(f"Left out, as this format cannot run them: {some(others)}. {remedy}"), style="yellow")
    return [_with_needed_documentation(task, settings) for task in tasks if task.runner in runners]


def _with_needed_documentation(task: Task, settings: Settings) -> Task:
    """Return `task` without the documentation that its tests name but do not need. Only a run of them can tell."""
    if not data_files.documents_in_tests(task):
        return task
    parent = snapshots.read(task, settings.repo)
    bare = data_files.without_documentation(task, parent, even_if_named=True)
    if bare.tests == data_files.without_documentation(task, parent).tests:
        return task
    try:
        fix = TaskEnvFactory(settings).open(task).fix
    except ArenaError:  # It cannot run here, so its tests keep what they may need.
        return task
    return bare if all(edit.path in fix for edit in bare.fix if edit not in task.fix) else task


def _with_exact_lists(console: Console, tasks: list[Task], settings: Settings) -> list[Task]:
    """Return the tasks, after running the suites of those whose lists come from a part of the suite."""
    tasks = list(map(required.with_scored_lists, tasks))
    shared = [task for task in tasks if task.shared_run]
    if not shared:
        return tasks
    console.print(f"Running the whole suite twice for {count(len(shared), 'task')}, as this format needs exact lists.")
    task_envs = TaskEnvFactory(settings)

    def measure(task: Task, memo: Path) -> Task | None:
        try:
            return required.with_exact_lists(task_envs.open(task, memo))
        except BrokenTask as error:
            console.print(printable(f"Left out: {error}"), style="yellow")
            return None

    with cache.temporary_memo() as memo, DaemonPool(slots.cores()) as pool:
        exact = {task.id: pool.submit(measure, task, memo) for task in shared}
        measured = [exact[task.id].result() if task.shared_run else task for task in tasks]
    return [task for task in measured if task]


def _write_harbor_tasks(bundles: Iterable[Bundle], settings: Settings, out: Path) -> str:
    """Write a Harbor task folder for each bundle, and return a phrase that counts them."""
    total = 0
    for bundle in bundles:
        disk.write(out / _file_name(bundle.task.id), harbor.task_folder(bundle, settings))
        total += 1
    return count(total, "Harbor task")


def _write_instances(bundles: Iterable[ExportBundle], out: Path) -> str:
    """Write SWE-bench's instances and their images' build contexts, and return a phrase that counts them."""
    instances = []
    for bundle in bundles:
        disk.write(out / "images" / swebench.image_name(bundle.task).partition(":")[2], bundle.build_context())
        instances.append(swebench.instance(bundle))
    disk.write(out, {"instances.jsonl": _json_lines(instances)})
    return count(len(instances), "instance")


def _write_predictions(run: StoredRun, out: Path) -> str:
    """Write a run's changes as SWE-bench predictions, and return a phrase that counts the files.

    SWE-bench takes one patch for each instance, so each contestant and repeat has a file.
    """
    files = defaultdict(list)
    for stored in run.attempts:
        result = stored.result
        if result.is_finished:
            repeat = f"-r{result.attempt}" if result.attempt > 1 else ""
            name = _file_name(f"{result.contestant}{repeat}")
            files[name].append(swebench.prediction(result, stored.folder.read(result.changes_file) or b""))
    disk.write(out / "predictions", {f"{name}.jsonl": _json_lines(lines) for name, lines in files.items()})
    return count(len(files), "predictions file")


def _write_trajectories(run: StoredRun, out: Path) -> str:
    """Write each attempt's trajectory as an ATIF file, and return a phrase that counts them."""
    total = 0
    for stored in run.attempts_to_show():
        if stored_messages := stored.folder.read(stored.result.trajectory_file):
            hook = functools.partial(_without_secrets, stored.secrets)
            content = harbor.trajectory(stored.result, json.loads(stored_messages, object_hook=hook)["messages"])
            disk.write(out, {f"{stored.result.key.file_name}.json": File(json.dumps(content, indent=1).encode())})
            total += 1
    return f"{total:,} {'trajectory' if total == 1 else 'trajectories'}"


def _without_secrets(secrets: Collection[str], node: dict[str, object]) -> dict[str, object]:
    return {name: hide(value, secrets) if isinstance(value, str) else value for name, value in node.items()}


def _json_lines(values: Iterable[object]) -> File:
    """Return a file with one JSON value on each line."""
    return File("".join(f"{json.dumps(value)}\n" for value in values).encode())


def _file_name(name: str) -> str:
    """Return `name` without path separators or a leading dot, for use as a file's name."""
    return re.sub(r"[/\\:]|^\.", "__", name)
