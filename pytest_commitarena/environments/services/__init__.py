"""Services that start inside a sandbox, on its loopback, fresh for each stage."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.sandbox.base import Sandbox
from pytest_commitarena.text import printable, shorten

_START_TIMEOUT_S = 180


class _Service(NamedTuple):
    script: str
    package: str
    variables: dict[str, str]


_POSTGRESQL = _Service("postgresql.sh", "postgresql", {"PGHOST": "localhost", "PGUSER": "postgres"})
_KNOWN = {
    "postgresql": _POSTGRESQL,
    "postgres": _POSTGRESQL,
    "redis": _Service("redis.sh", "redis-server", {}),
}


def packages(names: Sequence[str]) -> list[str]:
    return [_KNOWN[name.lower()].package for name in names if name.lower() in _KNOWN]


def start(sandbox: Sandbox, names: Sequence[str], cwd: str) -> None:
    for name in names:
        script = name
        if known := _KNOWN.get(name.lower()):
            script = resources.files(__package__).joinpath(known.script).read_text("utf-8")
            sandbox.variables = known.variables | sandbox.variables
        done = sandbox.run(script, timeout=_START_TIMEOUT_S, cwd=cwd)
        if done.exit_code:
            late = f" It must return once it is ready, within {_START_TIMEOUT_S} s." if done.limit == "time" else ""
            raise BrokenTask(
                f"The service `{name}` did not start.{late} Check `services` and `system-packages`.\n"
                + shorten(printable(done.output), 2000)
            )
