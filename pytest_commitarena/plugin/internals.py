"""Every use of a private or undocumented part of pytest, xdist and pytest-html.

A new release of any of them may drop one. tests/plugin/test_internals.py then fails, and names it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import pytest


def drop_ini_settings(config: pytest.Config, keep: Callable[[str], bool]) -> None:
    """Make pytest forget the settings that it read from its configuration file, except those that `keep` accepts."""
    private: Any = config
    settings = private._inicfg if hasattr(private, "_inicfg") else private.inicfg  # pytest 9 renamed it.
    for name in list(settings):
        if not keep(name):
            del settings[name]
    private._inicache.clear()


def skip_at_item(reason: str) -> NoReturn:
    """Skip the running item, and have pytest report the item's location rather than our line of code."""
    raise pytest.skip.Exception(reason, _use_item_location=True)


def hide_progress(reporter: Any) -> None:
    """Stop pytest's terminal reporter from printing file names and percentages."""
    reporter.showfspath = False
    reporter._show_progress_info = False


def hide_interrupt_location(reporter: Any) -> None:
    """Stop pytest's terminal reporter from printing the line of code at which Ctrl-C arrived."""
    reporter._report_keyboardinterrupt = lambda: None


def forget_uncounted_reports(reporter: Any) -> None:
    """Drop the terminal reporter's reports of passed set-ups and teardowns, which only `--durations` reads."""
    reporter.stats.get("", []).clear()


def html_report_plugins(config: pytest.Config) -> list[Any]:
    """Return the plugin objects with which pytest-html collects its page."""
    plugins = config.pluginmanager.get_plugins()
    return [plugin for plugin in plugins if type(plugin).__module__.startswith("pytest_html.")]


def forget_html_reports(html_plugin: Any, nodeid: str) -> None:
    """Drop the reports that pytest-html keeps of one finished item."""
    getattr(html_plugin, "_reports", {}).pop(nodeid, None)


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def has_workers(config: pytest.Config) -> bool:
    """Return whether this process is an xdist controller, which hands its items to workers."""
    return config.pluginmanager.has_plugin("dsession")


def worker_input(node_or_config: Any) -> dict[str, Any]:
    """Return the dict that xdist sends to a worker: from its node on the controller, or from the worker's config."""
    values: dict[str, Any] = node_or_config.workerinput
    return values


def worker_id(node: Any) -> str:
    """Return xdist's name for the worker behind `node`, such as "gw0"."""
    return str(node.gateway.id)


def new_channel(node: Any) -> Any:
    return node.gateway.newchannel()


def node_of(report: Any) -> Any:
    return report.node
