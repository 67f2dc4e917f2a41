"""Find an environment in which a commit's tests work, by running them."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pytest_commitarena.environments import build_errors
from pytest_commitarena.environments.base import EnvironmentRequest
from pytest_commitarena.environments.build_errors import LeftOut, MissingToolchain
from pytest_commitarena.environments.services import migrations
from pytest_commitarena.errors import BuildError
from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.outcomes import Rejected, SuiteHealth
from pytest_commitarena.mining.service_search import with_needed_services
from pytest_commitarena.scoring.runner import FAILURES, SuiteRun
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util.text import printable, shorten, some

_EXCEPTION = re.compile(r"[\w.]+(?:Error|Exception)\b")
_MESSAGE_START = re.compile(rf"(?:E\s+)?(?:{_EXCEPTION.pattern}|(?:\w+\.)+[A-Z]\w*:|Failed: |assert )")
_MAX_ALTERNATIVES, _MAX_REPAIRS = 4, 8
_MEMORY_FACTORS = (2, 4)
_MAX_LINE = 2000


class _EnvironmentRun(NamedTuple):
    """An environment that was tried, with the result of running the tests in it."""

    task_env: TaskEnv
    run: SuiteRun


class EnvironmentSearch:
    """Tries a commit's possible environments in turn, and keeps the one in which most tests pass.

    `task_env` is the environment in use. It changes only when another does better with the human fix.
    """

    def __init__(
        self,
        env_request: EnvironmentRequest,
        environments: Callable[[EnvironmentRequest], Iterator[Environment | BuildError]],
        open_task_env: Callable[[Environment], TaskEnv],
    ) -> None:
        """Open the first environment that can be built. Raises `Rejected` if none can."""
        self._env_request, self._environments, self._open_task_env = env_request, environments, open_task_env
        self._errors: list[BuildError] = []
        self._seen: list[Environment] = []
        self._last_run = SuiteRun()
        self._older: dict[TaskEnv, tuple[EnvironmentRequest, Iterator[TaskEnv]]] = {}
        self._remaining = self._open_each(environments(env_request))
        first = next(self._remaining, None)
        if first is None:
            lasting = all(other.lasting for other in self._errors)
            raise Rejected(outcomes.NO_ENVIRONMENT, _explain_no_environment(self._errors), self.log, lasting=lasting)
        self.task_env = first

    @property
    def log(self) -> str:
        """The errors and logs of all builds that have failed so far."""
        return "\n\n".join(dict.fromkeys(f"{error}\n{error.log}" for error in self._errors))

    @property
    def missing_modules(self) -> frozenset[str]:
        """The modules that the tests could not import so far, and that later environments were asked to add."""
        return self._env_request.missing

    def best_run(self, run: Callable[[TaskEnv], SuiteRun], good_enough: float) -> SuiteRun:
        """Call `run` in one environment after another, keep the best as `task_env`, and return its result.

        The search goes on while modules are missing, or while the share of passing tests is below `good_enough`.
        Raises `Rejected` if no test passes for want of a dependency that could not be had.
        """
        # The caller may have gone back to an older runtime, whose alternatives then apply again.
        self._env_request, self._remaining = self._older.pop(self.task_env, (self._env_request, self._remaining))
        best = last = self._run_with_needs(self.task_env, run)
        alternatives = repairs = 0
        while best.run.ended != "time":
            task_env = self._with_missing_modules(last.run) if repairs < _MAX_REPAIRS else None
            if task_env is not None:
                repairs += 1
            elif _passing_share(best.run) < good_enough:
                alternatives += 1
                if alternatives < _MAX_ALTERNATIVES:
                    task_env = next(self._remaining, None)
            if task_env is None:
                break
            last = self._run_with_needs(task_env, run)
            best = max([best, last], key=lambda tried: _count_passed(tried.run))
        self.task_env, self._last_run = best
        if not _count_passed(best.run) and (rejection := self.blame_left_out(best.run)):
            raise rejection
        return best.run

    def blame_left_out(self, run: SuiteRun) -> Rejected | None:
        """Return the rejection for a `run` that lacked a module, if a dependency that could not be had may be why."""
        modules = some(sorted(_missing_modules(run)))
        absent = self.task_env.task.environment.recipe.leave_out
        left_out = [error for error in self._errors if isinstance(error, LeftOut) and error.package in absent]
        if not (modules and left_out):
            return None
        error = max(left_out, key=lambda error: error.is_needed)
        if error.is_needed:
            detail = f"The tests need {error.package}. {_explain_build_error(error)}"
        elif not _count_passed(run):
            detail = f"The tests cannot import {modules}. {error.package} is left out: {_explain_build_error(error)}"
        else:
            return None
        return Rejected(outcomes.NO_ENVIRONMENT, detail, self.log, lasting=error.lasting)

    def try_newer_runtime(self, skipped_in: SuiteRun | None = None) -> bool:
        """Switch `task_env` to an environment with a newer runtime that the project allows. Return whether one was had.

        The reasons of the tests skipped in `skipped_in`, or else in the last `best_run`, may name the version.
        """
        run, current = skipped_in or self._last_run, self.task_env.task.environment
        if not _runtime(current):
            return False
        reasons = {run.details.get(test, "") for test, outcome in run.outcomes.items() if outcome == "skipped"}
        env_request = dataclasses.replace(
            self._env_request, newer_than=".".join(map(str, _runtime(current))), skip_reasons="\n".join(sorted(reasons))
        )
        newer = self._open_each(
            found
            for found in self._environments(env_request)
            if isinstance(found, BuildError) or _runtime(found) > _runtime(current)
        )
        task_env = next(newer, None)
        if task_env is not None:
            self._older[self.task_env] = self._env_request, self._remaining
            self.task_env, self._env_request, self._remaining = task_env, env_request, newer
        return task_env is not None

    def _run_with_needs(self, task_env: TaskEnv, run: Callable[[TaskEnv], SuiteRun]) -> _EnvironmentRun:
        """Call `run`, adding the services and the memory that it lacks. More memory stays only if more tests pass."""
        best = last = _EnvironmentRun(*with_needed_services(task_env, run, self._env_request.recipe))
        for factor in _MEMORY_FACTORS:
            if not last.run.is_out_of_memory:
                break
            environment = last.task_env.task.environment
            recipe = dataclasses.replace(environment.recipe, memory=factor * task_env.sandbox_config.limits.memory)
            larger = last.task_env.with_task(environment=dataclasses.replace(environment, recipe=recipe))
            last = _EnvironmentRun(*with_needed_services(larger, run, self._env_request.recipe))
            best = max([best, last], key=lambda tried: _count_passed(tried.run))
        return best

    def _with_missing_modules(self, run: SuiteRun) -> TaskEnv | None:
        """Return a new environment that adds the modules which `run` could not import, or None if there is none."""
        missing = self._env_request.missing | _missing_modules(run)
        if missing == self._env_request.missing:
            return None
        self._env_request = dataclasses.replace(self._env_request, missing=missing)
        environments = self._environments(self._env_request)
        first = None
        for found in environments:
            if isinstance(found, Environment):
                first = found
                break
            self._errors.append(found)
        if first is None or _identity(first) in self._seen:
            return None
        self._remaining = self._open_each(itertools.chain([first], environments))
        return next(self._remaining, None)

    def _open_each(self, environments: Iterator[Environment | BuildError]) -> Iterator[TaskEnv]:
        """Build and yield each environment that was not tried yet. Build errors are recorded, not raised."""
        for found in environments:
            try:
                if isinstance(found, BuildError):
                    raise found
                _require_settings_followed(found)
                if _identity(found) not in self._seen:
                    self._seen.append(_identity(found))
                    yield self._open_task_env(found)
            except BuildError as error:
                self._errors.append(error)


def suite_health(run: SuiteRun) -> SuiteHealth:
    """Summarise a run: its passed, failed and unloadable tests, its most common error and its duration."""
    failed = [test for test, outcome in run.outcomes.items() if outcome in FAILURES]
    errors = [run.errors.get(test, "") for test in failed] + list(run.broken.values())
    lines = Counter(map(error_line, errors or [_start_failure(run)]))
    return SuiteHealth(
        passed=_count_passed(run),
        failed=len(failed),
        unloadable=sorted(run.broken),
        commonest_error=lines.most_common(1)[0][0],
        seconds=round(run.duration, 1),
    )


def _missing_modules(run: SuiteRun) -> set[str]:
    """Return the modules that `run` could not import."""
    text = "\n".join([*run.broken.values(), *run.errors.values(), _start_failure(run)])
    return {name for regex in ALL.missing_module_regexes for name in re.findall(regex, text)}


def _require_settings_followed(environment: Environment) -> None:
    """Raise `BuildError` if the user chose single packages for an environment whose packages we do not choose."""
    recipe = environment.recipe
    if not environment.pins and (recipe.leave_out or recipe.given_requirements):
        name = "leave-out" if recipe.leave_out else "requirements"
        raise BuildError(
            f"`{name}` is for Python projects, with any `python` but `current`. Remove it for this project, and "
            "change what is installed with `setup`."
        )


def _start_failure(run: SuiteRun) -> str:
    """Return the output of a suite that did not start, and an empty text for one that did."""
    return run.output if run.ended == "not started" else ""


def error_line(text: str) -> str:
    """Return the line of a log that most likely names the fault. Only one of over 2,000 characters is shortened."""
    lines = [line.strip() for line in printable(text).splitlines() if line.strip()]
    migration = [line for line in lines if migrations.FAILED in line]
    error_lines = [line for line in lines if re.search(r"^E\s|\w(?:Error|Exception)\b|\berror\b", line)]
    line = re.sub(r"^E\s+", "", (migration or _exception_lines(lines)[-1:] or error_lines or lines or [""])[0])
    # Cargo's first line says only what it was doing. Its causes follow, the innermost last.
    causes = [cause for heading, cause in itertools.pairwise(lines) if heading == "Caused by:"]
    line = f"{line}: {causes[-1]}" if causes and causes[-1] != line else line
    return " ".join(shorten(line, _MAX_LINE).splitlines())


def _exception_lines(lines: Sequence[str]) -> list[str]:
    """Return the first line of each exception's message. A traceback that a message quotes is searched too."""
    found, is_in_message = [], False
    is_one_message = bool(lines and _MESSAGE_START.match(lines[0])) and not lines[0].startswith("E ")
    for index, line in enumerate(lines):
        is_marked = bool(re.match(r"E(?:\s|$)", line))
        if "Traceback (" in line or not (is_marked or is_one_message):
            is_in_message = False
        if not is_in_message and (_MESSAGE_START if is_marked or not index else _EXCEPTION).match(line):
            found.append(line)
            is_in_message = is_marked or is_one_message
    return found


