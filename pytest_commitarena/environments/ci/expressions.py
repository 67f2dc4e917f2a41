"""Evaluate the `${{ }}` expressions of GitHub Actions. GitHub's own library for them is in JavaScript.

An expression is rewritten as Python and parsed, and its tree is walked here. It is never executed.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping
from contextlib import suppress

from pytest_commitarena.environments.ci.job import MAX_VALUE_CHARS

Context = Mapping[str, str]
"""The value of each name, such as `matrix.os`, in lower case."""

_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}", re.DOTALL)
_TOKEN = re.compile(r"'(?:[^']|'')*'|&&|\|\||[=!]=|!|[\w.-]+")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " ~", "==": "==", "!=": "!="}  # Unlike `not`, `~` binds as `!` does.
_CALLS: dict[str, Callable[..., bool]] = {
    "contains": lambda whole, part: part in whole,
    "startswith": str.startswith,
    "endswith": str.endswith,
    "success": lambda: True,
    "always": lambda: True,
    "failure": lambda: False,
    "cancelled": lambda: False,
}
_ABSENT_IS_EMPTY = ("matrix.", "env.", "inputs.", "vars.", "github.", "steps.")


class Unknown(Exception):
    """An expression has no value here. The message says what it needs."""


def expand(text: str, context: Context) -> str:
    """Return `text` with the value of each of its expressions. Raises `Unknown`."""
    expanded = _EXPRESSION.sub(lambda found: _evaluate(found[1], context), text)
    if len(expanded) > MAX_VALUE_CHARS:
        raise Unknown("is too long")
    return expanded


def expand_known(values: Mapping[str, str], context: Context) -> dict[str, str]:
    """Return the values with their expressions expanded, and without those that have an unknown one."""
    found = {}
    for name, text in values.items():
        with suppress(Unknown):
            found[name] = expand(text, context)
    return found


def holds(condition: str, context: Context) -> bool:
    """Return whether the text of an `if` is true. Raises `Unknown`."""
    return _is_true(_evaluate(_EXPRESSION.sub(r"(\1)", condition), context))


def _evaluate(expression: str, context: Context) -> str:
    try:
        as_python = _TOKEN.sub(_as_python, expression.replace("\n", " "))
        return _value(ast.parse(as_python.strip(), mode="eval").body, context)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise Unknown("has an expression that is not understood") from None


def _as_python(token: re.Match[str]) -> str:
    text = token[0]
    if text in _OPERATORS or text.lower() in _CALLS:
        return _OPERATORS.get(text, text.lower())
    if text.startswith("'"):
        return repr(text[1:-1].replace("''", "'"))
    if text in ("true", "false", "null") or text[0].isdigit():
        return repr("" if text == "null" else text)
    return f"[{text.lower()!r}]"


def _value(node: ast.expr, context: Context) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.List(elts=[ast.Constant(value=str(name))]):
            if name.startswith("secrets.") or name == "github.token":
                raise Unknown("needs a secret")
            if name in context or name.startswith(_ABSENT_IS_EMPTY):
                return context.get(name, "")
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            return _as_text(not _is_true(_value(operand, context)))
        case ast.BoolOp(op=operator, values=[*first, last]):
            for operand in first:
                if _is_true(value := _value(operand, context)) == isinstance(operator, ast.Or):
                    return value
            return _value(last, context)
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as comparison], comparators=[right]):
            is_equal = _value(left, context).lower() == _value(right, context).lower()
            return _as_text(is_equal == isinstance(comparison, ast.Eq))
        case ast.Call(func=ast.Name(id=name), args=arguments) if name in _CALLS:
            return _as_text(_CALLS[name](*(_value(argument, context).lower() for argument in arguments)))
    raise ValueError


def _is_true(value: str) -> bool:
    return value.lower() not in ("", "0", "false")


def _as_text(truth: bool) -> str:
    return "true" if truth else "false"
