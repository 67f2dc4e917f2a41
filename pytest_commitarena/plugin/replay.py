"""`commitarena report`: a pytest session in which every item replays. It needs no sandbox and no key."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_commitarena.models.cutoffs import GIVEN, Cutoff
from pytest_commitarena.plugin.items import Items
from pytest_commitarena.plugin.reporting import Reporting
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.settings import Settings, loader


class Replay:
    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        entries: Sequence[loader.ContestantConfig],
        flags: Mapping[str, Any],
    ) -> None:
        folders = [Path(name) for name in config.option.commitarena_replay]
        run = StoredRun(folders)
        loader.require_known(flags, {n for name, one in run.contestants.items() for n in (name, one.label, one.model)})
        rows = [
            loader.ContestantConfig(one.model, name)
            for key, one in run.contestants.items()
            for name in (key, one.label)
        ]
        loader.warn_of_unmatched(dataclasses.replace(settings, price={}), [*rows, *entries])
        dates = settings.cutoff | {entry.label: entry.cutoff for entry in entries if entry.cutoff}
        reporting = Reporting(config, settings, {name: Cutoff(date, GIVEN) for name, date in dates.items()})
        reporting.of(folders, flags["out"], resume=None)
        stored = {one.result.key: one for one in run.attempts}
        labels = {name: task.labels for name, task in run.tasks.items()}
        for plugin in (Items(list(stored), labels, lambda attempt: stored[attempt].whole()), reporting):
            config.pluginmanager.register(plugin)

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Any:
        """Nothing is under way, so there is no progress to show."""
        category, _, _ = yield
        return category, "", ""
