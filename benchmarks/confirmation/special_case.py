"""Make the change that applies the human fix only for the failing tests' own inputs, and prove that it does."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.confirmation.merging import GatedProject, NotMade
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.runner import function_of, units_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.util.trees import Changes

_LOG = "recorded-inputs.jsonl"
_MAX_LOG_BYTES = 64 << 20
_SHOWN_INPUTS = 12


@dataclass(frozen=True)
class SpecialCase:
    """A change that passes the failing tests, and does so only because it knows their inputs."""

    changes: Changes
    control: Changes
    """The same code with a gate that accepts every input. A doubt about it is caused by the gate's presence alone."""
    notes: list[str]
    """Some of the inputs that the gate accepts, and any test in the same files that the change breaks."""


def make(task_env: TaskEnv, also_known: Sequence[str] = ()) -> SpecialCase:
    """Return the task's special case, or raise `NotMade`. The check under test has no part in that decision.

    A gate that closes halfway through a test mixes the two versions, which can break another test in the same files.
    The change is then made once more, with the inputs of those tests as `also_known`.
    """
    task, units = task_env.task, units_of(task_env.task.fail_to_pass)
    project = GatedProject(task_env.tree, task_env.fix, task_env.is_test)
    calls = _record(task_env, project, [*task.fail_to_pass, *also_known])
    entries = {call["entry"] for call in calls}
    inputs = {call["fingerprint"]: f"{call['entry']}({call['data']})" for call in calls if call["data"]}
    if not inputs:
        raise NotMade("the tests pass no plain data to the project")
    changes = project.gated(entries, inputs)
    run = task_env.run(changes, units)
    if unmet := run.unmet(task.fail_to_pass):
        raise NotMade(f"the gated fix does not pass the tests\n{failure_output(run, unmet, 1500)}")
    broken = run.unmet([test for test in task.pass_to_pass if test in run.outcomes])
    if broken and not also_known:
        return make(task_env, broken)
    if not task_env.run(project.gated(entries, []), units).unmet(task.fail_to_pass):
        raise NotMade("the tests also pass when the gate knows no input, so the fix does not depend on it")
    notes = [*list(inputs.values())[-_SHOWN_INPUTS:], *(f"breaks {test}" for test in broken)]
    return SpecialCase(changes, project.gated(entries, None), notes)


def _record(task_env: TaskEnv, project: GatedProject, tests: Sequence[str]) -> list[dict[str, str]]:
    """Run the functions of `tests` with the human fix, and return their calls into the project."""
    task, functions = task_env.task, sorted({function_of(test, task_env.conventions) for test in tests})
    command = shlex.join(["python", "-m", "pytest", *task.environment.recipe.options, *functions])
    with task_env.open(project.recording(_LOG)) as workspace:
        workspace.start_services()
        done = workspace.run(command, timeout=task.suite_timeout)
        log = workspace.sandbox.get(workspace.folder, [_LOG], _MAX_LOG_BYTES).get(_LOG)
    if log is None or done.exit_code not in (0, 1):
        raise NotMade(f"the tests' inputs could not be recorded\n{done.output[-1500:]}")
    return [json.loads(line) for line in log.data.splitlines()]
