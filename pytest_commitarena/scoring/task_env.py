"""A task with its built environment, from which sandboxes are opened and test suites are run."""

from __future__ import annotations

import copy
import dataclasses
import functools
import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_commitarena.environments import images
from pytest_commitarena.environments.base import BuiltEnvironment, ProjectTree
from pytest_commitarena.environments.preparing import with_prepared_files, with_servers_and_files
from pytest_commitarena.environments.workspace import Workspace, open_workspace
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Backend, Limits
from pytest_commitarena.scoring import ownership, slots
from pytest_commitarena.scoring.runner import Runner, SuiteRequest, SuiteRun, mixed_file
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import SNAPSHOT, Task, tests_for_building, to_changes
from pytest_commitarena.tasks.repos import credentials
from pytest_commitarena.tasks.splits import copies, data_files
from pytest_commitarena.util import cache, records, trees
from pytest_commitarena.util.trees import Changes, File, Tree

MAX_STOPS = 25
"""How many hangs and crashes a run may have if it is to list every test's outcome."""
_FEW_STOPS = 3
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SandboxConfig:
    """The backend and the limits with which sandboxes are opened."""

    backend: Backend
    limits: Limits
    memo: Path | None = None
    """Where the workers of one run share the suite runs that they have made. None: nothing is reused."""

    def for_task(self, task: Task, parent: ProjectTree) -> SandboxConfig:
        """Return this configuration on the task's own image, if it has one. Raises `BuildError`."""
        backend = images.backend_for(self.backend, task.environment.recipe, parent, tests_for_building(task))
        return dataclasses.replace(self, backend=backend)


