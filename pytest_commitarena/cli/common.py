"""What the commands share: their settings, and the way into pytest."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence

from pytest_commitarena.settings import OPTIONS, Settings, flag, loader, read_flags


def settings_of(arguments: argparse.Namespace) -> tuple[Settings, list[loader.ContestantConfig]]:
    settings, entries = loader.load(read_flags(vars(arguments), "--"))
    if arguments.command == "doctor" and entries:
        loader.warn_of_unmatched(settings, entries)
    return settings, entries


def as_pytest_flags(arguments: argparse.Namespace) -> list[str]:
    return [
        f"--commitarena-{flag(field)}" + ("" if option.shape == "switch" else f"={value}")
        for field, option in OPTIONS.items()
        for value in getattr(arguments, field, None) or ()
    ]


def run_pytest(arguments: Sequence[str], plugins: Sequence[object] = ()) -> int:
    """With an empty configuration file, so that nothing of the project that we are in applies."""
    import pytest

    return int(pytest.main(["-c", os.devnull, "--rootdir=.", "--assert=plain", *arguments], plugins))
