"""Decide a contestant's limits: those that the user set, those that its run folder keeps, and the defaults."""

from __future__ import annotations

import dataclasses
from typing import Any, cast

from pytest_commitarena.runs.identity import show
from pytest_commitarena.runs.manifest import Manifest, StoredRow
from pytest_commitarena.settings import OPTIONS, Settings, flag, limit_names
from pytest_commitarena.settings.loader import ContestantConfig


def for_run(settings: Settings, earlier: Manifest | None) -> Settings:
    """Return `settings` with the folder's cap and limits in place of those that the user did not set."""
    stored = earlier.settings if earlier else {}
    kept = {name: stored[name] for name in limit_names() if name in stored and name not in settings.given}
    if "max_cost" not in settings.given and (cap := stored_cap(earlier)) is not None:
        kept["max_cost"] = cap
    return dataclasses.replace(settings, **kept)


def stored_cap(earlier: Manifest | None) -> float | None:
    """Return the `max-cost` of the folder's last run, or None if there was none."""
    if earlier is None or "max_cost" not in earlier.settings:
        return None
    return cast(
        float, OPTIONS["max_cost"].read([str(earlier.settings["max_cost"])], "`max_cost` in the folder's run.json")
    )


def for_contestant(settings: Settings, entry: ContestantConfig, row: StoredRow | None) -> Settings:
    """Return the settings of one entry. Its own come first, then the run's flags and file, then its stored row's."""
    kept = {name: value for name, value in row.limits.items() if name not in settings.given} if row else {}
    return dataclasses.replace(settings, **(kept | entry.overrides))


def kept_from_folder(
    settings: Settings, entry: ContestantConfig, limits: dict[str, Any], usual_reply: int
) -> list[str]:
    """Name the limits that nobody set for this run and that differ from today's defaults, as in "max-steps 30"."""
    defaults = {name: getattr(Settings, name) for name in limit_names()} | {"max_tokens": usual_reply}
    return [
        f"{flag(name)} {show(name, value)}"
        for name, value in limits.items()
        if value != defaults[name] and name not in settings.given and name not in entry.overrides
    ]
