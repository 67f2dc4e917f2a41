"""Write the report at the session's end: the page through pytest-html, the files beside it, and the leaderboard."""

from __future__ import annotations

import itertools
import os
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_commitarena.errors import ArenaError, DiskFull, InputError
from pytest_commitarena.models.cutoffs import Cutoff
from pytest_commitarena.plugin import internals
from pytest_commitarena.plugin.items import NODE_ID_PREFIX, counterexamples_of, is_left_out
from pytest_commitarena.plugin.output.progress import open_console
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.util import records

if TYPE_CHECKING:
    from pytest_commitarena.report.analysis.leaderboard import Leaderboard
    from pytest_commitarena.report.gates import Gate

FILE_NAMES = {"report.html", "report.md", "report.json", "report.csv", "attempts.csv"}
_STYLE_SHEET = Path(__file__).parents[2] / "report/formats/page/templates/style.css"
_OUR_PLACE = "<!-- commitarena -->"
_TITLE = "Which model fixes our bugs?"


class ReportWriter:
    """A pytest plugin that writes the report files, prints the leaderboard, and sets the exit status from the gates.

    Call `set_folder` before registering it.
    """

    def __init__(self, config: pytest.Config, settings: Settings, conventions: Conventions) -> None:
        if not config.pluginmanager.has_plugin("html"):
            raise InputError("The report needs the plugin pytest-html, which is turned off. Remove `-p no:html`.")
        self._config, self._settings, self._conventions = config, settings, conventions
        self._cutoffs: Mapping[str, Cutoff] = {}
        self.baseline = StoredRun([settings.baseline]) if settings.baseline else None
        self._run: StoredRun | None = None
        self._is_anonymous = bool(config.option.commitarena_replay and config.option.commitarena_replay_anonymous)
        self._leaderboard: Leaderboard | None = None
        self._gates: list[Gate] = []
        self._error = ""
        self._is_incomplete = self._has_verdict = self._was_interrupted = False

    def set_folder(self, out: Path, resume: str | None) -> None:
        """`out` gets the report. `resume` is the command that resumes the run, or None in a replay."""
        self._out, self._resume = out, resume
        option = self._config.option
        self._users_page, option.htmlpath = option.htmlpath, str(out / "report.html")
        option.self_contained_html, option.css = True, [str(_STYLE_SHEET), *option.css]

    def report_on(self, run: StoredRun, baseline: StoredRun | None, cutoffs: Mapping[str, Cutoff]) -> None:
        """Report on these, in place of the run that `out` holds."""
        self._run, self.baseline, self._cutoffs = run, baseline, cutoffs
        self._is_incomplete = any(not (one.result.is_finished or one.result.is_left_out) for one in run.attempts)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """Empty the page's table of metadata, which would list variables of the CI service that may hold tokens."""
        from pytest_metadata.plugin import metadata_key

        self._config.stash[metadata_key] = {}

    @pytest.hookimpl(optionalhook=True, wrapper=True)
    def pytest_html_report_title(self, report: Any) -> Generator[None]:
        """Set the page's title. Another plugin may change it, except in an anonymous report."""
        report.title = _TITLE
        yield
        if self._is_anonymous:
            report.title = f"{_TITLE} (anonymous)"
        if self._resume is None and (self._config.option.keyword or self._config.option.markexpr):
            report.title += " (selection)"

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_html_results_table_row(self, cells: list[str]) -> None:
        cells.clear()  # The matrix has every attempt.

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_html_results_summary(self, prefix: list[str], summary: list[str], postfix: list[str]) -> None:
        """Keep the top of pytest-html's page for our report. An anonymous page loses what other plugins added."""
        from pytest_metadata.plugin import metadata_key

        if self._is_anonymous:
            for part in (prefix, summary, postfix, self._config.stash[metadata_key]):
                part.clear()
        if self._leaderboard:
            prefix.insert(0, _OUR_PLACE)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Note whether any attempt got a verdict, and whether any is left for a resume."""
        self._is_incomplete |= (report.skipped and not is_left_out(report)) or (report.failed and report.when != "call")
        self._has_verdict |= report.when == "call"

    @pytest.hookimpl(trylast=True)
    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """Note a Ctrl-C, and keep pytest from printing the line of code that it stopped at."""
        reporter: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        self._was_interrupted = excinfo.type is KeyboardInterrupt
        if reporter and self._was_interrupted and not self._config.option.fulltrace:
            internals.hide_interrupt_location(reporter)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        from pytest_commitarena.report import gates
        from pytest_commitarena.report.analysis.leaderboard import Leaderboard

        try:
            run = self._run or StoredRun([self._out], self._conventions)
            self._leaderboard = Leaderboard(run, self._cutoffs)
            self._gates = gates.check(
                self._leaderboard, self._settings.min_pass_rate, self.baseline, self._settings.gate_rate
            )
        except ArenaError as error:
            self._error = str(error)
        try:
            yield
            self._complete_page()
            if self._leaderboard:
                self._write_files(self._leaderboard)
        except OSError as error:
            self._error = str(DiskFull.at(error.filename or self._out, error))
        self._is_incomplete |= session.exitstatus == pytest.ExitCode.INTERRUPTED
        session.exitstatus = self._exit_status(session)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        """Print the leaderboard and the command that resumes. They come last, so that they stay on the screen."""
        from pytest_commitarena.report.formats import terminal

        yield
        self._print_counterexamples(terminalreporter)
        console = open_console(self._config)
        if self._leaderboard and self._leaderboard.rows:
            terminalreporter.section("leaderboard")
            terminalreporter.flush()
            terminal.show(console, self._leaderboard, self._gates)
        console.print(self._error or f"\nReport: {self._out / 'report.html'}", soft_wrap=True)
        if self._was_interrupted:
            console.print("Interrupted. What was finished is kept.")
        if self._is_incomplete and self._resume:
            console.print(f"To resume: {self._resume}", soft_wrap=True)

    def _print_counterexamples(self, reporter: Any) -> None:
        """Print each pass's counterexamples with its diff, as pytest prints failures. With `-rP` it has done so."""
        doubted = [report for report in reporter.stats.get("passed", []) if counterexamples_of(report)]
        if not doubted or self._config.option.tbstyle == "no" or reporter.hasopt("P"):
            return
        reporter.section("passes with a counterexample", yellow=True)
        for report in doubted:
            reporter.write_sep("_", report.nodeid.removeprefix(NODE_ID_PREFIX), yellow=True)
            reporter.write_line(counterexamples_of(report))

    def _write_files(self, leaderboard: Leaderboard) -> None:
        """Write the files beside the page, the copy that `--html` asks for, and the GitHub Actions summary."""
        from pytest_commitarena.report.formats import data_files, markdown

        written = {
            "report.md": markdown.render(leaderboard, self._gates).encode(),
            "report.csv": data_files.report_csv(leaderboard),
            "attempts.csv": data_files.attempts_csv(leaderboard),
            "report.json": data_files.report_json(leaderboard, self._gates),
        }
        for name, data in written.items():
            records.write_atomically(self._out / name, data)
        if self._users_page and Path(self._users_page).resolve() != (self._out / "report.html").resolve():
            records.write_atomically(Path(self._users_page), (self._out / "report.html").read_bytes())
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with open(summary, "ab") as file:
                file.write(written["report.md"] + b"\n")

    def _complete_page(self) -> None:
        """Put our report into the page that pytest-html has written, and take the host's paths out."""
        from pytest_commitarena.report.formats import page
        from pytest_commitarena.report.formats.page import host_paths

        path, leaderboard = self._out / "report.html", self._leaderboard
        if path.exists():
            head, _, tail = path.read_text("utf-8").partition(_OUR_PLACE)
            pieces = itertools.chain([head], page.render(leaderboard, self._gates) if leaderboard else (), [tail])
            cleaned = host_paths.removed_from(pieces, leaderboard.run if leaderboard else None)
            records.write_atomically(path, b"".join(piece.encode() for piece in cleaned))

    def _exit_status(self, session: pytest.Session) -> int:
        """Return the run's exit status. If there are gates, they decide it in place of the failed attempts."""
        codes, status = pytest.ExitCode, session.exitstatus
        is_replay, is_shard = self._resume is None, bool(self._settings.shard)
        is_rightly_empty = status == codes.NO_TESTS_COLLECTED and (is_shard or is_replay)
        if status not in (codes.OK, codes.TESTS_FAILED) and not is_rightly_empty:
            return status
        if self._error or not (is_replay or is_rightly_empty or self._has_verdict):
            return codes.TESTS_FAILED
        if self._gates and not (is_rightly_empty and is_shard):
            is_complete = not (self._is_incomplete or session.shouldfail)
            return codes.OK if is_complete and all(gate.holds for gate in self._gates) else codes.TESTS_FAILED
        return codes.OK if is_replay or is_rightly_empty else status
