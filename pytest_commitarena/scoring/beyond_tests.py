"""Find why a change whose tests pass is still no fix.

The project's commands may refuse it, with an error outside any test or a check command that fails. Either counts only
if it repeats, and if the human fix never has it. All this needs a human fix to compare with.
"""

from __future__ import annotations

from collections.abc import Sequence

from pytest_commitarena.scoring import slots
from pytest_commitarena.scoring.required import RUNS_WITH_FIX, is_scored_in
from pytest_commitarena.scoring.runner import FAILURES, Runner, SuiteRun, optional_method, units_of
from pytest_commitarena.scoring.task_env import MAX_STOPS, TaskEnv, key_of
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import records
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import Changes

Refusals = dict[str, str]
"""The output of each thing that failed, by a few words that name it."""

_TEST_COMMAND = "the test command itself"
_MAX_OUTPUT = 4000


def find_refusals(task_env: TaskEnv, changes: Changes, runs: Sequence[SuiteRun]) -> Refusals:
    """Return the refusals of `changes`. `runs` are those of the whole suite that it has had, in their order."""
    if not _has_reference(task_env):
        return {}
    return _errors_outside_tests(task_env, changes, runs) or _failed_checks(task_env, changes)


def check_commands(runner: Runner, task: Task) -> list[str]:
    """Return the task's check commands in the order in which they run: the runner's own, and then the user's."""
    own = optional_method(runner, Runner.check_commands)(task)
    return list(dict.fromkeys([*own, *task.environment.recipe.check_commands]))


def working_checks(task_env: TaskEnv) -> list[str]:
    """Return the check commands that succeed with the human fix."""
    commands = check_commands(task_env.runner, task_env.task)
    if not (commands and _has_reference(task_env)):
        return []
    failed = _run_checks(task_env, task_env.fix)
    if failed:
        repeated = _run_checks(task_env, task_env.fix, again=1)
        return [command for command in commands if command not in failed or command not in repeated]
    return commands


def notes_on_unused_checks(task_env: TaskEnv) -> list[str]:
    """Name each of the user's check commands that cannot judge this task."""
    notes = []
    for command in task_env.task.environment.recipe.check_commands:
        if command not in working_checks(task_env):
            notes.append(f"{_name_of(task_env, command)} fails with the human fix, so it is not scored")
    return notes


def _name_of(task_env: TaskEnv, command: str) -> str:
    """A user's command may hold a credential, so results do not quote it."""
    given = task_env.task.environment.recipe.check_commands
    return f"`check-command` number {given.index(command) + 1}" if command in given else f"`{command}`"


def _has_reference(task_env: TaskEnv) -> bool:
    """A task folder's script is its whole check, even if the folder has a fix."""
    return bool(task_env.fix) and task_env.task.kind != "folder"


def _errors_outside_tests(task_env: TaskEnv, changes: Changes, runs: Sequence[SuiteRun]) -> Refusals:
    errors = _errors_in(runs[-1])
    if errors and task_env.task.not_scored:
        passed = task_env.run(task_env.fix).passed
        scored = units_of(filter(is_scored_in(task_env.task, task_env.conventions), passed))
        for unit in set(units_of(passed)).difference(scored):  # None of its tests counts, so it need not load.
            errors.pop(unit, None)
    for number in range(RUNS_WITH_FIX):
        if not errors:
            return {}
        gold = task_env.run(task_env.fix, again=number)
        errors = {what: text for what, text in errors.items() if what not in _errors_in(gold)}
        if gold.exit_code:  # A test that fails with the human fix may hide the same error there.
            errors.pop(_TEST_COMMAND, None)
    if not errors:
        return {}
    repeated = _errors_in(task_env.run(changes, again=len(runs), max_stops=MAX_STOPS))
    return {what: text for what, text in errors.items() if what in repeated}


def _errors_in(run: SuiteRun) -> Refusals:
    errors = {}
    for unit, text in run.broken.items():
        errors[_TEST_COMMAND if unit in ("", ".") else unit] = text
    has_failed_test = any(outcome in FAILURES for outcome in run.outcomes.values())
    if run.exit_code and not (errors or has_failed_test):
        errors[_TEST_COMMAND] = run.output[-_MAX_OUTPUT:]
    return errors


def _failed_checks(task_env: TaskEnv, changes: Changes) -> Refusals:
    working = working_checks(task_env)
    if not working:
        return {}
    outputs = _run_checks(task_env, changes)
    failed = [command for command in working if command in outputs]
    if failed:
        failed = [command for command in failed if command in _run_checks(task_env, changes, again=1)]
    for number in range(RUNS_WITH_FIX):
        failed = [command for command in failed if command not in _run_checks(task_env, task_env.fix, again=number)]
    return {_name_of(task_env, command): outputs[command] for command in failed}


def _run_checks(task_env: TaskEnv, changes: Changes, again: int = 0) -> dict[str, str]:
    """Run all check commands in one fresh sandbox, as a later one may need an earlier. Return each failure's output."""
    runner, task = task_env.runner, task_env.task
    open_ready = optional_method(runner, Runner.open_ready)

    def run_uncached() -> bytes:
        failed = {}
        with slots.slot(), open_ready(task_env.request(changes, None)) as workspace:
            for command in check_commands(runner, task):
                done = workspace.run(command, timeout=task.suite_timeout)
                if done.exit_code or done.limit:
                    limit = f"\n[It reached the limit on {done.limit}.]" if done.limit else ""
                    failed[command] = shorten(printable(done.output), _MAX_OUTPUT) + limit
        return records.dumps(failed).encode()

    return records.loads(dict[str, str], task_env.once(("checks", key_of(changes), again), run_uncached))
