"""TEMPORARY: hooks.py must take `DescribingRunner` from `scoring/runner.py`, and the registry drop `FolderRunner`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from pytest_commitarena.scoring.runner import DescribingRunner as DescribingRunner
from pytest_commitarena.scoring.runner import Runner


class FolderRunner(Runner, Protocol):
    """TEMPORARY: the registry needs no annotation on `FOLDER_RUNNER`."""

    def suggest_checks(self, changed_tests: Sequence[str]) -> list[str]:
        """Return shell commands to try as a new task folder's check, the best first."""
