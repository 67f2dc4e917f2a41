"""Keep a task fair when its new tests are hidden, as they are with `prompt=issue`.

`terms.py` finds what the prompt must add to the issue, `structure.py` the tests that only the human's fix can pass, and
`quotes.py` an issue that gives the fix away. `workspace.py` says which files the model gets.
"""

from __future__ import annotations

import dataclasses

from pytest_commitarena.scoring.required import with_scored_lists
from pytest_commitarena.tasks import code
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task


def as_scored(task: Task, conventions: Conventions) -> Task:
    """Return `task` without the tests that need the fix's private names, or whose behaviour its issue leaves open."""
    issue, structure = task.issue, task.structure
    unfair = list(issue.open_tests) if issue else []
    if structure and not (issue and code.words([issue.text]).issuperset(structure.private_names)):
        unfair += structure.tests
    if not unfair:
        return task
    return with_scored_lists(dataclasses.replace(task, not_scored=[*task.not_scored, *unfair]), conventions)


def why_unfair(task: Task, conventions: Conventions) -> str | None:
    """Return why no right fix could be sure to pass with the tests hidden, as words that follow "as", or None."""
    if task.structure and task.structure.settings:
        return "hidden settings fit only the human's layout of files"
    if as_scored(task, conventions).fail_to_pass or not task.fail_to_pass:
        return None
    if task.issue and task.issue.open_tests:
        return "the bug report determines no test that shows the bug"
    return "each test that shows the bug needs a private name of the human fix"
