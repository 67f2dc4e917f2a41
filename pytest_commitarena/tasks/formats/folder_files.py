"""Read the files of a task folder, and undo what file managers, editors and Windows did to them.

Junk files are left out of the snapshot too, so a test that needs one must create it.
"""

from __future__ import annotations

import codecs
import hashlib
import re
from contextlib import suppress
from pathlib import Path

from pytest_commitarena.errors import InputError
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.model import SNAPSHOT
from pytest_commitarena.tasks.repos import disk
from pytest_commitarena.tasks.repos.git import GitFailed
from pytest_commitarena.util import trees, userfiles
from pytest_commitarena.util.trees import Changes, File, Tree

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
_MAX_DIFF_BYTES = 64 << 20
_CRLF_HEADER = re.compile(rb"^(?:diff --git |@@ -).*\r$", re.MULTILINE)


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


def find_snapshot(folder: Path, wanted_hash: str) -> Tree | None:
    """Return the folder's snapshot if it has this hash. The hashes of the first release include junk files."""
    whole = read_snapshot(folder)
    for tree in (without_junk(whole), whole):
        if snapshot_hash(tree) == wanted_hash:
            return tree
    return None


def without_junk(tree: Tree) -> dict[str, File]:
    """Return `tree` without thumbnail caches, editors' backups and the like."""
    return {path: file for path, file in tree.items() if not _JUNK.search(path)}


def with_unix_scripts(tree: Tree) -> dict[str, File]:
    """Return `tree` with LF line ends and no byte-order mark in its scripts. Data files keep their bytes."""
    return {path: _unix_script(path, file) for path, file in tree.items()}


def _unix_script(path: str, file: File) -> File:
    data = file.data.removeprefix(codecs.BOM_UTF8)
    is_script = data.startswith(b"#!") or path.lower().endswith((".sh", ".bash", ".env"))
    if not is_script or file.mode == trees.LINK or b"\0" in data:
        return file
    return File(data.replace(b"\r\n", b"\n"), file.mode)


def read_fix(path: Path, tree: Tree) -> Changes:
    """Return the changes that `fix.diff` makes to `tree`. Each changed file keeps the line ends that it has."""
    diff = userfiles.read_bytes(path, _MAX_DIFF_BYTES)
    if diff.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell's `>` writes it.
        diff = userfiles.read_text(path, _MAX_DIFF_BYTES).encode()
    diff = diff.removeprefix(codecs.BOM_UTF8) + b"\n\n"  # git needs a last line end, and a binary patch two.
    if not _CRLF_HEADER.search(diff):  # Then any CR in it is the files' own.
        with suppress(GitFailed):
            return diffs.from_diff(tree, diff)
    try:
        return _apply_ignoring_line_ends(tree, diff)
    except GitFailed as error:
        raise InputError(f"{path} does not apply to {SNAPSHOT}/. Fix it or remove it. git said: {error}") from None


def _apply_ignoring_line_ends(tree: Tree, diff: bytes) -> Changes:
    """Return the changes of a diff that is applied with all CRLF read as LF. Files that had CRLF get it back."""
    with_lf = {
        path: File(file.data.replace(b"\r\n", b"\n"), file.mode) for path, file in tree.items() if _is_crlf(file)
    }
    changes = diffs.from_diff({**tree, **with_lf}, re.sub(rb"\r{1,2}\n", b"\n", diff))
    for path, file in changes.items():
        if file and path in with_lf:
            changes[path] = File(file.data.replace(b"\n", b"\r\n"), file.mode)
    return changes


def _is_crlf(file: File) -> bool:
    """Return whether the file is text in which every line ends with CRLF."""
    return b"\0" not in file.data and file.data.count(b"\r\n") == file.data.count(b"\n") > 0
