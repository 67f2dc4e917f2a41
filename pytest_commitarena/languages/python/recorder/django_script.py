"""A pytest plugin that takes Django's settings from the project's own runner script. PYTEST_DONT_REWRITE

The script runs as `python SCRIPT` would, and is stopped where it starts Django or the tests. pytest-django
takes over from there.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

_VARIABLE = "COMMITARENA_DJANGO_SCRIPT"
# A script that is written for `setup.py test` defines one of these, and may never call it.
_ENTRY_FUNCTIONS = ("runtests", "run_tests", "main", "run")


class _Configured(BaseException):
    """Raised to stop the runner script once its settings are in place."""


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """Run the project's runner script until it has configured Django's settings."""
    script = _find_script()
    settings = importlib.import_module("django.conf").settings
    if script is None or settings.configured:
        return
    module = types.ModuleType("__main__")
    module.__file__ = str(script)
    # Settings may name the script as a module, and importing it would run it a second time.
    sys.modules.setdefault(script.stem, module)
    sys.path.insert(0, str(script.parent))
    arguments, folder = sys.argv, os.getcwd()
    sys.argv = [str(script)]
    try:
        with contextlib.suppress(_Configured, SystemExit), _stopping_before_tests(settings):
            exec(compile(script.read_bytes(), str(script), "exec", dont_inherit=True), vars(module))
            entry = next((vars(module)[name] for name in _ENTRY_FUNCTIONS if name in vars(module)), None)
            if callable(entry) and not settings.configured:
                entry()
    finally:
        sys.argv = arguments
        os.chdir(folder)
    if not settings.configured:
        raise pytest.UsageError(
            f"{script.name} ended without calling settings.configure(). Set DJANGO_SETTINGS_MODULE with `test-env`."
        )
    if getattr(settings, "ROOT_URLCONF", None) == "__main__":
        settings.ROOT_URLCONF = script.stem


def pytest_configure(config: Any) -> None:
    """Keep the script from being collected, as a name such as run_tests.py would be."""
    script = _find_script()
    if script:
        config.option.ignore = [*(config.option.ignore or ()), str(script)]


def _find_script() -> Path | None:
    """Return the runner script that the environment variable names, or None.

    The variable holds a path from the project's root, and pytest may be started in a folder below that.
    """
    name = os.environ.get(_VARIABLE, "")
    paths = (folder / name for folder in (Path.cwd(), *Path.cwd().parents))
    return next((path for path in paths if path.is_file()), None)


@contextlib.contextmanager
def _stopping_before_tests(settings: Any) -> Iterator[None]:
    """Make the calls that start Django or the tests raise `_Configured`, once the settings are configured."""
    places = [
        (importlib.import_module("django"), "setup"),
        (importlib.import_module("django.test.runner").DiscoverRunner, "run_tests"),
        (pytest, "main"),
    ]
    originals = [(owner, name, getattr(owner, name)) for owner, name in places]
    is_running = True

    def stopping(original: Any) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            if is_running and settings.configured:
                raise _Configured
            return original(*arguments, **keywords)  # A module may have kept this function under its own name.

        return call

    for owner, name, original in originals:
        setattr(owner, name, stopping(original))
    try:
        yield
    finally:
        is_running = False
        for owner, name, original in originals:
            setattr(owner, name, original)
