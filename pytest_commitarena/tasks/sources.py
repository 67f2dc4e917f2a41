"""Load tasks from whatever the user pointed at."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from pytest_commitarena.errors import InputError
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import file as tasks_file
from pytest_commitarena.tasks import folders
from pytest_commitarena.tasks.model import Task, with_limits


def load(path: Path, settings: Settings) -> list[Task]:
    """A tasks file, a task folder, or a folder that holds either directly or one level down."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Make a tasks file with `commitarena mine`.")
    if not path.is_dir():
        tasks = tasks_file.read(path, settings.repo).tasks
    else:
        places = [path] if folders.is_task(path) else [path, *sorted(path.glob("[!.]*/"))]
        tasks = [task for place in places for task in _in_folder(place, settings, is_top=place == path)]
    if not tasks:
        raise InputError(f"{path} holds no tasks. Make some with `commitarena mine` or `commitarena capture`.")
    name, times = Counter(task.id for task in tasks).most_common(1)[0]
    if times > 1:
        raise InputError(f"{path} holds {times} tasks with the id {name}. Name one tasks file.")
    return [with_limits(task, settings) for task in tasks]


def _in_folder(folder: Path, settings: Settings, is_top: bool) -> list[Task]:
    if folders.is_task(folder):
        return [folders.read(folder, settings)]
    is_wanted = (folder / tasks_file.NAME).is_file() and (is_top or not (folder / "run.json").exists())
    return tasks_file.read(folder / tasks_file.NAME, settings.repo).tasks if is_wanted else []
