"""Apply a diff as models write them. Faults of form are repaired, but its old lines must be in the file."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from pytest_commitarena.errors import PatchFailed
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File, Tree

_HEADER = re.compile(r"@@(?: -(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))?)?")
_FENCE = re.compile(r"(?:```|~~~)+[\w-]*\s*$")
_ABSENT = "/dev/null"


@dataclass
class _Hunk:
    """One `@@` section of a diff: the first line and the line counts that its header gives, if any, and its lines."""

    start: int | None
    counts: tuple[int, int] | None
    lines: list[str] = field(default_factory=list)


@dataclass
class _FilePatch:
    old: str
    new: str
    block: int
    """Which of the reply's fenced blocks it is in."""
    hunks: list[_Hunk] = field(default_factory=list)


def apply(reply: str, tree: Tree, root: str) -> tuple[dict[str, File | None], list[str]]:
    """Apply the diff in a model's `reply` to `tree`, and return the changes and a list of the repairs that it needed.

    Raises `PatchFailed` if there is no diff, or it does not apply.
    """
    text = re.sub(r"(?s)\A.*</think>", "", reply).replace("\r\n", "\n")
    repairs: dict[str, None] = {}
    patches = [patch for patch in _parse(text.split("\n"), repairs) if patch.hunks or patch.new == _ABSENT]
    last_of_each = {(one.old, one.new, repr([hunk.lines for hunk in one.hunks])): one for one in patches}
    patches = [patch for patch in patches if any(patch is last for last in last_of_each.values())]
    if not patches:
        raise PatchFailed("The reply holds no unified diff.")
    try:
        return _apply_all(patches, tree, root, repairs), list(repairs)
    except PatchFailed:
        last = [patch for patch in patches if patch.block == patches[-1].block]
        earlier = {patch.new for patch in patches if patch.block != patches[-1].block}
        if not earlier or not earlier <= {patch.new for patch in last}:
            raise
        return _apply_all(last, tree, root, repairs), [*repairs, "earlier drafts were passed over"]


def decode(data: bytes) -> tuple[str, str]:
    """Return `data` as text, and an encoding that gives the same bytes back."""
    try:
        return data.decode(), "utf-8"
    except UnicodeDecodeError:
        return data.decode("latin-1"), "latin-1"


def _parse(lines: list[str], repairs: dict[str, None]) -> list[_FilePatch]:
    """Return the file patches among a reply's lines. Text around them is skipped, which is noted in `repairs`."""
    patches: list[_FilePatch] = []
    hunk, fences, position = None, 0, 0
    while position < len(lines):
        line, following = lines[position], [*lines[position + 1 : position + 2], ""][0]
        position += 1
        if line.startswith("--- ") and following.startswith("+++ "):
            patches.append(_FilePatch(_header_path(line), _header_path(following), fences))
            hunk, position = None, position + 1
        elif patches and (found := _HEADER.match(line)):
            counts = (int(found[2] or 1), int(found[3] or 1)) if found[1] else None
            hunk = _Hunk(int(found[1]) if found[1] else None, counts)
            patches[-1].hunks.append(hunk)
        elif _FENCE.match(line) or line.startswith(("diff --git", "index ", "new file mode", "deleted file mode")):
            hunk, fences = None, fences + bool(_FENCE.match(line))
        elif hunk and not line and _sizes(hunk.lines) == hunk.counts and not fences % 2:
            hunk = None  # Prose may follow, with lines that start like a diff's.
        elif hunk and (line[:1] in " +-\\" or fences % 2):
            hunk.lines.append(line if line[:1] in (" ", "+", "-", "\\") else f" {line}")
        elif line.strip():
            hunk, repairs["text around the diff was passed over"] = None, None
    if fences:
        repairs["text around the diff was passed over"] = None
    return patches


def _sizes(lines: list[str]) -> tuple[int, int]:
    """Return the numbers of old and new lines that a hunk really has, whatever its header says."""
    return sum(line[0] in " -" for line in lines), sum(line[0] in " +" for line in lines)


def _header_path(line: str) -> str:
    return line[4:].partition("\t")[0].strip().strip('"')


