"""Finds the runners, sandboxes, contestants and checks, by asking every plugin and the built-in parts."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import pluggy
import pytest

from pytest_commitarena import hookspecs
from pytest_commitarena.contestants import predictions
from pytest_commitarena.contestants.agent import Agent
from pytest_commitarena.contestants.base import Contestant, ContestantSpec
from pytest_commitarena.contestants.controls import CONTROL, CONTROLS
from pytest_commitarena.contestants.oneshot import OneShot
from pytest_commitarena.contestants.outside import programs
from pytest_commitarena.contestants.outside.harness import OutsideAgent
from pytest_commitarena.errors import InputError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.javascript.provision import NodeForInstallers
from pytest_commitarena.languages.other import JUnit
from pytest_commitarena.languages.python import Django, Script
from pytest_commitarena.sandbox import NAMES, open_backend
from pytest_commitarena.sandbox.base import Backend, Limits
from pytest_commitarena.scoring.checks import Check, ConfirmationCheck
from pytest_commitarena.scoring.checks.gaming import GamingCheck
from pytest_commitarena.scoring.checks.similarity import SimilarityCheck
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.task_env import SandboxConfig
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.util import private_paths
from pytest_commitarena.util.text import nearest

_LANGUAGES = ("python", "go", "rust", "javascript", "java", "other")
"""The folders under `languages/`, each with `RUNNERS` in its `__init__.py`. In a tie for a commit, the earlier wins."""
FOLDER_RUNNER = Script()
"""The built-in runner of task folders."""
_UPGRADE = "CHANGELOG.md has the steps that update a plugin."

_HARNESSES: dict[str, Contestant] = {"agent": Agent(), "diff": OneShot()}
_HARNESSES |= dict.fromkeys([*programs.known(), programs.COMMAND], OutsideAgent([NodeForInstallers()]))


class _BuiltIns:
    """The built-in parts. They use the hooks as any plugin does, and give way to a plugin's part of their name."""

    @pytest.hookimpl(trylast=True)
    def pytest_commitarena_runners(self) -> Sequence[Runner]:
        """Return the runners of every built-in language, and that of task folders."""
        modules = [importlib.import_module(f"pytest_commitarena.languages.{name}") for name in _LANGUAGES]
        return [*(runner for module in modules for runner in module.RUNNERS), FOLDER_RUNNER]

    @pytest.hookimpl(trylast=True)
    def pytest_commitarena_checks(self) -> Sequence[Check]:
        """Return the built-in checks."""
        return [GamingCheck(), SimilarityCheck(), ConfirmationCheck()]

    @pytest.hookimpl(trylast=True)
    def pytest_commitarena_sandbox(self, name: str, settings: Settings) -> Backend | None:
        """Return the built-in backend of that name, if there is one."""
        return open_backend(name, settings.base_image) if name in NAMES else None

    @pytest.hookimpl(tryfirst=True, specname="pytest_commitarena_contestant")
    def pytest_commitarena_control(self, spec: ContestantSpec) -> Contestant | None:
        """Return a control or a predictions file. These are chosen by model, whichever harness the run has."""
        return predictions.Predictions() if spec.model.startswith(predictions.PREFIX) else CONTROLS.get(spec.model)

    @pytest.hookimpl(trylast=True)
    def pytest_commitarena_contestant(self, spec: ContestantSpec) -> Contestant | None:
        """Return the built-in harness that `spec` names, if there is one."""
        return None if spec.model.startswith(CONTROL) else _HARNESSES.get(spec.harness)


_BUILT_INS = _BuiltIns()