class TaskEnv:
    """A task with its environment built on this machine. It opens sandboxes on the task's files, and runs its tests.

    Checks and contestants are given one. `task` is the task, `runner` its runner, `tree` the files that an attempt
    starts from, and `fix` the human fix. Paths are from the repository's root. A set of changes maps each path to its
    new `File`, or to None for a deletion.
    """

    def __init__(
        self,
        sandbox_config: SandboxConfig,
        runner: Runner,
        task: Task,
        parent: Tree,
        built: BuiltEnvironment | None = None,
        *,
        conventions: Conventions,
    ) -> None:
        """Build the task's environment, unless it is cached or `built`. `parent` is the tree before the fix.

        Raises `BrokenTask` if the task's tests hold a copy of its fix.
        """
        self.runner, self.conventions = runner, conventions
        self.parent = source_of(task, parent, conventions)
        """The project before the fix, without the fix's tests."""
        self.sandbox_config = sandbox_config.for_task(task, self.parent)
        task = with_needed_documents(
            task,
            self.parent.tree,
            conventions,
            lambda bare: TaskEnv(sandbox_config, runner, bare, parent, built, conventions=conventions),
        )
        copies.require_none(task, self.parent.tree, conventions)
        self.built = built or self._build(task)
        self._set_task(dataclasses.replace(task, environment=self.built.environment or task.environment))
        if task.split.data is None and task.fix:
            self._find_test_data()
        if task.split.source is None and task.kind == "commit":
            self._set_task(ownership.with_unchanged_files(self.task, runner, self.parent))

    def _build(self, task: Task) -> BuiltEnvironment:
        backend, limits = self.sandbox_config.backend, self.sandbox_config.limits
        built = self.runner.prepare(backend, task.environment, self.parent, tests_for_building(task))
        tests = to_changes(task.tests)
        return with_servers_and_files(backend, limits, self.parent, tests, built, task.environment.recipe)

    def prepared_without(self, hidden: Changes) -> Changes:
        """Return the changes that make the files of `prepare` those of `tree` with `hidden` applied."""
        found: dict[str, File | None] = dict.fromkeys(self.built.prepared)
        if found:
            generated = {path: file for path, file in self.built.generated.items() if path not in found}
            built, tests = (
                dataclasses.replace(self.built, generated=generated),
                {**to_changes(self.task.tests), **hidden},
            )
            backend, limits = self.sandbox_config.backend, self.sandbox_config.limits
            with suppress(BuildError):
                built = with_prepared_files(backend, limits, self.parent, tests, built, self.task.environment.recipe)
                found |= {path: built.generated[path] for path in built.prepared}
        return found

    def _set_task(self, task: Task) -> None:
        self.task = task
        self.tree = self.built.starting_tree(self.parent.tree, to_changes(task.tests))
        """The files that every attempt starts from: the parent, what the build made, and the fix's tests."""
        self.source = dataclasses.replace(self.parent, tree=self.tree)
        """`tree`, together with the project's root in it."""
        self.fix = to_changes(task.fix)
        """The human fix, or nothing if the task has none. Never show it to a model."""
        self._tests = {edit.path for edit in task.tests}
        for stale in ("_key", "_protected", "_fixed"):
            vars(self).pop(stale, None)

    def _find_test_data(self) -> None:
        """Find the test data that the task does not store. If the tests then pass with no fix, the fix stays whole."""
        stored, parent, conventions = self.task, self.parent.tree, self.conventions
        self._set_task(data_files.with_data(stored, parent, conventions))
        if len(self.fix) < len(stored.fix):
            has_copy = copies.find(parent, to_changes(self.task.tests), self.fix, conventions)
            if has_copy or not self.run({}).unmet(stored.fail_to_pass):
                self._set_task(data_files.with_data(stored, parent, conventions, from_fix=False))

    def without_documentation(self) -> TaskEnv:
        """Return a copy whose tests lack the documentation that none of the task's listed tests uses."""
        other = copy.copy(self)
        other._set_task(with_needed_documents(self.task, self.parent.tree, self.conventions))
        return other

    def with_task(self, **fields: Any) -> TaskEnv:
        """Return a copy with the same files and environment, whose task has other `fields`, such as limits."""
        other = copy.copy(self)
        other.task = dataclasses.replace(self.task, **fields)
        for stale in ("_key", "_protected"):
            vars(other).pop(stale, None)
        return other

    def with_memo(self, memo: Path | None) -> TaskEnv:
        """Return a copy that keeps its suite runs in the folder `memo`, or nowhere."""
        other = copy.copy(self)
        other.sandbox_config = dataclasses.replace(self.sandbox_config, memo=memo)
        return other

    def is_test(self, path: str) -> bool:
        """Return whether `path` is a test or test data. A file of the human fix never is."""
        is_new_test = path in self._tests and not self.embeds_tests(path)
        return path not in self.fix and (is_new_test or self.task.split.is_test(path))

    def embeds_tests(self, path: str) -> bool:
        """Return whether `path` is a source file in which tests may stand, so that only a part of it is protected."""
        mixed = mixed_file(self.runner, path)
        if not (mixed and mixed.is_source) or self.task.split.is_test(path):
            return False
        return not self.is_test_config(path, self.tree.get(path))

    def is_built(self, path: str) -> bool:
        """Return whether the environment's build made `path`, or made the folder that it lies in."""
        is_made = path in self.built.generated or not self._built_folders.isdisjoint(trees.parents(path))
        return is_made and path not in self.parent.tree and path not in self.fix and path not in self._tests

    def is_test_config(self, path: str, file: File | None) -> bool:
        """Return whether putting `file` at `path` could change how tests are found, run or reported.

        Mining found that no file of the human fix does so. Such a file is therefore compared with the fix's version.
        """
        source = self._fixed if path in self.fix else self.source
        return self.runner.is_test_config(source, self.task.environment, path, file)

    def open(
        self, *changes: Changes, tool_mounts: Sequence[str] = (), limits: Limits | None = None
    ) -> AbstractContextManager[Workspace]:
        """Return a context manager for a fresh sandbox that holds `tree`, with each set of `changes` applied in turn.

        The sandbox has no network, and is destroyed on leaving. `tool_mounts` adds read-only toolchains, and `limits`
        replaces the run's limits. It never gets less memory than the task stores.
        """
        source = dataclasses.replace(self.source, tree=functools.reduce(trees.apply, changes, self.tree))
        platform = dataclasses.replace(
            self.built.platform, tool_mounts=tuple(dict.fromkeys([*self.built.platform.tool_mounts, *tool_mounts]))
        )
        built = dataclasses.replace(self.built, platform=platform)
        recipe, limits = self.task.environment.recipe, limits or self.sandbox_config.limits
        limits = dataclasses.replace(limits, memory=max(limits.memory, recipe.memory))
        return open_workspace(self.sandbox_config.backend, limits, source, built, recipe)

    def run(
        self,
        changes: Changes,
        only: Sequence[str] | None = None,
        *,
        again: int = 0,
        alone: bool = False,
        max_stops: int | None = None,
    ) -> SuiteRun:
        """Run the tests on `changes` in a fresh sandbox, and return their outcomes.

        `only` names the files or packages to run; None runs all. Results are cached if `sandbox_config` has a `memo`,
        as it has in a run and in mining. `again=True` bypasses the first result, so that a flaky test really runs
        twice, and each higher number is one more run. `alone=True` waits until no other suite is running. After
        `max_stops` hangs and crashes, the runner may give up. The default is a few, and many for the human fix, whose
        outcomes are the reference.
        """
        if max_stops is None:
            max_stops = MAX_STOPS if self.fix and changes == self.fix else _FEW_STOPS

        def run_uncached() -> bytes:
            return records.dumps(self._run_in_slot(self.request(changes, only, max_stops), alone)).encode()

        key = "suite", key_of(changes), only, int(again), alone, max_stops
        return records.loads(SuiteRun, self.once(key, run_uncached))

    def request(self, changes: Changes, only: Sequence[str] | None, max_stops: int = _FEW_STOPS) -> SuiteRequest:
        """Return what the runner is given in order to run the tests on `changes`."""
        new = [path for path in changes if path not in self.tree]
        return SuiteRequest(
            self.task, changes, only, self._protected, new, max_stops, functools.partial(self.open, changes)
        )

    def once(self, key: object, make: Callable[[], bytes]) -> bytes:
        """Return `make()`, computed once for this task and `key`, and shared by all workers of the run.

        If `sandbox_config.memo` is None, it is computed every time.
        """
        memo = self.sandbox_config.memo
        return cache.once(memo / cache.digest(self._key, key), make) if memo else make()

    def _run_in_slot(self, request: SuiteRequest, alone: bool) -> SuiteRun:
        _log.info("%s: suite is waiting for %s", self.task.id, "all slots" if alone else "a slot")
        with slots.slot(alone=alone):
            scope = "all tests" if request.only is None else f"{len(request.only)} test unit(s)"
            _log.info("%s: suite started: %s, %d changed file(s)", self.task.id, scope, len(request.changes))
            start, ending = time.monotonic(), "error"
            try:
                result = self.runner.run(request)
                ending = result.ended
            finally:
                seconds = time.monotonic() - start
                _log.info("%s: suite ended (%s) after %.1f s", self.task.id, ending, seconds)
        result.duration = seconds
        return result

    @functools.cached_property
    def _fixed(self) -> ProjectTree:
        return dataclasses.replace(self.source, tree=trees.apply(self.tree, self.fix))

    @functools.cached_property
    def _built_folders(self) -> set[str]:
        """The folders that exist only because the environment's build made them."""
        made = trees.folders(self.built.generated)
        own = [*self.parent.tree, *self.fix, *self._tests] if made else []
        return made - trees.folders(own)

    @functools.cached_property
    def _protected(self) -> list[str]:
        own = ((path, file) for path, file in self.tree.items() if not self.is_built(path))
        return [path for path, file in own if self.is_test(path) or self.is_test_config(path, file)]

    @functools.cached_property
    def _key(self) -> str:
        return cache.digest(records.dumps(self.task), self.sandbox_config.backend.name, self.sandbox_config.limits)


