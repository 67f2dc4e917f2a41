"""Make two versions of a fix that tell a test of behaviour from a test of the source's text."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import code, diffs
from pytest_commitarena.tasks.splits.imports import compile_query, queries_by_ending
from pytest_commitarena.util.trees import LINK, Changes, File

if TYPE_CHECKING:
    from tree_sitter import Node

_HAS_TEXT_INSIDE = re.compile(r"string|comment|char|regex|jsx|text")


def reworded(task_env: TaskEnv) -> Changes:
    """Return the fix with other spacing in its lines, and other names for the local variables of its functions.

    A file in a language without `local_name_queries` stays as it is.
    """
    queries, fix = queries_by_ending(task_env.conventions.local_name_queries), dict(task_env.fix)
    for path, file in task_env.fix.items():
        query = next((query for ending, query in queries.items() if path.endswith(ending)), None)
        if query and file and file.mode != LINK:
            changed = diffs.added_line_numbers(task_env.tree.get(path), file)
            fix[path] = File(reword(file.data, query, changed), file.mode)
    return fix


def reword(source: bytes, query: str, changed_lines: Collection[int]) -> bytes:
    from tree_sitter import Parser, QueryCursor

    language, compiled = compile_query(query)
    root = Parser(language).parse(source).root_node
    if root.has_error:
        return source
    captures = QueryCursor(compiled).captures(root)
    insertions = {}
    for leaf in _leaves(root):
        is_inside_line = source[source.rfind(b"\n", 0, leaf.start_byte) + 1 : leaf.start_byte].strip()
        if leaf.start_point.row in changed_lines and is_inside_line and source[leaf.start_byte - 1] in b" (":
            insertions[leaf.start_byte] = b" "
    for scope in captures.get("scope", []):
        if not set(range(scope.start_point.row, scope.end_point.row + 1)).isdisjoint(changed_lines):
            insertions |= dict.fromkeys((node.end_byte for node in _local_uses(scope, captures, source)), b"_other")
    result = bytearray(source)
    for place in sorted(insertions, reverse=True):
        result[place:place] = insertions[place]
    return bytes(result)


def _local_uses(scope: Node, captures: dict[str, list[Node]], source: bytes) -> list[Node]:
    """Return each use of the variables of a function's body that can be renamed without knowing more of the language.

    Such a name is first written where it is declared, is always a plain identifier, and is not in the signature.
    """
    leaves = [leaf for leaf in _leaves(scope) if leaf.type == "identifier" and leaf not in captures.get("keep", [])]
    function = scope.parent or scope
    words = Counter(re.findall(rb"\w+", source[function.start_byte : function.end_byte]))
    outside = bytearray(source)
    for other in captures["scope"]:
        outside[other.start_byte : other.end_byte] = b" " * (other.end_byte - other.start_byte)
    taken = {b"_", *re.findall(rb"\w+", bytes(outside))}
    found = []
    for name in {leaf.text or b"" for leaf in leaves} - taken:
        uses = [leaf for leaf in leaves if leaf.text == name]
        if uses[0] in captures.get("local", []) and len(uses) == words[name]:
            found += uses
    return found


def _leaves(node: Node) -> Iterator[Node]:
    stack = [node]
    while stack:
        node = stack.pop()
        if node.children and not _HAS_TEXT_INSIDE.search(node.type):
            stack += reversed(node.children)
        else:
            yield node


def as_comments(task_env: TaskEnv) -> Changes:
    """Return the code without the fix, and with the fix's new lines as comments in their places."""
    changes, conventions = {}, task_env.conventions
    for path, file in task_env.fix.items():
        old = task_env.tree.get(path)
        if not (old and file and old.mode != LINK and conventions.is_code(path)):
            continue
        mark = "//" if path.endswith(conventions.slash_comment_endings) else "#"
        before, after = code.text_of(old).split("\n"), code.text_of(file).split("\n")
        lines = []
        for kind, old_start, old_end, start, end in difflib.SequenceMatcher(None, before, after).get_opcodes():
            if kind != "equal":
                lines += [f"{mark} {line}" for line in after[start:end]]
            lines += before[old_start:old_end]
        changes[path] = File("\n".join(lines).encode(errors="surrogateescape"), old.mode)
    return changes
