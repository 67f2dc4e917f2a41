"""Tell the user something once in each process, as a printed warning or as a logged notice."""

from __future__ import annotations

import functools
import logging
import sys

from pytest_commitarena.util.text import printable, redact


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
