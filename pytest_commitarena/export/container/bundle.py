"""The build context and the grader of a task whose runner has no export of its own."""

from __future__ import annotations

import dataclasses
import functools
import gzip
import pickle
import posixpath
import shlex
import sys
from importlib import metadata, resources
from pathlib import Path

from packaging.requirements import Requirement

from pytest_commitarena.environments.exporting import archive
from pytest_commitarena.errors import InputError
from pytest_commitarena.export.bundle import Bundle
from pytest_commitarena.export.container import layout
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import ROOT
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.task_env import source_of
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import disk, snapshots
from pytest_commitarena.tasks.model import Task, with_limits
from pytest_commitarena.util import records
from pytest_commitarena.util.trees import EXECUTABLE, File, Tree

_PACKAGE = __name__.partition(".")[0]
_UNUSED_FOLDERS = ("cli", "plugin", "report")
UNUSED_PACKAGES = (
    *("detect-secrets", "docker", "litellm", "natsort", "numpy", "poetry-core", "pygit2", "pytest-html"),
    *("pytest-xdist", "python-dotenv", "pyyaml", "rich", "scipy", "tenacity"),
)
"""Our dependencies that no build and no verdict needs. Any other, such as a new language's parser, is installed."""


class ContainerBundle(Bundle):
    """A task whose image holds its runner and our own building and scoring, so that it is graded as we grade it."""

    def __init__(self, task: Task, runner: Runner, settings: Settings) -> None:
        task = with_limits(task, settings)
        # The stored task counts. Scoring must not move test data out of an older task's fix, as the image lacks it.
        super().__init__(
            dataclasses.replace(task, split=dataclasses.replace(task.split, data=task.split.data or [])), settings
        )
        self._runner, self._source = runner, source_of(self.task, self.parent)
        self._image = settings.base_image or f"python:{interpreters.RUNNING}-slim"
        self.repository = f"{ROOT}/{self._source.folder}"

    def build_context(self) -> Tree:
        """Return the image's build context. Of the task it has the failing code, the new tests and the recipe."""
        task, source = self.task, self._source
        cwd = posixpath.normpath(f"{self.repository}/{task.root}")
        if not cwd.isprintable():
            raise InputError(f"A Dockerfile cannot name the folder {task.root!r}. Leave out the task {task.id}.")
        dockerfile = _own_file("Dockerfile.template").decode().format(image=self._image, cwd=shlex.quote(cwd))
        request = layout.BuildRequest(task.environment, task.tests, source.key, source.root, source.folder)
        return {
            "Dockerfile": File(dockerfile.encode()),
            "install.sh": File(_own_file("install.sh")),
            "packages.txt": File("".join(f"{line}\n" for line in _packages()).encode()),
            "code.tar.gz": File(_code(type(self._runner))),
            layout.REQUEST: File(records.dumps(request, indent=1).encode()),
            layout.RUNNER: File(_pickled(self._runner)),
            layout.TREE: File(snapshots.compress(self.parent)),
        }

    def grader(self) -> Tree:
        """Return Harbor's `test.sh`, and the task with its fix, against which scoring checks a failure."""
        task = dataclasses.replace(self.task, repo=None, folder=None)
        return {
            "test.sh": File(_own_file("test.sh"), EXECUTABLE),
            layout.TASK: File(records.dumps(task, indent=1).encode()),
        }


@functools.cache
def _packages() -> list[str]:
    """Return the packages that the grader needs. They are not pinned, as the image may have another Python."""
    needed = (Requirement(line) for line in metadata.requires("pytest-commitarena") or ())
    return [str(one) for one in needed if not one.marker and one.name not in UNUSED_PACKAGES]


@functools.cache
def _code(runner_class: type) -> bytes:
    """Return an archive of our package, and of the modules or packages that define a plugin's runner."""
    names = {base.__module__.partition(".")[0] for base in runner_class.__mro__} - sys.stdlib_module_names
    files: dict[str, File] = {}
    for name in sorted(names | {_PACKAGE}):
        module = sys.modules[name]
        for folder in map(Path, getattr(module, "__path__", ())):
            paths = disk.walk(folder, _UNUSED_FOLDERS if name == _PACKAGE else ())
            visible = (path for path in paths if "/." not in f"/{path}")
            files |= {f"{name}/{path}": File((folder / path).read_bytes()) for path in sorted(visible)}
        if module.__file__ and not hasattr(module, "__path__"):
            files[Path(module.__file__).name] = File(Path(module.__file__).read_bytes())
    return gzip.compress(archive(files), 6, mtime=0)


def _pickled(runner: Runner) -> bytes:
    """Return the runner as a pickle, or raise `InputError`."""
    try:
        return pickle.dumps(runner, 4)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"The runner {runner.name} cannot be exported, as it cannot be pickled: {error}. Define its class at the "
            "top of a module, or implement `ExportingRunner`."
        ) from None


def _own_file(name: str) -> bytes:
    """Return a file of this package."""
    return resources.files(__package__).joinpath(name).read_bytes()
