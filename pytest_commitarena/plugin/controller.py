"""The controller: the pytest process that prepares the run, serves the workers, and loses nothing when one dies."""

from __future__ import annotations

import dataclasses
import logging
import os
import signal
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any

import pytest
from rich.console import Console

from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.library import NOISY
from pytest_commitarena.plugin import channel, internals, options
from pytest_commitarena.plugin.items import AttemptCollector
from pytest_commitarena.plugin.output import notices
from pytest_commitarena.plugin.output.log import log_to_file
from pytest_commitarena.plugin.output.progress import RunProgress, open_console
from pytest_commitarena.plugin.output.replay import Replay
from pytest_commitarena.plugin.output.report_writer import ReportWriter
from pytest_commitarena.plugin.prepare import PreparedRun, prepare
from pytest_commitarena.runs.folder import RunFolder, new_run_folder
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.runs.service import AttemptService
from pytest_commitarena.settings import loader
from pytest_commitarena.util import cache, private_paths, records
from pytest_commitarena.util.text import count, usd
from pytest_commitarena.util.threads import DaemonPool

if TYPE_CHECKING:
    from pytest_commitarena.plugin.early_stopping import EarlyStopping

_log = logging.getLogger(__name__)
_RERUNS_AFTER_CRASH = 2
# How long a stopped run waits for the model calls in flight, so that their cost is recorded.
_LAST_CALLS_S = 10
# Run on each worker before pytest starts there. Rewriting every plugin's assertions (no item has one) and collecting
# garbage during imports would take half of a worker's start-up.
_QUICK_START = """
import gc, os
gc.disable()
os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "") + " --assert=plain"
"""


def start(config: pytest.Config) -> None:
    """Load the settings, and register the plugins for a replay, a listing, a dry run or a real run."""
    options.check_stray_words(config)
    flags = options.flag_values(config)
    settings, contestant_configs = loader.load(flags)
    config.addinivalue_line("filterwarnings", f"ignore:::{NOISY}")
    register = config.pluginmanager.register
    if config.option.commitarena_replay:
        register(Replay(config, settings, contestant_configs, flags))
        return
    loader.require_known(flags, {name for one in contestant_configs for name in (one.label, one.model)})
    makes_attempts = not (settings.dry_run or config.option.collectonly)
    console = open_console(config)
    run = prepare(config, console, settings, contestant_configs, makes_attempts=makes_attempts)
    if makes_attempts:
        register(Controller(config, console, run))
        return
    config.option.collectonly = True
    register(AttemptCollector(run.spec.attempts, run.spec.labels, _refuse_to_make))
    if settings.dry_run:
        register(notices.DryRun(console, run))


