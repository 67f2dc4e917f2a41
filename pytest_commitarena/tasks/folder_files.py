"""Find the files of a task folder on disk, and hash its snapshot."""

from __future__ import annotations

import hashlib
from pathlib import Path

from pytest_commitarena.tasks import disk
from pytest_commitarena.tasks.model import SNAPSHOT
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Tree


def entries(folder: Path) -> dict[str, Path]:
    """Return what lies directly in the folder, by its name in lower case."""
    return {path.name.lower(): path for path in sorted(folder.glob("*"))}


def read_snapshot(folder: Path) -> Tree:
    """Return the files of the folder's snapshot, with any junk files."""
    top = entries(folder).get(SNAPSHOT, folder / SNAPSHOT)
    return disk.read(top, disk.walk(top))


def snapshot_hash(tree: Tree) -> str:
    """Return the hash that a task folder's task stores as its `tree`."""
    return hashlib.sha256(trees.pack(tree)).hexdigest()[:40]
