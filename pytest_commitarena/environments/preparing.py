"""Add to a runner's environment what any recipe may ask for: its servers, and the files of its `prepare` commands."""

from __future__ import annotations

import dataclasses
import shlex

from pytest_commitarena.environments import services
from pytest_commitarena.environments.base import BuiltEnvironment, ProjectTree
from pytest_commitarena.environments.building import MAX_MADE_BYTES
from pytest_commitarena.environments.services import servers
from pytest_commitarena.environments.workspace import Workspace, open_workspace
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Backend, Limits
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.files import decode_path
from pytest_commitarena.util.text import printable, shorten
from pytest_commitarena.util.trees import Changes, File, Tree

TIMEOUT_S = 600
_EMPTY_FOLDERS = ".git/empty-folders"
"""Lists them among the files that were made. No file of a repository can have this path."""


def with_servers_and_files(
    backend: Backend, limits: Limits, parent: ProjectTree, tests: Changes, built: BuiltEnvironment, recipe: Recipe
) -> BuiltEnvironment:
    """Return `built` with the recipe's servers and prepared files. Raises `BuildError`."""
    if recipe.services:
        built = dataclasses.replace(built, platform=servers.with_servers(backend, built.platform, recipe.services))
    return with_prepared_files(backend, limits, parent, tests, built, recipe)


def with_prepared_files(
    backend: Backend, limits: Limits, parent: ProjectTree, tests: Changes, built: BuiltEnvironment, recipe: Recipe
) -> BuiltEnvironment:
    """Return `built` with the new files and folders that `prepare` makes of `parent` and `tests`. They are cached.

    The commands have no network, and no file that was there changes. Raises `BuildError` if a command fails.
    """
    if not recipe.prepare:
        return built
    source = dataclasses.replace(parent, tree=built.starting_tree(parent.tree, tests))
    limits = dataclasses.replace(limits, memory=max(limits.memory, recipe.memory))

    def run_commands() -> bytes:
        with open_workspace(backend, limits, source, built, recipe) as workspace:
            services.start(workspace.sandbox, recipe.services, workspace.cwd)
            for command in recipe.prepare:
                _run(workspace, command)
            return trees.pack(_new_files(workspace))

    key = cache.digest("prepare", backend.identity(built.platform), built.key, parent.key, parent.root, tests, recipe)
    made = dict(trees.unpack(cache.once(cache.folder("generated") / key, run_commands)))
    folders = [decode_path(path) for path in made.pop(_EMPTY_FOLDERS).data.split(b"\0") if path]
    startup = [built.startup, shlex.join(["mkdir", "-p", *folders]) if folders else ""]
    return dataclasses.replace(
        built, generated={**built.generated, **made}, prepared=list(made), startup=" && ".join(filter(None, startup))
    )


def find_command(workspace: Workspace, *tests: str) -> str:
    """Return a `find` command for the repository's own paths that fit `tests`. Tools' folders are not looked into."""
    names = [word for name in sorted(workspace.source.conventions.ignored_dirs) for word in ("-o", "-name", name)]
    words = ["find", ".", "(", "-name", ".git", *names, ")", "-prune", "-o", *tests, "-print0"]
    return f"cd {shlex.quote(workspace.folder)} && {shlex.join(words)}"


def _run(workspace: Workspace, command: str) -> None:
    done = workspace.run(command, timeout=TIMEOUT_S)
    if done.exit_code:
        ending = f"reached the limit on {done.limit}" if done.limit else "failed"
        raise BuildError(
            f"A `prepare` command {ending}. It runs in the project's folder, with no network.",
            shorten(f"$ {command}\n".replace("\n", "\n$ ", command.count("\n")) + printable(done.output), 20_000),
        )


def _new_files(workspace: Workspace) -> Tree:
    sandbox, tree = workspace.sandbox, workspace.source.tree
    listing = sandbox.compare(workspace.folder, tree, workspace.source.conventions.ignored_dirs)
    sizes = {path: size for path, size in listing.changed if path not in tree}
    if not listing.complete or sum(sizes.values()) > MAX_MADE_BYTES:
        raise BuildError(f"`prepare` left more than {MAX_MADE_BYTES >> 20} MB, or too many files, in the repository.")
    folders = workspace.run(find_command(workspace, "-type", "d", "-empty"), timeout=TIMEOUT_S).output
    return {**sandbox.get(workspace.folder, list(sizes), MAX_MADE_BYTES), _EMPTY_FOLDERS: File(folders)}
