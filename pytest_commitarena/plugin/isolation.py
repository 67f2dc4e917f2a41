"""Keep the project that pytest was started in out of our run: its conftest, `addopts` and other settings."""

from __future__ import annotations

import os
import shlex

import pytest

from pytest_commitarena.plugin import PREFIX, internals
from pytest_commitarena.util.warning import warn

_KEPT_SETTINGS = ("junit_", "cache_dir")
_NEEDED_PLUGINS = ("html", "html_fixtures", "metadata", "xdist")


def leave_host_project(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    """Make pytest ignore the `addopts`, conftest files and settings of the project that it was started in.

    `args` is changed in place. The settings for JUnit XML and the cache folder stay, as do those given with `-o`.
    """
    given = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *map(str, config.invocation_params.args)]
    from_addopts = len(args) - len(given)  # pytest has put those in front.
    dropped, args[:] = args[:from_addopts], args[from_addopts:]
    if ours := [word.partition("=")[0] for word in dropped if word.startswith(PREFIX)]:
        warn(f"{', '.join(ours)}: no effect in `addopts`, which a run leaves out. Use commitarena.yaml.")
    for name in _NEEDED_PLUGINS:
        if any(word.endswith(f"no:{name}") for word in dropped) and config.pluginmanager.unblock(name):
            config.pluginmanager.load_setuptools_entrypoints("pytest11", name)

    options = config.known_args_namespace
    fresh = parser.parse_known_args(args, namespace=type(options)(**vars(config.option)))
    vars(options).update(vars(fresh), confcutdir=options.confcutdir, noconftest=True)
    config.option.noconftest = True

    # Some settings would harm a run, such as a `timeout` that would end attempts.
    overridden = {pair.partition("=")[0] for pair in options.override_ini or ()}
    internals.drop_ini_settings(config, keep=lambda name: name.startswith(_KEPT_SETTINGS) or name in overridden)
