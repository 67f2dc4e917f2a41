"""Find where a report's figures come from: the repositories, the dates, and who wrote the prompts."""

from __future__ import annotations

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pytest_commitarena.models.cutoffs import normalize
from pytest_commitarena.runs.manifest import StoredRow
from pytest_commitarena.runs.result import Result
from pytest_commitarena.runs.stored import Stored, StoredRun
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.repos import git
from pytest_commitarena.util.text import printable

TASK_FOLDERS = "task folders"
_MAX_WEEKS = 8
_Location = tuple[str, ...]
_SNAPSHOT = re.compile(r"-(?:latest|\d{4}-\d\d-\d\d|\d{8}|\d{4})$")


@dataclass(frozen=True)
class Dates:
    """The first and the last of some days."""

    first: datetime.date
    last: datetime.date

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"


@dataclass(frozen=True)
class TaskSource:
    """A repository or one project in it, or all the task folders."""

    name: str
    """Short, unique in the run, and safe to publish."""
    address: str | None
    """As `host/path`, with no credentials. None for a local clone and for task folders."""
    tasks: list[str]
    """Their ids."""

    def __str__(self) -> str:
        return f"{self.name} ({self.address})" if self.address else self.name


class Provenance:
    """The repositories and the dates of a run's attempts. A span of dates is None if none of its days is known."""

    def __init__(self, run: StoredRun) -> None:
        finish_dates = defaultdict(list)
        for stored in run.attempts:
            finish_dates[stored.result.contestant].append(finish_date(stored.result))
        tasks = [run.tasks[name] for name in {stored.result.task_id for stored in run.attempts}]

        self.repositories = by_repository(tasks)
        self.repository_of = {task: repository for repository in self.repositories for task in repository.tasks}
        self.task_dates = _span(task.public_date.date() for task in tasks if task.public_date)
        """When the tasks' fixes became public."""
        self.attempt_dates = _span(day for days in finish_dates.values() for day in days)
        """When the attempts ended, in UTC."""
        self.attempt_dates_of = {name: _span(finish_dates[name]) for name in run.contestants}


def finish_date(result: Result) -> datetime.date | None:
    try:
        return datetime.datetime.fromisoformat(result.finished_at).date()
    except ValueError:
        return None


def periods_of_attempts(results: Sequence[Result]) -> dict[str, list[Result]]:
    """Group results by the Monday of the week in which they ended, or by the month if there are many weeks.

    The oldest comes first. Return no group if all are in one.
    """
    dated = [(day, result) for result in results if (day := finish_date(result))]
    mondays = {day: day - datetime.timedelta(day.weekday()) for day, _ in dated}
    by_month = len(set(mondays.values())) > _MAX_WEEKS
    found = defaultdict(list)
    for day, result in dated:
        found[f"{day:%Y-%m}" if by_month else str(mondays[day])].append(result)
    return dict(sorted(found.items())) if len(found) > 1 else {}


def _span(days: Iterable[datetime.date | None]) -> Dates | None:
    known = [day for day in days if day]
    return Dates(min(known), max(known)) if known else None


def by_repository(tasks: Iterable[Task]) -> list[TaskSource]:
    """Return the tasks in groups, sorted by name. A repository is named as in its tasks' ids, where that is unique."""
    located: dict[_Location, list[Task]] = defaultdict(list)
    for task in tasks:
        located[_location(task)].append(task)
    groups = [(location, project) for location in sorted(located) for project in _projects(located[location])]
    choices = [_possible_names(location, project) for location, project in groups]
    times = Counter(name for names in choices for name in set(names))
    found = []
    for number, ((_, project), names) in enumerate(zip(groups, choices, strict=True), 1):
        name = next((name for name in names if times[name] == 1), f"{names[0]} ({number})")
        project.sort(key=lambda task: task.id)
        found.append(TaskSource(name, _public_address(project[0]), [task.id for task in project]))
    return sorted(found, key=lambda group: (group.name == TASK_FOLDERS, group.name.lower(), group.name))


