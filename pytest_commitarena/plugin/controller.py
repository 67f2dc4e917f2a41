"""The controller: it prepares the run, serves the workers, and sees that nothing is lost when one dies."""

from __future__ import annotations

import signal
import threading
import time
from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.library import NOISY
from pytest_commitarena.plugin import channel, items, preparation
from pytest_commitarena.plugin.briefing import Briefing
from pytest_commitarena.plugin.estimate import Estimate
from pytest_commitarena.plugin.preparation import Preparation
from pytest_commitarena.plugin.progress import Progress, open_console
from pytest_commitarena.plugin.replay import Replay
from pytest_commitarena.plugin.report_pruner import ReportPruner
from pytest_commitarena.plugin.reporting import Reporting
from pytest_commitarena.plugin.sizing import flags_of
from pytest_commitarena.runs.attempt_service import AttemptService
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.settings import Settings, loader
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.text import count, usd
from pytest_commitarena.util.threads import DaemonPool

_RERUNS_AFTER_CRASH = 2
_LAST_CALLS_S = 10
# No item has an assertion. Rewriting every plugin's, and collecting among what imports make, is half a worker's start.
_QUICK_START = """
import gc, os
gc.disable()
os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "") + " --assert=plain"
"""


def start(config: pytest.Config) -> None:
    flags = flags_of(config)
    settings, entries = loader.load(flags)
    config.addinivalue_line("filterwarnings", f"ignore:::{NOISY}")
    register = config.pluginmanager.register
    if config.option.commitarena_replay:
        register(Replay(config, settings, entries, flags))
        return
    loader.require_known(flags, {name for entry in entries for name in (entry.label, entry.model)})
    works = not (settings.dry_run or config.option.collectonly)
    prepared = preparation.prepare(config, open_console(config), settings, entries, works=works)
    if works or settings.dry_run:
        register(Briefing(config, prepared))
    if works:
        register(Controller(config, settings, prepared))
        return
    config.option.collectonly = True
    register(prepared.plan.items(_never))
    if settings.dry_run:
        register(Estimate(prepared))


class Controller:
    def __init__(self, config: pytest.Config, settings: Settings, prepared: Preparation) -> None:
        self._config, self._prepared, plan = config, prepared, prepared.plan
        is_all_here = all(spec.rpartition("*")[2].startswith("popen") for spec in config.option.tx)
        if is_all_here and not (settings.out and RunFolder(settings.out).has_finished(plan.attempts)):
            plan.settings.sandbox = prepared.registry.backend.name
        reporting = Reporting(config, settings, {})
        self._folder = folder = RunFolder(settings.out or preparation.new_run_folder())
        folder.open(prepared.describe(config, settings), prepared.tasks)
        config.add_cleanup(folder.close)
        config.add_cleanup(lambda: cache.end_run(plan.token))
        self._ledger = Ledger(prepared.cap, folder.ledger_path)
        gateway = Gateway(self._ledger, [resolved.endpoint for resolved in prepared.contestants if resolved.endpoint])
        progress = Progress(config, self._ledger, [a.name for a in plan.attempts if folder.is_finished(a)])
        self._service = AttemptService(gateway, prepared.tasks, plan.specs, folder, settings.repo, self._announce)
        self._attempts = {items.PREFIX + attempt.name: attempt for attempt in plan.attempts}
        self._crashes: Counter[str] = Counter()
        self._channels: list[Any] = []
        self._gone: dict[str, threading.Event] = {}
        self._make = plan.maker(self._service, prepared.registry)

        reporting.of([folder.path], folder.path, resume=preparation.command(config, ["out"], folder.path))
        for plugin in (plan.items(self._make_aside), progress, reporting, ReportPruner(config)):
            config.pluginmanager.register(plugin)
        config.option.maxschedchunk = config.option.maxschedchunk or 1
        if config.option.tx and config.option.dist != "worksteal":  # Other modes rerun a crashing item for ever.
            config.option.dist = "load"
        _treat_sigterm_as_ctrl_c(config)

    def pytest_report_header(self) -> list[str]:
        prepared, settings = self._prepared, self._prepared.plan.settings
        spent = f", of which {usd(self._ledger.spent)} is spent" if self._ledger.spent else ""
        lines = [
            f"commitarena: {count(len(prepared.tasks), 'task')}, {count(len(prepared.contestants), 'contestant')}, "
            f"{settings.sandbox} sandbox, cap {usd(prepared.cap)}{spent}",
            f"run folder: {self._folder.path}",
        ]
        if free := [
            resolved.spec.label
            for resolved in prepared.contestants
            if resolved.endpoint and resolved.endpoint.price.source == "free"
        ]:
            lines.append(f"counted as free, for want of a price: {', '.join(free)}")
        return lines

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        gateway.remote_exec(_QUICK_START).waitclose()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._channels.append(node.gateway.newchannel())
        self._gone[node.gateway.id] = threading.Event()
        channel.serve(self._channels[-1], self._service, self._gone[node.gateway.id])
        node.workerinput["commitarena_channel"] = self._channels[-1]
        node.workerinput["commitarena_plan"] = records.dumps(self._prepared.plan)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> None:
        """What the attempt cost is recorded, and it is given to another worker."""
        reason = "The worker that was making this attempt died."
        self._gone[report.node.gateway.id].set()
        self._service.abandon_soon(self._attempts[crashitem], reason)
        self._crashes[crashitem] += 1
        report.when, report.longrepr = "setup", f"error: {reason}"
        if self._crashes[crashitem] <= _RERUNS_AFTER_CRASH:
            report.outcome = "rerun"
            sched.mark_test_pending(crashitem)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except KeyboardInterrupt:
            self._stop()
            raise
        finally:
            self._close_unfinished()

    def _make_aside(self, attempt: Attempt) -> Result:
        """On another thread, so that Ctrl-C cannot cut a paid call short of its settlement."""
        return DaemonPool(1).submit(self._make, attempt).result()

    def _announce(self, result: Result, replayed: bool) -> None:
        self._config.hook.pytest_commitarena_result(result=result, replayed=replayed)

    def _stop(self) -> None:
        self._service.halted = "The run was interrupted."
        for one in self._channels:
            one.close()

    def _close_unfinished(self) -> None:
        deadline = time.monotonic() + _LAST_CALLS_S
        for attempt in self._service.unfinished:
            self._service.abandon(attempt, "The run was interrupted.", max(deadline - time.monotonic(), 0))


def _treat_sigterm_as_ctrl_c(config: pytest.Config) -> None:
    if threading.current_thread() is threading.main_thread():
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)

        def restore() -> None:
            signal.signal(signal.SIGTERM, previous)

        config.add_cleanup(restore)


def _never(attempt: Attempt) -> Result:
    raise AssertionError(f"{attempt.name} was only to be listed")
