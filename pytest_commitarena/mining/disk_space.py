"""Tell a full disk from a commit's fault."""

from __future__ import annotations

import dataclasses
import errno
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_commitarena.errors import DiskFull, SandboxError
from pytest_commitarena.mining import outcomes
from pytest_commitarena.mining.outcomes import Outcome
from pytest_commitarena.util import cache

_MIN_FREE_BYTES = 20 << 20
_NO_SPACE = re.compile(r"no space left|disk quota exceeded|\bENOSPC\b|disk is full", re.IGNORECASE)


@contextmanager
def naming_a_full_disk() -> Iterator[None]:
    """Turn an error of the operating system or of a sandbox into `DiskFull`, if that is its cause."""
    try:
        yield
    except (OSError, SandboxError) as error:
        if _full_folder() or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)):
            raise _disk_full() from None
        raise


def checked(outcome: Outcome) -> Outcome:
    """Return an outcome that is safe to cache. Raises `DiskFull` if the disk is why the commit was rejected.

    A test may speak of a full disk for other reasons, so that only keeps its outcome from lasting.
    """
    if outcome.task:
        return outcome
    is_mentioned = _NO_SPACE.search(f"{outcome.detail}\n{outcome.log}")
    if _full_folder() or (is_mentioned and outcome.reason == outcomes.NO_ENVIRONMENT):
        raise _disk_full()
    return dataclasses.replace(outcome, lasting=False) if is_mentioned else outcome


def _full_folder() -> Path | None:
    """Return the cache or the folder for temporary files, if its disk has next to no room."""
    folders = (folder for folder in (cache.root(), Path(tempfile.gettempdir())) if folder.exists())
    for folder in folders:
        usage = shutil.disk_usage(folder)
        if usage.total and usage.free < _MIN_FREE_BYTES:  # Some network file systems give 0 for both.
            return folder
    return None


def _disk_full() -> DiskFull:
    """Return the error that names the full disk, with its remedies."""
    where = _full_folder() or f"{cache.root()} (or Docker's, if that is the sandbox)"
    return DiskFull(
        f"The disk is full: there was no room left in {where}. No commit was blamed for it. Make room, as "
        "`commitarena clean` does, or set COMMITARENA_CACHE to a larger disk. Then run the same command again."
    )
