"""At the session's end: the page through pytest-html, the files beside it, the leaderboard and the gates."""

from __future__ import annotations

import os
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_commitarena.errors import ArenaError, DiskFull, InputError
from pytest_commitarena.models.cutoffs import Cutoff
from pytest_commitarena.plugin.progress import open_console
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.settings import Settings
from pytest_commitarena.util import records

if TYPE_CHECKING:
    from pytest_commitarena.report.gates import Gate
    from pytest_commitarena.report.leaderboard import Leaderboard

_PAGE = Path(__file__).parent.parent / "report" / "page"
_TITLE = "Which model fixes our bugs?"


class Reporting:
    def __init__(self, config: pytest.Config, settings: Settings, cutoffs: Mapping[str, Cutoff]) -> None:
        if not config.pluginmanager.has_plugin("html"):
            raise InputError("The report needs the plugin pytest-html, which is turned off. Remove `-p no:html`.")
        self._config, self._settings, self._cutoffs = config, settings, cutoffs
        self._baseline = StoredRun([settings.baseline]) if settings.baseline else None
        self._leaderboard: Leaderboard | None = None
        self._gates: list[Gate] = []
        self._fault = ""
        self._is_incomplete = self._has_verdict = self._was_interrupted = False

    def of(self, folders: Sequence[Path], out: Path, resume: str | None) -> None:
        """`resume` is the command that goes on with the run; None if it is only being replayed."""
        self._folders, self._out, self._resume = folders, out, resume
        option = self._config.option
        self._users_page, option.htmlpath = option.htmlpath, str(out / "report.html")
        option.self_contained_html, option.css = True, [str(_PAGE / "style.css"), *option.css]

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """pytest-html would list variables of the CI service, which may hold tokens."""
        from pytest_metadata.plugin import metadata_key

        self._config.stash[metadata_key] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_report_title(self, report: Any) -> None:
        report.title = _TITLE

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_html_results_table_row(self, cells: list[str]) -> None:
        cells.clear()  # The matrix has every attempt.

    @pytest.hookimpl(optionalhook=True)
    def pytest_html_results_summary(self, prefix: list[str]) -> None:
        from pytest_commitarena.report import html

        if self._leaderboard:
            prefix.append(html.render(self._leaderboard, self._gates))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._is_incomplete |= report.skipped or (report.failed and report.when != "call")
        self._has_verdict |= report.when == "call"

    @pytest.hookimpl(trylast=True)
    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """Keep pytest from printing the line of Python that Ctrl-C stopped at. It has no public switch for that."""
        reporter: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        self._was_interrupted = excinfo.type is KeyboardInterrupt
        if reporter and self._was_interrupted and not self._config.option.fulltrace:
            reporter._report_keyboardinterrupt = lambda: None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        from pytest_commitarena.report import gates
        from pytest_commitarena.report.leaderboard import Leaderboard

        try:
            self._leaderboard = Leaderboard(StoredRun(self._folders), self._cutoffs)
            self._gates = gates.check(self._leaderboard, self._settings.min_pass_rate, self._baseline)
        except ArenaError as error:
            self._fault = str(error)
        try:
            yield
            if self._leaderboard:
                self._write_files(self._leaderboard)
        except OSError as error:
            self._fault = str(DiskFull.at(error.filename or self._out, error))
        self._is_incomplete |= session.exitstatus == pytest.ExitCode.INTERRUPTED
        session.exitstatus = self._exit_status(session)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        """Last, so that the leaderboard is what stays on the screen."""
        from pytest_commitarena.report import terminal

        yield
        console = open_console(self._config)
        if self._leaderboard and self._leaderboard.rows:
            terminalreporter.section("leaderboard")
            terminalreporter.flush()
            terminal.show(console, self._leaderboard, self._gates)
        console.print(self._fault or f"\nReport: {self._out / 'report.html'}", soft_wrap=True)
        if self._was_interrupted:
            console.print("Interrupted. What was finished is kept.")
        if self._is_incomplete and self._resume:
            console.print(f"To resume: {self._resume}", soft_wrap=True)

    def _write_files(self, leaderboard: Leaderboard) -> None:
        from pytest_commitarena.report import files

        written = files.all_files(leaderboard, self._gates)
        for name, data in written.items():
            records.write_atomically(self._out / name, data)
        if self._users_page and Path(self._users_page).resolve() != (self._out / "report.html").resolve():
            records.write_atomically(Path(self._users_page), (self._out / "report.html").read_bytes())
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with open(summary, "ab") as file:
                file.write(written["report.md"] + b"\n")

    def _exit_status(self, session: pytest.Session) -> int:
        codes, status = pytest.ExitCode, session.exitstatus
        is_empty = status == codes.NO_TESTS_COLLECTED and (self._settings.shard or self._resume is None)
        if status not in (codes.OK, codes.TESTS_FAILED) and not is_empty:
            return status
        if self._fault or (self._resume and not is_empty and not self._has_verdict):
            return codes.TESTS_FAILED
        if self._gates and not (is_empty and self._settings.shard):
            is_whole = not (self._is_incomplete or session.shouldfail)
            return codes.OK if is_whole and all(gate.holds for gate in self._gates) else codes.TESTS_FAILED
        return codes.OK if self._resume is None or is_empty else status
