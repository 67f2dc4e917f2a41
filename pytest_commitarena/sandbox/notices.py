"""Tell the user that a sandbox is not the one, or not as strict as the one, that they may expect."""

from __future__ import annotations

import functools
import logging


@functools.cache
def warn_once(message: str) -> None:
    """Log `message`, once for each process. With no logging set up, Python prints it to standard error."""
    logging.getLogger("pytest_commitarena.notices").warning(message)
