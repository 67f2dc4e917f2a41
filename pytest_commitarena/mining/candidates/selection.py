"""Select the commits to mine by their labels, with an expression like those of pytest's `-m`."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Collection

from pytest_commitarena.errors import InputError
from pytest_commitarena.tasks.model import LABELS
from pytest_commitarena.util.text import nearest

_SETTING = "`labels` (-m)"
_MAX_LENGTH = 500
_WORD = re.compile(r"[^\s(),]+")
_OPERATORS = ("and", "or", "not")
_SYNTAX = (ast.Name, ast.Load, ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not)


class LabelFilter:
    """Labels joined by `and`, `or`, `not` and brackets, in any case. An empty expression selects every task.

    pytest's own parser for these is private, so Python's is used.
    """

    def __init__(self, expression: str | None) -> None:
        """Raises `InputError` for a malformed expression, or a label that mining does not give."""
        self.text = " ".join((expression or "").lower().split())
        if len(self.text) > _MAX_LENGTH:
            raise InputError(f"{_SETTING} takes at most {_MAX_LENGTH} characters.")
        self.names = sorted(set(_WORD.findall(self.text)).difference(_OPERATORS))
        for name in self.names:
            if name not in LABELS:
                raise InputError(f"{_SETTING}: there is no label `{name}`. {nearest(name, LABELS)}")
            if name.startswith("issue_"):
                raise InputError(f"{_SETTING}: `{name}` is known only after mining. Select on it with `run -m`.")
        self._tree = self._parse() if self.text else None
        if self.text and self._tree is None:
            raise InputError(
                f"{_SETTING} needs labels joined by and, or, not and brackets, such as 'not feature', "
                f"not {self.text[:80]!r}."
            )

    def wants(self, labels: Collection[str]) -> bool:
        """Return whether a task with exactly these labels is selected."""
        return self._tree is None or self._evaluate(self._tree, {label.lower() for label in labels})

    def may_want(self, certain: Collection[str], decided: Collection[str] = ()) -> bool:
        """Return whether a task could be selected that has the `certain` labels, and any others but the `decided`."""
        others = [name for name in self.names if name not in certain and name not in decided]
        subsets = (subset for size in range(len(others) + 1) for subset in itertools.combinations(others, size))
        return any(self.wants({*certain, *subset}) for subset in subsets)

    def _parse(self) -> ast.expr | None:
        try:
            tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, MemoryError, RecursionError):
            return None
        return tree if all(isinstance(node, _SYNTAX) for node in ast.walk(tree)) else None

    def _evaluate(self, node: ast.expr, labels: set[str]) -> bool:
        if isinstance(node, ast.BoolOp):
            parts = [self._evaluate(value, labels) for value in node.values]
            return all(parts) if isinstance(node.op, ast.And) else any(parts)
        if isinstance(node, ast.UnaryOp):
            return not self._evaluate(node.operand, labels)
        return isinstance(node, ast.Name) and node.id in labels
