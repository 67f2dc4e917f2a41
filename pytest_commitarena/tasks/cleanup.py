"""Undo what file managers, editors and Windows do to a task folder: stray files, and CRLF in shell scripts."""

from __future__ import annotations

import codecs
import re

from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File, Tree

_JUNK = re.compile(
    r"""
    (?:^|/) (?: __MACOSX | \.idea ) /
    | (?:^|/) (?:
        (?:eh)?thumbs\.db | desktop\.ini | \.DS_Store | \.directory | \._[^/]+ | [^/]+:Zone\.Identifier
        | [^/]+~ | \.[^/]+\.sw[a-p] | \#[^/]+\# | \.\#[^/]+
    ) $
    | ^ (?: task\.md | task\.ya?ml | test\.sh | fix\.diff ) \. (?: bak | orig ) $
    """,
    re.IGNORECASE | re.VERBOSE,
)


def without_junk(tree: Tree) -> dict[str, File]:
    """Return `tree` without thumbnail caches, editors' backups and the like."""
    return {path: file for path, file in tree.items() if not _JUNK.search(path)}


def with_unix_scripts(tree: Tree) -> dict[str, File]:
    """Return `tree` with LF line ends and no byte-order mark in its scripts. Data files keep their bytes."""
    return {path: _unix_script(path, file) for path, file in tree.items()}


def _unix_script(path: str, file: File) -> File:
    """Return a script with LF line ends and no byte-order mark. Any other file is returned as it is."""
    data = file.data.removeprefix(codecs.BOM_UTF8)
    is_script = data.startswith(b"#!") or path.lower().endswith((".sh", ".bash", ".env"))
    if not is_script or file.mode == trees.LINK or b"\0" in data:
        return file
    return File(data.replace(b"\r\n", b"\n"), file.mode)
