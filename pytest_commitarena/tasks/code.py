"""Read code roughly, in any language: its tokens and statements, and the names that a fix introduces."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_commitarena.tasks import diffs, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.util.trees import Changes, File, Tree

DISTINCTIVE_NAME = re.compile(r"[A-Za-z]\w{2,}")
MAX_BYTES = 500_000
"""Longer files are not split."""

_NOT_SHIPPED = re.compile(r"^(?:[^/]+/)?(?:examples?|bench(?:marks?)?)/")
_STRING = (
    r"""[A-Za-z]{0,2}(?:\"\"\"[\s\S]*?\"\"\"|\'\'\'[\s\S]*?\'\'\'|"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`]*+`)"""
)
_TOKEN = rf"(?P<string>{_STRING})|\d[\w.]*|\w+|->|::|[:=!<>]=|\n|\S"
_HASH_TOKENS = re.compile(rf"(?P<comment>#.*|\\\r?\n)|{_TOKEN}")
_SLASH_TOKENS = re.compile(rf"(?P<comment>//.*|/\*[\s\S]*?(?:\*/|\Z))|{_TOKEN}")
_PATTERN_LITERAL = r"(?<=[(,:])\s?/(?![/*])(?P<pattern>(?:\\.|[^/\\\n])+)/[a-z]*(?=\s*[,)}])"
_SLASH_TOKENS_AND_PATTERNS = re.compile(f"{_PATTERN_LITERAL}|{_SLASH_TOKENS.pattern}")
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_BRANCH_WORDS = ("else", "try", "finally", "except", "default")


class Token(NamedTuple):
    """A word, a sign or a string of a file that a change writes."""

    text: str
    """Of a string, what is between its quotes."""
    line: int
    is_string: bool
    is_new: bool
    """Whether the change adds its line."""
    statement_imports: str = ""
    """The statement that it is part of, on one line, if that is an import."""


@dataclass
class Statement:
    """A line of code, with the lines that its open brackets continue onto."""

    start: int
    """Where its first line starts in the file's text."""
    indent: int
    tokens: list[str] = field(default_factory=list)
    """Without comments and annotations. A string is in double quotes, whichever it was written with."""


def source_of(fix: Changes, conventions: Conventions) -> Changes:
    """Return the fix without documentation, change logs, manifests, examples and benchmarks."""
    return {
        path: file
        for path, file in fix.items()
        if splits.is_source(path, conventions) and not conventions.is_manifest(path) and not _NOT_SHIPPED.search(path)
    }


def text_of(file: File | None) -> str:
    """Return a file's content as text that encodes to the same bytes again. A missing file has none."""
    return file.data.decode(errors="surrogateescape") if file else ""


def readable_text(file: File | None) -> str:
    """Return a file's text, or nothing if it is missing, binary or very long."""
    if file is None or len(file.data) > MAX_BYTES or b"\0" in file.data:
        return ""
    return file.data.decode(errors="replace")


def tokens(path: str, old: File | None, new: File | None, conventions: Conventions) -> list[Token]:
    """Return the tokens of `new`, without comments and docstrings. A line of a file that is no code is one string."""
    text = readable_text(new).replace("\r\n", "\n").replace("\r", "\n")
    lines, added = text.split("\n"), diffs.added_line_numbers(old, new)
    if not conventions.is_code(path):
        return [Token(line, number, True, number in added) for number, line in enumerate(lines)]
    pattern = _SLASH_TOKENS_AND_PATTERNS if path.endswith(conventions.slash_comment_endings) else _HASH_TOKENS
    imports, found = _imports_by_line(lines, conventions), []
    line = depth = 0
    for match in pattern.finditer(text):
        first, line = line, line + match[0].count("\n")
        if match.lastgroup == "pattern":
            found.append(Token(match["pattern"], line, True, line in added))
        elif match.lastgroup == "string":
            is_docstring = depth == 0 and lines[first].lstrip().startswith(('"""', "'''", 'r"""'))
            content = match[0].lstrip(string.ascii_letters).strip(match[0][-1])
            for number, part in enumerate([] if is_docstring else content.split("\n"), first):
                found.append(Token(part, number, True, number in added))
        elif match.lastgroup != "comment" and match[0] != "\n":
            depth += _DEPTH.get(match[0], 0)
            found.append(Token(match[0], line, False, line in added, imports.get(line, "")))
    return found


