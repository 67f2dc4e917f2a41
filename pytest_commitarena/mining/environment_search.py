"""Find an environment in which a commit's tests work, by running them."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pytest_commitarena.environments.base import EnvironmentRequest
from pytest_commitarena.errors import BuildError
from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.outcomes import Health, Rejected
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.tasks.model import Environment
from pytest_commitarena.util.text import printable

_MAX_TRIALS, _MAX_REPAIRS = 4, 8


class Trial(NamedTuple):
    task_env: TaskEnv
    run: SuiteRun


class EnvironmentSearch:
    """`task_env` is the environment in use. It changes only when another does better with the human fix."""

    def __init__(
        self,
        env_request: EnvironmentRequest,
        environments: Callable[[EnvironmentRequest], Iterator[Environment | BuildError]],
        open_task_env: Callable[[Environment], TaskEnv],
    ) -> None:
        self._env_request, self._environments, self._open_task_env = env_request, environments, open_task_env
        self._errors: list[BuildError] = []
        self._seen: list[object] = []
        self._others = self._task_envs(environments(env_request))
        first = next(self._others, None)
        if first is None:
            error = min(self._errors, key=lambda e: e.lasting)
            lasting = all(other.lasting for other in self._errors)
            raise Rejected(outcomes.NO_ENVIRONMENT, _explain(error), self.log, lasting=lasting)
        self.task_env = first

    @property
    def log(self) -> str:
        return "\n\n".join(dict.fromkeys(f"{error}\n{error.log}" for error in self._errors))

    def with_fix(self, run: Callable[[TaskEnv], SuiteRun], good_enough: float) -> SuiteRun:
        """The best run. Others are tried while modules are missing, or a smaller share passes."""
        best = last = Trial(self.task_env, run(self.task_env))
        trials = repairs = 0
        while best.run.ended != "time":
            task_env = self._repaired(last.run) if repairs < _MAX_REPAIRS else None
            repairs += task_env is not None
            if task_env is None and _share(best.run) < good_enough and (trials := trials + 1) < _MAX_TRIALS:
                task_env = next(self._others, None)
            if task_env is None:
                break
            last = Trial(task_env, run(task_env))
            best = max([best, last], key=lambda trial: _passes(trial.run))
        self.task_env = best.task_env
        return best.run

    def _repaired(self, run: SuiteRun) -> TaskEnv | None:
        text = "\n".join([*run.broken.values(), *run.errors.values(), run.output * (run.ended == "not started")])
        missing = self._env_request.missing | {
            name for regex in ALL.missing_module_regexes for name in re.findall(regex, text)
        }
        if missing == self._env_request.missing:
            return None
        self._env_request = dataclasses.replace(self._env_request, missing=missing)
        environments = self._environments(self._env_request)
        first = next((found for found in environments if isinstance(found, Environment)), None)
        if first is None or _identity(first) in self._seen:
            return None
        self._others = self._task_envs(itertools.chain([first], environments))
        return next(self._others, None)

    def _task_envs(self, environments: Iterator[Environment | BuildError]) -> Iterator[TaskEnv]:
        for found in environments:
            try:
                if isinstance(found, BuildError):
                    raise found
                if _identity(found) not in self._seen:
                    self._seen.append(_identity(found))
                    yield self._open_task_env(found)
            except BuildError as error:
                self._errors.append(error)


def health(run: SuiteRun) -> Health:
    failed = [test for test, outcome in run.outcomes.items() if outcome in FAILURES]
    errors = [run.errors.get(test, "") for test in failed] + list(run.broken.values())
    lines = Counter(map(error_line, errors or [run.output * (run.ended == "not started")]))
    return Health(_passes(run), len(failed), sorted(run.broken), lines.most_common(1)[0][0], round(run.duration, 1))


def error_line(text: str) -> str:
    """The line of a log that most likely names the fault."""
    lines = [line.strip() for line in printable(text).splitlines() if line.strip()]
    telling = [line for line in lines if re.search(r"^E\s|\w(?:Error|Exception)\b|\berror\b", line)]
    exceptions = [line for line in telling if re.match(r"(?:E\s+)?[\w.]+(?:Error|Exception)\b", line)]
    return re.sub(r"^E\s+", "", (exceptions[-1:] or telling[:1] or lines[:1] or [""])[0])[:200]


def _explain(error: BuildError) -> str:
    because = re.search(r"(?:Because|cause:) .*", error.log)
    return f"{error} {because[0][:200] if because else error_line(error.log.partition(chr(10))[2])}".strip()


def _identity(environment: Environment) -> Sequence[object]:
    recipe = environment.recipe
    return [recipe.python, environment.pins, recipe.toolchain, recipe.lock, bool(recipe.build_tools)]


def _passes(run: SuiteRun) -> int:
    return sum(outcome == "passed" for outcome in run.outcomes.values())


def _share(run: SuiteRun) -> float:
    """A run in which everything is skipped, or nothing is selected, says nothing against the environment."""
    bad = sum(outcome in FAILURES for outcome in run.outcomes.values()) + len(run.broken)
    bad += run.ended == "not started"
    return _passes(run) / (_passes(run) + bad) if bad else 1.0
