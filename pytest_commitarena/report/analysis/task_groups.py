"""Group a run's tasks for rates of their own: by the size of the fix, and by who wrote the tests."""

from __future__ import annotations

import bisect
from collections import defaultdict
from dataclasses import dataclass

from pytest_commitarena.runs.stored import StoredRun

LARGE_FROM = 150
"""Source lines from which a change is called large."""
_SIZE_STEPS = (20, LARGE_FROM, 500)
_SIZE_NAMES = ("under 20 lines", "20 to 149 lines", "150 to 499 lines", "500 lines or more")


@dataclass(frozen=True)
class TaskGroup:
    """Some of a run's tasks. The field names are keys in report.json."""

    name: str
    tasks: list[str]
    """Their ids."""


def sizes(run: StoredRun) -> dict[str, int]:
    """Return the size of each attempted task's fix. Where mining did not store it, an attempt's count stands in."""
    found = {}
    for stored in run.attempts:
        result = stored.result
        if size := run.tasks[result.task_id].size or result.human_changed_lines:
            found[result.task_id] = size
    return found


def by_size(run: StoredRun) -> list[TaskGroup]:
    """Return the groups from the smallest fixes on, or none if all are of one size."""
    tasks = defaultdict(list)
    for task, size in sorted(sizes(run).items()):
        tasks[bisect.bisect_right(_SIZE_STEPS, size)].append(task)
    return [TaskGroup(_SIZE_NAMES[step], tasks[step]) for step in sorted(tasks)] if len(tasks) > 1 else []


def by_test_writer(run: StoredRun) -> list[TaskGroup]:
    """Return the tasks with the team's tests and those with a model's, or no group if no model wrote one."""
    attempted = sorted({stored.result.task_id for stored in run.attempts})
    written = [task for task in attempted if "written_test" in run.tasks[task].labels]
    own = [task for task in attempted if "written_test" not in run.tasks[task].labels]
    groups = [TaskGroup("the team's tests", own), TaskGroup("written tests", written)]
    return [group for group in groups if group.tasks] if written else []
