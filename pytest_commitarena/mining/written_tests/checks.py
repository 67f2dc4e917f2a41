"""Say why a test that a model wrote for a fix does not count. The words are for that model, and for the user."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_commitarena.mining.validation.suite_runs import fixed_tests
from pytest_commitarena.mining.written_tests import disguises
from pytest_commitarena.scoring.hidden_tests import structure
from pytest_commitarena.scoring.hidden_tests.quotes import quotes_fix
from pytest_commitarena.scoring.hidden_tests.terms import NewTerms
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.model import to_changes
from pytest_commitarena.util.text import shorten, some

_MAX_OUTPUT = 4000


def find_fault(task_env: TaskEnv, files: Sequence[str]) -> str | None:
    """Return the first fault of the task's tests, which are in `files`, or None. Its first line says it in short."""
    task, parent, conventions = task_env.task, task_env.parent.tree, task_env.conventions
    before, after = task_env.run({}, files, max_stops=MAX_STOPS), task_env.run(task_env.fix, files)
    if before.broken or before.ended == "not started":
        return f"The tests do not load without the fix.\n{_why_not_loaded(before)}"
    fixed = fixed_tests(before, after)
    if not fixed:
        failing = [test for test, outcome in after.outcomes.items() if outcome in FAILURES]
        output = failure_output(after, failing, _MAX_OUTPUT) or _why_not_loaded(after)
        return f"No test fails without the fix and passes with it.\n{len(after.passed)} pass with it.\n{output}".strip()
    new_lines = "\n".join(diffs.lines_with("+", parent, to_changes(task.tests)))
    if quotes_fix(new_lines, task, parent, conventions, is_test=True):
        return "The tests quote the fix.\nDevelopers may read them, so leave its lines out."
    names = [term.text for term in NewTerms(task, parent, "", conventions).find() if term.is_code or "." in term.use]
    if structure.tests_needing(task_env.with_task(fail_to_pass=fixed), names):
        return f"The tests need a name that the fix adds.\nAnother right fix need not have {some(names)}."
    # These two runs also show that the outcomes repeat.
    other_fix = task_env.run(disguises.reworded(task_env), files, again=True, max_stops=MAX_STOPS)
    if lost := other_fix.unmet(fixed):
        output = failure_output(other_fix, lost, _MAX_OUTPUT)
        return f"The tests fail when the fix is reformatted and its local names are changed, or are flaky.\n{output}"
    no_fix = task_env.run(disguises.as_comments(task_env), files, again=True, max_stops=MAX_STOPS)
    if passed := sorted(set(fixed).intersection(no_fix.passed)):
        return f"The tests pass when the fix is only added as comments, or are flaky.\nThese do: {some(passed)}"
    return None


def _why_not_loaded(run: SuiteRun) -> str:
    return shorten("\n".join(run.broken.values()) or ("" if run.outcomes else run.output), _MAX_OUTPUT)