def _projects(tasks: list[Task]) -> list[list[Task]]:
    """Split one repository's tasks into projects: those whose ids start differently and whose roots differ too.

    A renamed repository has two starts with the same roots, and one mining job may have one start with several roots.
    """
    if tasks[0].kind == "folder":
        return [tasks]
    roots: dict[str, set[str]] = defaultdict(set)
    for task in tasks:
        if name := _name_in_id(task):
            roots[name].add(task.root)
    keys = {name: tuple(sorted(found)) for name, found in roots.items()}
    projects: dict[tuple[str, ...], list[Task]] = defaultdict(list)
    for task in tasks:
        key = keys.get(_name_in_id(task)) or min((one for one in keys.values() if task.root in one), default=())
        projects[key].append(task)
    return [projects[key] for key in sorted(projects)]


def _location(task: Task) -> _Location:
    """Return the parts of the path or address of a task's repository, equal for its usual spellings.

    An address loses its scheme, credentials, port and query. Task folders have no parts.
    """
    if task.kind == "folder":
        return ()
    place = task.repo or _name_in_id(task)
    if git.is_url(place):
        place = git.plain_url(place)
    parts = place.rstrip("/").removesuffix(".git").split("/")
    return tuple(filter(None, parts)) or ("repo",)


def _possible_names(location: _Location, tasks: list[Task]) -> list[str]:
    """Return a group's names, best first: its own, and then that with one of the folders above it."""
    if not location:
        return [TASK_FOLDERS]
    # A stored path is relative, so it ends in another folder's name once the run folder has been moved. An id stays.
    times = Counter(_name_in_id(task) or location[-1] for task in tasks)
    own = max(sorted(times), key=times.__getitem__)
    above = reversed(location[:-1])
    names = [own, *(f"{folder}/{'.../' if depth else ''}{own}" for depth, folder in enumerate(above))]
    return [" ".join(printable(name).split()) for name in names]


def _name_in_id(task: Task) -> str:
    """Return the repository's name from a mined task's id, or "" if the id is of another form."""
    found = re.fullmatch(r"(.+)-[0-9a-f]{7,40}", task.id)
    return found[1] if found else ""


def _public_address(task: Task) -> str | None:
    return printable(git.plain_url(task.repo)) if task.repo and git.is_url(task.repo) else None


def uses_issues(row: StoredRow) -> bool:
    return row.identity.get("prompt") == "issue"


class PromptWriters:
    """The writers of the prompts of the rows that were run with `prompt=issue`."""

    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self.tasks: dict[str | None, set[str]] = defaultdict(set)
        """The ids of the tasks, by the model that wrote their prompt. None stands for the project's own issues."""
        self.own_rows: dict[str, set[str]] = defaultdict(set)
        """For each writer that also competes, its rows that were given its prompts."""
        self.texts: dict[str, dict[str, set[tuple[str, str]]]] = defaultdict(lambda: defaultdict(set))
        """The title and body of each issue that was a prompt, by task and then by row."""
        for stored in run.attempts:
            result, writer = stored.result, self.writer_of(stored)
            if not uses_issues(run.contestants[result.contestant]):
                continue
            if issue := stored.issue:
                self.texts[result.task_id][result.contestant].add((issue.title, issue.body))
            self.tasks[writer].add(result.task_id)
            if writer and _base_name(writer) == _base_name(result.model):
                self.own_rows[writer].add(result.contestant)

    def writer_of(self, stored: Stored) -> str | None:
        """Return the model that wrote an attempt's prompt, or None if none did."""
        if stored.issue and uses_issues(self._run.contestants[stored.result.contestant]):
            return stored.issue.writer
        return None

    def texts_given_to(self, row: str) -> dict[str, set[tuple[str, str]]]:
        """Return, by task, the title and body of each issue that a row got as its prompt."""
        return {task: by_row[row] for task, by_row in self.texts.items() if row in by_row}


def competing_test_writers(run: StoredRun) -> dict[str, tuple[set[str], set[str]]]:
    """Return, for each model that wrote tests and also attempted them, those tasks and its rows."""
    found: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for result in (stored.result for stored in run.attempts):
        writer = run.tasks[result.task_id].test_writer
        if writer and _base_name(writer) == _base_name(result.model):
            tasks, rows = found[writer]
            tasks.add(result.task_id)
            rows.add(result.contestant)
    return found


def _base_name(model: str) -> str:
    """Return what a model's names have in common, whatever the provider, and with or without a snapshot's date."""
    return _SNAPSHOT.sub("", normalize(model))
