"""`commitarena report`: a pytest session in which every item replays. It needs no sandbox and no key."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_commitarena.models.cutoffs import GIVEN, Cutoff
from pytest_commitarena.plugin.items import AttemptCollector
from pytest_commitarena.plugin.reporting import ReportWriter
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.settings import Settings, loader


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
        run = StoredRun(folders)
        known = {name for key, one in run.contestants.items() for name in (key, one.label, one.model)}
        loader.require_known(flags, known)
        rows = [
            loader.ContestantConfig(one.model, name)
            for key, one in run.contestants.items()
            for name in (key, one.label)
        ]
        loader.warn_of_unmatched(dataclasses.replace(settings, price={}), [*rows, *contestant_configs])
        dates = settings.cutoff | {one.label: one.cutoff for one in contestant_configs if one.cutoff}
        report_writer = ReportWriter(config, settings, {name: Cutoff(date, GIVEN) for name, date in dates.items()})
        report_writer.set_folders(folders, flags["out"], resume=None)
        stored = {one.result.key: one for one in run.attempts}
        labels = {name: task.labels for name, task in run.tasks.items()}
        for plugin in (AttemptCollector(list(stored), labels, lambda attempt: stored[attempt].whole()), report_writer):
            config.pluginmanager.register(plugin)

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Any:
        """Hide each item's letter and word: nothing is under way, so there is no progress to show."""
        category, _, _ = yield
        return category, "", ""
