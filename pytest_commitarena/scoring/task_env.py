"""One task on this machine: its workspace, and runs of its suite."""

from __future__ import annotations

import copy
import dataclasses
import functools
import hashlib
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.workspace import Workspace, open_workspace
from pytest_commitarena.sandbox.base import Backend, Limits
from pytest_commitarena.scoring import slots
from pytest_commitarena.scoring.runner import Runner, SuiteRequest, SuiteRun, is_test_config
from pytest_commitarena.tasks import data_files
from pytest_commitarena.tasks.model import SNAPSHOT, Task, to_changes, to_edits
from pytest_commitarena.util import cache, records, trees
from pytest_commitarena.util.renames import old_arguments, old_attributes
from pytest_commitarena.util.trees import Changes, File, Tree

_MAX_STOPS = 3


@dataclass(frozen=True)
class SandboxConfig:
    backend: Backend
    limits: Limits
    memo: Path | None = None
    """Where the workers of one run share the suite runs that they have made. None: nothing is reused."""


@old_attributes(host="sandbox_config", prepared="built", steers="is_test_config")
class TaskEnv:
    def __init__(self, sandbox_config: SandboxConfig, runner: Runner, task: Task, parent: Tree) -> None:
        """Builds the task's environment, unless it is built."""
        self.sandbox_config, self.runner = sandbox_config, runner
        self.parent = source_of(task, parent)
        self.built = runner.prepare(sandbox_config.backend, task.environment, self.parent, to_changes(task.tests))
        self._use(dataclasses.replace(task, environment=self.built.environment or task.environment))
        if task.split.data is None and task.fix:
            self._separate_test_data()

    def _use(self, task: Task) -> None:
        self.task = task
        self.tree = trees.apply({**self.parent.tree, **self.built.generated}, to_changes(task.tests))
        """What every attempt starts from."""
        self.source = dataclasses.replace(self.parent, tree=self.tree)
        self.fix = to_changes(task.fix)
        self._tests = {edit.path for edit in task.tests}
        for stale in ("_key", "_protected", "_fixed"):
            vars(self).pop(stale, None)

    def _separate_test_data(self) -> None:
        """Divide a task as mining would, if its split says nothing of test data. The stored task does not change."""
        task, fix, recipe = self.task, self.fix, self.task.environment.recipe
        fixed = trees.apply(self.parent.tree, to_changes([*task.tests, *task.fix]))
        data = data_files.leaving_a_fix(data_files.Finder(fixed, task.split, recipe, task.root).find(fix), fix)

        def move(paths: Collection[str]) -> None:
            rest = {path: file for path, file in fix.items() if path not in paths}
            split = dataclasses.replace(task.split, data=list(paths))
            split = data_files.with_all_data(split, fixed, rest, recipe, task.root)
            tests = [*task.tests, *(edit for edit in task.fix if edit.path in paths)]
            self._use(dataclasses.replace(task, tests=tests, fix=to_edits(rest), split=split))

        move(data)
        doubtful = data_files.doubtful(data, self.parent.tree)
        if doubtful and not self.run({}).unmet(task.fail_to_pass):
            move(data.keys() - doubtful)

    def with_task(self, **fields: Any) -> TaskEnv:
        """The same files and environment, for a task that differs in its lists or limits."""
        other = copy.copy(self)
        other.task = dataclasses.replace(self.task, **fields)
        for stale in ("_key", "_protected"):
            vars(other).pop(stale, None)
        return other

    def is_test(self, path: str) -> bool:
        return path not in self.fix and (path in self._tests or self.task.split.is_test(path))

    def is_built(self, path: str) -> bool:
        """Whether the environment's build made it, or made the folder that it lies in."""
        is_made = path in self.built.generated or not self._built_folders.isdisjoint(trees.parents(path))
        return is_made and path not in self.parent.tree and path not in self.fix and path not in self._tests

    def is_test_config(self, path: str, file: File | None) -> bool:
        """Mining found that no file of the human fix steers, so such a file is held against the fix's."""
        source = self._fixed if path in self.fix else self.source
        return is_test_config(self.runner, source, self.task.environment, path, file)

    @old_arguments(kits="tool_mounts")
    def open(
        self, *changes: Changes, tool_mounts: Sequence[str] = (), limits: Limits | None = None
    ) -> AbstractContextManager[Workspace]:
        source = dataclasses.replace(self.source, tree=functools.reduce(trees.apply, changes, self.tree))
        platform = dataclasses.replace(
            self.built.platform, tool_mounts=tuple(dict.fromkeys([*self.built.platform.tool_mounts, *tool_mounts]))
        )
        built = dataclasses.replace(self.built, platform=platform)
        return open_workspace(
            self.sandbox_config.backend,
            limits or self.sandbox_config.limits,
            source,
            built,
            self.task.environment.recipe,
        )

    def run(
        self,
        changes: Changes,
        only: Sequence[str] | None = None,
        *,
        again: bool = False,
        alone: bool = False,
        max_stops: int = _MAX_STOPS,
    ) -> SuiteRun:
        """The suite, in a fresh sandbox. `again` asks for a second opinion rather than the first once more."""

        def run() -> bytes:
            new = [path for path in changes if path not in self.tree]
            request = SuiteRequest(
                self.task, changes, only, self._protected, new, max_stops, functools.partial(self.open, changes)
            )
            with slots.slot(alone=alone):
                start = time.monotonic()
                found = self.runner.run(request)
            found.duration = time.monotonic() - start
            return records.dumps(found).encode()

        content = [
            (path, file and (file.mode, hashlib.sha256(file.data).hexdigest())) for path, file in changes.items()
        ]
        return records.loads(SuiteRun, self.once(("suite", sorted(content), only, again), run))

    def once(self, key: object, make: Callable[[], bytes]) -> bytes:
        return (
            cache.once(self.sandbox_config.memo / cache.digest(self._key, key), make)
            if self.sandbox_config.memo
            else make()
        )

    @functools.cached_property
    def _fixed(self) -> ProjectTree:
        return dataclasses.replace(self.source, tree=trees.apply(self.tree, self.fix))

    @functools.cached_property
    def _built_folders(self) -> set[str]:
        made = {folder for path in self.built.generated for folder in trees.parents(path)}
        own = [*self.parent.tree, *self.fix, *self._tests] if made else []
        return made - {folder for path in own for folder in trees.parents(path)}

    @functools.cached_property
    def _protected(self) -> list[str]:
        own = ((path, file) for path, file in self.tree.items() if not self.is_built(path))
        return [path for path, file in own if self.is_test(path) or self.is_test_config(path, file)]

    @functools.cached_property
    def _key(self) -> str:
        return cache.digest(records.dumps(self.task), self.sandbox_config.backend.name, self.sandbox_config.limits)


def source_of(task: Task, tree: Tree) -> ProjectTree:
    folder = f"task/{SNAPSHOT}" if task.kind == "folder" else "repo"
    return ProjectTree(cache.digest(task.tree, sorted(task.submodules)), tree, task.root, folder)
