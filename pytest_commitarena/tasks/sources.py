"""Load tasks from whatever the user pointed at."""

from __future__ import annotations

from pathlib import Path

from pytest_commitarena.errors import InputError
from pytest_commitarena.tasks import file as tasks_file
from pytest_commitarena.tasks.model import Task


def load(path: Path) -> list[Task]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Make a tasks file with `commitarena mine`.")
    files = [path] if not path.is_dir() else [path / tasks_file.NAME]
    if not files[0].exists():
        files = sorted(path.glob(f"*/{tasks_file.NAME}"))
    tasks = [task for file in files for task in tasks_file.read(file).tasks]
    if not tasks:
        raise InputError(f"{path} holds no tasks. Make some with `commitarena mine`.")
    if len({task.id for task in tasks}) < len(tasks):
        raise InputError(f"Two tasks under {path} have the same id. Name one tasks file.")
    return tasks
