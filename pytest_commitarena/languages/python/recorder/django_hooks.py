"""Hooks into a run of Django's own test command, as pytest offers them to a plugin. PYTEST_DONT_REWRITE

The project's runner still finds, orders and runs the tests. They get the ids that pytest would give them.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
import types
import unittest
from collections.abc import Callable, Iterator
from typing import Any

django_runner = importlib.import_module("django.test.runner")

# These would stop early, shuffle, or wait for input. A parallel run also ends at the first error that cannot be
# pickled, and waits for ever for a worker that has crashed.
_OPTIONS = {"failfast": False, "shuffle": False, "pdb": False, "interactive": False, "parallel": 0}
_FILE = "_commitarena_file"


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Have calls of the method `name` of `owner` go to `wrapper`, with the original as the first argument."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    setattr(owner, name, wrapped)


class DjangoHooks:
    """Making one installs it. A subclass is told of what is loaded, and has the suite to run."""

    def __init__(self, job: dict[str, Any]) -> None:
        self._only, self._ignored = job["only"], set(map(os.path.abspath, job["ignore"]))
        self._root = os.getcwd()
        self._loaded: dict[str, str] = {}
        """The path of each module in which the runner has looked for tests."""
        self._is_running = False
        wrap(django_runner.DiscoverRunner, "build_suite", self._build_suite)
        wrap(unittest.TestLoader, "_find_test_path", self._load_path)
        wrap(unittest.TestLoader, "loadTestsFromName", self._load_name)
        wrap(unittest.TestLoader, "loadTestsFromModule", self._load_module)
        wrap(unittest.TestSuite, "run", self._run_suite)

    def on_runner(self, runner: Any) -> None:
        """The project's runner is about to look for tests."""

    def on_module(self, module: types.ModuleType, tests: list[Any]) -> None:
        """A module has been imported, and these tests were found in it."""

    def load(self, path: str, load: Callable[[], Any]) -> Any:
        """Return `load()`, which imports the file or package `path`, and gives its suite or None."""
        return load()

    def run_tests(self, suite: Any, tests: list[Any], result: Any, run: Callable[[Any, Any], Any]) -> None:
        """Run the `tests` of `suite` that the job asks for. `run` takes a suite and a result."""
        raise NotImplementedError

    def file_of(self, test: Any) -> str:
        """Return the file that defines `test`, or else the one in which the runner found it."""
        module = type(test).__module__
        own = self._loaded.get(module) or vars(test).get(_FILE)
        return own or self.relative(getattr(sys.modules.get(module), "__file__", None) or module)

    def id_of(self, test: Any) -> str:
        is_method = type(test).id is unittest.TestCase.id
        name = f"{type(test).__name__}::{test._testMethodName}" if is_method else test.id()
        return f"{self.file_of(test)}::{name}"

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self._root)

    def is_wanted(self, path: str) -> bool:
        """Return whether the job asks for this file, or for one in this package."""
        return self._only is None or any(f"{wanted}/".startswith(f"{path}/") for wanted in self._only)

    def _build_suite(self, original: Any, runner: Any, *arguments: Any, **keywords: Any) -> Any:
        if not self._is_running:
            vars(runner).update(_OPTIONS)
            self.on_runner(runner)
        return original(runner, *arguments, **keywords)

    def _load_path(self, original: Any, loader: Any, path: str, *arguments: Any, **keywords: Any) -> Any:
        if self._is_running or not (path.endswith(".py") or os.path.isdir(path)):
            return original(loader, path, *arguments, **keywords)
        found = [None, False]  # The suite, and whether to look inside the folder.

        def load() -> Any:
            found[:] = original(loader, path, *arguments, **keywords)
            return found[0]

        self._load_unless_ignored(path, load)
        return found

    def _load_name(self, original: Any, loader: Any, name: str, module: Any = None) -> Any:
        path = "" if self._is_running or module else _module_file(name)
        if not path:
            return original(loader, name, module)
        return self._load_unless_ignored(path, lambda: original(loader, name)) or unittest.TestSuite()

    def _load_unless_ignored(self, path: str, load: Callable[[], Any]) -> Any:
        if os.path.abspath(path) in self._ignored:
            return None
        suite = self.load(self.relative(path), load)
        for test in tests_in(suite or ()):
            vars(test).setdefault(_FILE, self.relative(path))
        return suite

    def _load_module(self, original: Any, loader: Any, module: Any, *arguments: Any, **keywords: Any) -> Any:
        suite = original(loader, module, *arguments, **keywords)
        if not self._is_running and getattr(module, "__file__", None):
            self._loaded[module.__name__] = path = self.relative(module.__file__)
            tests = list(tests_in(suite or ()))
            for test in tests:
                vars(test).setdefault(_FILE, path)
            self.on_module(module, tests)
        return suite

    def _run_suite(self, original: Any, suite: Any, result: Any, *arguments: Any, **keywords: Any) -> Any:
        if self._is_running:  # A test runs a suite of its own.
            return original(suite, result, *arguments, **keywords)
        self._is_running = True
        try:
            tests = [test for test in tests_in(suite) if self.is_wanted(self.file_of(test))]
            self.run_tests(suite, tests, result, original)
        finally:
            self._is_running = False
        return result


def tests_in(suite: Any) -> Iterator[Any]:
    for member in [suite] if isinstance(suite, unittest.TestCase) else suite:
        if isinstance(member, unittest.TestCase):
            yield member
        elif member is not None:
            yield from tests_in(member)


def stands_for_module(test: Any) -> bool:
    """Return whether unittest made up `test`, for a module that could not be imported or that skipped itself."""
    return type(test).__module__ == "unittest.loader"


def _module_file(name: str) -> str:
    """Return the file of the module that the dotted `name` starts with, or "" if there is none."""
    while name:
        for folder in sys.path:
            path = os.path.join(folder, *name.split(".")) + ".py"
            if os.path.isfile(path):
                return path
        name = name.rpartition(".")[0]
    return ""
