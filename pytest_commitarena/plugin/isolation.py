"""Keep the project that pytest was started in out of our run: its conftest, `addopts` and other settings."""

from __future__ import annotations

import os
import shlex
from typing import Any

import pytest

from pytest_commitarena.plugin import PREFIX
from pytest_commitarena.util.warning import warn

_KEPT = ("junit_", "cache_dir")
_NEEDED = ("html", "html_fixtures", "metadata", "xdist")


def leave_host_project(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    own = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *map(str, config.invocation_params.args)]
    dropped, args[:] = args[: len(args) - len(own)], args[len(args) - len(own) :]
    if ours := [word.partition("=")[0] for word in dropped if word.startswith(PREFIX)]:
        warn(f"{', '.join(ours)}: no effect in `addopts`, which a run leaves out. Use commitarena.yaml.")
    for name in _NEEDED:
        if any(word.endswith(f"no:{name}") for word in dropped) and config.pluginmanager.unblock(name):
            config.pluginmanager.load_setuptools_entrypoints("pytest11", name)

    options = config.known_args_namespace
    fresh = parser.parse_known_args(args, namespace=type(options)(**vars(config.option)))
    vars(options).update(vars(fresh), confcutdir=options.confcutdir, noconftest=True)
    config.option.noconftest = True

    # pytest has no public way to drop settings that it has read, such as a `timeout` that would end attempts.
    private: Any = config
    settings = private._inicfg if hasattr(private, "_inicfg") else private.inicfg
    overridden = {pair.partition("=")[0] for pair in options.override_ini or ()}
    for name in list(settings):
        if not name.startswith(_KEPT) and name not in overridden:
            del settings[name]
    private._inicache.clear()
