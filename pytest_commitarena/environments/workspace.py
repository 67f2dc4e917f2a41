"""A sandbox with a project in it, as a fresh one-commit repository."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_commitarena.environments import services
from pytest_commitarena.environments.base import BuiltEnvironment, ProjectTree
from pytest_commitarena.environments.services import migrations
from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox.base import ENV, KEPT_OUTPUT, ROOT, Backend, Completed, Limits, Sandbox
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util.text import printable
from pytest_commitarena.util.trees import File

SUPPORT = "project"
_FOLDERS = re.compile(rf"(?<![\w/])({ROOT}|{ENV})\b")
# Odd attributes, or a path that git refuses, need not harm the tests. Status 1 means that some files were left out.
_ADD_WHAT_GIT_ACCEPTS = (
    "mkdir -p .git/info && echo '* -text -filter !working-tree-encoding' > .git/info/attributes && "
    "{ git add --all --ignore-errors || [ $? = 1 ]; }"
)


class Command(NamedTuple):
    """A command that was run in a workspace."""

    text: str
    timeout: float
    stdin: bytes


class WorkspaceFault(SandboxError):
    """A workspace failed while it was in use. The original error is its cause."""

    def __init__(self, message: str, commands: Sequence[Command] = ()) -> None:
        super().__init__(message)
        self.commands = list(commands)
        """What had been run in it, so that the fault can be reproduced."""


@dataclass(frozen=True)
class Workspace:
    """A running sandbox that holds a project's files and its built environment."""

    sandbox: Sandbox
    source: ProjectTree
    built: BuiltEnvironment
    recipe: Recipe
    _commands: list[Command] = field(default_factory=list, init=False, repr=False, compare=False)

    @property
    def folder(self) -> str:
        """The repository's folder in the sandbox."""
        return f"{self.sandbox.root}/{self.source.folder}"

    @property
    def cwd(self) -> str:
        """The project's root folder in the sandbox."""
        return f"{self.folder}/{self.source.root}".rstrip("/")

    def run(self, command: str, *, timeout: float, stdin: bytes = b"", keep: int = KEPT_OUTPUT) -> Completed:
        """Run a shell command in the project's root, and record it so that a fault can be reproduced."""
        self._commands.append(Command(command, timeout, stdin))
        return self.sandbox.run(command, timeout=timeout, cwd=self.cwd, stdin=stdin, keep=keep)

    def start_services(self) -> None:
        """Start the recipe's services, such as a database, and run its migrations on the code in this sandbox."""
        services.start(self.sandbox, self.recipe.services, self.cwd)
        if self.recipe.migrate:
            migrations.run(self.sandbox, self.recipe.migrate, self.cwd, self.folder, self.source.tree)

    def put_support(self) -> None:
        """Write the environment's support files, such as the project's scripts, into the sandbox."""
        files = self.built.support
        if self.sandbox.root != ROOT:
            files = {path: self._relocated(file) for path, file in files.items()}
        self.sandbox.put(f"{self.sandbox.root}/{SUPPORT}", files)

    def locate(self, text: str) -> str:
        """Return `text` with /sandbox and /env replaced by their real paths. They differ only if unconfined."""
        return _FOLDERS.sub(lambda found: self.sandbox.root if found[1] == ROOT else self.sandbox.env, text)

    def _relocated(self, file: File) -> File:
        """Return a text file with /sandbox and /env replaced by their real paths. Leave a binary as it is."""
        if b"\0" in file.data:
            return file
        return File(self.locate(file.data.decode("latin-1")).encode("latin-1"), file.mode)


@contextmanager
def open_workspace(
    backend: Backend, limits: Limits, source: ProjectTree, built: BuiltEnvironment, recipe: Recipe
) -> Iterator[Workspace]:
    """Start a sandbox with `source` in it, as a fresh git repository.

    The caller starts the services, once the files are as it wants them.
    """
    with backend.start(built.platform, built.key, limits) as sandbox:
        workspace = Workspace(sandbox, source, built, recipe)
        folders = [f"{sandbox.root}/{SUPPORT}/bin", *map(workspace.locate, built.path)]
        sandbox.variables["PATH"] = ":".join([*folders, sandbox.variables["PATH"]])
        sandbox.variables |= {name: workspace.locate(value) for name, value in built.variables.items()}
        sandbox.variables |= {"COMMITARENA_ENV": sandbox.env, **recipe.variables}
        sandbox.put(workspace.folder, source.tree)
        workspace.put_support()
        command = " && ".join(filter(None, [git_init(recipe.tag), built.startup]))
        done = sandbox.run(command, timeout=600, cwd=workspace.folder)
        if done.exit_code:
            remedy = " Raise `memory`." if done.limit else ""
            raise SandboxError(f"The workspace could not be made.{remedy} {printable(done.output)[-500:]}")
        try:
            yield workspace
        except SandboxError as error:
            raise WorkspaceFault(str(error), workspace._commands) from error


def git_init(tag: str | None) -> str:
    """Return a shell command that makes the current folder a git repository with one commit, and perhaps a tag.

    The commit has a fixed author and date, so that equal trees give equal versions.
    """
    config = "[user]\\nname = developer\\nemail = developer@localhost\\n[core]\\ncompression = 1\\nfsync = none\\n"
    config += "[maintenance]\\nauto = false\\n[gc]\\nauto = 0\\n"
    stamp = "2020-01-01T00:00:00Z"
    steps = [
        "git -c init.defaultBranch=main init --quiet --template=",
        f"printf '{config}' >> .git/config",
        f"{{ git add --all || {{ {_ADD_WHAT_GIT_ACCEPTS}; }}; }}",
        f"GIT_AUTHOR_DATE={stamp} GIT_COMMITTER_DATE={stamp} git commit --quiet --allow-empty -m Snapshot",
    ]
    if tag:
        steps.append(f"GIT_COMMITTER_DATE={stamp} git tag -m Release -- {shlex.quote(tag)}")
    return " && ".join(steps)
