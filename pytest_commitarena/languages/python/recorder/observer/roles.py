"""Read from a test's syntax which literals it passes in, and which results it expects. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

INPUT, EXPECTED, FIXED = "input", "expected", "fixed"
"""A twin changes an input, and an expected value with it. It never changes an index, a length or a bound."""

_EXPECTED_NAME = re.compile(r"expect|^exp$|^want|^result|^out(?:put)?$|^match$|message|^msg$|^err(?:or)?s?$", re.I)
_EXPECTING_CALL = re.compile(
    r"assert\w*(?:equals?|in|is|not|true|false|regex|contains|message|redirects|less|greater|queries|close|with|call)$"
    r"|(?:raises|warns|approx|skip|xfail|fail|importorskip)$",
    re.IGNORECASE,
)
_SEARCHING_METHODS = ("startswith", "endswith", "count")
_BOUND_CALL = re.compile(r"assert(?:Less|Greater|NumQueries)")
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def role_of_name(name: str) -> str:
    """Return the role of the value in a variable or a parameter of this name."""
    return EXPECTED if _EXPECTED_NAME.search(name) else INPUT


def called_name(call: ast.Call) -> str:
    """Return the last name in what is called, such as `parse` for `sql.parse(text)`, or "" if there is none."""
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def body_nodes(function: Any) -> list[ast.AST]:
    """Return every node in the body of a function's definition, which leaves out its decorators and parameters."""
    return [node for statement in function.body for node in ast.walk(statement)]


def constants(function: Any) -> Iterator[tuple[Any, str]]:
    """Yield each literal in the body of a function's definition, with its role."""
    for statement in function.body:
        yield from _constants(statement, INPUT)


def names_used_as_data(function: Any) -> list[str]:
    """Return the attributes of the function's own classes, and the arguments of its own functions, that it quotes."""
    nodes = body_nodes(function)
    members = [member for node in nodes if isinstance(node, ast.ClassDef) for member in node.body]
    targets = [target for member in members if isinstance(member, ast.Assign) for target in member.targets]
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    names += [node.arg for node in nodes if isinstance(node, ast.arg)]
    quoted = {word for node, _ in constants(function) for word in re.findall(r"\w+", str(node.value).lower())}
    return [name for name in names if name.lower() in quoted]


def _constants(node: ast.AST, role: str) -> Iterator[tuple[Any, str]]:
    """Yield the literals under `node`, which itself has `role`."""
    if isinstance(node, ast.Constant):
        yield node, EXPECTED if role == FIXED and isinstance(node.value, (str, bytes)) else role
    for child, child_role in _children(node, role):
        yield from _constants(child, child_role)


def _children(node: ast.AST, role: str) -> list[tuple[ast.AST, str]]:
    """Return the children of `node` that matter to the test, each with its role."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return []
    if isinstance(node, ast.Assert):
        return [(node.test, EXPECTED)]
    if isinstance(node, ast.Subscript):
        return [(node.value, role), (node.slice, FIXED)]
    if isinstance(node, ast.Compare):
        is_bound = any(isinstance(operator, _ORDERINGS) for operator in node.ops) or any(map(_is_length, children))
        role = FIXED if is_bound else EXPECTED
    elif isinstance(node, ast.Call):
        name = called_name(node)
        is_search = name in _SEARCHING_METHODS or getattr(getattr(node.func, "value", None), "id", "") == "re"
        if not (_EXPECTING_CALL.match(name) or (is_search and role != INPUT)):
            return [(child, role if child is node.func else INPUT) for child in children]
        role = FIXED if _BOUND_CALL.match(name) or any(map(_is_length, children)) else EXPECTED
    elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
        role = role_of_name(node.targets[0].id)
    return [(child, role) for child in children]


def _is_length(node: ast.AST) -> bool:
    """Return whether `node` is a call of `len` or of a method `count`."""
    return isinstance(node, ast.Call) and called_name(node) in ("len", "count")
