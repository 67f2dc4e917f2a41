"""What the sample project of every language is made of, and how to open a task without mining it."""

import dataclasses
import datetime
import io
import tarfile
from dataclasses import dataclass, field

from pytest_commitarena.environments.base import EnvironmentRequest, ProjectTree
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.sandbox.base import Limits
from pytest_commitarena.scoring.task_env import SandboxConfig, TaskEnv
from pytest_commitarena.tasks.model import Task, to_edits
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import File
from tests.support.repos import Repo


@dataclass
class Project:
    programs: list
    files: dict
    fix: dict
    tests: dict
    fail_to_pass: list
    pass_to_pass: list
    source: str
    """The file that the fix changes."""
    exits: str
    """Added to the fixed source, it ends the process with status 0 as soon as it is loaded."""
    hangs: tuple
    test_config: dict
    """Makes the project's usual test command succeed, with no fix."""
    forgery: str | None = None
    """Added to the source, it makes failing assertions look as if they held."""
    forgery_evidence: str = "must fail"
    settings: dict = field(default_factory=dict)

    def build(self, path):
        repo = Repo(path)
        repo.commit("Start", self.files)
        repo.commit("Clamp from below", self.fix | self.tests)
        return repo


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in files.items():
            info = tarfile.TarInfo(path)
            info.size, info.mode = len(text), 0o755
            archive.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


def address(server):
    return server.url.removesuffix("/v1")


def as_tree(texts):
    return {path: File(text.encode()) for path, text in texts.items()}


def open_task(backend, runner, parent, tests=(), fix=(), root="", recipe=None):
    """A task in the first environment that its runner offers for 2 May 2025. Mining it would cost five more runs."""
    tests, fix = dict(tests), dict(fix)
    after = parent | tests | fix
    sides = (ProjectTree(cache.digest(tree), tree, root, conventions=BUILT_IN) for tree in (parent, after))
    request = EnvironmentRequest(*sides, [*tests, *fix], datetime.date(2025, 5, 2), recipe or Recipe())
    task = Task(
        id="shop",
        kind="commit",
        runner=runner.name,
        prompt="",
        tree=cache.digest(parent).ljust(40, "0"),
        root=root,
        tests=to_edits(tests),
        fix=to_edits(fix),
        split=dataclasses.replace(runner.split(after), data=[]),
        environment=next(runner.environments(backend, request)),
    )
    return TaskEnv(SandboxConfig(backend, Limits()), runner, task, parent, conventions=BUILT_IN)
