"""The trial task, with which a candidate's tests are run before it is known to be a task.

Mining runs tests with the code that scores attempts, and that code takes a `Task`. The trial task is made here, and
only this module varies it. It has no prompt, and is never stored.
"""

from __future__ import annotations

import dataclasses
import posixpath
from dataclasses import dataclass

from pytest_commitarena.environments import images
from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.mining import known_recipes
from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.candidates.history import History
from pytest_commitarena.mining.rejections import Reason, Rejected
from pytest_commitarena.scoring import ownership
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv, source_of
from pytest_commitarena.tasks.model import SharedRun, Task, TestPaths, tests_for_building, to_changes, to_edits
from pytest_commitarena.tasks.recipe import Environment, Recipe
from pytest_commitarena.tasks.repos import credentials
from pytest_commitarena.tasks.splits import data_files
from pytest_commitarena.util import cache, trees


@dataclass(frozen=True)
class SuiteSetup:
    """How a suite is to be run, as a run with the fix showed. `Task` explains the fields."""

    test_timeout: float
    suite_timeout: float
    left_out: list[str]
    seconds: float | None
    split: TestPaths
    shared_run: SharedRun | None = None


@dataclass(frozen=True)
class TestLists:
    """The tests that decide a verdict, and those that must not. `Task` explains the fields."""

    fail_to_pass: list[str]
    pass_to_pass: list[str]
    not_scored: list[str]


class Trial:
    """A candidate's files, ready to be tried in any environment."""

    def __init__(self, candidate: Candidate, history: History, sandbox_config: SandboxConfig) -> None:
        """Read the files, without the credentials that the team has since removed. Raises `Rejected` if one is lost."""
        self.candidate = candidate
        self.settings, repository = history.settings, history.repository
        conventions = candidate.conventions
        given = dataclasses.replace(known_recipes.given_by(self.settings), tag=history.last_tag(candidate.parent))
        given = dataclasses.replace(given, image=given.image or candidate.hints.image)  # All recipes share one backend.
        task = Task(
            id=f"{repository.name}-{candidate.commit[:8]}",
            kind="commit",
            runner=candidate.runner.name,
            root=candidate.root,
            prompt="",
            repo=repository.location,
            commit=candidate.commit,
            date=candidate.date,
            tree=candidate.tree,
            submodules=repository.submodules(candidate.tree),
            tests=to_edits(candidate.tests),
            test_writer=candidate.test_writer,
            fix=to_edits(candidate.fix),
            split=candidate.split,
            environment=Environment(given),
            test_timeout=self.settings.test_timeout,
            suite_timeout=self.settings.suite_timeout,
        )
        try:
            self.tree = repository.read(task.tree, task.submodules)
            own_files = repository.view(task.tree)  # A later tree is read without its submodules.
            for later in (history.tip, *repository.later_trees(candidate.commit)):
                task = credentials.without_removed(task, own_files, later, conventions)
        except KeyError as error:
            raise Rejected(Reason.NO_FILE, f"git object {error.args[0]}", lasting=False) from None
        source = source_of(task, self.tree, conventions)
        self.sandbox_config = sandbox_config.for_task(task, source)
        given = images.with_dev_container(given, source)
        changes = tests_for_building(task) | to_changes(task.fix)
        fixed_key = cache.digest(candidate.fixed_tree, source.key)
        fixed = ProjectTree(fixed_key, trees.apply(source.tree, changes), task.root, conventions=conventions)
        task = ownership.with_unchanged_files(task, candidate.runner, source)
        split = data_files.with_unchanged_data(task.split, fixed.tree, candidate.fix, given, task.root, conventions)
        self._task = dataclasses.replace(task, split=split)
        self.request = EnvironmentRequest(source, fixed, list(changes), candidate.date.date(), given)
        """What a source of recipes is told: the files before and after, and the user's settings."""

    def changed_test_files(self, task_env: TaskEnv) -> list[str]:
        """Return the changed test files and those that read changed data, as paths from the project's root."""
        candidate, paths = self.candidate, []
        for path, file in candidate.tests.items():
            if file and (candidate.split.is_test(path) or task_env.embeds_tests(path)):
                paths.append(path)
        for readers in candidate.data.values():
            paths += readers
        own = [posixpath.relpath(path, candidate.root or ".") for path in dict.fromkeys(paths)]
        return own or list(candidate.neighbours)

    def build(self, environment: Environment) -> TaskEnv:
        """Return the trial task in `environment`, or raise `BuildError`."""
        candidate = self.candidate
        task = dataclasses.replace(self._task, environment=environment)
        return TaskEnv(self.sandbox_config, candidate.runner, task, self.tree, conventions=candidate.conventions)


def with_recipe(task_env: TaskEnv, recipe: Recipe) -> TaskEnv:
    """Return a trial with the same packages and another recipe. Raises `BuildError` if its services cannot be had."""
    environment = dataclasses.replace(task_env.task.environment, recipe=recipe)
    task = dataclasses.replace(task_env.task, environment=environment)
    parent = task_env.parent
    return TaskEnv(task_env.sandbox_config, task_env.runner, task, parent.tree, conventions=parent.conventions)


def with_memory(task_env: TaskEnv, memory: int) -> TaskEnv:
    environment = task_env.task.environment
    recipe = dataclasses.replace(environment.recipe, memory=memory)
    return task_env.with_task(environment=dataclasses.replace(environment, recipe=recipe))


def with_timeouts(task_env: TaskEnv, *, test: float | None = None, suite: float | None = None) -> TaskEnv:
    task = task_env.task
    return task_env.with_task(test_timeout=test or task.test_timeout, suite_timeout=suite or task.suite_timeout)


def with_setup(task_env: TaskEnv, setup: SuiteSetup) -> TaskEnv:
    return task_env.with_task(
        test_timeout=setup.test_timeout,
        suite_timeout=setup.suite_timeout,
        left_out=setup.left_out,
        suite_seconds=setup.seconds,
        split=setup.split,
        shared_run=setup.shared_run,
    )


def as_scored(task_env: TaskEnv, setup: SuiteSetup, lists: TestLists) -> TaskEnv:
    """Return a trial with the files that an attempt would get. They depend on which tests are scored."""
    scored = with_setup(task_env, setup).with_task(
        fail_to_pass=lists.fail_to_pass, pass_to_pass=lists.pass_to_pass, not_scored=lists.not_scored
    )
    return scored.without_documentation()
