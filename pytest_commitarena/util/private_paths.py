"""The host's files and folders that may hold a fix, and that a sandbox must therefore never show.

The list belongs to the process, not to a run: a program may load tasks in one call and attempt them in another.
"""

from __future__ import annotations

import os
import re
from urllib.parse import unquote

_paths: set[str] = set()


def add(*paths: str | os.PathLike[str] | None) -> None:
    """Hide `paths` from every sandbox that this process starts from now on. They need not exist yet.

    A URL counts only if it names a file.
    """
    for path in [os.fspath(path) for path in paths if path]:
        if path.startswith("file://"):
            _paths.add(unquote(re.sub(r"^file://[^/]*", "", path)))
        elif "://" not in path:
            _paths.add(os.path.abspath(os.path.expanduser(path)))


def listed() -> list[str]:
    return sorted(_paths.copy())
