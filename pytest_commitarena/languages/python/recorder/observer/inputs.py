"""Find the code and the data that make up one test, and swap them for a twin's. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import ast
import contextlib
import inspect
import os
import types
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any

from . import rewriting
from .twins import INPUT, Twin, texts_in

_SET_UP_METHODS = ("setUp", "setup_method", "setup")
_MAX_FUNCTIONS, _MAX_FILE_BYTES = 30, 100_000


class TestInputs:
    """One test's function, helpers and fixtures, its parameters and constants, and the data files that it reads."""

    __test__ = False

    def __init__(self, item: Any, test_files: Container[str]) -> None:
        """`test_files` are the absolute paths of all tests and test data. No other file is changed."""
        self._test_files = test_files
        self.definitions = self._find_definitions(item)
        self._files: dict[str, bytes] = {}
        self._parameters = getattr(getattr(item, "callspec", None), "params", {})
        # The test's parameters and its module's constants, each with its namespace and its value for the test itself.
        self._variables = [(self._parameters, name, value) for name, value in self._parameters.items()]
        for definition in self.definitions:
            namespace = definition.function.__globals__
            self._variables += [(namespace, name, namespace[name]) for name in _constants_used(definition)]

    def add_files(self, opened: Iterable[str]) -> None:
        """Take those of the `opened` files that are test data as inputs too."""
        for path in opened:
            if path in self._test_files and not path.endswith(".py"):
                with contextlib.suppress(OSError), open(path, "rb") as file:
                    data = file.read(_MAX_FILE_BYTES + 1)
                    if len(data) <= _MAX_FILE_BYTES and b"\0" not in data:
                        self._files[path] = data

    def texts(self) -> list[tuple[str, str]]:
        """Return every text and number with its role. Those of the test itself come before those of its helpers."""
        own, *helpers = [definition.literals for definition in self.definitions] or [[]]
        values = [(value, rewriting.role_of_name(name)) for _, name, value in self._variables] + own
        values += [(data, rewriting.role_of_name(os.path.basename(path))) for path, data in self._files.items()]
        values += [literal for literals in helpers for literal in literals]
        return [(text, role) for value, role in values for text in texts_in(value)]

    @contextlib.contextmanager
    def changed(self, twin: Twin, observer: object, *, goes_on: bool) -> Iterator[None]:
        """Turn the test into `twin`, and have the code report to `observer`. Undo both on leaving.

        With `goes_on`, the test's own function continues after a statement that fails.
        """

        def applies_to(name: str) -> bool:
            return not twin.inputs_only or rewriting.role_of_name(name) == INPUT

        with contextlib.ExitStack() as undo:
            for definition in self.definitions:
                is_test = definition is self.definitions[0]
                definition.function.__globals__[rewriting.OBSERVER] = observer
                definition.function.__code__ = definition.rewritten(twin, goes_on=goes_on and is_test)
                undo.callback(setattr, definition.function, "__code__", definition.original)
            for namespace, name, value in self._variables:
                # A test may change its parameter, so each run gets a copy. Other code may hold a module's own list.
                is_copied = namespace is self._parameters or any(map(twin.occurs_in, texts_in(value)))
                if is_copied and applies_to(name):
                    namespace[name] = twin.in_value(value)
                    undo.callback(namespace.__setitem__, name, value)
            for path, data in self._files.items():
                if applies_to(os.path.basename(path)):
                    Path(path).write_bytes(twin.in_value(data))
                    undo.callback(Path(path).write_bytes, data)
            yield

    def _find_definitions(self, item: Any) -> list[rewriting.Definition]:
        """Return the test's function, then those of the tests' fixtures and helpers that it uses, at any depth."""
        owner = getattr(item, "cls", None)
        wanted = [getattr(item, "function", None), *(getattr(owner, name, None) for name in _SET_UP_METHODS)]
        wanted += _fixtures_asked_for(item)
        found: list[rewriting.Definition] = []
        for candidate in wanted:
            definition = self._definition_of(candidate)
            if definition and definition not in found and len(found) < _MAX_FUNCTIONS:
                found.append(definition)
                for node in rewriting.body_nodes(definition.node):
                    if isinstance(node, ast.Name):
                        wanted.append(definition.function.__globals__.get(node.id))
                    elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self":
                        wanted.append(inspect.getattr_static(owner, node.attr, None))
        return found

    def _definition_of(self, candidate: Any) -> rewriting.Definition | None:
        """Return the definition of `candidate`, if it is a function or method of the tests."""
        if type(candidate) in (types.MethodType, staticmethod, classmethod):
            candidate = candidate.__func__
        function = inspect.unwrap(candidate) if type(candidate) is types.FunctionType else None
        if type(function) is types.FunctionType and function.__code__.co_filename in self._test_files:
            return rewriting.definition_of(function)
        return None


def _fixtures_asked_for(item: Any) -> list[object]:
    """Return the functions of the fixtures that the test names, and those name in turn, if each test gets its own."""
    info = getattr(item, "_fixtureinfo", None)
    names, functions = list(info.argnames if info else ()), []
    for name in names:
        for fixture in info.name2fixturedefs.get(name, ())[-1:] if info else ():
            names += [other for other in fixture.argnames if other not in names]
            if fixture.scope == "function":
                functions.append(fixture.func)
    return functions


def _constants_used(definition: rewriting.Definition) -> list[str]:
    """Return the names that the function reads and its own module assigns."""
    module = rewriting.parsed(definition.original.co_filename)
    targets = [target for node in module.body if isinstance(node, ast.Assign) for target in node.targets]
    assigned = {target.id for target in targets if isinstance(target, ast.Name)}
    used = {node.id for node in rewriting.body_nodes(definition.node) if isinstance(node, ast.Name)}
    return sorted(used & assigned & definition.function.__globals__.keys())
