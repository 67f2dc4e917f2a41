"""`commitarena report`: a pytest session in which every item replays. It needs no sandbox and no key."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_commitarena.errors import InputError
from pytest_commitarena.models.cutoffs import GIVEN, Cutoff
from pytest_commitarena.plugin.output import selection
from pytest_commitarena.plugin.output.report_writer import FILE_NAMES, ReportWriter
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.settings import Settings, loader
from pytest_commitarena.util.terminal import warn
from pytest_commitarena.util.text import some

_REMEDY = "Give `out` a new folder, or leave it out."


class Replay:
    """A pytest plugin that writes the report of stored run folders again, with one item for each stored result."""

    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        contestant_configs: Sequence[loader.ContestantConfig],
        flags: Mapping[str, Any],
    ) -> None:
        folders = [Path(name) for name in config.option.commitarena_replay]
        conventions = Registry(settings, config.pluginmanager).conventions
        run = StoredRun(folders, conventions)
        known = {name for key, one in run.contestants.items() for name in (key, one.label, one.model)}
        loader.require_known(flags, known)
        rows = [
            loader.ContestantConfig(one.model, name)
            for key, one in run.contestants.items()
            for name in (key, one.label)
        ]
        loader.warn_of_unmatched(dataclasses.replace(settings, price={}), [*rows, *contestant_configs])
        dates = settings.cutoff | {one.label: one.cutoff for one in contestant_configs if one.cutoff}
        self._cutoffs = {name: Cutoff(date, GIVEN) for name, date in dates.items()}
        self._run, self._is_anonymous = run, config.option.commitarena_replay_anonymous
        out = flags["out"]
        require_suitable_folder(out, is_selection=selection.is_requested(config), is_anonymous=self._is_anonymous)
        new_folders = [folder for folder in (out, *out.parents) if not folder.exists()]
        config.add_cleanup(lambda: _remove_empty(new_folders))  # pytest-html makes them before a selection is checked.
        self._writer = ReportWriter(config, settings, self._cutoffs, conventions)
        self._writer.set_folders(folders, out, resume=None)
        config.pluginmanager.register(self._writer)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        """Prepare the run once the other plugins have started. After an error here, no report is written."""
        yield
        self._prepare_run(session)

    def _prepare_run(self, session: pytest.Session) -> None:
        """Select and anonymise the run and its baseline, and have an item collected for each attempt that is left."""
        config, run, baseline, cutoffs = session.config, self._run, self._writer.baseline, self._cutoffs
        if selection.is_requested(config):
            try:
                run = selection.select(session, run)
                baseline = baseline and selection.select(session, baseline, is_baseline=True)
            except InputError as error:
                raise pytest.UsageError(str(error)) from None
            config.option.keyword = config.option.markexpr = ""  # An anonymous run's items have other names.
        if self._is_anonymous:
            from pytest_commitarena.report.anonymous import Anonymiser, names_with_a_repository

            if names := names_with_a_repository(run):
                warn(f"The report keeps the models' names, and a repository's name is part of {some(names)}.")
            anonymiser = Anonymiser()
            cutoffs = anonymiser.cutoffs(cutoffs, run)
            run, baseline = anonymiser.copy(run), baseline and anonymiser.copy(baseline)
        self._writer.report_on(run, baseline, cutoffs)
        config.pluginmanager.register(selection.StoredAttempts(run))

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Any:
        """Hide each item's letter and word: nothing is under way, so there is no progress to show."""
        category, _, _ = yield
        return category, "", ""


def require_suitable_folder(out: Path, *, is_selection: bool, is_anonymous: bool) -> None:
    """Raise `InputError` if writing into `out` would lose a report, or mix an anonymous one with other files."""
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out} is a file, so it cannot hold a report. {_REMEDY}")
    if (is_selection or is_anonymous) and (out / "run.json").exists():
        kind = "An anonymous report" if is_anonymous else "A selection"
        raise InputError(f"{kind} would replace the whole report of the run folder {out}. {_REMEDY}")
    names = {path.name for path in out.iterdir()}
    was_anonymous = _holds_anonymous_report(out)
    if was_anonymous and not is_anonymous:
        raise InputError(f"{out} holds an anonymous report, and this one would put source code there. {_REMEDY}")
    if is_anonymous and (others := names - FILE_NAMES if was_anonymous else names):
        held = some(sorted(others))
        raise InputError(f"An anonymous report needs a folder that holds nothing else, and {out} has {held}. {_REMEDY}")


def _holds_anonymous_report(folder: Path) -> bool:
    try:
        return json.loads((folder / "report.json").read_bytes())["provenance"]["is_anonymous"] is True
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return False


def _remove_empty(folders: Sequence[Path]) -> None:
    """Remove these folders, in their order, until one is not empty."""
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
