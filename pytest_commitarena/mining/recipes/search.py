"""Try a candidate's environments in turn, and add the modules, services, CI steps and memory that its tests lack."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol, runtime_checkable

from pytest_commitarena.environments.base import EnvironmentRequest
from pytest_commitarena.environments.failures import LeftOut, Note
from pytest_commitarena.environments.services import symptoms
from pytest_commitarena.errors import BrokenTask, BuildError
from pytest_commitarena.mining import diagnosis, trial
from pytest_commitarena.mining.known_recipes import KnownRecipes
from pytest_commitarena.mining.recipes import ci
from pytest_commitarena.mining.recipes.services import Tried, with_needed_services
from pytest_commitarena.mining.rejections import Rejected
from pytest_commitarena.mining.stage import CandidateProgress
from pytest_commitarena.scoring.runner import SuiteRun, units_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import some

_MAX_ALTERNATIVES, _MAX_REPAIRS = 4, 8
_MEMORY_FACTORS = (2, 4)
_NOT_OF_PACKAGES = (symptoms.NO_VARIABLE, symptoms.REFUSED, symptoms.UNKNOWN_HOST, symptoms.NO_DOCKER, symptoms.HANG)


@runtime_checkable
class WideningRunner(Protocol):
    """A runner whose projects may have tests that their usual command does not run, as behind an optional feature."""

    def wider_environments(self, task_env: TaskEnv) -> Iterator[Environment]:
        """Yield environments like that of `task_env` in which more tests run."""


class RecipeSearch:
    """Keeps the environment in which most tests pass. Validation makes its runs with the fix through `best_run`.

    `task_env` is the environment in use. It changes only when another does better with the human fix.
    """

    def __init__(
        self,
        request: EnvironmentRequest,
        propose: Callable[[EnvironmentRequest], Iterator[Environment | BuildError]],
        build: Callable[[Environment], TaskEnv],
        known: KnownRecipes | None = None,
        progress: CandidateProgress | None = None,
    ) -> None:
        """Build the first environment that can be built. Raises `Rejected` if none can."""
        self._request, self._propose, self._build = request, propose, build
        self._known, self._progress = known or KnownRecipes(), progress or CandidateProgress()
        self._job: ci.FollowedJob | None = None
        """The CI job that has helped, whose variables and steps all later environments get too."""
        self._errors: list[BuildError] = []
        self._seen: list[Environment] = []
        self._older: dict[TaskEnv, tuple[EnvironmentRequest, Iterator[TaskEnv]]] = {}
        self._remaining = self._build_each(propose(request))
        first = next(self._remaining, None)
        if first is None:
            raise diagnosis.no_environment(diagnosis.explain_no_environment(self._errors), self.log, *self._errors)
        self.task_env = first

    @property
    def log(self) -> str:
        return "\n\n".join(dict.fromkeys(f"{error}\n{error.log}" for error in self._errors))

    @property
    def missing_modules(self) -> frozenset[str]:
        """The modules that the tests could not import so far, and that later environments were asked to add."""
        return self._request.missing

    def best_run(self, run: Callable[[TaskEnv], SuiteRun], good_enough: float) -> SuiteRun:
        """Call `run` in one environment after another, keep the best as `task_env`, and return its result.

        If any test fails, the project's CI job is tried. The search goes on while modules are missing, or while the
        share of passing tests is below `good_enough`.
        Raises `Rejected` if no test passes for want of a dependency that could not be had.
        """
        # The caller may have gone back to an older runtime, whose alternatives then apply again.
        self._request, self._remaining = self._older.pop(self.task_env, (self._request, self._remaining))
        best = last = self._run_with_needs(self.task_env, run)
        alternatives = repairs = 0
        may_try_job = self._job is None
        while best.run.ended != "time":
            task_env = None
            if repairs < _MAX_REPAIRS:
                task_env = self._with_missing_modules(last.run) or self._with_asked_toolchain(last)
            if task_env is not None:
                repairs += 1
            elif may_try_job and diagnosis.has_failures(best.run):
                may_try_job = False
                best = last = self._with_ci_job(best, run)
                continue
            elif _passing_share(best.run) < good_enough and not _repeats_lack(best, last):
                alternatives += 1
                if alternatives < _MAX_ALTERNATIVES:
                    task_env = next(self._remaining, None)
            if task_env is None:
                break
            last = self._run_with_needs(task_env, run)
            best = max(best, last, key=Tried.passed)
        self.task_env = best.task_env
        if not best.passed() and (rejection := self.blame_left_out(best.run)):
            raise rejection
        return best.run

    def blame_left_out(self, run: SuiteRun) -> Rejected | None:
        """Return the rejection for a `run` that lacked a module, if a dependency that could not be had may be why."""
        modules = some(sorted(self._missing_in(run)))
        absent = self.task_env.task.environment.recipe.leave_out
        left_out = [error for error in self._errors if isinstance(error, LeftOut) and error.package in absent]
        if not (modules and left_out):
            return None
        error = max(left_out, key=lambda error: error.is_needed)
        cause = diagnosis.explain_build_error(error)
        if error.is_needed:
            detail = f"The tests need {error.package}. {cause}"
        elif not run.passed:
            detail = f"The tests cannot import {modules}. {error.package} is left out: {cause}"
        else:
            return None
        return diagnosis.no_environment(detail, self.log, error)

    def try_newer_runtime(self, run: SuiteRun) -> bool:
        """Switch `task_env` to an environment with a newer runtime that the project allows. Return whether one was had.

        The reasons of the tests skipped in `run` may name the version.
        """
        current = self.task_env.task.environment
        if not _runtime(current):
            return False
        reasons = {run.details.get(test, "") for test, outcome in run.outcomes.items() if outcome == "skipped"}
        request = dataclasses.replace(
            self._request, newer_than=".".join(map(str, _runtime(current))), skip_reasons="\n".join(sorted(reasons))
        )
        newer = self._build_each(
            found
            for found in self._propose(request)
            if isinstance(found, BuildError) or _runtime(found) > _runtime(current)
        )
        task_env = next(newer, None)
        if task_env is not None:
            self._older[self.task_env] = self._request, self._remaining
            self.task_env, self._request, self._remaining = task_env, request, newer
        return task_env is not None

    def widen(self) -> Iterator[None]:
        """Switch `task_env` to each environment in which the runner finds more tests, and yield after each switch."""
        runner = self.task_env.runner
        if isinstance(runner, WideningRunner):
            for task_env in self._build_each(runner.wider_environments(self.task_env)):
                self.task_env, self._remaining = task_env, iter(())
                yield

    def _run_with_needs(self, task_env: TaskEnv, run: Callable[[TaskEnv], SuiteRun]) -> Tried:
        """Call `run`, adding the services and the memory that it lacks. More memory stays only if more tests pass."""
        best = last = with_needed_services(task_env, run, self._request.recipe)
        for factor in _MEMORY_FACTORS:
            if not last.run.is_out_of_memory:
                break
            larger = trial.with_memory(last.task_env, factor * task_env.sandbox_config.limits.memory)
            last = with_needed_services(larger, run, self._request.recipe)
            best = max(best, last, key=Tried.passed)
        self._progress.trouble = "" if best.passed() else best.cause()
        return best

    def _with_ci_job(self, first: Tried, run: Callable[[TaskEnv], SuiteRun]) -> Tried:
        """Call `run` with what the project's CI gives its tests. Return the better of that and `first`.

        A job that did nothing against a failure is not tried against it again, at any commit.
        """
        task_env, known = first.task_env, self._known
        job = ci.job_for(task_env.runner, task_env.source)
        key = cache.digest(job, task_env.task.root, re.sub(r"0x\w+|\d+", "", first.cause()))
        with known.job_lock:
            if job is None or key in known.useless_jobs:
                return first
            followed, best = ci.FollowedJob(job), first
            with suppress(BuildError, BrokenTask):
                with self._progress.building():
                    base = ci.with_system_packages(task_env, job)
                    followed = ci.follow(base, job)
                recipe = followed.added_to(base.task.environment.recipe)
                if recipe != task_env.task.environment.recipe:
                    best = self._run_if_it_helps(trial.with_recipe(base, recipe), first, run)
            has_helped = best.passed() > first.passed()
            if has_helped or str(job) not in known.followed_jobs:
                known.followed_jobs[str(job)] = followed.describe(has_helped)
            # While no test passes, another error may be a step forward.
            if has_helped or not (first.passed() or best.cause() == first.cause()):
                self._job = followed
                return best
            known.useless_jobs.add(key)
        return first

    def _run_if_it_helps(self, task_env: TaskEnv, first: Tried, run: Callable[[TaskEnv], SuiteRun]) -> Tried:
        """Call `run` in `task_env`, but return `first` if a run of only its failing files shows no gain."""
        units = units_of(diagnosis.failed_tests(first.run))
        if units and 2 * len(units) < len(units_of(first.run.outcomes)) and not first.run.broken:
            short = self._run_with_needs(task_env, lambda env: env.run(env.fix, units))
            if not any(map(first.run.has_failed, short.run.passed)):
                return first
            task_env = short.task_env
        return self._run_with_needs(task_env, run)

    def _with_missing_modules(self, run: SuiteRun) -> TaskEnv | None:
        """Return a new environment that adds the modules which `run` could not import, or None if there is none."""
        missing = self._request.missing | self._missing_in(run)
        if missing == self._request.missing:
            return None
        self._request = dataclasses.replace(self._request, missing=missing)
        environments = self._propose(self._request)
        first = None
        for found in environments:
            if isinstance(found, Environment):
                first = found
                break
            self._errors.append(found)
        if first is None or _identity(first) in self._seen:
            return None
        self._remaining = self._build_each(itertools.chain([first], environments))
        return next(self._remaining, None)

    def _with_asked_toolchain(self, tried: Tried) -> TaskEnv | None:
        """Return the same environment with the later toolchain that the compiler asked for, if it asked for one."""
        environment = tried.task_env.task.environment
        regexes = self._request.parent.conventions.needed_toolchain_regexes
        asked = [int(major) for regex in regexes for major in re.findall(regex, _error_text(tried.run))]
        if not (asked and environment.recipe.toolchain) or max(asked) <= _runtime(environment)[0]:
            return None
        recipe = dataclasses.replace(environment.recipe, toolchain=str(max(asked)))
        return next(self._build_each(iter([dataclasses.replace(environment, recipe=recipe)])), None)

    def _build_each(self, environments: Iterator[Environment | BuildError]) -> Iterator[TaskEnv]:
        """Build and yield each environment that was not tried yet. Build errors are recorded, not raised."""
        while True:
            with self._progress.building():
                task_env = self._build_next(environments)
            if task_env is None:
                return
            yield task_env

    def _build_next(self, environments: Iterator[Environment | BuildError]) -> TaskEnv | None:
        for found in environments:
            try:
                if isinstance(found, BuildError):
                    raise found
                _require_settings_followed(found)
                if _identity(found) not in self._seen:
                    self._seen.append(_identity(found))
                    recipe = self._job.added_to(found.recipe) if self._job else found.recipe
                    return self._build(dataclasses.replace(found, recipe=recipe))
            except BuildError as error:
                self._errors.append(error)
                if not isinstance(error, Note):
                    self._progress.trouble = diagnosis.explain_no_environment(self._errors)
        return None

    def _missing_in(self, run: SuiteRun) -> set[str]:
        regexes = self._request.parent.conventions.missing_module_regexes
        return {name for regex in regexes for name in re.findall(regex, _error_text(run))}


def _error_text(run: SuiteRun) -> str:
    return "\n".join([*run.broken.values(), *run.errors.values(), diagnosis.start_failure(run)])


def _require_settings_followed(environment: Environment) -> None:
    """Raise `BuildError` if the user chose single packages for an environment whose packages we do not choose."""
    recipe = environment.recipe
    if not environment.pins and (recipe.leave_out or recipe.given_requirements):
        name = "leave-out" if recipe.leave_out else "requirements"
        raise BuildError(
            f"`{name}` is for Python projects, with any `python` but `current`. Remove it for this project, and "
            "change what is installed with `setup`."
        )


def _repeats_lack(best: Tried, last: Tried) -> bool:
    """Return whether two environments failed for want of the same variable or service. No other packages will help."""
    cause = best.cause()
    return last is not best and last.cause() == cause and any(sign.search(cause) for sign in _NOT_OF_PACKAGES)


def _identity(environment: Environment) -> Environment:
    """Return the environment without the fields that only say how its pins were found, so that none is tried twice."""
    recipe = dataclasses.replace(environment.recipe, as_of=None, requirements=[], sources=[], leave_out=[])
    return dataclasses.replace(environment, recipe=recipe)


def _runtime(environment: Environment) -> tuple[int, ...]:
    """Return the numbers in the version of an environment's runtime. There are none if it has no chosen version."""
    return tuple(map(int, re.findall(r"\d+", environment.recipe.toolchain or environment.recipe.python)))


def _passing_share(run: SuiteRun) -> float:
    """Return the share of tests that passed, of those that passed or failed.

    It is 1 if everything is skipped or nothing is selected, as that says nothing against the environment.
    """
    bad = len(diagnosis.failed_tests(run)) + len(run.broken)
    if run.ended == "not started":
        bad += 1
    return len(run.passed) / (len(run.passed) + bad) if bad else 1.0
