"""Find the tests that a commit adds or changes and that were skipped, as those may be the ones that show its bug."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection

from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.outcomes import Rejected
from pytest_commitarena.scoring.runner import SuiteRun, function_of, unit_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.conventions import defined_names
from pytest_commitarena.tasks.model import to_changes
from pytest_commitarena.util.text import printable

_MAX_LISTED = 50


def skipped_new_tests(task_env: TaskEnv, run: SuiteRun) -> dict[str, str]:
    """Return each skipped test of `run` that the task's commit adds or changes, with the reason that it gave."""
    skipped = [test for test, outcome in run.outcomes.items() if outcome in ("skipped", "evaded")]
    if not skipped:
        return {}
    names = set(map(_name_of, run.outcomes))
    changed: set[str] = set()
    for path, file in to_changes(task_env.task.tests).items():
        old = task_env.parent.tree.get(path)
        if file:
            changed |= _changed_tests(_lines(old.data if old else b""), _lines(file.data), names)
    return {
        test: " ".join(printable(run.details.get(test, "")).split()).removeprefix("Skipped: ")
        for test in skipped
        if test == unit_of(test) or _name_of(test) in changed  # A whole file can be skipped.
    }


def explain_skipped(skipped: dict[str, str]) -> Rejected:
    """Return the rejection of a commit whose new tests were `skipped`."""
    lines = [f"{test} is skipped: {reason or 'it gives no reason'}" for test, reason in sorted(skipped.items())]
    return Rejected(outcomes.NOT_RUN, lines[0], "\n".join(lines[1:_MAX_LISTED]))


def _changed_tests(old: list[str], new: list[str], names: Collection[str]) -> set[str]:
    """Return those of the tests' `names` whose title, definition, decorators or body differ in the `new` lines."""
    definitions = [(number, name) for number, line in enumerate(new) for name in defined_names(line) if name in names]
    titles = [name for name in names if " " in name]
    changed: set[str] = set()
    for operation, _, _, start, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if operation == "equal":
            continue
        added = "\n".join(new[start:end]).strip()
        changed |= {title for title in titles if title in added}
        inside = [name for number, name in definitions if start <= number < end]
        if inside:
            changed.update(inside)
        elif added.startswith("@") or _is_among_decorators(new, start):
            changed.update([name for number, name in definitions if number >= end][:1])
        else:
            changed.update([name for number, name in definitions if number < start][-1:])
    return changed


def _is_among_decorators(lines: list[str], number: int) -> bool:
    """Return whether a decorator is nearer above this line than a definition, as for a row of parameters."""
    for line in reversed(lines[:number]):
        if line.lstrip().startswith("@"):
            return True
        if defined_names(line):
            break
    return False


def _name_of(test: str) -> str:
    """Return a test's own name or title, without its file, class and parameters."""
    return re.split(r"::| > ", function_of(test))[-1]


def _lines(data: bytes) -> list[str]:
    """Return the lines of a file."""
    return data.decode(errors="replace").splitlines()
