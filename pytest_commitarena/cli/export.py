"""`commitarena export`: write tasks or a run in Harbor's, ATIF's or SWE-bench's format."""

from __future__ import annotations

import argparse
import functools
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from rich.console import Console

from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.cli.verify import TaskEnvFactory
from pytest_commitarena.errors import ArenaError, BrokenTask, InputError
from pytest_commitarena.export import harbor, swebench
from pytest_commitarena.export.bundle import Bundle, HiddenTests
from pytest_commitarena.plugin import issue_tasks
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.scoring import hidden_tests, required, slots
from pytest_commitarena.scoring.task_env import with_needed_documents
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import sources
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.repos import disk, snapshots
from pytest_commitarena.tasks.splits import data_files
from pytest_commitarena.util import cache, terminal
from pytest_commitarena.util.text import count, hide, printable, some
from pytest_commitarena.util.threads import DaemonPool
from pytest_commitarena.util.trees import File


def command(arguments: argparse.Namespace) -> int:
    console, settings, path = terminal.console(), settings_of(arguments)[0], Path(arguments.path)
    out = settings.out if arguments.out and settings.out else Path("export", arguments.format)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty. Remove it, or name another folder with --out.")
    if arguments.format != "harbor":
        if arguments.prompt:
            raise InputError("`prompt` is for the format `harbor`. Leave it out.")
        settings.prompt = "tests"
    registry = Registry(settings)
    if arguments.format == "atif":
        written = [_write_trajectories(StoredRun([path], registry.conventions), out)]
    elif arguments.format == "harbor":
        tasks = sources.load([path], settings, registry.conventions)
        if settings.prompt == "issue":
            tasks = issue_tasks.examined(tasks, [], settings, registry)
            tasks, note = issue_tasks.choose(tasks, registry.conventions, wants_quoted=settings.quoted_fixes)
            console.print(printable(note))
        written = [_write_harbor_tasks(_bundles(console, tasks, settings, registry), settings, out)]
    else:
        written = [_write_instances(console, path, settings, registry, out)]
        if (path / "run.json").exists():
            written.append(_write_predictions(StoredRun([path], registry.conventions), out))
    console.print(f"Wrote {' and '.join(written)} to {out}.", soft_wrap=True)
    return 0


def _bundles(console: Console, tasks: list[Task], settings: Settings, registry: Registry) -> Iterator[Bundle]:
    """Yield each task's bundle, and say which tasks are left out."""
    remedy = "Name a plugin's runner with `plugins`."
    for task in _those_that(console, tasks, lambda task: task.runner in registry.runners, remedy):
        try:
            task, hidden = _with_needed_documentation(console, task, settings, registry.conventions), None
            if settings.prompt == "issue":
                with cache.temporary_memo() as memo:
                    scored = hidden_tests.as_scored(task, registry.conventions)
                    hidden = HiddenTests.of(TaskEnvFactory(settings).open(scored, memo))
            yield Bundle(task, registry.runners[task.runner], registry.conventions, settings, hidden)
        except BrokenTask as error:
            console.print(printable(f"Left out: {error}"), style="yellow")


def _those_that(console: Console, tasks: list[Task], can_export: Callable[[Task], bool], remedy: str) -> list[Task]:
    others = [task.id for task in tasks if not can_export(task)]
    if len(others) == len(tasks):
        raise InputError(f"This format can run none of the tasks here. {remedy}")
    if others:
        console.print(printable(f"Left out, as this format cannot run them: {some(others)}. {remedy}"), style="yellow")
    return list(filter(can_export, tasks))


def _with_needed_documentation(console: Console, task: Task, settings: Settings, conventions: Conventions) -> Task:
    """Return `task` without the documentation that its tests name but do not need. Only a run of them can tell."""
    if not (documents := data_files.documents_in_tests(task)):
        return task
    parent = snapshots.read(task, settings.repo)
    try:
        return with_needed_documents(task, parent, conventions, lambda bare: TaskEnvFactory(settings).open(bare))
    except ArenaError as error:
        kept = f"The agent of {task.id} may get to read the new {some(documents)}, which may tell of the fix."
        console.print(printable(f"{kept} Its tests cannot run here, to show if they need it. {error}"), style="yellow")
        return task


def _exact_lists(console: Console, tasks: list[Task], settings: Settings, conventions: Conventions) -> dict[str, Task]:
    """Return the tasks by id, after running the suites of those whose lists come from a part of the suite."""
    tasks = [required.with_scored_lists(task, conventions) for task in tasks]
    exact = {task.id: task for task in tasks if not task.shared_run}
    shared = [task for task in tasks if task.shared_run]
    if not shared:
        return exact
    console.print(f"Running the whole suite twice for {count(len(shared), 'task')}, as this format needs exact lists.")
    task_envs = TaskEnvFactory(settings)

    def measure(task: Task) -> None:
        try:
            exact[task.id] = required.with_exact_lists(task_envs.open(task, memo))
        except BrokenTask as error:
            console.print(printable(f"Left out: {error}"), style="yellow")

    with cache.temporary_memo() as memo, DaemonPool(slots.cores()) as pool:
        list(pool.map(measure, shared))
    return exact


def _write_harbor_tasks(bundles: Iterable[Bundle], settings: Settings, out: Path) -> str:
    total = 0
    for bundle in bundles:
        disk.write(out / harbor.folder_name(bundle.task.id), harbor.task_folder(bundle, settings))
        total += 1
    return count(total, "Harbor task")


def _write_instances(console: Console, path: Path, settings: Settings, registry: Registry, out: Path) -> str:
    tasks = sources.load([path], settings, registry.conventions)
    tasks = _those_that(console, tasks, lambda task: task.kind != "folder", "The format `harbor` takes task folders.")
    exact = _exact_lists(console, tasks, settings, registry.conventions)
    instances = []
    for bundle in _bundles(console, [task for task in tasks if task.id in exact], settings, registry):
        disk.write(out / "images" / swebench.image_name(bundle.task).partition(":")[2], bundle.build_context())
        instances.append(swebench.instance(bundle, exact[bundle.task.id]))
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
            name = harbor.folder_name(f"{result.contestant}{repeat}")
            files[name].append(swebench.prediction(result, stored.read(result.changes_file) or b""))
    disk.write(out / "predictions", {f"{name}.jsonl": _json_lines(lines) for name, lines in files.items()})
    return count(len(files), "predictions file")


def _write_trajectories(run: StoredRun, out: Path) -> str:
    total = 0
    for stored in run.attempts_to_show():
        if stored_messages := stored.read(stored.result.trajectory_file):
            hook = functools.partial(_without_secrets, stored.secrets)
            try:
                content = harbor.trajectory(stored.result, json.loads(stored_messages, object_hook=hook)["messages"])
            except (ValueError, KeyError, TypeError):
                raise InputError(f"The run's {stored.result.trajectory_file} is damaged. Delete it.") from None
            disk.write(out, {f"{stored.result.key.file_name}.json": File(json.dumps(content, indent=1).encode())})
            total += 1
    return f"{total:,} {'trajectory' if total == 1 else 'trajectories'}"


def _without_secrets(secrets: Collection[str], node: dict[str, object]) -> dict[str, object]:
    return {name: hide(value, secrets) if isinstance(value, str) else value for name, value in node.items()}


def _json_lines(values: Iterable[object]) -> File:
    return File("".join(f"{json.dumps(value)}\n" for value in values).encode())
