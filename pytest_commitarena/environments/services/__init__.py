"""Services that start inside a sandbox, on its loopback, fresh for each stage."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.sandbox.base import Sandbox
from pytest_commitarena.util.text import printable, shorten

_START_TIMEOUT_S = 180


class _Service(NamedTuple):
    """A service that is known by name: its start script, its system package and its clients' variables."""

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
    """Return the system packages that the known services among `names` need."""
    return [_KNOWN[name.lower()].package for name in names if name.lower() in _KNOWN]


def variables(names: Sequence[str]) -> dict[str, str]:
    """Return the variables by which clients find the known services among `names`."""
    return {
        key: value for name in names if name.lower() in _KNOWN for key, value in _KNOWN[name.lower()].variables.items()
    }


def script(name: str) -> str:
    """Return the shell script that starts a service. A name that is not known is itself the command."""
    known = _KNOWN.get(name.lower())
    return resources.files(__package__).joinpath(known.script).read_text("utf-8") if known else name


def as_nobody(name: str) -> str:
    """Return a command that starts a service as the user `nobody`, for a container that runs as root."""
    return shlex.join(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "bash", "-c", script(name)])


def start(sandbox: Sandbox, names: Sequence[str], cwd: str) -> None:
    """Start each service and wait until it is ready. Raise `BrokenTask` if one does not start."""
    sandbox.variables = variables(names) | sandbox.variables
    for name in names:
        done = sandbox.run(script(name), timeout=_START_TIMEOUT_S, cwd=cwd)
        if done.exit_code:
            late = f" It must return once it is ready, within {_START_TIMEOUT_S} s." if done.limit == "time" else ""
            raise BrokenTask(
                f"The service `{name}` did not start.{late} Check `services` and `system-packages`.\n"
                + shorten(printable(done.output), 2000)
            )
