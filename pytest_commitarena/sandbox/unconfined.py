"""No isolation at all: a temporary folder and a clean set of variables. For disposable machines only."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from uv import find_uv_bin

from pytest_commitarena.sandbox.base import Limits, Sandbox
from pytest_commitarena.sandbox.client import Launch, connect, executor_command
from pytest_commitarena.sandbox.local import LocalBackend, ProcessPipes
from pytest_commitarena.util import cache


class Unconfined(LocalBackend):
    """The backend that runs commands directly on this machine, in a temporary folder, with no isolation."""

    name = "unconfined"

    def _build(
        self, python: Path, env: Path | None, tool_mounts: Sequence[Path], variables: Mapping[str, str]
    ) -> AbstractContextManager[Sandbox]:
        """Start an executor on the host for a build, with uv on the path and no limits."""
        variables = {"UV_CACHE_DIR": str(cache.folder("uv")), **variables}
        return _start_executor(python, env, tool_mounts, None, variables, tools=os.path.dirname(find_uv_bin()))

    def _start(
        self, python: Path, env: Path | None, tool_mounts: Sequence[Path], limits: Limits
    ) -> AbstractContextManager[Sandbox]:
        """Start an executor on the host for an attempt's commands, under `limits`."""
        return _start_executor(python, env, tool_mounts, limits, {})


def _start_executor(
    python: Path,
    env: Path | None,
    tool_mounts: Sequence[Path],
    limits: Limits | None,
    variables: Mapping[str, str],
    tools: str = "",
) -> AbstractContextManager[Sandbox]:
    """Start an executor on the host, in a new temporary folder, and return it as a sandbox."""
    root = os.path.realpath(tempfile.mkdtemp(prefix="commitarena-"))
    launch = Launch(
        limits,
        root=root,
        env=str(env or f"{root}/env"),
        tools=tools,
        tool_mounts=list(map(str, tool_mounts)),
        on_host=True,
    )
    pipes = ProcessPipes(executor_command(str(python)), os.pathsep.join(os.get_exec_path()))
    return connect(pipes, launch, variables)
