"""Services that start inside a sandbox, on its loopback, fresh for each stage."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from urllib.parse import quote, unquote

from pytest_commitarena.environments.services import kinds
from pytest_commitarena.environments.services.kinds import Kind
from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.sandbox.base import Sandbox
from pytest_commitarena.util.text import printable, shorten

_START_TIMEOUT_S = 180
_ENTRY = re.compile(
    r"(?P<name>[a-z]+)(?:://(?:(?P<user>[^\s:@/]*)(?::[^\s@/]*)?@)?(?:localhost|127\.0\.0\.1)?"
    r"(?::(?P<port>[0-9]{1,5}))?(?:/(?P<database>[^\s/?]*))?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Service:
    """A service of a known kind, with what differs from its defaults. As text, it is an entry of `services`."""

    kind: Kind
    port: int | None = None
    user: str = ""
    database: str = ""

    def __str__(self) -> str:
        user = f"{quote(self.user, safe='')}@" if self.user else ""
        port = f":{self.port}" if self.port and self.port != self.kind.port else ""
        database = f"/{quote(self.database, safe='')}" if self.database else ""
        return f"{self.kind.name}://{user}localhost{port}{database}" if user or port or database else self.kind.name


def parse(entry: str) -> Service | None:
    """Return the service that an entry of `services` names, by its name or its URL. Return None for a command."""
    found = _ENTRY.fullmatch(entry.strip())
    if not found:
        return None
    name = found["name"].lower()
    kind = next((kind for kind in kinds.ALL if kind.package and name in kind.schemes), None)
    if kind is None:
        return None
    port = int(found["port"]) if found["port"] else None
    return Service(kind, port, unquote(found["user"] or ""), unquote(found["database"] or ""))


def packages(names: Sequence[str]) -> list[str]:
    """Return the system packages that the known services among `names` need."""
    return [service.kind.package for service in map(parse, names) if service]


def variables(names: Sequence[str]) -> dict[str, str]:
    """Return the variables by which clients find the known services among `names`."""
    found: dict[str, str] = {}
    for service in map(parse, names):
        if service and service.kind is kinds.POSTGRESQL:
            found |= {"PGHOST": "localhost", "PGUSER": service.user or "postgres"}
            if service.database:
                found["PGDATABASE"] = service.database
            if service.port:
                found["PGPORT"] = str(service.port)
    return found


def script(name: str) -> str:
    """Return the shell script that starts a service. A name that is not known is itself the command."""
    service = parse(name)
    if service is None:
        return name
    text = resources.files(__package__).joinpath(f"{service.kind.name}.sh").read_text("utf-8")
    return f"port={service.port or service.kind.port}\n{text}" if service.kind is kinds.REDIS else text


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