def _apply_all(patches: list[_FilePatch], tree: Tree, root: str, repairs: dict[str, None]) -> dict[str, File | None]:
    files = dict(tree)
    for patch in patches:
        old, new = (_resolve_path(name, files, root, repairs) for name in (patch.old, patch.new))
        before = files.get(old) if old else None
        if old and before is None and (not new or any(_sizes(hunk.lines)[0] for hunk in patch.hunks)):
            raise PatchFailed(f"The diff changes {old}, which does not exist.")
        if before and before.mode == trees.LINK:
            raise PatchFailed(f"The diff changes {old}, which is a link.")
        files.pop(old or "", None)
        if new:
            text, encoding = decode(before.data if before else b"")
            shift = 0  # A hunk's line number is for the file as it was before any hunk.
            for hunk in patch.hunks:
                moved = _Hunk(None if hunk.start is None else hunk.start + shift, hunk.counts, hunk.lines)
                text = _apply_hunk(text, moved, new, repairs)
                old_size, new_size = _sizes(hunk.lines)
                shift += new_size - old_size
            files[new] = File(text.encode(encoding, "replace"), before.mode if before else trees.REGULAR)
    return trees.compare(tree, files)


def _resolve_path(name: str, tree: Tree, root: str, repairs: dict[str, None]) -> str | None:
    """Return the path in `tree` that a diff's file name means, or None for /dev/null.

    The name may lack its `a/` or `b/`, and may be relative to the project's `root`.
    """
    if name == _ABSENT:
        return None
    bare = re.sub(r"^[ab]/", "", name)
    choices = [posixpath.normpath(posixpath.join(folder, path)) for path in (bare, name) for folder in ("", root)]
    if not trees.is_safe_path(choices[0]):
        raise PatchFailed(f"The diff names {name[:200]}, which is outside the workspace.")
    is_inside = not root or choices[0].startswith(f"{root}/")
    path = next((choice for choice in choices if choice in tree), choices[0 if is_inside else 1])
    if name not in (f"a/{path}", f"b/{path}"):
        repairs["its paths were completed"] = None
    return path


def _apply_hunk(text: str, hunk: _Hunk, path: str, repairs: dict[str, None]) -> str:
    """Return a file's `text` with one hunk applied. Wrong line counts are tolerated, and noted in `repairs`."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    body = list(hunk.lines)
    whole = next((n for n in range(len(body)) if _sizes(body[:n]) == hunk.counts), None)
    if whole and all(re.match(r"- \S", line) and line[1:] not in text for line in body[whole:] if line.strip()):
        if any(line.strip() for line in body[whole:]):
            repairs["text around the diff was passed over"] = None
        del body[whole:]  # A list in prose follows the hunk.
    while body and body[-1] == " " and _sizes(body) != hunk.counts:
        body.pop()
    if _sizes(body) != hunk.counts:
        repairs["its line counts were wrong"] = None
    at = _find_old_lines(lines, [line for line in body if line[0] in " -"], hunk.start, path, repairs)
    ending = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    result, position = lines[:at], at
    for previous, line in zip(["", *body], body, strict=False):
        if line[0] == "\\" and previous.startswith("+"):
            result[-1] = result[-1].removesuffix(ending)
        elif line[0] in " +":
            if result and not result[-1].endswith("\n"):
                result[-1] += ending
            result.append(lines[position] if line[0] == " " else line[1:] + ending)
        position += line[0] in " -"
    return "".join([*result, *lines[position:]])


def _find_old_lines(lines: list[str], old: list[str], start: int | None, path: str, repairs: dict[str, None]) -> int:
    """Return the index at which a hunk's old lines are in the file. Of several places, the nearest to `start` wins."""
    if not old:
        return len(lines) if start is None else min(start, len(lines))
    bare = [line.rstrip("\r\n").removeprefix("\ufeff") for line in lines]
    comparisons: list[Callable[[str, str], bool]] = [
        lambda line, wanted: line == wanted[1:],
        # Models drop trailing spaces, and the space that marks a line as unchanged.
        lambda line, wanted: line.rstrip() in (wanted[1:].rstrip(), wanted.rstrip() if wanted[0] == " " else None),
    ]
    for is_alike in comparisons:
        places = [
            at
            for at in range(len(lines) - len(old) + 1)
            if all(is_alike(bare[at + n], one) for n, one in enumerate(old))
        ]
        if len(places) > 1 and start is None:
            raise PatchFailed(f"A hunk has no line number, and fits {path} in {len(places)} places.")
        if places:
            if is_alike is not comparisons[0]:
                repairs["its white space differed"] = None
            return min(places, key=lambda at: abs(at + 1 - (start or 0)))
    raise PatchFailed(f"A hunk's old lines are not in {path}. They start: {old[0][1:][:100]!r}")
