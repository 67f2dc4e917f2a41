"""Read and write trees on the host's disk. A link is read and written as a link, and never followed."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_commitarena.errors import InputError, TooLarge
from pytest_commitarena.util import files, trees
from pytest_commitarena.util.trees import MAX_TREE_BYTES, MAX_TREE_FILES, File, Tree

# What `walk` skips is part of a task folder's stored hash, so no language or plugin may add to it.
_IGNORED = {".git", ".DS_Store", "node_modules", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox"}
_VIRTUAL_ENVIRONMENT_MARK = "pyvenv.cfg"


def walk(folder: Path, leaving_out: Iterable[str] = ()) -> Iterator[str]:
    """Yield the relative paths of the files under `folder`, without caches, virtual environments and `leaving_out`."""
    unwanted = set(leaving_out)
    for top, folders, names in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(top, name))]
        here = "" if top == str(folder) else f"{os.path.relpath(top, folder)}/"
        skipped = {name for name in [*folders, *names] if name in _IGNORED or here + name in unwanted}
        yield from (here + name for name in [*names, *links] if name not in skipped)
        skipped.update(name for name in folders if os.path.exists(f"{top}/{name}/{_VIRTUAL_ENVIRONMENT_MARK}"))
        folders[:] = [name for name in folders if name not in skipped]


def read(folder: Path, paths: Iterable[str]) -> dict[str, File]:
    """Read those of `paths` under `folder` that are files or links.

    Raises `TooLarge` if they exceed a tree's limits.
    """
    tree: dict[str, File] = {}
    room = MAX_TREE_BYTES
    for path in filter(trees.is_safe_path, paths):
        try:
            info = os.lstat(folder / path)
            room -= info.st_size
            if room < 0 or len(tree) >= MAX_TREE_FILES:
                raise TooLarge(f"{folder} has more than {MAX_TREE_FILES:,} files or {MAX_TREE_BYTES >> 30} GB.")
            if stat.S_ISLNK(info.st_mode):
                tree[path] = File(os.fsencode(os.readlink(folder / path)), trees.LINK)
            elif stat.S_ISREG(info.st_mode):
                mode = trees.EXECUTABLE if info.st_mode & stat.S_IXUSR else trees.REGULAR
                tree[path] = File((folder / path).read_bytes(), mode)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            raise InputError(f"{folder / path} cannot be read: {error.strerror}.") from None
    return dict(sorted(tree.items()))


def write(folder: Path, tree: Tree) -> None:
    files.put(str(folder), trees.pack(tree))
