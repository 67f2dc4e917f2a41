"""Load tasks from the paths that the user named: tasks files, task folders, and folders that hold either."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pytest_commitarena.errors import InputError
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import comparison
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.formats import task_folder, tasks_file
from pytest_commitarena.tasks.model import Task, with_issue_of, with_limits
from pytest_commitarena.util import private_paths
from pytest_commitarena.util.terminal import warn
from pytest_commitarena.util.text import count, some


def load(paths: Sequence[Path], settings: Settings, conventions: Conventions) -> list[Task]:
    """Return the tasks under all of `paths`. A task that several hold counts once.

    The paths, and the tasks' repositories, are hidden from all sandboxes.
    """
    private_paths.add(*paths)
    found: dict[str, Task] = {}
    origins: dict[str, Path] = {}
    for path in paths:
        for origin, task in _read_path(path, settings, conventions):
            first = found.setdefault(task.id, task)
            if origins.setdefault(task.id, origin) != origin:
                found[task.id] = _merge_duplicates(first, task, f"{origins[task.id]} and {origin}")
    _warn_of_repeats(found.values(), origins)
    return [with_limits(task, settings) for task in found.values()]


def holds_tasks(path: Path) -> bool:
    """Return whether `path` looks like something to give to `tasks`."""
    if not path.is_dir():
        return path.suffix.lower() == ".json"
    return any(task_folder.is_task(place) or (place / tasks_file.NAME).is_file() for place in _folders_to_search(path))


def _warn_of_repeats(tasks: Iterable[Task], origins: Mapping[str, Path]) -> None:
    """Warn about each pair of files that hold the same commit and root under different ids."""
    first: dict[tuple[str, str], Path] = {}
    repeats: Counter[tuple[Path, Path]] = Counter()
    for task in tasks:
        if task.commit:
            file = origins[task.id] / tasks_file.NAME if origins[task.id].is_dir() else origins[task.id]
            if (earlier := first.setdefault((task.commit, task.root), file)) != file:
                repeats[earlier, file] += 1
    for (earlier, file), times in repeats.items():
        warn(
            f"{earlier} and {file} share {count(times, 'commit')} under different task ids, so a run pays for and "
            "counts each twice. Leave one file out of `tasks`, or delete it."
        )


def _merge_duplicates(first: Task, second: Task, origins: str) -> Task:
    different = comparison.differences(first, second)
    if first.issue and second.issue and first.issue != second.issue:
        different.append("`issue`")
    if different:
        raise InputError(
            f"{origins} hold different tasks with the id {first.id}: they differ in {some(different)}. "
            "Leave one out, or rename it."
        )
    if first.environment != second.environment:
        warn(f"{origins} give a task different environments. That of the first is used.")
    return first if first.issue else with_issue_of(first, second)


def _read_path(path: Path, settings: Settings, conventions: Conventions) -> list[tuple[Path, Task]]:
    """Read a tasks file, a task folder, or a folder that holds either. Each task comes with where it was found."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Make a tasks file with `commitarena mine`.")
    found = []
    for place in _folders_to_search(path) if path.is_dir() else [path]:
        file = place / tasks_file.NAME if place.is_dir() else place
        is_unnamed_run = place != path and (place / "run.json").exists()
        if task_folder.is_task(place):
            found.append((place, task_folder.read(place, settings, conventions)))
        elif (file == place or file.is_file()) and not is_unnamed_run:
            found += [(place, task) for task in tasks_file.read(file, settings.repo).tasks]
    if not found:
        raise InputError(f"{path} holds no tasks. Make some with `commitarena mine` or `commitarena capture`.")
    return found


def _folders_to_search(folder: Path) -> list[Path]:
    return [folder] if task_folder.is_task(folder) else [folder, *sorted(folder.glob("[!.]*/"))]