def _explain_no_environment(errors: Sequence[BuildError]) -> str:
    """Return the most telling error's cause, and any toolchain that was missing, as the build may work with that."""
    explanation = _explain_build_error(build_errors.most_telling(errors))
    missing = dict.fromkeys(str(error) for error in errors if isinstance(error, MissingToolchain))
    return " ".join([explanation, *(f"Also, {text}" for text in missing if text not in explanation)])


def _explain_build_error(error: BuildError) -> str:
    """Return a build error's message, followed by the cause that its log gives."""
    output = re.sub(r"\A.*\n?(?:\$ .*\n)*", "", error.log)  # The log starts with the lines of its command.
    lacking = build_errors.lacking(output)
    if lacking and lacking in str(error):
        return str(error)
    cause = f"It lacks {lacking}." if lacking else build_errors.conflict(output)
    # An installer lists its causes from the outermost inwards, but a build's own exception says more than any.
    inner = re.findall(r"cause: (.*)", output) if "Traceback" not in output else []
    cause = cause or (inner[-1] if inner else error_line(output))
    return str(error) if cause in str(error) else f"{error} {cause}"


def _identity(environment: Environment) -> Environment:
    """Return the environment without the fields that only say how its pins were found, so that none is tried twice."""
    recipe = dataclasses.replace(environment.recipe, as_of=None, requirements=[], sources=[], leave_out=[])
    return dataclasses.replace(environment, recipe=recipe)


def _runtime(environment: Environment) -> tuple[int, ...]:
    """Return the numbers in the version of an environment's runtime. There are none if it has no chosen version."""
    return tuple(map(int, re.findall(r"\d+", environment.recipe.toolchain or environment.recipe.python)))


def _count_passed(run: SuiteRun) -> int:
    """Return the number of tests that passed."""
    return sum(outcome == "passed" for outcome in run.outcomes.values())


def _passing_share(run: SuiteRun) -> float:
    """Return the share of tests that passed, of those that passed or failed.

    It is 1 if everything is skipped or nothing is selected, as that says nothing against the environment.
    """
    bad = sum(outcome in FAILURES for outcome in run.outcomes.values()) + len(run.broken)
    if run.ended == "not started":
        bad += 1
    return _count_passed(run) / (_count_passed(run) + bad) if bad else 1.0