def _imports_by_line(lines: Sequence[str], conventions: Conventions) -> dict[int, str]:
    """Return, for the number of each line of an import, the whole statement."""
    found: dict[int, str] = {}
    for start, line in enumerate(lines):
        if start not in found and conventions.is_import(line):
            end = start
            if line.rstrip().endswith(("(", "::{", "import {")):
                closing = (number for number in range(start, len(lines)) if re.search(r"[)}]", lines[number]))
                end = next(closing, start)
            found |= dict.fromkeys(range(start, end + 1), " ".join(" ".join(lines[start : end + 1]).split()))
    return found


def is_string(token: str) -> bool:
    return len(token) > 1 and token.endswith('"')


def words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text)}


def existing_words(parent: Tree, changes: Changes) -> set[str]:
    """Return the words that the files of `changes` held before."""
    return words(parent[path].data.decode(errors="replace") for path in changes if path in parent)


def new_names(parent: Tree, tests: Changes, fix: Changes, conventions: Conventions) -> set[str]:
    """Return the names of the functions, types, variables and modules that the fix introduces."""
    names = {path.rpartition("/")[2].partition(".")[0] for path in fix if path not in parent}
    for line in diffs.lines_with("+", splits.before_fix(parent, tests, fix), fix):
        names.update(filter(DISTINCTIVE_NAME.fullmatch, conventions.defined_names(line)))
    return names - existing_words(parent, fix)


def statements(path: str, text: str, conventions: Conventions) -> list[Statement]:
    """Return the statements of the code `text`, without docstrings. `path` says how comments are written."""
    pattern = _SLASH_TOKENS if path.endswith(conventions.slash_comment_endings) else _HASH_TOKENS
    found = []
    for statement in _split(pattern, text):
        if len(statement.tokens) > 1 or not is_string(statement.tokens[0]):
            statement.tokens = _without_annotations(statement.tokens, conventions)
            found.append(statement)
    return found


def _split(pattern: re.Pattern[str], text: str) -> Iterator[Statement]:
    statement, depth = None, 0
    for match in pattern.finditer(text, int(text.startswith("\ufeff"))):
        token = match[0]
        if token == "\n" and statement and depth <= 0:
            yield statement
            statement, depth = None, 0
        if token == "\n" or match.lastgroup == "comment":
            continue
        if statement is None:
            start = text.rfind("\n", 0, match.start()) + 1
            statement = Statement(start, len(text[start : match.start()].lstrip("\ufeff")))
        if match.lastgroup == "string":
            token = '"' + re.sub(r"^\w*", "", token).strip(token[-1]).replace("\r\n", "\n") + '"'
        elif token in _DEPTH:
            depth += _DEPTH[token]
            if _DEPTH[token] < 0 and statement.tokens[-1:] == [","]:
                statement.tokens.pop()
        statement.tokens.append(token)
    if statement:
        yield statement


def _without_annotations(tokens: list[str], conventions: Conventions) -> list[str]:
    """Return a statement's tokens without the types of a definition's parameters and result, or of a variable."""
    if not set(tokens[:3]).isdisjoint(conventions.definition_keywords) and "(" in tokens:
        return list(_signature_without_types(tokens))
    colon = 3 if tokens[1:2] == ["."] else 1
    if tokens[colon : colon + 1] == [":"] and tokens[0] not in _BRANCH_WORDS:
        return tokens[:colon] + (tokens[tokens.index("=") :] if "=" in tokens else [])
    return tokens


def _signature_without_types(tokens: list[str]) -> Iterator[str]:
    """Yield the tokens of a definition, without what follows `:` in its parameters, and `->` or `:` after them."""
    depth, is_type, is_result = 0, False, False
    for position, token in enumerate(tokens):
        if depth == 0 and (token == "{" or (token == ":" and tokens[-1] != "}")):
            yield from tokens[position:]  # The body.
            return
        is_result |= depth == 0 and token in ("->", ":")
        depth += _DEPTH.get(token, 0)
        if (depth, token) in ((1, ":"), (1, ","), (1, "="), (0, ")")):
            is_type = token == ":"
        if not (is_type or is_result):
            yield token
