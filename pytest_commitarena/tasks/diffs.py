"""Convert change sets to and from git diffs, and show them as text of limited length for people and models."""

from __future__ import annotations

import difflib
import re
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_commitarena.tasks.repos.git import GitFailed, git
from pytest_commitarena.util import trees
from pytest_commitarena.util.files import decode_path, encode_path
from pytest_commitarena.util.text import fair_share, printable, shorten
from pytest_commitarena.util.trees import Changes, File, Tree

_LONGEST_SHOWN = 20_000
"""Lines. Comparing longer files can take minutes."""
_DISPLAYED_FILE = re.compile(
    r"^--- (?:a/(.*)|/dev/null)\n\+\+\+ (?:b/(.*)|/dev/null)\n(?:(?!--- .*\n\+\+\+ |```$).*\n)*", re.MULTILINE
)


def to_diff(tree: Tree, changes: Changes) -> bytes:
    """Return a binary git diff with which `git apply` makes `changes` to `tree`."""
    after = trees.apply(tree, changes)
    touched = trees.compare(tree, after)
    if not touched:
        return b""
    sides = [{path: side[path] for path in touched if path in side} for side in (tree, after)]
    with _temporary_repository(*sides) as folder:
        flags = ["-r", "-p", "--binary", "--full-index", "--no-renames"]
        return git(folder, "diff-tree", *flags, "side0", "side1", isolated=True)


def to_partial_diff(tree: Tree, changes: Changes) -> bytes:
    """Return a git diff in which a path that git refuses is left out and named in a comment.

    It raises only if git is broken.
    """
    try:
        return to_diff(tree, changes)
    except GitFailed:
        to_diff({}, {"file": File(b"")})
    touched = trees.compare(tree, trees.apply(tree, changes))
    return _accepted_part(tree, list(touched.items()))


def _accepted_part(tree: Tree, changes: list[tuple[str, File | None]]) -> bytes:
    """Return the diff of the changes that git accepts. The others are found by bisection, and become comments."""
    try:
        return to_diff({path: tree[path] for path, _ in changes if path in tree}, dict(changes))
    except GitFailed:
        if len(changes) == 1:
            return f"# Left out, as git refuses it: {changes[0][0]!a}\n".encode()
    half = len(changes) // 2
    return _accepted_part(tree, changes[:half]) + _accepted_part(tree, changes[half:])


def from_diff(tree: Tree, diff: bytes) -> dict[str, File | None]:
    """Return the changes that `diff` makes to `tree`. Raises `GitFailed` if it does not apply."""
    if not diff.strip():
        return {}
    with _temporary_repository(tree) as folder:
        git(folder, "read-tree", "side0", isolated=True)
        git(folder, "apply", "--cached", "--whitespace=nowarn", stdin=diff, isolated=True)
        fields = git(folder, "diff-index", "--cached", "-z", "side0", isolated=True).split(b"\0")
        changes: dict[str, File | None] = {}
        for status, path in zip(fields[::2], fields[1::2], strict=False):
            _, mode, _, blob, _ = status.decode().split()
            is_file = int(mode, 8) in (trees.REGULAR, trees.EXECUTABLE, trees.LINK)
            data = git(folder, "cat-file", "blob", blob, isolated=True) if is_file else b""
            changes[decode_path(path)] = File(data, int(mode, 8)) if is_file else None
        return changes


