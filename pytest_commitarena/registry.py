"""Ask the plugins, the built-in one among them, for runners, sandboxes and contestants."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

import pytest

from pytest_commitarena import builtin, hookspecs
from pytest_commitarena.contestants.base import Contestant, Entrant
from pytest_commitarena.contestants.controls import CONTROL
from pytest_commitarena.errors import InputError
from pytest_commitarena.sandbox.backends import NAMES
from pytest_commitarena.sandbox.base import Backend, Limits
from pytest_commitarena.scoring.bench import Host
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.runners.junit import JUnit
from pytest_commitarena.settings import Settings
from pytest_commitarena.text import nearest


class Registry:
    def __init__(self, settings: Settings, manager: pytest.PytestPluginManager | None = None) -> None:
        """Outside a pytest run there is no `manager`, and the installed plugins are loaded here."""
        self._settings = settings
        if manager is None:
            manager = pytest.PytestPluginManager()
            manager.add_hookspecs(hookspecs)
            manager.load_setuptools_entrypoints("pytest11")
        for module in (builtin, *map(_load, settings.plugins)):
            if not manager.is_registered(module):
                manager.register(module)
        self.hook = manager.hook

    @functools.cached_property
    def backend(self) -> Backend:
        name = self._settings.sandbox
        found: Backend | None = self.hook.pytest_commitarena_sandbox(name=name, settings=self._settings)
        if found is None:
            raise InputError(f"There is no sandbox `{name}`. {nearest(name, NAMES)}")
        return found

    def host(self, memo: Path | None = None) -> Host:
        return Host(self.backend, Limits(self._settings.cpus, self._settings.memory), memo)

    @functools.cached_property
    def runners(self) -> dict[str, Runner]:
        found: dict[str, Runner] = {}
        for offered in self.hook.pytest_commitarena_runners():
            for runner in offered:
                found.setdefault(runner.name, runner)
        return found

    def runners_for_mining(self) -> list[Runner]:
        name, command = self._settings.runner, self._settings.test_command
        if command and name not in (None, JUnit.name):
            raise InputError(f"`test-command` is for the runner {JUnit.name}. For {name}, use `test-args`.")
        if not command and (name == JUnit.name or self._settings.junit_xml):
            raise InputError("Name the command that runs the tests and writes JUnit XML, with `test-command`.")
        if name or command:
            return [self.runner(name or JUnit.name)]
        return [runner for runner in self.runners.values() if runner.name != JUnit.name]

    def runner(self, name: str) -> Runner:
        if name not in self.runners:
            raise InputError(f"There is no runner `{name}`. {nearest(name, self.runners)} Others come from `plugins`.")
        return self.runners[name]

    def contestant(self, entrant: Entrant) -> Contestant:
        found: Contestant | None = self.hook.pytest_commitarena_contestant(entrant=entrant)
        if found is None and entrant.model.startswith(CONTROL):
            raise InputError(f"There is no control {entrant.model}. {nearest(entrant.model, builtin.CONTROLS)}")
        if found is None:
            raise InputError(f"There is no harness `{entrant.harness}`. {nearest(entrant.harness, builtin.HARNESSES)}")
        return found


@functools.cache
def _load(name: str) -> ModuleType:
    try:
        spec = importlib.util.spec_from_file_location(Path(name).stem, name) if name.endswith(".py") else None
        if not (spec and spec.loader):
            return importlib.import_module(name)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except (ImportError, OSError, SyntaxError) as error:
        raise InputError(f"The plugin {name} cannot be loaded: {error}. Check `plugins`.") from None
    return module
