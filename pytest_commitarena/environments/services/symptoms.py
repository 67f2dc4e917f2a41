"""Tell from the text of a test's failure which service, database or variable it lacked."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pytest_commitarena.environments.services import KINDS, Kind
from pytest_commitarena.environments.services.declared import DeclaredService

REFUSED = re.compile(
    r"[Cc]onnection ?[Rr]efused|ECONNREFUSED|Connect call failed|could not connect|Can't connect to|NoBrokersAvailable"
    r"|Cannot assign requested address|Is the server running|connection to server (?:at|on)(?!.*FATAL)"
)
UNKNOWN_HOST = re.compile(
    r"name resolution|getaddrinfo|gaierror|translate host name|resolve host|service not known|dial tcp: lookup"
)
HANG = re.compile(r"no result after")
NO_TABLE = re.compile(r"""relation "[^"\n]+" does not exist|no such table|Table '[^'\n]+' doesn't exist""")
NO_ROLE = re.compile(r'role "([\w.@-]{1,63})" does not exist')
NO_DATABASE = re.compile(r'database "([\w.@-]{1,63})" does not exist')
NO_ACCESS = re.compile(r"Access denied for user|Unknown database")
NO_VARIABLE = re.compile(
    r"KeyError: '[A-Z][A-Z0-9_]+'|[Ee]nv(?:ironment)?[ _]?var|ImproperlyConfigured|validation errors? for \w*Settings"
)
NO_DOCKER = re.compile(
    r"DockerException|Docker daemon|docker\.sock|fetching server API version|valid Docker environment"
    r"|working container runtime|No such file or directory: 'docker|docker(?:-compose)?: (?:command )?not found"
    r"|Command '[^\n]{0,20}\bdocker(?:-compose)?\b"
)
_WEB_PORTS = {80, 443}
_HOST = r"localhost|127\.0\.0\.1|0\.0\.0\.0|::1\]?|connecting to [\w.-]+"
_PORT = re.compile(rf"""(?:\bport[ =]|(?:{_HOST}):|(?:{_HOST})['"], ?|PGSQL\.)([0-9]{{2,5}})\b""")


@dataclass(frozen=True)
class Unreachable:
    """A service to which a test could not connect."""

    title: str
    kind: Kind | None
    port: int | None
    declared: DeclaredService | None = None
    """What the project's files say of it."""

    def __str__(self) -> str:
        port = f" on port {self.port}" if self.port else ""
        return f"{self.title}{port}" + (f", as in {self.declared.source}" if self.declared else "")


def unreachable(text: str, declared: Sequence[DeclaredService] = ()) -> Unreachable | None:
    """Return the service that the failure `text` could not reach, by its port, its host or its client's name."""
    is_refused, is_unresolved = REFUSED.search(text), UNKNOWN_HOST.search(text)
    if not (is_refused or is_unresolved or HANG.search(text)):  # Some clients keep trying for a long time.
        return None
    ports = [int(port) for port in _PORT.findall(text) if int(port) < 1 << 16]
    if ports and set(ports) <= _WEB_PORTS:  # The test wanted the internet, whatever else its traceback names.
        return None
    for port in ports if is_refused else []:
        if one := next((one for one in declared if port in one.ports), None):
            return Unreachable(one.title, one.kind, port, one)
        if kind := next((kind for kind in KINDS if kind.port == port), None):
            return Unreachable(kind.title, kind, port, next((one for one in declared if one.kind is kind), None))
    if kind := next((kind for kind in KINDS if re.search(kind.clients, text)), None):
        one = next((one for one in declared if one.kind is kind), None)
        if is_refused or one:
            return Unreachable(kind.title, kind, [*ports, *(one.ports if one else ()), kind.port][0], one)
    return None


def unset_variables(text: str, known: Collection[str]) -> set[str]:
    """Return those of the `known` variables that the failure `text` says are not set."""
    if not NO_VARIABLE.search(text):
        return set()
    fields = re.findall(r"\b(\w+)\n(?:E )?\s*[Ff]ield required", text)
    return {word for word in [*re.findall(r"\w+", text), *map(str.upper, fields)] if word in known}
