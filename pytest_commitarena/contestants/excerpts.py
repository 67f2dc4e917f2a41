"""Choose the code that a one-shot prompt shows, from the problem and its failing tests. The fix plays no part."""

from __future__ import annotations

import math
import posixpath
import re
from collections import Counter
from collections.abc import Mapping

from pytest_commitarena.contestants.patches import decode
from pytest_commitarena.tasks import conventions
from pytest_commitarena.tasks.conventions import ALL, any_of
from pytest_commitarena.util import trees
from pytest_commitarena.util.text import printable

_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]{2,}")
_NOT_CODE = re.compile(
    r"\.(?:md|rst|lock|svg|po)$|-lock\.|(?:^|/)(?:\.|docs?/|LICEN[SC]E|CHANGE|AUTHORS)|"
    + any_of(ALL.excerpt_skipped_path_regexes)
)
_IMPORT = re.compile(rf"\s*{any_of(ALL.excerpt_import_regexes)}")
_MAX_FILE, _MAX_FILES, _BLOCK = 1 << 20, 25, 30


def choose(source: trees.Tree, tests: trees.Tree, query: str, room: int) -> str:
    """Return the code most relevant to `query`, formatted for a prompt, in about `room` characters.

    Files are shown whole while they fit. Of a long file, the blocks that share the most rare words with `query` are
    shown.
    """
    texts = {
        path: decode(file.data)[0]
        for path, file in source.items()
        if file.mode != trees.LINK
        and 0 < len(file.data) < _MAX_FILE
        and b"\0" not in file.data
        and not _NOT_CODE.search(path)
    }
    words = {path: set(_WORD.findall(text)) for path, text in texts.items()}
    files_with_word = Counter(word for found in words.values() for word in found)
    rarity = {word: math.log(1 + len(texts) / times) for word, times in files_with_word.items()}
    imports = [line for file in tests.values() for line in decode(file.data)[0].splitlines() if _IMPORT.match(line)]
    weights = {word: rarity[word] for word in _WORD.findall("\n".join([query, *imports])) if word in rarity}
    scores = {
        path: _relevance(path, texts[path], words[path], weights, f"{query}\n{' '.join(imports)}") for path in texts
    }
    ranked = sorted(texts, key=lambda path: (-scores[path], path))[:_MAX_FILES]

    unseen_tests = [(path, decode(file.data)[0]) for path, file in tests.items() if f"+++ b/{path}" not in query]
    ordered = [(path, texts[path]) for path in ranked]
    parts = []
    for path, text in [*ordered[:3], *unseen_tests[:2], *ordered[3:]]:
        share = room if len(text) <= room // 2 or [path] == ranked[-1:] else room // (2 if path in source else 4)
        if shown := _excerpt(text, weights, share - len(path) - 20):
            parts.append(f"File: {path}\n```\n{shown}```")
            room -= len(parts[-1]) + 2
    return printable("\n\n".join(parts))


def _relevance(path: str, text: str, words: set[str], weights: Mapping[str, float], query: str) -> float:
    """Return a score for how relevant a file is: higher if `query` names it, names what it defines, or shares its
    words.
    """
    defined = conventions.defined_names(text)
    stem = posixpath.splitext(posixpath.basename(path))[0]
    is_named = (
        bool(re.search(rf"(?:^|[\W_]){re.escape(stem)}(?:$|[\W_])", query)) and stem not in ALL.excerpt_ignored_stems
    )
    shared = sum(weight for word, weight in weights.items() if word in words) / math.log(10 + len(words))
    return 20 * (path in query) + 5 * is_named + 2 * sum(weights.get(word, 0) for word in defined) + shared


def _excerpt(text: str, weights: Mapping[str, float], room: int) -> str:
    """Return `text` if it fits in `room` characters, or else its most relevant blocks of lines, with line numbers."""
    text = text.removesuffix("\n") + "\n"
    if len(text) <= room:
        return text
    lines = text.splitlines(keepends=True)
    blocks = {start: "".join(lines[start : start + _BLOCK]) for start in range(0, len(lines), _BLOCK)}
    relevance = {
        start: sum(weights.get(word, 0) for word in set(_WORD.findall(block))) for start, block in blocks.items()
    }
    kept = []
    for start in sorted(blocks, key=lambda start: -relevance[start] - relevance.get(start - _BLOCK, 0) / 2):
        if len(blocks[start]) + 30 <= room:
            kept.append(start)
            room -= len(blocks[start]) + 30
    parts = []
    for start in sorted(kept):
        if start - _BLOCK not in kept:
            parts.append(f"[from line {start + 1}]\n")
        parts.append(blocks[start])
    return "".join(parts)
