"""What another harness needs to run a task: an image that holds its runner and our scoring, and a grader."""

from __future__ import annotations

import dataclasses
import functools
import gzip
import io
import pickle
import posixpath
import shlex
import sys
import tarfile
from importlib import metadata, resources
from pathlib import Path
from typing import NoReturn

from packaging.requirements import Requirement

from pytest_commitarena.contestants.base import AttemptContext, ContestantSpec
from pytest_commitarena.errors import InputError
from pytest_commitarena.export import container
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import ROOT
from pytest_commitarena.scoring import hidden_tests
from pytest_commitarena.scoring.beyond_tests import check_commands
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.task_env import TaskEnv, source_of, with_needed_documents
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import comparison, diffs
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Edit, Task, tests_for_building, to_changes, to_edits, with_limits
from pytest_commitarena.tasks.recipe import Environment
from pytest_commitarena.tasks.repos import credentials, disk, snapshots
from pytest_commitarena.tasks.splits import copies
from pytest_commitarena.util import cache, records, trees
from pytest_commitarena.util.trees import EXECUTABLE, LINK, File, Tree

_PACKAGE = __name__.partition(".")[0]
_UNUSED_FOLDERS = ("cli", "plugin", "report")
UNUSED_PACKAGES = (
    *("detect-secrets", "docker", "litellm", "natsort", "numpy", "pygit2"),
    *("pytest-html", "pytest-xdist", "rich", "scipy"),
)
"""Our dependencies that no build and no verdict needs. Any other, such as a new language's parser, is installed."""


@dataclasses.dataclass(frozen=True)
class HiddenTests:
    """What an agent gets of a task whose new tests are hidden, as in a run with `prompt=issue`."""

    problem: str
    changes: list[Edit]
    """They take the tests out of the workspace."""
    environment: Environment

    @classmethod
    def of(cls, task_env: TaskEnv) -> HiddenTests:
        """The tests are run here, as the prompt must tell the names and texts that they insist on."""

        def no_model(*_: object) -> NoReturn:
            raise AssertionError("An export calls no model.")

        ctx = AttemptContext(task_env, ContestantSpec("", "", prompt="issue"), no_model, no_model)
        return cls(ctx.problem(), to_edits(ctx.context_changes), ctx.shown_env.task.environment)


class Bundle:
    """One task ready for export: its code, its fix, its image and its grader."""

    def __init__(
        self,
        task: Task,
        runner: Runner,
        conventions: Conventions,
        settings: Settings,
        hidden: HiddenTests | None = None,
    ) -> None:
        """Raises `BrokenTask` if the task's tests hold a copy of its fix."""
        _require_exportable(task)
        self.hidden, self._digest = hidden, task_digest(task)
        if hidden:
            task = hidden_tests.as_scored(task, conventions)
        # The stored task counts. Scoring must not move test data out of an older task's fix, as the image lacks it.
        split = dataclasses.replace(task.split, data=task.split.data or [])
        task = with_limits(dataclasses.replace(task, split=split), settings)
        task = credentials.TaskCleaner(conventions, settings.repo).clean(task)
        self.parent = credentials.with_stand_ins(task, snapshots.read(task, settings.repo))
        self.task = with_needed_documents(task, self.parent, conventions)
        copies.require_none(self.task, self.parent, conventions)
        self._runner, self._source = runner, source_of(self.task, self.parent, conventions)
        self._image = settings.base_image or _default_image(task.environment.recipe.python)
        self.check_commands = check_commands(runner, self.task) if self.task.kind == "commit" else []
        self.repository = f"{ROOT}/{self._source.folder}"
        """The repository's folder in the image."""

    @property
    def fix_diff(self) -> bytes:
        """The human fix, as a diff against the code that the agent gets."""
        tests = to_changes([*self.task.tests, *(self.hidden.changes if self.hidden else ())])
        return diffs.to_diff(trees.apply(self.parent, tests), to_changes(self.task.fix))

    def build_context(self) -> Tree:
        """Return the image's build context. Of the task it has the failing code, the new tests and the recipe."""
        task, source = self.task, self._source
        cwd = posixpath.normpath(f"{self.repository}/{task.root}")
        if not cwd.isprintable():
            raise InputError(f"A Dockerfile cannot name the folder {task.root!r}. Leave out the task {task.id}.")
        dockerfile = _own_file("Dockerfile.template").decode().format(image=self._image, cwd=shlex.quote(cwd))
        for_building = list(tests_for_building(task))
        request = container.BuildRequest(
            key=source.key,
            root=source.root,
            folder=source.folder,
            conventions=source.conventions,
            environment=task.environment,
            tests=task.tests,
            tests_for_building=for_building,
            hidden=self.hidden.changes if self.hidden else [],
            shown_environment=self.hidden.environment if self.hidden else None,
        )
        return {
            "Dockerfile": File(dockerfile.encode()),
            "install.sh": File(_own_file("install.sh")),
            "packages.txt": File("".join(f"{line}\n" for line in _packages()).encode()),
            "code.tar.gz": File(_code(type(self._runner))),
            container.REQUEST: File(records.dumps(request, indent=1).encode()),
            container.RUNNER: File(_pickled(self._runner)),
            container.TREE: File(snapshots.compress(self.parent)),
        }

    def grader(self) -> Tree:
        """Return `test.sh`, which writes Harbor's reward, and the task with its fix. They come after the agent."""
        task = dataclasses.replace(self.task, repo=None, folder=None)
        origin = {"task_digest": self._digest, "prompt": "issue" if self.hidden else "tests"}
        return {
            container.ORIGIN: File(records.dumps(origin).encode()),
            "test.sh": File(_own_file("test.sh"), EXECUTABLE),
            container.TASK: File(records.dumps(task, indent=1).encode()),
        }


def task_digest(task: Task) -> str:
    return cache.digest(comparison.fingerprint(task))


def _require_exportable(task: Task) -> None:
    recipe = task.environment.recipe
    if recipe.setup_model:
        raise InputError(
            f"{recipe.setup_model} wrote the recipe of {task.id}, and `docker build` would run it with a network. "
            "Read the settings that `mine` printed, put them into commitarena.yaml, and mine into a new file."
        )
    if recipe.image:
        raise InputError(f"{task.id} uses an `image` as it is, and cannot be exported. Mine with `base-image` instead.")


def archive(tree: Tree) -> bytes:
    """Return `tree` as a tar archive. Equal trees give equal bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for path, file in tree.items():
            member = tarfile.TarInfo(path)
            member.mtime, member.mode = 1_600_000_000, file.mode & 0o777 or 0o777
            if file.mode == LINK:
                member.type, member.linkname = tarfile.SYMTYPE, file.data.decode(errors="surrogateescape")
            else:
                member.size = len(file.data)
            tar.addfile(member, io.BytesIO(file.data))
    return buffer.getvalue()


def _default_image(python: str) -> str:
    """Return the slim image of the task's Python. That of 3.7 cannot run uv, so there the build downloads 3.7."""
    if python in ("", "current", "3.7"):
        python = interpreters.RUNNING
    return f"python:{python}-slim"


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
    try:
        return pickle.dumps(runner, 4)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"The runner {runner.name} cannot be exported, as it cannot be pickled: {error}. Define its class at the "
            "top of a module."
        ) from None


def _own_file(name: str) -> bytes:
    return resources.files(__package__).joinpath("container", name).read_bytes()
