"""Tell whether a text that a model will read gives the fix away."""

from __future__ import annotations

import math
import re

from pytest_commitarena.tasks import code, diffs, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task, to_changes
from pytest_commitarena.util.trees import Tree

_SHORTEST_TELLING_LINE, _FEWEST_TOKENS = 16, 3
_SHARE, _MOST_LINES = 0.1, 5


def quotes_fix(text: str, task: Task, parent: Tree, conventions: Conventions, *, is_test: bool = False) -> bool:
    """Return whether `text` has all the lines that the fix adds, or else a tenth of the telling ones, or five of those.

    Spacing does not count. Nor do signatures and lines that the tests have too, as a report may need those. With
    `is_test`, `text` is that of the tests. A fix that only deletes is quoted by a diff of it.
    """
    tests, fix = to_changes(task.tests), to_changes(task.fix)
    source = code.source_of(fix, conventions) or fix
    changed = [one for one in diffs.changed_lines(splits.before_fix(parent, tests, fix), source) if one[2].strip()]
    quoted = _spaced(re.sub(r"(?m)^[+>]", "", text))
    if all(sign == "-" for _, sign, _ in changed):
        removed = {_spaced(line) for line in re.findall(r"(?m)^-(.*)", text)}
        return bool(changed) and all(_spaced(line) in removed for _, _, line in changed)
    old = {path: _spaced(code.text_of(parent.get(path))) for path in source}
    in_tests = "" if is_test else _spaced("\n".join(diffs.lines_with("+", parent, tests)))
    added = {}
    for path, sign, line in changed:
        core = _core(line)
        is_comment = conventions.is_code(path) and line.lstrip().startswith(("#", "//", "/*", "* "))
        if sign == "+" and re.search(r"\w", core) and not is_comment and core not in old[path] and core not in in_tests:
            added[core] = line
    if added and all(core in quoted for core in added):
        return True
    telling = [core for core, line in added.items() if _is_telling(line, conventions)]
    enough = min(math.ceil(_SHARE * len(telling)), _MOST_LINES)
    return bool(telling) and sum(core in quoted for core in telling) >= enough


def _spaced(text: str) -> str:
    """Return the tokens of `text`, each between spaces, so that a search finds only whole ones."""
    tokens = re.findall(r"\w+|\S", text.replace("'", '"'))
    return f" {' '.join(tokens)} "


def _core(line: str) -> str:
    """Return a line's tokens without what a quote may leave out: a last comma or bracket, and often `return`."""
    whole = _spaced(line.rstrip().rstrip(",;:{"))
    value = whole.removeprefix(" return")
    return value if len(value.split()) >= _FEWEST_TOKENS else whole


def _is_telling(line: str, conventions: Conventions) -> bool:
    is_signature = not set(line.split()[:3]).isdisjoint(conventions.definition_keywords) and "=" not in line.split()
    is_long = len(_core(line).replace(" ", "")) >= _SHORTEST_TELLING_LINE
    return is_long and bool(re.search(r"[=(\[]", line)) and not (is_signature or conventions.is_import(line))
