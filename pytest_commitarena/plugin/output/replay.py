"""`commitarena report`: a pytest session that runs no item, and only writes the report. It needs no sandbox or key."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_commitarena.errors import InputError
from pytest_commitarena.models.cutoffs import GIVEN, Cutoff
from pytest_commitarena.plugin.items import AttemptCollector
from pytest_commitarena.plugin.output.report_writer import FILE_NAMES, ReportWriter
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs.result import Attempt
from pytest_commitarena.runs.stored import Selection, StoredRun
from pytest_commitarena.settings import Settings, loader
from pytest_commitarena.tasks.model import LABELS
from pytest_commitarena.util.terminal import warn
from pytest_commitarena.util.text import count, nearest, some

_REMEDY = "Give `out` a new folder, or leave it out."


class Replay:
    """A pytest plugin that writes the report of stored run folders again."""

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
        self._is_selection = bool(config.option.keyword or config.option.markexpr)
        out = flags["out"]
        require_suitable_folder(out, is_selection=self._is_selection, is_anonymous=self._is_anonymous)
        new_folders = [folder for folder in (out, *out.parents) if not folder.exists()]
        config.add_cleanup(lambda: _remove_empty(new_folders))  # pytest-html makes them before a selection is checked.
        self._writer = ReportWriter(config, settings, conventions)
        self._writer.set_folder(out, resume=None)
        config.pluginmanager.register(self._writer)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Generator[None]:
        """Select and anonymise the run once the other plugins have started. After an error, no report is written."""
        yield
        config, run, baseline, cutoffs = session.config, self._run, self._writer.baseline, self._cutoffs
        if self._is_selection:
            run = _select(session, run)
            baseline = baseline and _select(session, baseline, is_baseline=True)
            config.option.keyword = config.option.markexpr = ""  # An anonymous run's items have other names.
        if self._is_anonymous:
            from pytest_commitarena.report.anonymous import Anonymiser, names_with_a_repository

            if names := names_with_a_repository(run):
                warn(f"The report keeps the models' names, and a repository's name is part of {some(names)}.")
            anonymiser = Anonymiser()
            cutoffs = anonymiser.cutoffs(cutoffs, run)
            run, baseline = anonymiser.copy(run), baseline and anonymiser.copy(baseline)
        self._writer.report_on(run, baseline, cutoffs)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool:
        session.items = []
        return True


class _StoredAttempts(AttemptCollector):
    """Makes an item of each result of a stored run, so that `-k` and `-m` mean what they do in a run."""

    def __init__(self, run: StoredRun) -> None:
        stored = {one.result.key: one for one in run.attempts}
        labels = {name: task.labels for name, task in run.tasks.items()}
        super().__init__(list(stored), labels, lambda attempt: stored[attempt].whole())

    def selected(self, session: pytest.Session) -> set[Attempt]:
        """Return the attempts whose items pytest selects. None of them is run."""
        self.pytest_configure(session.config)
        items = [self._item(session, attempt) for attempt in self._attempts]
        session.config.hook.pytest_collection_modifyitems(session=session, config=session.config, items=items)
        return {item.attempt for item in items}


def _select(session: pytest.Session, run: StoredRun, *, is_baseline: bool = False) -> StoredRun:
    """Return the part of `run` that pytest's own `-k` and `-m` select. Refuse them if they select nothing."""
    selection = Selection(session.config.option.keyword, session.config.option.markexpr, len(run.attempts))
    try:
        chosen = _StoredAttempts(run).selected(session)
    except pytest.UsageError as error:
        raise pytest.UsageError(f"{error}. Join words with and, or, not and brackets, as in 'not feature'.") from None
    except RecursionError:
        raise pytest.UsageError("The expression of -k or -m is nested too deeply. Write a shorter one.") from None
    if not is_baseline:
        _require_known_labels(selection, run)
    if not chosen:
        whose = "the baseline's" if is_baseline else "the run's"
        text = f"{selection} selects none of {whose} {count(len(run.attempts), 'attempt')}."
        if run.attempts:
            name = run.attempts[0].result.key.name
            text += f" -k matches parts of an attempt's name, such as {name}, and -m matches its task's labels."
        raise pytest.UsageError(text)
    if not is_baseline:
        _warn_of_unmatched_keywords(selection, run)
    return run.select(chosen, selection)


def _require_known_labels(selection: Selection, run: StoredRun) -> None:
    """Refuse a word of `-m` that is no label. pytest would accept it, and `not` with it would select everything."""
    known = {*LABELS, *(label for task in run.tasks.values() for label in task.labels)}
    for word in _words(selection.labels):
        if word not in known:
            raise pytest.UsageError(f"-m: there is no label `{word}`. {nearest(word, known)} To select models, use -k.")


def _warn_of_unmatched_keywords(selection: Selection, run: StoredRun) -> None:
    names = {stored.result.key.name.lower() for stored in run.attempts}
    names |= {label.lower() for task in run.tasks.values() for label in task.labels}
    for word in _words(selection.keywords):
        if not any(word.lower() in name for name in names):
            warn(f"-k: `{word}` matches no attempt. {nearest(word, run.contestants, or_list=False)}".strip())


def _words(expression: str) -> list[str]:
    """Return the names in an expression, each once."""
    return [word for word in dict.fromkeys(re.findall(r"[^\s()]+", expression)) if word not in ("and", "or", "not")]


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
