"""Compile a test's function as that of a twin, and with its calls observed. PYTEST_DONT_REWRITE

The syntax says which literals the test passes in, and which it expects.
"""

from __future__ import annotations
import __future__

import ast
import functools
import os
import pickle
import re
import types
from collections.abc import Iterator
from typing import Any

from .twins import EXPECTED, FIXED, INPUT, Twin

OBSERVER = "_commitarena_observer"
"""The global name under which rewritten code finds the `CallObserver`."""

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CONSUMERS = ("list", "tuple", "set", "sorted", "dict")
_OLD_LITERALS = {"Str": "s", "Bytes": "s", "Num": "n"}  # Python 3.7 parses literals into these.
_NAME_FIELDS = ("id", "arg", "attr", "name")
_OPERATORS = {ast.Eq: "==", ast.NotEq: "!=", ast.In: "in", ast.NotIn: "not in", ast.Is: "is", ast.IsNot: "is not"}

_EXPECTED_NAME = re.compile(r"expect|^exp$|^want|^result|^out(?:put)?$|^match$|message|^msg$|^err(?:or)?s?$", re.I)
_EXPECTING_CALL = re.compile(
    r"assert\w*(?:equals?|in|is|not|true|false|regex|contains|message|redirects|less|greater|queries|close|with|call)$"
    r"|(?:raises|warns|approx|skip|xfail|fail|importorskip)$",
    re.IGNORECASE,
)
_SEARCHING_METHODS = ("startswith", "endswith", "count")
_BOUND_CALL = re.compile(r"assert(?:Less|Greater|NumQueries)")
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Definition:
    """A function of the tests, with its syntax tree."""

    def __init__(self, function: types.FunctionType, node: Any, owner: str | None) -> None:
        """`owner` is the name of the class that holds the function, if one does."""
        self.function, self.original, self.node, self._owner = function, function.__code__, node, owner
        self.literals = [(constant.value, role) for constant, role in constants(node)]
        self.literals += [(name, INPUT) for name in names_used_as_data(node)]
        self._pickled = pickle.dumps(node)  # Unpickling is the fastest deep copy.
        self._compiled: dict[tuple[Twin | None, bool], types.CodeType] = {}

    def rewritten(self, twin: Twin, *, goes_on: bool) -> types.CodeType:
        """Return the function's code as that of `twin`, and with its calls and assertions observed.

        With `goes_on`, the observer may let it continue after a statement that fails.
        """
        is_affected = any(twin.in_value(value) != value for value, _ in self.literals)
        key = twin if is_affected else None, goes_on
        if key not in self._compiled:
            node = pickle.loads(self._pickled)
            if is_affected:
                _substitute(node, twin)
            observing = _Observing(self.original.co_filename)
            node.body = [observing.visit(statement) for statement in node.body]
            if goes_on:
                _go_on_after_failures(node)
            self._compiled[key] = self._compile(node)
        return self._compiled[key]

    def _compile(self, node: Any) -> types.CodeType:
        """Return the code of the function `node`. In a class of the same name, `super()` and private names work."""
        module: Any = ast.parse(f"class {self._owner}: pass" if self._owner else "")
        holder = module.body[0] if self._owner else module
        holder.body = [node]
        flags = self.original.co_flags & __future__.annotations.compiler_flag
        code: types.CodeType = compile(
            ast.fix_missing_locations(module), self.original.co_filename, "exec", flags, True
        )
        for name in filter(None, [self._owner, node.name]):
            code = next(one for one in code.co_consts if isinstance(one, types.CodeType) and one.co_name == name)
        return code


@functools.lru_cache(maxsize=None)
def definition_of(function: types.FunctionType) -> Definition | None:
    """Return the definition of a function or method, or None if its file has none, as for a nested function."""
    code = function.__code__
    holders: list[Any] = [parsed(code.co_filename)]
    for holder in holders:
        holders += [node for node in holder.body if isinstance(node, ast.ClassDef)]
        for node in holder.body:
            is_named = isinstance(node, _FUNCTIONS) and node.name == code.co_name
            if is_named and code.co_firstlineno in [one.lineno for one in (node, *node.decorator_list)]:
                node = _ModernLiterals().visit(node)
                return Definition(function, node, getattr(holder, "name", None))
    return None


