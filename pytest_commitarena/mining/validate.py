"""Check that a candidate is a task by running its tests, with the same code that scores attempts."""

from __future__ import annotations

import dataclasses
import traceback
from collections.abc import Callable

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.errors import BrokenTask, BuildError, SandboxError, TooLarge
from pytest_commitarena.mining import describe, outcomes
from pytest_commitarena.mining.causes import with_cause
from pytest_commitarena.mining.environment_search import EnvironmentSearch
from pytest_commitarena.mining.evidence import TestRuns
from pytest_commitarena.mining.history import Candidate, History
from pytest_commitarena.mining.lists import with_test_lists
from pytest_commitarena.mining.outcomes import Outcome, Rejected
from pytest_commitarena.mining.shared_suite import SharedSuites
from pytest_commitarena.mining.skipped import explain_skipped
from pytest_commitarena.scoring import leaks
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv, source_of
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import credentials, data_files, snapshots
from pytest_commitarena.tasks.model import Task, to_changes, to_edits
from pytest_commitarena.tasks.recipe import Environment, recipe_from
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.text import some
from pytest_commitarena.util.trees import Tree


class Validation:
    """Runs one candidate's tests with and without its fix, and makes a task of it or rejects it."""

    def __init__(
        self,
        history: History,
        sandbox_config: SandboxConfig,
        settings: Settings,
        candidate: Candidate,
        on_suite_timed: Callable[[float, bool], None],
        suites: SharedSuites | None = None,
    ) -> None:
        """`on_suite_timed` is told how long the suite takes, and whether that was measured or only estimated.

        With `suites`, a large suite is run whole less often.
        """
        self._suites = suites
        self._history = history
        self._sandbox_config = sandbox_config
        self._settings = settings
        self._candidate = candidate
        self._tree: Tree = {}
        self._runs = TestRuns(settings, candidate, on_suite_timed, suites)

    @property
    def stage(self) -> str:
        """What is being done now, such as "running its changed tests". Any thread may read it."""
        return self._runs.stage

    def outcome(self) -> Outcome:
        """Validate the candidate, and return its task or the reason for rejecting it.

        Only faults of the sandbox and of the operating system are raised.
        """
        commit = self._candidate.commit
        try:
            return Outcome(commit, self._validate(), health=self._runs.health)
        except Rejected as rejection:
            if rejection.reason == outcomes.PASSES_BEFORE and self._runs.skipped:
                return explain_skipped(self._runs.skipped).outcome(commit, self._runs.health)
            return with_cause(rejection, self._history.repository, self._candidate).outcome(commit, self._runs.health)
        except TooLarge as error:
            return Outcome(commit, reason=outcomes.TOO_LARGE, detail=str(error))
        except BuildError as error:
            return Outcome(commit, None, outcomes.NO_ENVIRONMENT, str(error), error.log, error.lasting)
        except BrokenTask as error:
            return Outcome(commit, None, outcomes.NO_START, str(error).partition("\n")[0], str(error), lasting=False)
        except (SandboxError, OSError):
            raise
        except Exception as error:  # One odd commit must not cost the user all the others.
            return Outcome(commit, None, outcomes.OUR_FAULT, repr(error), traceback.format_exc(), lasting=False)

    def _validate(self) -> Task:
        """Run the tests with and without the fix, and return the task, or raise `Rejected`."""
        search = self.search_environments()
        changed = self._runs.try_changed_tests(search)
        evidence = self._runs.gather_evidence(search, changed)
        self._runs.stage = "checking and labelling its task"
        task_env = with_test_lists(evidence, changed).without_documentation()
        if found := leaks.find(task_env):
            raise Rejected(outcomes.LEAK, some(found))
        snapshots.store(task_env.task, self._tree)
        return describe.with_prompt_and_labels(task_env, evidence.before, self._candidate.message)

    def search_environments(self) -> EnvironmentSearch:
        """Start the search for an environment in which the candidate's tests work, and return it."""
        candidate, settings, repository = self._candidate, self._settings, self._history.repository
        recipe = dataclasses.replace(recipe_from(settings), tag=self._history.last_tag(candidate.parent))
        task = Task(
            id=f"{repository.name}-{candidate.commit[:8]}",
            kind="commit",
            runner=candidate.runner.name,
            root=candidate.root,
            prompt="",
            repo=repository.location,
            commit=candidate.commit,
            parent=candidate.parent,
            title=candidate.title,
            date=candidate.date,
            public_date=candidate.public_date,
            tree=candidate.tree,
            submodules=repository.submodules(candidate.tree),
            tests=to_edits(candidate.tests),
            fix=to_edits(candidate.fix),
            split=candidate.split,
            environment=Environment(recipe),
            test_timeout=settings.test_timeout,
            suite_timeout=settings.suite_timeout,
        )
        try:
            tree = self._tree = repository.read(task.tree, task.submodules)
            own_files = repository.view(task.tree)  # A later tree is read without its submodules.
            for later in (self._history.tip, *repository.later_trees(candidate.commit)):
                task = credentials.without_removed(task, own_files, later)
        except KeyError as error:
            raise Rejected(outcomes.NO_FILE, f"git object {error.args[0]}", lasting=False) from None
        source, changes = source_of(task, tree), to_changes([*task.tests, *task.fix])
        fixed_key = cache.digest(candidate.fixed_tree, source.key)
        fixed = ProjectTree(fixed_key, trees.apply(source.tree, changes), task.root)
        split = data_files.with_unchanged_data(task.split, fixed.tree, candidate.fix, recipe, task.root)
        task = dataclasses.replace(task, split=split)
        missing = self._suites.missing_modules.get(task.root, frozenset()) if self._suites else frozenset[str]()
        return EnvironmentSearch(
            EnvironmentRequest(source, fixed, list(changes), candidate.date.date(), recipe, missing),
            lambda env_request: candidate.runner.environments(self._sandbox_config.backend, env_request),
            lambda found: TaskEnv(
                self._sandbox_config, candidate.runner, dataclasses.replace(task, environment=found), tree
            ),
        )