class Controller:
    """The pytest plugin that drives a real run. It holds the run folder, the ledger, the gateway and the log.

    It answers the workers' calls. With no workers, it makes the attempts itself.
    """

    def __init__(self, config: pytest.Config, console: Console, run: PreparedRun) -> None:
        self._config, self._console, self._run = config, console, run
        settings, spec = run.settings, run.spec
        all_workers_are_local = all(one.rpartition("*")[2].startswith("popen") for one in config.option.tx)
        has_work = any(not (run.folder and run.folder.is_finished(attempt)) for attempt in spec.attempts)
        if all_workers_are_local and has_work:
            spec.settings.sandbox = run.registry.backend.name
        conventions = run.registry.conventions
        report_writer = ReportWriter(config, settings, conventions)  # First, as it may refuse its input.
        self._folder = folder = run.folder or RunFolder(settings.out or new_run_folder())
        folder.open(run.to_manifest(config), run.tasks)
        config.add_cleanup(folder.close)
        config.add_cleanup(lambda: cache.end_run(spec.token))
        self._ledger = Ledger(run.cap, folder.ledger_path)
        if run.reports_usd:
            self._ledger.settle(self._ledger.reserve(0), run.reports_usd)
        gateway = Gateway(self._ledger, [resolved.endpoint for resolved in run.contestants if resolved.endpoint])
        self._progress = RunProgress(config, console, self._ledger)
        self._service = AttemptService(
            gateway, run.tasks, spec.contestants, folder, settings.repo, self._announce, conventions=conventions
        )
        self._run_log = log_to_file(config, folder.path, [*gateway.secrets, *self._service.secrets])
        self._early_stopping: EarlyStopping | None = None
        self._awaited: set[Attempt] | None = None
        """The selected attempts that still need a result. None until they are collected."""
        self._crashes: Counter[str] = Counter()
        self._channels: list[Any] = []
        self._has_died: dict[str, threading.Event] = {}
        for task in run.tasks:
            self._service.task(task.id)  # This opens the clone that has it, which is then a private path too.
        spec.hidden_paths.extend(private_paths.listed())
        self._make = spec.attempt_function(self._service, run.registry)

        report_writer.set_folder(folder.path, resume=options.resume_command(config, folder.path))
        collector = AttemptCollector(spec.attempts, spec.labels, self._make_on_thread)
        for plugin in (collector, self._progress, report_writer, _ReportPruner(config)):
            config.pluginmanager.register(plugin)
        config.option.maxschedchunk = config.option.maxschedchunk or 1
        # Other modes rerun a crashing item for ever, and `worksteal` does not keep the order that `stop-early` needs.
        if config.option.tx and (config.option.dist != "worksteal" or settings.stop_early):
            config.option.dist = "load"
        _treat_sigterm_as_ctrl_c(config)
        _log.info("run started in process %d, with %s planned", os.getpid(), count(len(spec.attempts), "attempt"))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Note the selected attempts, in a run without workers."""
        self._note_selection([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        """Note the selected attempts, when the first worker has collected them."""
        self._note_selection(ids)

    def pytest_report_header(self) -> list[str]:
        run = self._run
        spent = f", of which {usd(self._ledger.spent)} is spent" if self._ledger.spent else ""
        lines = [
            f"commitarena: {count(len(run.tasks), 'task')}, {count(len(run.contestants), 'contestant')}, "
            f"{run.spec.settings.sandbox} sandbox, cap {usd(run.cap)}{spent}",
            f"run folder: {self._folder.path}",
        ]
        if free := [one.spec.label for one in run.contestants if one.endpoint and one.endpoint.price.source == "free"]:
            lines.append(f"counted as free, for want of a price: {', '.join(free)}")
        return lines

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        gateway.remote_exec(_QUICK_START).waitclose()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Give a new worker the run's spec, a channel for its calls and one for its log records."""
        worker = internals.worker_id(node)
        _log.info("worker %s is starting", worker)
        api_channel, log_channel = internals.new_channel(node), internals.new_channel(node)
        self._channels += [api_channel, log_channel]
        self._has_died[worker] = threading.Event()
        channel.serve(api_channel, self._service, self._has_died[worker])
        log_channel.setcallback(lambda message: self._run_log.write(worker, message))
        internals.worker_input(node).update(
            commitarena_channel=api_channel,
            commitarena_log_channel=log_channel,
            commitarena_spec=records.dumps(self._run.spec),
        )

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            _log.info("worker %s died: %s", internals.worker_id(node), error)
        else:
            _log.info("worker %s ended", internals.worker_id(node))

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> None:
        """Record what a dead worker's attempt cost, and give it to another worker, twice at most."""
        reason = "The worker that was making this attempt died."
        worker = internals.worker_id(internals.node_of(report))
        attempt = self._run.spec.by_node_id[crashitem]
        _log.info("%s: lost with worker %s", attempt.name, worker)
        self._has_died[worker].set()
        self._service.abandon_soon(attempt, reason)
        self._crashes[crashitem] += 1
        report.when, report.longrepr = "setup", f"error: {reason}"
        if self._crashes[crashitem] <= _RERUNS_AFTER_CRASH:
            report.outcome = "rerun"
            sched.mark_test_pending(crashitem)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """Stop the workers on Ctrl-C. However the loop ends, record the attempts that are still open."""
        try:
            return (yield)
        except KeyboardInterrupt:
            self._stop()
            raise
        finally:
            self._abandon_unfinished()
            if self._awaited is not None:
                self._folder.mark_cut_short(bool(self._awaited))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """Log the run's end, once the report has set the exit status."""
        try:
            yield
        finally:
            _log.info("run ended with exit status %d, and %s spent", session.exitstatus, usd(self._ledger.spent))

    def _make_on_thread(self, attempt: Attempt) -> Result:
        """Make an attempt on another thread, so that Ctrl-C cannot stop a paid call before its cost is recorded."""
        return DaemonPool(1).submit(self._make, attempt).result()

    def _note_selection(self, ids: Sequence[str]) -> None:
        """Print the notices for the items with these ids, and mark the folder as cut short until they have results."""
        if self._awaited is not None:
            return
        selected = self._run.spec.attempts_of(ids)
        self._awaited = {attempt for attempt in selected if not self._folder.is_finished(attempt)}
        self._folder.mark_cut_short(bool(self._awaited))
        self._progress.expect(len(selected), replayed=set(selected) - self._awaited)
        notices.print_notices(self._config, self._console, self._run, selected, self._ledger.spent)
        if self._run.settings.stop_early and not self._run.settings.baseline:
            self._start_early_stopping(selected)

    def _start_early_stopping(self, selected: Sequence[Attempt]) -> None:
        from pytest_commitarena.plugin.early_stopping import EarlyStopping

        self._early_stopping = EarlyStopping(
            attempts=selected,
            models=self._run.models,
            stored=(_without_long_texts(result) for result, _ in self._folder.read_results()),
            announce=lambda text: logging.getLogger("pytest_commitarena.notices").warning("%s", text),
            min_rate=self._run.settings.min_pass_rate,
            gate_rate=self._run.settings.gate_rate,
        )
        self._service.reason_to_leave_out = self._early_stopping.reason_to_leave_out

    def _announce(self, result: Result, replayed: bool) -> None:
        if self._awaited:
            self._awaited.discard(result.key)
        if self._early_stopping and not replayed:
            self._early_stopping.add(_without_long_texts(result))
        self._config.hook.pytest_commitarena_result(result=result, replayed=replayed)

    def _stop(self) -> None:
        """Begin no further attempt, and close the channels, which makes the workers exit."""
        _log.info("run interrupted")
        self._service.halted = "The run was interrupted."
        for one in self._channels:
            one.close()

    def _abandon_unfinished(self) -> None:
        """Record each attempt that is still open as interrupted, after a short wait for its last model call."""
        deadline = time.monotonic() + _LAST_CALLS_S
        for attempt in self._service.unfinished:
            self._service.abandon(attempt, "The run was interrupted.", max(deadline - time.monotonic(), 0))