def display(tree: Tree, changes: Changes, limit: int) -> str:
    """Return a readable unified diff of about `limit` characters at most, with no hashes in it.

    Each file gets its share of `limit`, so that none hides another.
    """
    parts = [_display_one(path, tree.get(path), changes[path]) for path in sorted(changes)[:500]]
    share = fair_share(map(len, parts), limit)
    return shorten("".join(shorten(part, max(share, 300)) for part in parts), limit + limit // 10)


def only_files(diff: bytes, paths: Collection[str]) -> str:
    """Return the parts of a diff from `to_diff` that change the text of these paths. A damaged diff has none."""
    import pygit2  # Slow to import, and workers need none.

    try:
        patches = [patch for patch in pygit2.Diff.parse_diff(diff) if patch and not patch.delta.is_binary]
        return printable(b"".join(patch.data for patch in patches if printable(patch.delta.new_file.raw_path) in paths))
    except pygit2.GitError:
        return ""


def without_files(text: str, is_unwanted: Callable[[str], bool]) -> str:
    """Return a stored text that holds a diff from `display`, without the parts for the unwanted paths."""
    return _DISPLAYED_FILE.sub(lambda part: "" if is_unwanted(part[1] or part[2] or "") else part[0], text)


def changed_lines(tree: Tree, changes: Changes) -> Iterator[tuple[str, str, str]]:
    """Yield each line that `changes` add or remove, as (path, "+" or "-", text)."""
    for path, file in changes.items():
        for line in _hunks(tree.get(path), file) or []:
            if line[0] in "+-":
                yield path, line[0], line[1:]


def lines_with(sign: str, tree: Tree, changes: Changes) -> Iterator[str]:
    """Yield the text of the lines that `changes` add, if `sign` is "+", or remove, if it is "-"."""
    yield from (text for _, own_sign, text in changed_lines(tree, changes) if own_sign == sign)


def added_line_numbers(before: File | None, after: File | None) -> set[int]:
    """Return the numbers, from 0, of the lines of `after` that are new. Binary and very long files have none."""
    found, number = set(), 0
    for line in _hunks(before, after) or []:
        if line.startswith("@@"):
            number = int(line.split()[2].partition(",")[0]) - 1
        elif line[0] != "-":
            if line[0] == "+":
                found.add(number)
            number += 1
    return found


def _display_one(path: str, before: File | None, after: File | None) -> str:
    head = [f"--- {f'a/{path}' if before else '/dev/null'}", f"+++ {f'b/{path}' if after else '/dev/null'}"]
    body = _hunks(before, after)
    if body is None:
        body = [f"(a binary or very long file, now {len(after.data if after else b''):,} bytes)"]
    if after and after.mode != (before.mode if before else trees.REGULAR):
        body.insert(0, f"(mode {after.mode:o})")
    return printable("\n".join([*head, *body, ""]))


def _hunks(before: File | None, after: File | None) -> list[str] | None:
    """Return the lines of a unified diff of two files, without its header. None if either is binary or very long."""
    sides = [file.data if file else b"" for file in (before, after)]
    if any(b"\0" in data[:8000] or data.count(b"\n") > _LONGEST_SHOWN for data in sides):
        return None
    old, new = ([line.decode(errors="replace") for line in data.splitlines()] for data in sides)
    return list(difflib.unified_diff(old, new, lineterm=""))[2:]


@contextmanager
def _temporary_repository(*sides: Tree) -> Iterator[Path]:
    """Make a temporary bare repository with a branch for each tree: `side0`, `side1` and so on.

    No file is checked out, so no link can be followed.
    """
    stream = []
    for number, side in enumerate(sides):
        stream.append(b"commit refs/heads/side%d\ncommitter x <> 0 +0000\ndata 0\n" % number)
        for path, file in side.items():
            quoted = b"".join(b"\\%03o" % byte for byte in encode_path(path))
            stream.append(b'M %o inline "%s"\ndata %d\n%s\n' % (file.mode, quoted, len(file.data), file.data))
    with tempfile.TemporaryDirectory(prefix="commitarena-") as name:
        folder = Path(name)
        for part in ("objects", "refs"):
            (folder / part).mkdir()
        (folder / "HEAD").write_text("ref: refs/heads/side0\n")
        (folder / "config").write_text("[core]\nbare = true\nprotectNTFS = false\ncompression = 1\n")
        git(folder, "fast-import", "--quiet", stdin=b"".join(stream), isolated=True)
        yield folder
