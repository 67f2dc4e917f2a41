"""Choose each repository's name and tasks file, so that two never share one and a moved one finds its own again.

The name is the folder under `tasks/`, and the start of each task's id. Without `name`, `a/api` and `b/api` become
`a-api` and `b-api`, and two projects of one repository get their `root` added. Each keeps its folder when it is later
mined alone. A moved repository is known by its tasks' commits. A fork, or a clone beside one that still exists, gets
its own file.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_commitarena.errors import ArenaError, InputError
from pytest_commitarena.mining.candidates.history import has_commit
from pytest_commitarena.settings.loader import RepoConfig
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.repos import git
from pytest_commitarena.tasks.repos.repository import Repository

DEFAULT_FOLDER = Path("tasks")
IS_NAMED = "is_named"
"""The key in a file's `meta` which says that only a repository of that name is mined into it."""


@dataclass(frozen=True)
class Destination:
    """Where one repository's tasks go."""

    name: str
    """The start of each new task's id."""
    path: Path
    is_named: bool = False
    """The name is the user's, or is that of one project in the repository."""
    is_users_choice: bool = False
    """The user gave this file to this repository, with `name` or `out`."""


def file_for(out: Path) -> Path:
    """Return the path of the tasks file for the setting `out`, which may name the file or its folder."""
    return out if out.suffix.lower() == ".json" or out.is_file() else out / tasks_file.NAME


def choose(folder: Path, repositories: Mapping[RepoConfig, Repository]) -> dict[RepoConfig, Destination]:
    """Return a subfolder of `folder` for each repository: the one that it was mined into before, or a new one."""
    files = _ExistingFiles(folder)
    chosen: dict[RepoConfig, Destination] = {}

    def take(config: RepoConfig, names: Iterator[str], is_named: bool = False) -> None:
        taken = {one.name.casefold() for one in chosen.values()}
        if config not in chosen and (name := next((one for one in names if one.casefold() not in taken), None)):
            chosen[config] = Destination(name, folder / name / tasks_file.NAME, is_named, name == config.name)

    for config in repositories:
        take(config, iter([config.name or ""]), is_named=True)
    locations = Counter(repository.location for repository in repositories.values())
    projects = {
        config: f"{repository.name}-{_plain(root)}"
        for config, repository in repositories.items()
        if (root := config.settings.root or repository.subfolder)
    }
    for config, name in projects.items():
        existing = itertools.takewhile(lambda one: (folder / one).exists(), _numbered(name))
        take(config, filter(functools.partial(files.is_own, repositories[config]), existing), is_named=True)
    for config, name in projects.items():
        if locations[repositories[config].location] > 1:
            is_free = functools.partial(files.is_free_for, repositories[config])
            take(config, filter(is_free, _numbered(name)), is_named=True)
    for is_own in (files.is_from, files.has_moved_to):
        for config, repository in repositories.items():
            take(config, files.find(repository, is_own))
    namesakes = Counter(repository.name.casefold() for repository in repositories.values())
    for config, repository in repositories.items():
        owner = _plain(re.split("[/:]+", repository.location.rstrip("/").removesuffix("/.git"))[-2])
        short = [repository.name] if namesakes[repository.name.casefold()] == 1 else []
        names = itertools.chain(short, _numbered(f"{owner}-{repository.name}".lstrip("-")))
        take(config, filter(functools.partial(files.is_free_for, repository), names))
    return chosen


def following(repository: Repository, destination: Destination, tasks: Sequence[Task]) -> list[Task]:
    """Return stored tasks, with the repository's present location in those whose commit has moved there.

    A path that still holds the commit is kept. A URL, which works on any machine, is never replaced by a path, and by
    another repository's URL only in a file that the user chose.
    """
    opened = functools.cache(_open)

    def has_moved(task: Task) -> bool:
        if task.repo == repository.location or not has_commit(repository, task.commit):
            return False
        if task.repo and git.is_url(task.repo):
            return repository.is_remote and (destination.is_users_choice or _is_same_url(task.repo, repository.origin))
        stored = opened(task.repo) if task.repo else None
        return not (stored and has_commit(stored, task.commit))

    return [dataclasses.replace(task, repo=repository.location) if has_moved(task) else task for task in tasks]


class _ExistingFiles:
    """The tasks files in the subfolders of one folder, each read only if it is asked about."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read = functools.cache(self._read_uncached)
        self._open = functools.cache(_open)

    def find(self, repository: Repository, is_own: Callable[[Repository, str], bool]) -> Iterator[str]:
        """Yield the subfolders that `is_own` accepts: the repository's namesake, and any that `mine` named itself."""
        others = sorted(path.parent.name for path in self._folder.glob(f"*/{tasks_file.NAME}"))
        for name in dict.fromkeys([repository.name, *others]):
            content = self._read(name)
            is_default = not content.meta.get(IS_NAMED) and any(
                task.id == f"{name}-{(task.commit or '')[:8]}" for task in content.tasks
            )
            if (name == repository.name or is_default) and is_own(repository, name):
                yield name

    def is_from(self, repository: Repository, name: str) -> bool:
        """Return whether the file holds a task that names this repository, its origin, or a clone of its URL."""
        for place in {task.repo for task in self._read(name).tasks if task.repo}:
            if place == repository.location or (git.is_url(place) and _is_same_url(place, repository.origin)):
                return True
            if (
                repository.is_remote
                and (clone := self._open(place))
                and _is_same_url(repository.location, clone.origin)
            ):
                return True
        return False

    def has_moved_to(self, repository: Repository, name: str) -> bool:
        """Return whether the file holds a commit of this repository, from a path that no longer holds it."""
        return any(
            has_commit(repository, task.commit)
            and not ((stored := self._open(task.repo)) and has_commit(stored, task.commit))
            for task in self._read(name).tasks
            if task.repo and not git.is_url(task.repo)
        )

    def is_own(self, repository: Repository, name: str) -> bool:
        return self.is_from(repository, name) or self.has_moved_to(repository, name)

    def is_free_for(self, repository: Repository, name: str) -> bool:
        """Return whether the subfolder can be used: it is the repository's own, or belongs to no other."""
        tasks = self._read(name).tasks
        is_anothers = any(task.repo and (git.is_url(task.repo) or os.path.exists(task.repo)) for task in tasks)
        return not is_anothers or self.is_own(repository, name)

    def _read_uncached(self, name: str) -> tasks_file.TasksFile:
        """Return a subfolder's tasks file, or an empty one. A faulty file is reported only when it is mined into."""
        path = self._folder / name / tasks_file.NAME
        try:
            if path.is_file() and not path.with_name("run.json").exists():
                return tasks_file.read(path)
        except InputError:
            pass
        return tasks_file.TasksFile([])


def _open(place: str) -> Repository | None:
    """Return the repository at a stored path, or None if there is none. A URL is never fetched."""
    try:
        return None if git.is_url(place) else Repository(place)
    except (ArenaError, OSError):
        return None


def _is_same_url(url: str, other: str | None) -> bool:
    return other is not None and git.plain_url(url) == git.plain_url(other)


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in itertools.count(2))


def _plain(text: str) -> str:
    return re.sub(r"\W+", "-", text).strip("-")
