"""Read a task folder's `fix.diff`, whatever an editor or a checkout did to its line ends."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from pathlib import Path

from pytest_commitarena.errors import InputError
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.git import GitFailed
from pytest_commitarena.tasks.model import SNAPSHOT
from pytest_commitarena.util import userfiles
from pytest_commitarena.util.trees import Changes, File, Tree

_MAX_BYTES = 64 << 20
_CRLF_HEADER = re.compile(rb"^(?:diff --git |@@ -).*\r$", re.MULTILINE)


def read(path: Path, tree: Tree) -> Changes:
    """Return the changes that the diff makes to `tree`. Each changed file keeps the line ends that it has."""
    diff = userfiles.read_bytes(path, _MAX_BYTES)
    if diff.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell's `>` writes it.
        diff = userfiles.read_text(path, _MAX_BYTES).encode()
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
