"""Give an agent `rg`: the sandbox's own, or else conda-forge's, which is downloaded once. No test run gets it."""

from __future__ import annotations

import logging
from pathlib import Path

from pytest_commitarena.environments import conda
from pytest_commitarena.environments.workspace import SUPPORT
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Sandbox
from pytest_commitarena.util import cache
from pytest_commitarena.util.trees import EXECUTABLE, File

_VERSION = "14.1.1"
_PROBE_S = 60
_log = logging.getLogger(__name__)


def provide(sandbox: Sandbox, memo: Path | None) -> bool:
    """Put `rg` on the sandbox's path unless it is there, and return whether it runs.

    A failed download is not tried again in the run that shares `memo`, so that its contestants are treated alike.
    """
    if not sandbox.run("rg --version", timeout=_PROBE_S).exit_code:
        return True

    def read_or_download() -> bytes:
        try:
            subdir = conda.subdir_of(sandbox)
            return cache.once(cache.folder("tools") / f"ripgrep-{_VERSION}-{subdir}", lambda: _download(subdir))
        except BuildError as error:
            _log.info("ripgrep could not be downloaded: %s", error)
            return b""

    program = cache.once(memo / f"ripgrep-{_VERSION}", read_or_download) if memo else read_or_download()
    if not program:
        return False
    folder = f"{sandbox.root}/{SUPPORT}/bin"
    sandbox.put(folder, {"rg": File(program, EXECUTABLE)})
    return not sandbox.run("rg --version", timeout=_PROBE_S).exit_code


def _download(subdir: str) -> bytes:
    with conda.installed([f"ripgrep =={_VERSION}"], subdir, "/") as folder:
        return (folder / "bin/rg").read_bytes()