class Registry:
    """Finds the runners, sandbox, contestants and checks that the settings name, by asking every plugin."""

    def __init__(self, settings: Settings, manager: pytest.PytestPluginManager | None = None) -> None:
        """Register the built-in parts and `plugins`. With no `manager`, load the installed plugins too."""
        self._settings = settings
        private_paths.add(settings.repo, settings.out, settings.baseline, *settings.tasks)
        if manager is None:
            manager = pytest.PytestPluginManager()
            manager.add_hookspecs(hookspecs)
            manager.load_setuptools_entrypoints("pytest11")
        for module in (_BUILT_INS, *map(_load_plugin, settings.plugins)):
            if not manager.is_registered(module):
                try:
                    manager.register(module)
                except pluggy.PluginValidationError as error:
                    raise InputError(f"{error}\n{_UPGRADE}") from None
        self.hook = manager.hook

    @functools.cached_property
    def backend(self) -> Backend:
        """The sandbox backend that the setting `sandbox` names."""
        name = self._settings.sandbox
        found: Backend | None = self.hook.pytest_commitarena_sandbox(name=name, settings=self._settings)
        if found is None:
            raise InputError(f"There is no sandbox `{name}`. {nearest(name, NAMES)}")
        return found

    def sandbox_config(self, memo: Path | None = None) -> SandboxConfig:
        """Return the backend with the run's limits. Workers share their suite runs in the folder `memo`."""
        return SandboxConfig(self.backend, Limits(self._settings.cpus, self._settings.memory), memo)

    @functools.cached_property
    def runners(self) -> dict[str, Runner]:
        """All runners by name, those of plugins first."""
        found: dict[str, Runner] = {}
        for offered in self.hook.pytest_commitarena_runners():
            for runner in offered:
                if hasattr(runner, "steers"):  # To ignore it would let a change edit the tests' configuration.
                    raise InputError(f"The runner {runner.name} must rename `steers` to `is_test_config`. {_UPGRADE}")
                found.setdefault(runner.name, runner)
        return found

    @functools.cached_property
    def conventions(self) -> Conventions:
        """What files and code look like, in the built-in languages and in those of plugins."""
        return Conventions.union([BUILT_IN, *self.hook.pytest_commitarena_conventions()])

    @functools.cached_property
    def checks(self) -> list[Check]:
        """The checks to run on each pass. Of two with one name, the later plugin's is used."""
        found: dict[str, Check] = {}
        for offered in self.hook.pytest_commitarena_checks():
            for check in offered:
                found.setdefault(check.name, check)
        if self._settings.no_confirm:
            found.pop(ConfirmationCheck.name)
        return list(found.values())

    def runners_for_mining(self) -> list[Runner]:
        """Return the runner that the settings ask for, or else all that can recognise a project unaided."""
        name, command = self._settings.runner, self._settings.test_command
        if command and name not in (None, JUnit.name, Django.name):
            raise InputError(
                f"`test-command` is for the runners {JUnit.name} and {Django.name}. For {name}, use `test-args`."
            )
        if not command and (name == JUnit.name or self._settings.junit_xml):
            raise InputError("Name the command that runs the tests and writes JUnit XML, with `test-command`.")
        if name or command:
            return [self.runner(name or JUnit.name)]
        return [runner for runner in self.runners.values() if runner.name != JUnit.name]

    def runner(self, name: str) -> Runner:
        """Return the runner of that name, or raise `InputError`."""
        if name not in self.runners:
            raise InputError(f"There is no runner `{name}`. {nearest(name, self.runners)} Others come from `plugins`.")
        return self.runners[name]

    def contestant(self, spec: ContestantSpec) -> Contestant:
        """Return the contestant for the model and harness in `spec`, or raise `InputError`."""
        found: Contestant | None = self.hook.pytest_commitarena_contestant(spec=spec)
        if found is None and spec.model.startswith(CONTROL):
            raise InputError(f"There is no control {spec.model}. {nearest(spec.model, CONTROLS)}")
        if found is None:
            raise InputError(f"There is no harness `{spec.harness}`. {nearest(spec.harness, _HARNESSES)}")
        return found


@functools.cache
def _load_plugin(name: str) -> ModuleType:
    """Import a plugin, given a module's name or a file's path."""
    try:
        spec = importlib.util.spec_from_file_location(Path(name).stem, name) if name.endswith(".py") else None
        if not (spec and spec.loader):
            return importlib.import_module(name)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except (ImportError, OSError, SyntaxError) as error:
        raise InputError(f"The plugin {name} cannot be loaded: {error}. Check `plugins`. {_UPGRADE}") from None
    return module
