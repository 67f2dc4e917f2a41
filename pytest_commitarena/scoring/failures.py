"""Say why tests did not pass, for prompts and results."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_commitarena.scoring.runner import SuiteRun, unit_of
from pytest_commitarena.util.text import printable, shorten


def failure_output(run: SuiteRun, tests: Sequence[str], limit: int) -> str:
    """Return why `tests` did not pass, in about `limit` characters. Tests that fail alike are shown once."""
    parts: dict[str, str] = {}
    for test in run.unmet(tests):
        outcome = run.outcomes.get(test)
        if outcome:
            detail = run.details.get(test) or run.errors.get(test, "")
            parts.setdefault(detail, f"___ {test}: {outcome}\n{detail}")
        elif error := run.broken_for(test):
            parts.setdefault(error, f"___ {unit_of(test)}: could not be loaded\n{error}")
        else:
            reason = "the suite passed its time limit" if run.ended == "time" else "not run"
            parts.setdefault("", f"___ {test}: {reason}\n{run.output[-3000:]}")
        if len(parts) == 8:
            break
    text = "\n".join(shorten(part.strip(), limit // len(parts)) for part in parts.values())
    return printable(re.sub(r" at 0x[0-9a-f]{6,}", "", text))  # Addresses would make every run's prompt differ.
