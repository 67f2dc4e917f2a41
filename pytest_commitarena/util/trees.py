"""File trees and change sets, as bytes in memory. Nothing here touches a disk or follows a link."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from pytest_commitarena.util import files
from pytest_commitarena.util.files import EXECUTABLE, LINK, REGULAR

__all__ = ["EXECUTABLE", "LINK", "REGULAR", "Changes", "File", "Tree"]

MAX_TREE_BYTES = 1 << 30
MAX_TREE_FILES = 100_000


class File(NamedTuple):
    """The contents and git mode of a file or a symbolic link."""

    data: bytes
    """For a link, its target."""
    mode: int = REGULAR


Tree = Mapping[str, File]
"""Files by their relative path. Bytes of a name that are not UTF-8 are held as lone surrogates."""

Changes = Mapping[str, File | None]
"""What each changed path now holds; None if it was deleted."""


def is_safe_path(path: str) -> bool:
    """Return whether `path` stays below the tree's root and outside git's own folder."""
    try:
        files.encode_path(path)
    except UnicodeEncodeError:
        return False
    return "\0" not in path and all(part.lower() not in ("", ".", "..", ".git") for part in path.split("/"))


def parents(path: str) -> Iterator[str]:
    """Yield the folders above `path`, nearest first: "a/b" and then "a" for "a/b/c"."""
    while "/" in path:
        path = path.rpartition("/")[0]
        yield path


def compare(before: Tree, after: Tree) -> dict[str, File | None]:
    """Return the changes that turn `before` into `after`: each differing path's new file, or None if it was deleted."""
    paths = sorted(before.keys() | after.keys())
    return {path: after.get(path) for path in paths if before.get(path) != after.get(path)}


def apply(tree: Tree, changes: Changes) -> dict[str, File]:
    """Return a copy of `tree` with `changes` made.

    A new file replaces a file that stands where its folder must be, and a folder of its own name.
    """
    added = {path: file for path, file in changes.items() if file is not None}
    new = added.keys() - tree.keys()
    gone = changes.keys() | folders(new)
    if new:
        gone.update(path for folder in new.intersection(folders(tree)) for path in tree if folder in parents(path))
    kept = dict(tree)
    for path in gone:
        kept.pop(path, None)
    return kept | added


def folders(paths: Iterable[str]) -> set[str]:
    """Return the folders that hold any of `paths`, at any depth."""
    nearest = {path.rpartition("/")[0] for path in paths} - {""}
    return nearest.union(*map(parents, nearest))


def pack(tree: Tree) -> bytes:
    return files.pack((path, file.mode, file.data) for path, file in tree.items())


def unpack(archive: bytes) -> dict[str, File]:
    """Return the tree in an archive from `pack`. Raises `ValueError` if the archive is damaged."""
    return {path: File(data, mode) for path, mode, data in files.unpack(archive)}
