"""Turn off pytest's unwanted options, and keep unwanted files from being collected. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import os
import types
from collections.abc import Generator
from typing import Any

import pytest

# Options that would stop early, shuffle, spread or gate the run, by the module of the plugin that defines them. Each
# goes back to that plugin's own default, as if the project had not given it. The project's selection stays.
_RESET = {
    "_pytest.main": ["maxfail"],
    "_pytest.cacheprovider": ["lf", "failedfirst", "newfirst"],
    "_pytest.debugging": ["usepdb"],
    "_pytest.stepwise": ["stepwise", "stepwise_skip", "stepwise_reset"],
    "pytest_cov.plugin": ["cov_source", "cov_fail_under"],
    "random_order.plugin": ["random_order_enabled", "random_order_bucket", "random_order_seed"],
    "testmon.pytest_testmon": ["testmon", "testmon_noselect", "testmon_forceselect"],
    "xdist.looponfail": ["looponfail"],
    "xdist.plugin": ["numprocesses", "dist", "distload", "tx"],
}
# For these the default will not do.
_SET: dict[str, dict[str, object]] = {
    "_pytest.main": {"continue_on_collection_errors": True},
    "pytest_randomly": {"randomly_reorganize": False, "randomly_seed": 0},
    "pytest_rerunfailures": {"reruns": 0},
}


class OptionsAndSelection:
    """The pytest plugin that turns off unwanted options, and keeps unwanted files from being collected."""

    def __init__(self, only: list[str] | None, ignored: list[str], *, keeps_options: bool) -> None:
        """`only` are the files to collect, or None for all. With `keeps_options`, no option is turned off."""
        self._only, self._ignored, self._keeps_options = only, set(map(os.path.abspath, ignored)), keeps_options
        self._base = os.getcwd()
        self._defaults: dict[str, object] = {}

    def register(self, early_config: Any) -> None:
        """Add this plugin to a pytest run that has not loaded its conftests yet."""
        early_config.pluginmanager.register(self)
        self._neutralise(early_config, early_config.known_args_namespace)

    def pytest_addoption(self, parser: Any) -> None:
        """Note the default of each option of pytest and of the installed plugins."""
        self._defaults = vars(parser.parse_known_args([]))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        """Turn off unwanted options before other plugins act on them."""
        self._neutralise(config, config.option)
        yield

    if int(pytest.__version__.partition(".")[0]) >= 7:

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
            return self._ignores(str(collection_path))

    else:

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, path: Any) -> bool | None:  # type: ignore[misc]
            return self._ignores(str(path))

    def _neutralise(self, config: Any, options: Any) -> None:
        """Turn off the unwanted options of the plugins that are loaded. Another's option of the same name stays."""
        if self._keeps_options:
            return
        for plugin in config.pluginmanager.get_plugins():
            if not isinstance(plugin, types.ModuleType):
                continue
            for name in _RESET.get(plugin.__name__, ()):
                if name in self._defaults:
                    setattr(options, name, self._defaults[name])
            vars(options).update(_SET.get(plugin.__name__, {}))

    def _ignores(self, path: str) -> bool | None:
        """Return True if `path` must not be collected, or None to leave that to pytest."""
        relative = os.path.relpath(path, self._base)
        if path in self._ignored:
            return True
        if self._only is None or relative == "." or os.path.basename(relative) == "__init__.py":
            return None
        return None if any(f"{wanted}/".startswith(f"{relative}/") for wanted in self._only) else True
