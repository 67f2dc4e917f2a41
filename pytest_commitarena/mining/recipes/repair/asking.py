"""Ask the model once for each project, and again only when a recipe that worked stops working.

It sees the code before the fix, the logs of builds, and runs of the tests without the fix. What it answered is kept in
the cache, so that another `mine` does not pay for it again.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from pytest_commitarena.agent.conversation import Conversation, Trajectory
from pytest_commitarena.environments import building, indexes
from pytest_commitarena.environments.base import BuiltEnvironment
from pytest_commitarena.environments.workspace import Workspace, open_workspace
from pytest_commitarena.errors import BrokenTask, BudgetExhausted, ProviderError
from pytest_commitarena.mining import diagnosis, known_recipes
from pytest_commitarena.mining.helper_model import HelperModel
from pytest_commitarena.mining.pipeline import Result
from pytest_commitarena.mining.recipes.repair import answers
from pytest_commitarena.mining.rejections import Outcome, Reason
from pytest_commitarena.mining.stage import CandidateProgress
from pytest_commitarena.mining.trial import Trial
from pytest_commitarena.sandbox.base import ROOT, Platform
from pytest_commitarena.scoring import leaks
from pytest_commitarena.scoring.outcomes import failure_output
from pytest_commitarena.scoring.runner import describe_environment
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.text import count, printable, shorten

MAX_ANSWERS = 3
"""Recipes that are tried in one conversation."""
_MAX_LOG = 8000


@dataclass
class _Memory:
    """What has come of asking one model about one project."""

    hints: Recipe = field(default_factory=Recipe)
    may_ask: bool = True


class RecipeRepair:
    """A model that repairs the recipes of one repository, under a cap. Any number of threads may use it."""

    def __init__(self, helper: HelperModel, repository: str) -> None:
        self._helper, self._settings = helper, helper.settings
        self._key = repository, *helper.identity
        self._conversations, self._fault = 0, ""
        self._seen: set[str] = set()
        self._refusals: list[str] = []

    def summary(self) -> str:
        """Return what the model was asked and what that cost, in words for the user."""
        if not self._conversations:
            return f"{self._helper.label} was not asked for a recipe."
        spent = self._helper.spending()
        text = f"{self._helper.label} was asked for a recipe {count(self._conversations, 'time')}, for {spent}."
        refusals = [f"A recipe of it was refused, as it may forge results: {cause}" for cause in self._refusals]
        return "\n  ".join(filter(None, [text, *dict.fromkeys(refusals), self._fault]))

    def improve(
        self, first: Result, trial: Trial, try_with: Callable[[Recipe], Result], progress: CandidateProgress
    ) -> Outcome:
        """Return the best of `first` and of what the model's recipes give for the same commit."""
        candidate = trial.candidate
        key = cache.digest(self._key, known_recipes.given_by(self._settings), candidate.runner.name, candidate.root)
        path, memory, results = cache.folder("repairs") / key, _Memory(), [first]
        progress.stage = stage = f"waiting for a recipe from {self._helper.label}"

        def try_and_wait(hints: Recipe) -> Result:
            result = try_with(hints)
            progress.stage = stage
            return result

        with cache.lock(key):
            with suppress(FileNotFoundError, ValueError):
                if key in self._seen or not self._settings.retry:
                    memory = records.loads(_Memory, path.read_bytes())
            self._seen.add(key)
            own = candidate.hints  # What no model may choose must not come from another tasks file.
            answered = dataclasses.replace(memory.hints, setup=own.setup, test_args=own.test_args, image=own.image)
            if answered.setup_model and answered != own:
                results.append(try_and_wait(answered))
            if memory.may_ask and results[-1].outcome.needs_repair and not self._fault:
                try:
                    self._converse(trial, try_and_wait, results, memory)
                except (BudgetExhausted, ProviderError) as error:
                    self._fault = f"It could not finish: {error}"
                finally:
                    records.write_atomically(path, records.dumps(memory).encode())
        best = max((result.outcome for result in results), key=_rank)
        return best if self._fault else dataclasses.replace(best, setup_model=self._settings.setup_with or "")

    def _converse(
        self, trial: Trial, try_with: Callable[[Recipe], Result], results: list[Result], memory: _Memory
    ) -> None:
        """Try the model's recipes until one works. Each is added to `results`, and the best is kept in `memory`."""
        self._conversations += 1
        conversation = None
        hints = results[-1].hints
        for _ in range(MAX_ANSWERS):
            last = results[-1]
            task_env = last.task_env if last.task_env and not leaks.find(last.task_env) else None
            used = task_env and task_env.task.environment.recipe
            if used and used.setup_model == hints.setup_model:
                hints = known_recipes.with_hints(Recipe(), used)  # With the services that mining has added.
            problem = _without_fix(_problem(last, trial, task_env, hints), trial)
            if conversation:
                conversation.add({"role": "user", "content": f"That was tried. This is a new sandbox.\n{problem}"})
            else:
                system = self._helper.prompt(
                    __package__, "system.txt", repository=f"{ROOT}/{trial.request.parent.folder}"
                )
                conversation = Conversation(self._helper.open("set-up"), system, problem, Trajectory())
            answered = self._ask(conversation, trial, task_env, hints)
            if answered == hints:
                break
            hints = answered
            results.append(try_with(hints))
            outcome = results[-1].outcome
            if outcome.reason == Reason.FALSE_RESULTS:
                self._refusals.append(outcome.detail)
            if all(_rank(outcome) > _rank(earlier.outcome) for earlier in results[:-1]):
                memory.hints = hints
            if not outcome.needs_repair:
                return
        memory.may_ask = False

    def _ask(self, conversation: Conversation, trial: Trial, task_env: TaskEnv | None, hints: Recipe) -> Recipe:
        """Let the model work until it answers. Return `hints` unchanged if it gives no recipe that can be used."""

        def read(text: str) -> Recipe:
            return answers.read(text, hints, trial.request.parent, self._helper.name)

        with task_env.open() if task_env else _bare_workspace(trial) as workspace:
            with suppress(BrokenTask):  # The problem names that failure.
                workspace.start_services()
            return self._helper.answer(conversation, workspace, read) or hints


