"""The terminal, set so that text from repositories and models is never read as markup."""

from __future__ import annotations

from typing import IO

from rich.console import Console


def console(file: IO[str] | None = None, color: bool | None = None) -> Console:
    """Return a rich console that prints text as it is, with no markup. `color=None` detects whether to use color."""
    no_color = None if color is None else not color
    return Console(
        file=file, markup=False, emoji=False, highlight=False, force_terminal=color or None, no_color=no_color
    )
