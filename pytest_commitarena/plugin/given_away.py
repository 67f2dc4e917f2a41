"""Leave out the tasks whose fix can be read in a contestant's notes, which may be newer than the fix."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.errors import InputError
from pytest_commitarena.scoring.hidden_tests.quotes import quotes_fix
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.util.text import count, some


def without_given_away(
    tasks: Sequence[Task], specs: Sequence[ContestantSpec], clone: str | None, conventions: Conventions
) -> tuple[list[Task], str]:
    """Return the other tasks, and a note that is empty if that is all of them. Raises `InputError` if none is left.

    A task is left out for every contestant, so that they are compared on the same ones.
    """
    notes = {(edit.path, edit.text) for spec in specs for edit in spec.agent_tree or () if edit.text}
    notes |= {(spec.context.name, spec.context.text) for spec in specs if spec.context}
    kept, left_out = [], []
    for task in tasks:
        parent = snapshots.read(task, clone) if notes and task.fix else {}
        for path, text in sorted(notes) if parent else ():
            is_old = path in parent and parent[path].data == text.encode(errors="replace")
            if not is_old and quotes_fix(text, task, parent, conventions):
                left_out.append(f"{task.id} (in {path})")
                break
        else:
            kept.append(task)
    note = f"Left out, as notes for the model quote the fix: {count(len(left_out), 'task')}, {some(left_out)}."
    if left_out and not kept:
        raise InputError(f"{note} No task is left. Take the fix out of the notes, or mine other tasks.")
    return kept, note if left_out else ""
