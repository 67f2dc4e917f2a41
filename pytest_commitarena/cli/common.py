"""What the commands share: loading their settings, and starting pytest."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence

from pytest_commitarena.settings import Settings, loader, read_flags


def settings_of(arguments: argparse.Namespace) -> tuple[Settings, list[loader.ContestantConfig]]:
    return loader.load(read_flags(vars(arguments), "--"))


def run_pytest(arguments: Sequence[str], plugins: Sequence[object] = ()) -> int:
    """Run pytest in this process, and return its exit status.

    It gets an empty configuration file, so that no setting of the surrounding project applies. Its search for
    unraisable exceptions is off, as that collects all garbage several times over.
    """
    import pytest

    fixed = ["-c", os.devnull, "--rootdir=.", "--assert=plain", "-p", "no:unraisableexception"]
    return int(pytest.main([*fixed, *arguments], plugins))
