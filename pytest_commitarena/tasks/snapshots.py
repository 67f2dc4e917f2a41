"""FORWARDER"""

from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.repos import credentials
from pytest_commitarena.tasks.repos.snapshots import compress as compress
from pytest_commitarena.tasks.repos.snapshots import find as find
from pytest_commitarena.tasks.repos.snapshots import find_or_none as find_or_none
from pytest_commitarena.tasks.repos.snapshots import load as load
from pytest_commitarena.tasks.repos.snapshots import path as path
from pytest_commitarena.tasks.repos.snapshots import read as read
from pytest_commitarena.tasks.repos.snapshots import store as store


# TEMPORARY: keep one `credentials.TaskCleaner(conventions, clone)`, and call its `clean(task)`.
def checked(task: Task, clone: str | None = None) -> Task:
    """Return `task` without removed credentials."""
    return credentials.TaskCleaner(ALL, clone).clean(task)


# TEMPORARY: call `credentials.removed_secrets(tasks, conventions, clone)` once for all tasks.
def removed_secrets(task: Task, clone: str | None = None) -> set[str]:
    """Return the texts that `checked` takes out."""
    return credentials.removed_secrets([task], ALL, clone)
