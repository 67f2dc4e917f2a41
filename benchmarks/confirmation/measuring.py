"""Make each kind of change for one task, and have the check confirm it."""

import functools
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from benchmarks.confirmation import equivalent, special_case
from benchmarks.confirmation.merging import NotMade
from pytest_commitarena.cli.verify import TaskEnvFactory
from pytest_commitarena.scoring.checks import ConfirmationCheck
from pytest_commitarena.scoring.runner import units_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import describe_error
from pytest_commitarena.util.trees import Changes

# Gold is not first, and its time is not reported: the check may reuse its own run of the human fix for it.
DEFAULT_KINDS = ("renamed", "reformatted", "gold", "special")
KINDS = (*DEFAULT_KINDS, "control")
EQUIVALENT = ("renamed", "reformatted")


@dataclass(frozen=True)
class Outcome:
    """What the check made of one kind of change at one task. It is a line of the output file."""

    task: str
    kind: str
    answer: Literal["confirmed", "null", "doubted", "not made", "error"]
    counterexamples: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the change looks like, or why there is none."""
    worth_a_look: list[str] = field(default_factory=list)
    seconds: float | None = None
    """How long the check took."""
    cpu_seconds: float | None = None
    """The processor time of this process and its ended children meanwhile. It needs one job, and misses Docker's."""
    is_first: bool = False
    """Whether the check started with an empty memo folder, as it does for the first pass at a task."""
    load: float | None = None
    """The machine's load average when the check ended."""


def measure(task_envs: TaskEnvFactory, task: Task, kinds: Sequence[str]) -> Iterator[Outcome]:
    """Yield the outcome for each of `kinds`. All changes share one memo folder, as the attempts of a run do."""
    with cache.temporary_memo() as memo:
        measurement = _Measurement(functools.partial(task_envs.open, task, memo))
        for kind in kinds:
            try:
                yield measurement.outcome(kind)
            except NotMade as reason:
                yield Outcome(task.id, kind, "not made", notes=[str(reason)])
            except Exception as error:
                yield Outcome(task.id, kind, "error", notes=[describe_error(error)])


def _cpu_seconds() -> float:
    """Return the processor time that this process and its ended children have used."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


class _Measurement:
    """Holds what the changes of one task share."""

    def __init__(self, open_task: functools.partial[TaskEnv]) -> None:
        self._open_task, self._is_first = open_task, True

    def outcome(self, kind: str) -> Outcome:
        """Make the change of this kind and time the check on it."""
        task = self._task_env.task
        changes, notes = self._change(kind)
        is_first, self._is_first = self._is_first, False
        start, cpu_start = time.perf_counter(), _cpu_seconds()
        findings = ConfirmationCheck().run(self._task_env, changes)
        seconds, cpu_seconds = round(time.perf_counter() - start, 2), round(_cpu_seconds() - cpu_start, 2)
        answer = {True: "confirmed", None: "null", False: "doubted"}[findings.confirmed]
        is_suspect = kind in EQUIVALENT and not findings.confirmed
        if is_suspect and self._task_env.run(changes, units_of(task.fail_to_pass)).unmet(task.fail_to_pass):
            raise NotMade("the rewritten fix does not pass the tests")
        load = round(os.getloadavg()[0], 1)
        outcome = Outcome(task.id, kind, answer, findings.counterexamples, notes, findings.worth_a_look)
        return replace(outcome, seconds=seconds, cpu_seconds=cpu_seconds, is_first=is_first, load=load)

    def _change(self, kind: str) -> tuple[Changes, list[str]]:
        """Return the change of this kind, with notes on it."""
        fix = self._task_env.fix
        if kind == "gold":
            return fix, []
        if kind == "reformatted":
            return equivalent.reformatted(fix), []
        if kind == "renamed":
            changes, count = equivalent.renamed(self._task_env.tree, fix)
            return changes, [f"variables renamed: {count}"]
        if kind == "special":
            return self._special_case.changes, self._special_case.notes
        return self._special_case.control, []

    @functools.cached_property
    def _task_env(self) -> TaskEnv:
        return self._open_task()

    @functools.cached_property
    def _special_case(self) -> special_case.SpecialCase:
        return special_case.make(self._task_env)
