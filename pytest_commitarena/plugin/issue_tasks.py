"""Choose the tasks of a run with `prompt=issue`, and say which are left out."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from pytest_commitarena.errors import ArenaError, InputError
from pytest_commitarena.mining.prompts.issues import with_issue
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring import hidden_tests
from pytest_commitarena.scoring.hidden_tests import structure
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import NO_ISSUE, Structure, Task
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.util.text import count, some


def examined(tasks: Sequence[Task], held: Sequence[Task], settings: Settings, registry: Registry) -> list[Task]:
    """Return `tasks`, with the `structure` of each that has an issue and none. `held` are a run folder's tasks."""
    known = {(task.id, task.commit, task.issue and task.issue.text): task for task in held if task.structure}
    found = []
    for task in tasks:
        if task.issue and task.kind == "commit" and task.structure is None:
            if same := known.get((task.id, task.commit, task.issue.text)):
                task = dataclasses.replace(task, structure=same.structure, labels=same.labels)
            else:
                with suppress(ArenaError):  # Its attempts will meet the same fault, and report it.
                    task = _examine(task, settings, registry)
        found.append(task)
    return found


def _examine(task: Task, settings: Settings, registry: Registry) -> Task:
    assert task.issue
    parent, conventions = snapshots.read(task, settings.repo), registry.conventions
    found = Structure()
    if structure.may_have_structure(task, parent, conventions):
        runner = registry.runner(task.runner)
        found = structure.find(TaskEnv(registry.sandbox_config(), runner, task, parent, conventions=conventions))
    labels = [label for label in task.labels if label.startswith("issue_")]
    return with_issue(dataclasses.replace(task, structure=found), parent, task.issue, conventions, labels)


def choose(tasks: Sequence[Task], conventions: Conventions, *, wants_quoted: bool) -> tuple[list[Task], str]:
    """Return the tasks that are fair with their tests hidden, and a note on the others. Raises if none is left."""
    chosen, left_out, unscored, without = [], defaultdict(list), 0, 0
    for task in tasks:
        if reason := hidden_tests.why_unfair(task, conventions):
            left_out[reason].append(task.id)
        elif not task.issue:
            without += 1
        elif "issue_quotes_fix" in task.labels and not wants_quoted:
            left_out["the issue quotes the fix (`quoted-fixes` takes them)"].append(task.id)
        else:
            chosen.append(task)
            unscored += hidden_tests.as_scored(task, conventions) is not task
    reasons = [f"Left out, as {reason}: {some(ids)}." for reason, ids in left_out.items()]
    if not chosen:
        remedy = "No task is left for `prompt=issue`. Mine more, or show the tests."
        if without:
            remedy = NO_ISSUE.format("None of the other tasks has an" if reasons else "None of the tasks has an")
        raise InputError(" ".join([*reasons, remedy]))
    notes = ["The prompt is each task's issue."]
    if without:
        notes.append(f"Left out for want of one: {count(without, 'task')}.")
    notes += reasons
    if unscored:
        notes.append(f"In {count(unscored, 'task')}, tests that ask for more than the issue does are not scored.")
    return chosen, " ".join(notes)
