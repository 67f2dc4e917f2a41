"""Select tasks by their labels, with an expression like those of pytest's `-m`."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Collection

from pytest_commitarena.errors import InputError
from pytest_commitarena.tasks.model import LABELS
from pytest_commitarena.util.text import nearest

UNWANTED = "has labels that -m does not select"
"""The reason for leaving out a commit whose labels do not match."""

_MAX_LENGTH = 500
_SYNTAX = (ast.Name, ast.Load, ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not)


class Selection:
    """The setting `labels`: label names joined by `and`, `or`, `not` and brackets. None selects every task.

    pytest's own parser for these is private, so Python's is used.
    """

    def __init__(self, expression: str | None) -> None:
        """Raises `InputError` for an unknown label or a malformed expression."""
        self.text = " ".join((expression or "").lower().split())
        if len(self.text) > _MAX_LENGTH:
            raise InputError(f"`labels` (-m) takes at most {_MAX_LENGTH} characters.")
        self._names = sorted(set(re.findall(r"\w[\w-]*", self.text)) - {"and", "or", "not"})
        for name in self._names:
            if name not in LABELS:
                raise InputError(f"`labels` (-m): there is no label `{name}`. {nearest(name, LABELS)}")
            if name.startswith("issue_"):
                raise InputError(f"`labels` (-m): `{name}` is known only after mining. Select on it with `run -m`.")
        self._tree = _parse(self.text) if self.text else None

    def wants(self, labels: Collection[str]) -> bool:
        """Return whether a task with exactly these labels is selected."""
        return self._tree is None or _evaluate(self._tree, labels)

    def may_want(self, certain: Collection[str], decided: Collection[str] = ()) -> bool:
        """Return whether a task could be selected that has the `certain` labels, and any others but the `decided`."""
        others = [name for name in self._names if name not in certain and name not in decided]
        subsets = (subset for size in range(len(others) + 1) for subset in itertools.combinations(others, size))
        return any(self.wants({*certain, *subset}) for subset in subsets)


def _parse(text: str) -> ast.expr:
    """Return the syntax tree of an expression, or raise `InputError`."""
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        tree = None
    if tree is None or "#" in text or not all(isinstance(node, _SYNTAX) for node in ast.walk(tree)):
        raise InputError(
            f"`labels` (-m) needs labels joined by and, or, not and brackets, such as 'not feature', not {text[:80]!r}."
        )
    return tree


def _evaluate(node: ast.expr, labels: Collection[str]) -> bool:
    """Return the truth of a parsed expression for a task with these labels."""
    if isinstance(node, ast.BoolOp):
        parts = [_evaluate(value, labels) for value in node.values]
        return all(parts) if isinstance(node.op, ast.And) else any(parts)
    if isinstance(node, ast.UnaryOp):
        return not _evaluate(node.operand, labels)
    return isinstance(node, ast.Name) and node.id in labels