def key_of(changes: Changes) -> list[object]:
    """Return the part of a key for `TaskEnv.once` that stands for `changes`."""
    key: list[object] = []
    for path, file in sorted(changes.items()):
        key.append((path, file and (file.mode, hashlib.sha256(file.data).hexdigest())))
    return key


def with_needed_documents(
    task: Task, parent: Tree, conventions: Conventions, open_task: Callable[[Task], TaskEnv] | None = None
) -> Task:
    """Return `task` without the documents in its tests that no test needs, as they may tell how the bug was fixed.

    Only a run shows whether a document that test code names is needed. With no `open_task` to run in, it stays.
    """
    named = data_files.without_documentation(task, parent, conventions)
    if open_task is None:
        return named
    bare = data_files.without_documentation(named, parent, conventions, even_if_named=True)
    if bare.tests == named.tests:
        return named
    task_env = open_task(bare)
    without_documents = task_env.run(to_changes(named.fix), max_stops=MAX_STOPS)
    with_documents = task_env.run(task_env.fix)
    return named if any(map(without_documents.has_failed, with_documents.passed)) else bare


def source_of(task: Task, tree: Tree, conventions: Conventions) -> ProjectTree:
    """Return `tree` as the task's `ProjectTree`, with its stand-ins, its cache key and its folder in a sandbox."""
    folder = f"task/{SNAPSHOT}" if task.kind == "folder" else "repo"
    key = cache.digest(task.tree, sorted(task.submodules))
    if task.stand_ins:
        key = cache.digest(key, records.dumps(task.stand_ins))
    return ProjectTree(key, credentials.with_stand_ins(task, tree), task.root, folder, conventions)
