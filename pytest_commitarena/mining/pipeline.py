"""How a commit becomes a task, in four stages.

1. `candidates/` splits a commit into a starting tree, tests and a fix, or rejects it. It runs no test.
2. `recipes/` builds an environment for those tests, and keeps others ready. If the fix came without a test,
   `written_tests/` then has a model write one.
3. `validation/` runs the tests with and without the fix, and lists those that decide a verdict. If they fail with
   the fix, it has the second stage's `RecipeSearch` try the next environment.
4. `prompts/` writes the prompt and chooses the labels.

The first stage comes before this module, on the main thread. A `Miner` then calls `run` for each candidate, on a
thread that the `Pool` gives it, and writes the tasks file. The stages in `run` return a value or raise `Rejected`.
"""

from __future__ import annotations

import dataclasses
import traceback
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pytest_commitarena.errors import BrokenTask, BuildError, SandboxError, TooLarge
from pytest_commitarena.mining import diagnosis, known_recipes, recipes, validation
from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.candidates.history import History
from pytest_commitarena.mining.prompts.describe import describe
from pytest_commitarena.mining.recipes.search import RecipeSearch
from pytest_commitarena.mining.rejections import Outcome, Reason, Rejected
from pytest_commitarena.mining.stage import CandidateProgress
from pytest_commitarena.mining.trial import Trial
from pytest_commitarena.mining.validation.shared_suites import SharedSuites
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.tasks.repos import snapshots

if TYPE_CHECKING:
    from pytest_commitarena.mining.written_tests.writing import TestWriter


@dataclass(frozen=True)
class Result:
    """A candidate's outcome under some hints, with what a model needs in order to find better ones."""

    outcome: Outcome
    hints: Recipe
    trial: Trial | None
    task_env: TaskEnv | None
    """The environment that did best, if any could be built."""
    build_log: str


def _make_task(trial: Trial, search: RecipeSearch, suites: SharedSuites, progress: CandidateProgress) -> Outcome:
    candidate = trial.candidate
    proof = validation.validate(trial, search, suites, progress)
    description = describe(proof.task_env, proof.before, candidate.message)
    tried = proof.task_env.task
    task = Task(
        id=tried.id,
        kind="commit",
        repo=tried.repo,
        # The candidate.
        commit=candidate.commit,
        parent=candidate.parent,
        title=candidate.title,
        date=candidate.date,
        public_date=candidate.public_date,
        size=len(candidate.lines),
        tree=candidate.tree,
        runner=candidate.runner.name,
        root=candidate.root,
        # Its files as they were tried: without withdrawn credentials, and without documentation that no test uses.
        submodules=tried.submodules,
        stand_ins=tried.stand_ins,
        tests=tried.tests,
        test_writer=tried.test_writer,
        fix=tried.fix,
        split=tried.split,
        # The recipe.
        environment=tried.environment,
        # The validation.
        fail_to_pass=proof.lists.fail_to_pass,
        pass_to_pass=proof.lists.pass_to_pass,
        not_scored=proof.lists.not_scored,
        left_out=proof.setup.left_out,
        test_timeout=proof.setup.test_timeout,
        suite_timeout=proof.setup.suite_timeout,
        suite_seconds=proof.setup.seconds,
        shared_run=proof.setup.shared_run,
        # The prompt.
        prompt=description.prompt,
        fix_diff=description.fix_diff,
        labels=[*description.labels, "written_test"] if candidate.test_writer else description.labels,
        structure=description.structure,
    )
    snapshots.store(task, trial.tree)
    return Outcome(candidate.commit, task, health=proof.health)


def run(
    candidate: Candidate,
    history: History,
    sandbox_config: SandboxConfig,
    suites: SharedSuites,
    progress: CandidateProgress,
    test_writer: TestWriter | None = None,
) -> Result:
    """Return the candidate's task, or its rejection. Only faults of the sandbox and of the system are raised."""
    commit, trial, search = candidate.commit, None, None
    try:
        trial = Trial(candidate, history, sandbox_config)
        search = recipes.find(trial, suites.recipes, suites.missing_modules[candidate.root], progress)
        if candidate.neighbours:
            assert test_writer
            candidate = test_writer.with_test(trial, search, progress)
            hints = known_recipes.with_hints(Recipe(), search.task_env.task.environment.recipe)
            trial = Trial(dataclasses.replace(candidate, hints=hints), history, sandbox_config)
            search = recipes.find(trial, suites.recipes, search.missing_modules, progress)
        outcome = _make_task(trial, search, suites, progress)
    except Rejected as rejection:
        outcome = diagnosis.with_cause(rejection.outcome(commit), candidate, history.repository)
    except TooLarge as error:
        outcome = Outcome(commit, None, Reason.TOO_LARGE, str(error))
    except BuildError as error:
        outcome = diagnosis.no_environment(str(error), error.log, error).outcome(commit)
    except BrokenTask as error:
        outcome = Outcome(commit, None, Reason.NO_START, str(error).partition("\n")[0], str(error), lasting=False)
    except (SandboxError, OSError):
        raise
    except Exception as error:  # One odd commit must not cost the user all the others.
        outcome = Outcome(commit, None, Reason.OUR_FAULT, repr(error), traceback.format_exc(), lasting=False)
    if search is None:
        return Result(outcome, candidate.hints, trial, None, f"{outcome.detail}\n{outcome.log}")
    return Result(outcome, candidate.hints, trial, search.task_env, search.log)
