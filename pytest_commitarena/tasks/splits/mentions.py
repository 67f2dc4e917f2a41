"""Find the paths that a file of code or settings spells, in any language. Comments and docstrings spell none."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterator

from pytest_commitarena.tasks.conventions import Conventions, any_text_of

_QUOTED = r"""(?P<text>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`]*+`)"""
_SLASH_TOKENS = rf"(?P<embed>.*)|//.*|/\*[\s\S]*?(?:\*/|\Z)|{_QUOTED}"
"""The end of a pattern. The comments that embed files come before it."""
_HASH_TOKENS = re.compile(rf"""#.*|\"\"\"[\s\S]*?\"\"\"|'''[\s\S]*?'''|{_QUOTED}""")
_BARE_TOKENS = re.compile(r"(?<!\S)#.*|(?P<text>[\w./*${}-]+)")
_PLACEHOLDER = re.compile(r"[$#]?\{[^{}]*\}|%(?:\(\w+\))?\d*[sdv]|\$\w+|\*+")
_BUILDS_PATH = re.compile(r"path|join|glob|dir|walk|open|file|resolve|\s/\s", re.IGNORECASE)
_INSIDE_JOIN = re.compile(r"(?:[Jj]oin\w*|Path|resolve)\([^()]*\Z")
_BEFORE_OUTPUT = re.compile(r"""(?:[Ww]riteFile\w*\(|\s>>?|te?mp(?!l)\w* ?[/,])\s*[f"]?$""")
_AFTER_OUTPUT = re.compile(r"""\)*\.write_|\)*, ["']wb?["']""")
_MAX_BYTES, _CONTEXT = 1 << 20, 120


def paths_in(path: str, data: bytes, conventions: Conventions) -> frozenset[str]:
    """Return the paths, or ends of paths, that the file at `path` spells, except those of files that it makes.

    A path ends where the code fills in the rest at run time. Of that rest a file's ending is kept: `cases/*.out`.
    """
    if len(data) > _MAX_BYTES:
        return frozenset()
    return _paths_in(_token_pattern(path, conventions), posixpath.dirname(path), data)


@functools.lru_cache(maxsize=20_000)  # Most files are the same in the next commit.
def _paths_in(tokens: re.Pattern[str], folder: str, data: bytes) -> frozenset[str]:
    found = set()
    for string, before, after in _strings(tokens, data.decode(errors="replace")):
        is_path = "/" in string or "." in string or _BUILDS_PATH.search(before + after)
        if is_path and not (_BEFORE_OUTPUT.search(before) or _AFTER_OUTPUT.match(after)):
            found.add(_fixed_part(string, folder))
    return frozenset(found - {""})


def words_in(path: str, data: bytes, conventions: Conventions) -> frozenset[str]:
    """Return the words of a file of code, outside its comments and strings."""
    return _words_in(_token_pattern(path, conventions), data)


@functools.lru_cache(maxsize=20_000)
def _words_in(tokens: re.Pattern[str], data: bytes) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", tokens.sub(" ", data.decode(errors="replace"))))


def without_comments(path: str, text: str, conventions: Conventions) -> str:
    """Return a file's text. If the file is code, its comments and docstrings are left out."""
    if not conventions.is_code(path):
        return text
    return _token_pattern(path, conventions).sub(lambda token: token["text"] or "", text)


def _token_pattern(path: str, conventions: Conventions) -> re.Pattern[str]:
    if path.endswith(conventions.slash_comment_endings):
        return re.compile(any_text_of(conventions.embed_comments) + _SLASH_TOKENS)
    return _HASH_TOKENS if path.endswith(conventions.hash_comment_endings) else _BARE_TOKENS


def _strings(tokens: re.Pattern[str], text: str) -> Iterator[tuple[str, str, str]]:
    """Yield each string with the text before and after it on its line. Joined ones, as in `"a" / "b"`, count as one."""
    string, before, after, end = "", "", "", 0
    for token in tokens.finditer(text):
        if token.lastgroup == "embed":
            for word in token["embed"].split():
                yield "./" + word.strip('"`').removeprefix("all:"), "", ""
        elif token.lastgroup and len(token[0]) < _CONTEXT:
            above = text[max(token.start() - _CONTEXT, 0) : token.start()]
            between = text[end : token.start()].strip(" \t\r\nrf")
            if between == "/" or (between == "," and _INSIDE_JOIN.search(above)):
                string += "/"
            else:
                yield string, before, after
                string, before = "", above.rpartition("\n")[2]
            string, end = string + token[0].strip("\"'`"), token.end()
            after = text[end : end + _CONTEXT].partition("\n")[0]
    yield string, before, after


def _fixed_part(string: str, own_folder: str) -> str:
    """Return the part of a path that is known before the code runs. A mere ending is of files in `own_folder`."""
    parts = [part for part in _PLACEHOLDER.sub("*", string).split("/") if part not in ("", ".", "..")]
    if len(parts) == 1 and parts[0].startswith("."):
        parts = [f"*{parts[0]}"]
    fixed: list[str] = []
    for part in parts:
        if "*" not in part:
            fixed.append(part)
        elif fixed:
            break
    ending = posixpath.splitext(string)[1] or posixpath.splitext(f"*{string}")[1]
    if "*" in "".join(parts[-1:]) and ending[1:].isalnum():
        return posixpath.join("/".join(fixed) or own_folder, f"*{ending}")
    return "/".join(fixed)