@functools.lru_cache(maxsize=None)
def parsed(path: str) -> ast.Module:
    with open(path, "rb") as file:
        return ast.parse(file.read())


class _ModernLiterals(ast.NodeTransformer):
    """Turns the literals of Python 3.7 into `ast.Constant`."""

    def generic_visit(self, node: Any) -> Any:
        field = _OLD_LITERALS.get(type(node).__name__)
        return ast.copy_location(ast.Constant(getattr(node, field)), node) if field else super().generic_visit(node)


def _substitute(function: Any, twin: Twin) -> None:
    """Replace the twin's word in the function's literals, and in the names that its body defines."""
    for constant, role in constants(function):
        if role == INPUT or (role == EXPECTED and not twin.inputs_only):
            constant.value = twin.in_value(constant.value)
    if not (twin.old.isalpha() and twin.new.isalpha()):
        return
    nodes = body_nodes(function)
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {node.name for node in nodes if isinstance(node, (*_FUNCTIONS, ast.ClassDef))}
    own -= {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}  # Fixtures go by their names.
    for node in nodes:
        for field in _NAME_FIELDS:
            if getattr(node, field, None) in own:
                setattr(node, field, twin.in_text(getattr(node, field)))


class _Observing(ast.NodeTransformer):
    """Passes each call's function and result, and each asserted comparison's operands, through the observer.

    The call itself stays in the test's frame, so that tracebacks and warnings are as they were.
    """

    def __init__(self, path: str) -> None:
        self._path, self._calls = path, 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_consumer = isinstance(node.func, ast.Name) and node.func.id in _CONSUMERS and len(node.args) == 1
        inner = node.args[0] if is_consumer else node
        return self._observed(node, inner if isinstance(inner, ast.Call) else node)

    def visit_Await(self, node: ast.Await) -> ast.AST:
        return self._observed(node, node.value) if isinstance(node.value, ast.Call) else self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        test = node.test
        if isinstance(test, ast.Compare) and len(test.ops) == 1 and type(test.ops[0]) in _OPERATORS and not node.msg:
            test.left = _call_observer("operand", test.left, test.left)
            test.comparators = [_call_observer("operand", test.comparators[0], test.comparators[0])]
            node.msg = _call_observer("comparison", node, ast.Constant(_OPERATORS[type(test.ops[0])]))
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node  # A project may read an annotation's text.

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        return node

    def _observed(self, whole: ast.expr, call: ast.Call) -> ast.AST:
        """Return `whole` with its value reported as the result of `call`, which is `whole` or lies directly in it."""
        name = called_name(call)
        if name.startswith("_") or name == "super":
            return self.generic_visit(whole)
        self._calls += 1
        site = ast.Constant(f"{os.path.relpath(self._path)}:{whole.lineno}:{self._calls}")
        text = ast.unparse(whole) if hasattr(ast, "unparse") else f"{name}(...) in line {whole.lineno}"
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        names = [argument.id for argument in arguments if isinstance(argument, ast.Name)]
        variables = ast.Dict([ast.Constant(one) for one in names], [ast.Name(one, ast.Load()) for one in names])
        self.generic_visit(call)
        call.func = _call_observer("calling", call.func, site, call.func, ast.Constant(text), variables)
        return _call_observer("returned", whole, site, whole)


def _go_on_after_failures(block: Any) -> None:
    """Let the observer decide, for each statement of `block`, whether its failure ends the test."""
    for number, statement in enumerate(block.body):
        if isinstance(statement, (ast.For, ast.If, ast.With)) and not _expects_exception(statement):
            _go_on_after_failures(statement)
        guard: Any = ast.parse(f"try: pass\nexcept BaseException:\n if not {OBSERVER}.goes_on(): raise").body[0]
        for node in ast.walk(guard):
            ast.copy_location(node, statement)
        guard.body = [statement]
        block.body[number] = guard


def _expects_exception(statement: ast.stmt) -> bool:
    """Return whether `statement` is a `with` whose body should raise."""
    return any(re.search("[rR]aises|suppress", ast.dump(item)) for item in getattr(statement, "items", ()))


def _call_observer(method: str, place: ast.AST, *arguments: ast.expr) -> ast.Call:
    """Return a call of the observer's `method`, at the position of `place` in the file."""
    function = ast.Attribute(ast.Name(OBSERVER, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), place)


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
