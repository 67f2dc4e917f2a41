"""The first stage: find what could be a task, without running anything.

`history.py` lists the commits, and `commits.py` makes a `Candidate` of one. `queue.py` says which to validate next, and
leaves out those that `duplicates.py` finds. The later stages see only the `Candidate`.
"""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.trees import Changes


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A starting tree, tests and a fix. The tests have not been run yet."""

    tree: str
    """The hash of the starting tree."""
    tests: Changes
    fix: Changes
    fixed_tree: str
    """The hash of the tree with the tests and the fix."""
    data: dict[str, list[str]]
    """The files of `tests` that are there because only tests use them, each with the tests that name it."""
    lines: Sequence[tuple[str, str, str]]
    """The source lines that the fix adds and removes, each as (path, "+" or "-", text)."""

    neighbours: Sequence[str] = ()
    """For a fix that came without a test, the test files that are nearest to it, from the project's root."""
    test_writer: str | None = None
    """The model that has since written one."""

    # The project that the tests belong to.
    runner: Runner
    root: str
    split: TestPaths
    conventions: Conventions = field(repr=False)

    # Where it came from.
    commit: str
    parent: str
    branch: Sequence[str]
    """For a merge, the commits that it brings in."""
    is_request: bool
    """Whether the fix is spread over that branch, so that the merge is preferred to each of its commits."""
    title: str
    message: str
    date: datetime.datetime
    public_date: datetime.datetime

    hints: Recipe = field(default_factory=Recipe)
    """What the recipe of a neighbouring task needed beyond the user's settings."""
