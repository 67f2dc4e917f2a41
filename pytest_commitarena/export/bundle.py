"""What another harness needs to run a task: an image's build context, and a self-contained grader."""

from __future__ import annotations

from pytest_commitarena.environments.exporting import ExportingRunner, ExportRequest, archive
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import diffs, snapshots
from pytest_commitarena.tasks.model import SNAPSHOT, Task, to_changes
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File, Tree


class ExportBundle:
    """One task ready for export in any format: its code, its fix, and the image and grader that its runner makes."""

    def __init__(self, task: Task, runner: ExportingRunner, settings: Settings) -> None:
        self.task, self.runner = task, runner
        self.parent = snapshots.read(task, settings.repo)
        self.tree = trees.apply(self.parent, to_changes(task.tests))
        self.repository = f"/task/{SNAPSHOT}" if task.kind == "folder" else "/testbed"
        self._request = ExportRequest(task, self.tree, self.repository, settings.base_image)

    @property
    def fix_diff(self) -> bytes:
        """The human fix, as a diff against `tree`."""
        return diffs.to_diff(self.tree, to_changes(self.task.fix))

    def build_context(self) -> Tree:
        """Return the image's build context. It has the failing code with its new tests, as our own workspace has."""
        return {**self.runner.export_image(self._request), "repo.tar": File(archive(self.tree))}

    def grader(self) -> Tree:
        """Return the files for `GRADER_HOME`, of which `grade.sh` exits with 0 for a pass."""
        return self.runner.export_grader(self._request)
