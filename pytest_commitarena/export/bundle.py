"""What another harness needs to run a task: an image's build context, and a self-contained grader."""

from __future__ import annotations

from abc import ABC, abstractmethod

from pytest_commitarena.environments.exporting import ExportingRunner, ExportRequest, archive
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import copies, credentials, data_files, diffs, snapshots
from pytest_commitarena.tasks.model import SNAPSHOT, Task, to_changes
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File, Tree


class Bundle(ABC):
    """One task ready for export: its code, its fix, and an image and a grader."""

    repository: str
    """The folder of `tree` in the image."""

    def __init__(self, task: Task, settings: Settings) -> None:
        """Raises `BrokenTask` if the task's tests hold a copy of its fix."""
        task = snapshots.checked(task, settings.repo)
        self.parent = credentials.with_stand_ins(task, snapshots.read(task, settings.repo))
        self.task = data_files.without_documentation(task, self.parent)
        copies.require_none(self.task, self.parent)
        self.tree = trees.apply(self.parent, to_changes(self.task.tests))

    @property
    def fix_diff(self) -> bytes:
        """The human fix, as a diff against `tree`."""
        return diffs.to_diff(self.tree, to_changes(self.task.fix))

    @abstractmethod
    def build_context(self) -> Tree:
        """Return the image's build context. It has the failing code with its new tests, as our own workspace has."""

    @abstractmethod
    def grader(self) -> Tree:
        """Return the files for `GRADER_HOME`."""


class ExportBundle(Bundle):
    """A task whose runner makes the image and the grader, for any format."""

    def __init__(self, task: Task, runner: ExportingRunner, settings: Settings) -> None:
        super().__init__(task, settings)
        self.runner = runner
        self.repository = f"/task/{SNAPSHOT}" if task.kind == "folder" else "/testbed"
        self._request = ExportRequest(self.task, self.tree, self.repository, settings.base_image)

    def build_context(self) -> Tree:
        """Return the runner's files for the image, and the tree as `repo.tar`."""
        return {**self.runner.export_image(self._request), "repo.tar": File(archive(self.tree))}

    def grader(self) -> Tree:
        """Return the files for `GRADER_HOME`, of which `grade.sh` exits with 0 for a pass."""
        return self.runner.export_grader(self._request)
