"""Find the tree that a task starts from: in the cache, in the user's clone, or where it was mined."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pytest_commitarena.errors import InputError
from pytest_commitarena.tasks.formats import folder_files
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.trees import Tree


def path(task: Task) -> Path:
    return cache.folder("trees") / "-".join([task.tree, cache.digest(sorted(task.submodules))[:8]])


def compress(tree: Tree) -> bytes:
    """Return a tree as compressed bytes, the form in which it is cached and sent to workers."""
    return zlib.compress(trees.pack(tree), 1)


def load(task: Task, fetch: Callable[[], bytes]) -> Tree:
    """Return the task's tree from the cache. If it is not there, `fetch` gives its compressed bytes.

    `fetch` is called once for each cache, so a tree travels to a host once.
    """
    try:
        return trees.unpack(zlib.decompress(cache.once(path(task), fetch)))
    except zlib.error:  # Damaged by a power cut.
        path(task).unlink(missing_ok=True)
        return trees.unpack(zlib.decompress(cache.once(path(task), fetch)))


def read(task: Task, clone: str | None = None) -> Tree:
    """Return the task's tree, from the cache or else from its repository or folder. `clone` is tried first of those."""
    return load(task, lambda: find(task, clone))


def store(task: Task, tree: Tree) -> None:
    """Put the task's tree into the cache, unless it is there already."""
    cache.once(path(task), lambda: compress(tree))


def find_or_none(task: Task) -> Tree | None:
    """Return the task's tree, or None if it is nowhere to be found."""
    try:
        return trees.unpack(zlib.decompress(find(task)))
    except (InputError, zlib.error):
        return None


def find(task: Task, clone: str | None = None) -> bytes:
    """Return the task's compressed tree from the cache, its folder or a repository. Raises `InputError` if none has it.

    It takes no lock, as the caller of `load` may hold one while it waits for this.
    """
    with suppress(FileNotFoundError):
        return path(task).read_bytes()
    if task.kind == "folder":
        tree = folder_files.find_snapshot(Path(task.folder or task.id), task.tree)
        if tree is not None:
            return compress(tree)
        raise InputError(f"The task folder {task.folder} is gone, or has changed since it was read. Restore it.")
    from pytest_commitarena.tasks.repos.repository import Repository

    fault = "The task names no repository."
    for source in filter(None, [clone, task.repo, "."]):
        for refresh in (False, True):
            try:
                return compress(Repository(source, refresh=refresh).read(task.tree, task.submodules))
            except KeyError:
                if source != ".":
                    fault = f"{source} lacks the commit {task.parent}; if it is shallow, run `git fetch --unshallow`."
            except InputError as error:
                fault = fault if source == "." else str(error)
                break
    raise InputError(f"The code of {task.id} cannot be found. {fault} Name a clone that has it with `repo`.")
