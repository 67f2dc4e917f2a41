"""Provide the servers that `services` names: the sandbox's own, or else conda-forge's, as tool mounts."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from pytest_commitarena.environments import services, toolchains
from pytest_commitarena.environments.services import Kind
from pytest_commitarena.environments.toolchains import Toolchain
from pytest_commitarena.sandbox.base import Backend, Platform


def with_servers(backend: Backend, platform: Platform, entries: Sequence[str]) -> Platform:
    """Return `platform` with the server of each known service that it lacks. Raises `BuildError` if none is had."""
    mounts = []
    for service in filter(None, map(services.parse, entries)):
        kind = service.kind
        if not toolchains.in_sandbox(backend, dataclasses.replace(platform, tool_mounts=()), _toolchain(kind)):
            mounts.append(toolchains.download(backend, platform, _toolchain(kind), kind.version))
    return dataclasses.replace(platform, tool_mounts=tuple(dict.fromkeys([*platform.tool_mounts, *mounts])))


def _toolchain(kind: Kind) -> Toolchain:
    server = kind.programs[0]
    return Toolchain(
        title=kind.title,
        programs=kind.programs,
        probe_command=f"{services.FIND_PROGRAMS}; command -v {server} >/dev/null && printf '0.0\\n/'",
        copied_paths=(),
        package=kind.package,
        finish_command=f'"$COMMITARENA_ENV/bin/{server}" --version',
    )