def _rank(outcome: Outcome) -> tuple[bool, bool, int]:
    is_trusted = outcome.reason != Reason.FALSE_RESULTS
    return bool(outcome.task), not outcome.needs_repair, outcome.health.passed if outcome.health and is_trusted else 0


def _bare_workspace(trial: Trial) -> AbstractContextManager[Workspace]:
    config = trial.sandbox_config
    platform = Platform(building.any_python(config.backend))
    config.backend.provide(platform, indexes.variables())
    return open_workspace(
        config.backend, config.limits, trial.request.parent, BuiltEnvironment(platform, None), Recipe()
    )


def _problem(last: Result, trial: Trial, task_env: TaskEnv | None, hints: Recipe) -> str:
    """Say what went wrong. Nothing is taken from a run with the fix, whose tracebacks would quote it."""
    outcome, parts = last.outcome, []
    if outcome.reason == Reason.FALSE_RESULTS:
        parts.append("The recipe was refused: it adds a test, configures the test runner or forges results.")
    parts.append(
        f"The present recipe, beyond what is detected:\n{known_recipes.as_settings(hints, Recipe()) or '(nothing)'}"
    )
    if last.build_log:
        parts.append(f"These builds failed:\n{shorten(last.build_log, _MAX_LOG)}")
    if task_env is None:
        return "\n\n".join([*parts, "No environment could be built, so your sandbox has only the code."])
    task, runner = task_env.task, task_env.runner
    parts.append(f"Your sandbox has {describe_environment(runner, task.environment.recipe)}, and the packages.")
    if task.environment.recipe.setup_model != hints.setup_model:
        parts.append("Your recipe could not be built or did worse, so the sandbox and the run below are without it.")
    parts.append(f"The tests run with: {runner.command(task, [])}")
    changed = trial.changed_test_files(task_env)
    try:
        run = task_env.run({}, None if outcome.health else changed)
    except BrokenTask as error:
        return "\n\n".join([*parts, shorten(str(error), _MAX_LOG)])
    failed = diagnosis.failed_tests(run)
    one_of_each = list({run.errors.get(test, ""): test for test in failed}.values())
    texts = [*list(run.broken.values())[:3], failure_output(run, one_of_each, _MAX_LOG), diagnosis.start_failure(run)]
    scope = "In the whole suite" if outcome.health else f"In {', '.join(changed[:10])}"
    parts.append(f"{scope}, {len(run.passed)} passed, {len(failed)} failed and {len(run.broken)} files did not load.")
    return "\n\n".join([*parts, shorten("\n\n".join(filter(None, texts)), 2 * _MAX_LOG)])


def _without_fix(text: str, trial: Trial) -> str:
    """Return `text` without the lines that only the fix has. A build of the fix's manifests may have quoted one."""
    parent = trial.request.parent.tree
    added = {
        line.strip()
        for path, sign, line in trial.candidate.lines
        if sign == "+"
        and len(line.strip()) >= 8
        and not (path in parent and line.strip().encode() in parent[path].data)
    }
    return "\n".join(line for line in printable(text).splitlines() if not any(one in line for one in added))
