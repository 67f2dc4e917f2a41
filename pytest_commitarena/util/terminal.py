"""Print for the user: a console that reads no text as markup, and warnings that come once in each process."""

from __future__ import annotations

import functools
import logging
import sys
from typing import IO, TYPE_CHECKING

from pytest_commitarena.util.text import printable, redact

if TYPE_CHECKING:
    from rich.console import Console


def console(file: IO[str] | None = None, color: bool | None = None) -> Console:
    """Return a rich console that prints text as it is, with no markup. `color=None` detects whether to use color."""
    from rich.console import Console  # Workers import this module, and have no use for rich.

    no_color = None if color is None else not color
    return Console(
        file=file, markup=False, emoji=False, highlight=False, force_terminal=color or None, no_color=no_color
    )


@functools.cache
def warn(message: str) -> None:
    """Print "warning: MESSAGE" to standard error, once, though one command may read a file several times.

    It is for input that has no effect, where refusing it would break a command line or a file that works.
    """
    print(f"warning: {printable(redact(message)).rstrip()}", file=sys.stderr, flush=True)


@functools.cache
def log_notice(message: str) -> None:
    """Log `message` as a warning, once. It is for a surprise at run time, such as a weaker sandbox than expected.

    Unlike `warn`, it goes through `logging`, so a progress display or a caller of the API can capture it. With no
    logging set up, Python prints it to standard error.
    """
    logging.getLogger("pytest_commitarena.notices").warning(message)
