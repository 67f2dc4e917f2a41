"""Choose the code that a one-shot prompt shows, from the problem and its failing tests. The fix plays no part."""

from __future__ import annotations

import math
import posixpath
import re
from collections import Counter
from collections.abc import Mapping

from pytest_commitarena.contestants.patches import decode
from pytest_commitarena.tasks import conventions
from pytest_commitarena.util import trees
from pytest_commitarena.util.text import printable

_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]{2,}")
_NOT_CODE = re.compile(
    r"\.(?:md|rst|lock|sum|svg|po|map|min\.js)$|-lock\.|(?:^|/)(?:\.|docs?/|LICEN[SC]E|CHANGE|AUTHORS|vendor/)"
)
_MAX_FILE, _MAX_FILES, _BLOCK = 1 << 20, 25, 30


def choose(source: trees.Tree, tests: trees.Tree, query: str, room: int) -> str:
    """Whole files while they fit, and of a long file the blocks that share the most rare words with `query`."""
    texts = {
        path: decode(file.data)[0]
        for path, file in source.items()
        if file.mode != trees.LINK
        and 0 < len(file.data) < _MAX_FILE
        and b"\0" not in file.data
        and not _NOT_CODE.search(path)
    }
    words = {path: set(_WORD.findall(text)) for path, text in texts.items()}
    spread = Counter(word for found in words.values() for word in found)
    rarity = {word: math.log(1 + len(texts) / times) for word, times in spread.items()}
    imports = [
        line
        for file in tests.values()
        for line in decode(file.data)[0].splitlines()
        if re.match(r"\s*(?:import|from|.*require\()", line)
    ]
    asked = {word: rarity[word] for word in _WORD.findall("\n".join([query, *imports])) if word in rarity}
    scores = {path: _score(path, texts[path], words[path], asked, f"{query}\n{' '.join(imports)}") for path in texts}
    ranked = sorted(texts, key=lambda path: (-scores[path], path))[:_MAX_FILES]

    unseen_tests = [(path, decode(file.data)[0]) for path, file in tests.items() if f"+++ b/{path}" not in query]
    ordered = [(path, texts[path]) for path in ranked]
    parts = []
    for path, text in [*ordered[:3], *unseen_tests[:2], *ordered[3:]]:
        share = room if len(text) <= room // 2 or [path] == ranked[-1:] else room // (2 if path in source else 4)
        if shown := _excerpt(text, asked, share - len(path) - 20):
            parts.append(f"File: {path}\n```\n{shown}```")
            room -= len(parts[-1]) + 2
    return printable("\n\n".join(parts))


def _score(path: str, text: str, words: set[str], asked: Mapping[str, float], query: str) -> float:
    defined = conventions.defined_names(text)
    stem = posixpath.splitext(posixpath.basename(path))[0]
    is_named = bool(re.search(rf"(?:^|[\W_]){re.escape(stem)}(?:$|[\W_])", query)) and stem != "__init__"
    shared = sum(weight for word, weight in asked.items() if word in words) / math.log(10 + len(words))
    return 20 * (path in query) + 5 * is_named + 2 * sum(asked.get(word, 0) for word in defined) + shared


def _excerpt(text: str, asked: Mapping[str, float], room: int) -> str:
    text = text.removesuffix("\n") + "\n"
    if len(text) <= room:
        return text
    lines = text.splitlines(keepends=True)
    blocks = {start: "".join(lines[start : start + _BLOCK]) for start in range(0, len(lines), _BLOCK)}
    own = {start: sum(asked.get(word, 0) for word in set(_WORD.findall(block))) for start, block in blocks.items()}
    kept = []
    for start in sorted(blocks, key=lambda start: -own[start] - own.get(start - _BLOCK, 0) / 2):
        if len(blocks[start]) + 30 <= room:
            kept.append(start)
            room -= len(blocks[start]) + 30
    return "".join(
        f"[from line {start + 1}]\n" * (start - _BLOCK not in kept) + blocks[start] for start in sorted(kept)
    )
