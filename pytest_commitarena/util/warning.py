"""Warn of input that has no effect, where refusing it would break a command line or a file that works."""

from __future__ import annotations

import functools
import sys

from pytest_commitarena.util.text import printable, redact


@functools.cache
def warn(message: str) -> None:
    """Print a warning to standard error. Each is printed once, though one command may read a file several times."""
    print(f"warning: {printable(redact(message)).rstrip()}", file=sys.stderr, flush=True)
