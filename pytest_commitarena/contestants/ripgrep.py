"""Give an agent `rg`: the sandbox's own, or else conda-forge's, which is downloaded once. No test run gets it."""

from __future__ import annotations

import asyncio
import logging
import os
import tempfile
from pathlib import Path

from pytest_commitarena.environments.workspace import SUPPORT
from pytest_commitarena.sandbox.base import Sandbox
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import describe_error, printable, redact
from pytest_commitarena.util.threads import DaemonPool
from pytest_commitarena.util.trees import EXECUTABLE, File

_VERSION = "14.1.1"
_SUBDIRS = {
    "Linux x86_64": "linux-64",
    "Linux aarch64": "linux-aarch64",
    "Darwin x86_64": "osx-64",
    "Darwin arm64": "osx-arm64",
}
_DOWNLOAD_S, _PROBE_S = 120, 60
_log = logging.getLogger(__name__)


def provide(sandbox: Sandbox, memo: Path | None) -> bool:
    """Put `rg` on the sandbox's path unless it is there, and return whether it runs.

    A failed download is not tried again in the run that shares `memo`, so that its contestants are treated alike.
    """
    probe = sandbox.run("rg --version 2>/dev/null || { uname -sm; exit 1; }", timeout=_PROBE_S)
    subdir = _SUBDIRS.get(printable(probe.output).strip())
    if not (probe.exit_code and subdir):
        return not probe.exit_code
    name = f"ripgrep-{_VERSION}-{subdir}"

    def read_or_download() -> bytes:
        try:
            # The caller's thread may have an event loop of its own.
            return cache.once(cache.folder("tools") / name, lambda: DaemonPool(1).submit(_download, subdir).result())
        except Exception as error:  # The library's errors have no common base.
            _log.info("ripgrep could not be downloaded: %s", redact(describe_error(error)))
            return b""

    program = cache.once(memo / name, read_or_download) if memo else read_or_download()
    if not program:
        return False
    folder = f"{sandbox.root}/{SUPPORT}/bin"
    sandbox.put(folder, {"rg": File(program, EXECUTABLE)})
    return not sandbox.run("rg --version", timeout=_PROBE_S).exit_code


def _download(subdir: str) -> bytes:
    from rattler import Client, Gateway, Subdir
    from rattler.package_streaming import download_and_extract

    async def extract_into(folder: Path) -> None:
        channel = os.environ.get("COMMITARENA_CONDA_MIRROR", "conda-forge")
        found = await Gateway(folder / "index").query([channel], [Subdir(subdir)], ["ripgrep"], recursive=False)
        builds = [record for records in found for record in records if str(record.version) == _VERSION]
        newest = max(builds, key=lambda record: record.build_number)
        await download_and_extract(Client(), newest.url, folder / "package", newest.sha256)

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(asyncio.wait_for(extract_into(Path(folder)), _DOWNLOAD_S))
        return Path(folder, "package/bin/rg").read_bytes()