class _ReportPruner:
    """A pytest plugin that frees the reports of finished items, to keep the controller small in a long run.

    pytest and pytest-html keep three reports for every item. Once they are written out, only the one that the summary
    counts is needed.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._unfinished: dict[str, list[Any]] = defaultdict(list)

    def pytest_sessionstart(self) -> None:
        self._html_plugins = internals.html_report_plugins(self._config)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        """After an item's teardown, drop its reports where possible, and shrink those that stay."""
        yield
        self._unfinished[report.nodeid].append(report)
        if report.when != "teardown":
            return
        for html_plugin in self._html_plugins:
            internals.forget_html_reports(html_plugin, report.nodeid)
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self._config.option.durations is None:
            internals.forget_uncounted_reports(terminal)
        for kept in self._unfinished.pop(report.nodeid):
            kept.keywords, kept.user_properties = {}, []
            if isinstance(kept.longrepr, str):
                kept.longrepr = sys.intern(kept.longrepr)
            kept.__dict__ = {sys.intern(name): value for name, value in vars(kept).items()}


def _without_long_texts(result: Result) -> Result:
    """Return a result that is small enough to keep in memory for the whole run."""
    return dataclasses.replace(result, patch="", output="", message="", still_failing=[], broken=[])


def _treat_sigterm_as_ctrl_c(config: pytest.Config) -> None:
    if threading.current_thread() is threading.main_thread():
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)

        def restore() -> None:
            signal.signal(signal.SIGTERM, previous)

        config.add_cleanup(restore)


def _refuse_to_make(attempt: Attempt) -> Result:
    raise AssertionError(f"{attempt.name} was only to be listed")
