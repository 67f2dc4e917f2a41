"""Select the attempts of a stored run with pytest's own `-k` and `-m`."""

from __future__ import annotations

import re

import pytest

from pytest_commitarena.errors import InputError
from pytest_commitarena.plugin.items import AttemptCollector
from pytest_commitarena.runs.result import Attempt
from pytest_commitarena.runs.stored import Selection, StoredRun
from pytest_commitarena.tasks.model import LABELS
from pytest_commitarena.util.terminal import warn
from pytest_commitarena.util.text import count, nearest

_NAMES_HINT = "-k matches parts of an attempt's name, such as {}, and -m matches its task's labels."


class StoredAttempts(AttemptCollector):
    """A pytest plugin that collects one item for each result of a stored run."""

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


def is_requested(config: pytest.Config) -> bool:
    """Return whether `-k` or `-m` was given."""
    return bool(config.option.keyword or config.option.markexpr)


def select(session: pytest.Session, run: StoredRun, *, is_baseline: bool = False) -> StoredRun:
    """Return the part of `run` that `-k` and `-m` select. Raise `InputError` if they are wrong, or select nothing."""
    selection = Selection(session.config.option.keyword, session.config.option.markexpr, len(run.attempts))
    try:
        chosen = StoredAttempts(run).selected(session)
    except pytest.UsageError as error:
        raise InputError(f"{error}. Join words with and, or, not and brackets, as in 'not feature'.") from None
    except RecursionError:
        raise InputError("The expression of -k or -m is nested too deeply. Write a shorter one.") from None
    if not is_baseline:
        _require_known_labels(selection, run)
    if not chosen:
        whose = "the baseline's" if is_baseline else "the run's"
        hint = _NAMES_HINT.format(run.attempts[0].result.key.name) if run.attempts else ""
        raise InputError(f"{selection} selects none of {whose} {count(len(run.attempts), 'attempt')}. {hint}".strip())
    if not is_baseline:
        _warn_of_unmatched_keywords(selection, run)
    return run.select(chosen, selection)


def _require_known_labels(selection: Selection, run: StoredRun) -> None:
    """Refuse a word of `-m` that is no label. pytest would accept it, and `not` with it would select everything."""
    known = {*LABELS, *(label for task in run.tasks.values() for label in task.labels)}
    for word in _words(selection.labels):
        if word not in known:
            raise InputError(f"-m: there is no label `{word}`. {nearest(word, known)} To select models, use -k.")


def _warn_of_unmatched_keywords(selection: Selection, run: StoredRun) -> None:
    """Warn of each word of `-k` that no attempt has in its name or its labels."""
    names = {stored.result.key.name.lower() for stored in run.attempts}
    names |= {label.lower() for task in run.tasks.values() for label in task.labels}
    for word in _words(selection.keywords):
        if not any(word.lower() in name for name in names):
            warn(f"-k: `{word}` matches no attempt. {nearest(word, run.contestants, or_list=False)}".strip())


def _words(expression: str) -> list[str]:
    """Return the names in an expression, each once."""
    return [word for word in dict.fromkeys(re.findall(r"[^\s()]+", expression)) if word not in ("and", "or", "not")]
