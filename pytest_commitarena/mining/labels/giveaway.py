"""Recognise a fix that only swaps a value for another, where the failure shows both."""

from __future__ import annotations

import re

from pytest_commitarena.mining.labels import code
from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.util.trees import Changes, File, Tree

_MAX_SWAPS = 3
_LINE_NUMBER = re.compile(r"\.[A-Za-z]\w*:\d+(?::\d+)?|\bline \d+")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|%(?:\(\w+\))?[sdrv]|\\.|\n")
_TYPE_OR_CONSTANT = re.compile(r"[A-Z][a-z0-9]*[A-Z_]\w+")


def is_given_away(parent: Tree, fix: Changes, failures: str) -> bool:
    """Return whether the fix only swaps up to three values, and `failures` shows the old and the new one of each.

    A value is a number, a string, or the name of a type or a constant.
    """
    swaps = set()
    for path, file in code.source_of(fix).items():
        before = parent.get(path)
        if not (before and file) or max(len(before.data), len(file.data)) > code.MAX_BYTES:
            return False
        old, new = _tokens(path, before), _tokens(path, file)
        if len(old) != len(new):
            return False
        for position, pair in enumerate(zip(old, new, strict=True)):
            if pair[0] != pair[1]:
                # In `x[0]` or `n - 1`, a digit that the failure shows is more likely there by chance.
                if min(map(len, pair)) == 1 and not _is_whole_value(old, position):
                    return False
                swaps.add(pair)
    shown = _LINE_NUMBER.sub("", failures)
    return 0 < len(swaps) <= _MAX_SWAPS and all(_is_shown(token, shown) for pair in swaps for token in pair)


def _tokens(path: str, file: File) -> list[str]:
    """Return a file's tokens, with each statement's indentation as one more. A line of a text file is one string."""
    text = code.text_of(file)
    if not path.endswith(ALL.code_endings):
        return [f'"{line.strip()}"' for line in text.splitlines()]
    return [token for one in code.statements(path, text) for token in ("\n" + " " * one.indent, *one.tokens)]


def _is_whole_value(tokens: list[str], position: int) -> bool:
    """Return whether the token at `position` is all that is assigned or returned."""
    following = "".join(tokens[position + 1 : position + 2])
    return tokens[position - 1] in ("=", "return") and following.strip() in ("", ",", ")", ";", "}")


def _is_shown(token: str, shown: str) -> bool:
    """Return whether `token` is a value, and the text `shown` has it."""
    if code.is_string(token):
        pieces = [piece.strip() for piece in _PLACEHOLDER.split(token[1:-1])]
        if sum(map(len, pieces)) < 4:  # So short a text is everywhere, unless it is in quotes.
            return token in shown or f"'{token[1:-1]}'" in shown
        return all(piece in shown for piece in pieces)
    if not (token[0].isdigit() or _TYPE_OR_CONSTANT.fullmatch(token)):
        return False
    spellings = [token, *re.findall(r"(?<=_)\d{3,}(?=_|$)", token)]  # HTTP_403_FORBIDDEN is shown as 403.
    return any(re.search(rf"(?<!\w)(?<!\d\.){re.escape(one)}(?!\w|\.\d)", shown) for one in spellings)
