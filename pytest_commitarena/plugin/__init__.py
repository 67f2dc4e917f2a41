"""The pytest plugin's entry point: it adds our options, and starts a controller or a worker.

Without those options it imports nothing more and does nothing.
"""

from __future__ import annotations

import argparse
from collections.abc import Generator

import pytest

from pytest_commitarena import hookspecs
from pytest_commitarena.settings import OPTIONS, flag

PREFIX = "--commitarena-"
# Any of these options starts a run.
_RUN_OPTIONS = ("models", "tasks", "repo", "config", "replay")


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("commitarena", "which model fixes your repository's bugs")
    for field, option in OPTIONS.items():
        group.addoption(PREFIX + flag(field), dest=f"commitarena_{field}", **option.for_argparse())
    # For `commitarena report` and `demo`.
    for name in ("replay", "note"):
        group.addoption(PREFIX + name, action="append", help=argparse.SUPPRESS)
    group.addoption(PREFIX + "replay-anonymous", action="store_true", help=argparse.SUPPRESS)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    """Before a run, drop the surrounding project's pytest configuration, and refuse misspelt flags."""
    if _is_run_requested(early_config.known_args_namespace):
        from pytest_commitarena.plugin import options

        options.leave_host_project(early_config, parser, args)
        options.refuse_unknown_flags(early_config, parser, args)
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    """Start the controller or the worker, if the options ask for a run."""
    if config.option.help:
        return
    if not _is_run_requested(config.option):
        _warn_of_flags_without_a_run(config)
        return
    from pytest_commitarena.errors import ArenaError
    from pytest_commitarena.plugin import internals

    try:
        if internals.is_worker(config):
            from pytest_commitarena.plugin.worker import start
        else:
            from pytest_commitarena.plugin.controller import start
        start(config)
    except ArenaError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """Return the number of workers for `-n auto` in a run, or None to leave it to xdist."""
    if not _is_run_requested(config.option):
        return None
    from pytest_commitarena.plugin.prepare import auto_workers

    return auto_workers(config)


def _warn_of_flags_without_a_run(config: pytest.Config) -> None:
    typed = [str(word).partition("=")[0] for word in config.invocation_params.args if str(word).startswith(PREFIX)]
    if not typed:
        return
    from pytest_commitarena.plugin import internals
    from pytest_commitarena.util.terminal import warn

    if not internals.is_worker(config):
        warn(f"{', '.join(typed)}: no effect without {PREFIX}models, {PREFIX}tasks or {PREFIX}config.")


def _is_run_requested(given: argparse.Namespace) -> bool:
    return any(getattr(given, f"commitarena_{name}", None) for name in _RUN_OPTIONS)
