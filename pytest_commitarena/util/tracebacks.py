"""Turn an exception into a result's message."""

from __future__ import annotations

import errno
import traceback
from collections.abc import Iterable

from pytest_commitarena.errors import ArenaError, BuildError
from pytest_commitarena.util.text import printable, redact, shorten

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
_MAX_FRAMES = 40


def describe(error: BaseException, secrets: Iterable[str] = ()) -> str:
    """Return the message of an expected error, or a summary line and the traceback of any other, with no key in it."""
    if isinstance(error, BuildError):
        return printable(f"{error}\n{shorten(error.log, 3000)}")
    if isinstance(error, ArenaError) or (isinstance(error, OSError) and error.errno in _OUT_OF_ROOM):
        return printable(str(error))
    summary = "".join(traceback.format_exception_only(error)).strip().partition("\n")[0]
    trace = "".join(traceback.format_exception(error, limit=-_MAX_FRAMES))
    return printable(redact(f"Unexpected {summary}\n{trace}", secrets))
