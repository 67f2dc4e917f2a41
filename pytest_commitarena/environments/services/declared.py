"""Read the services and variables that a project's CI, compose and `.env` files name.

They are only hints: nothing is started because a file names it. A file that is malformed or too large is skipped.
Variables are expanded from the project's own files, never from this machine's environment.
"""

from __future__ import annotations

import io
import itertools
import posixpath
import re
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from dotenv.parser import parse_stream

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.environments.parsers import parse_yaml
from pytest_commitarena.environments.services import MYSQL, POSTGRESQL, Kind, kind_of_image, kind_of_scheme
from pytest_commitarena.tasks import splits
from pytest_commitarena.util.untrusted import table

MAX_FILES = 50
MAX_FILE_BYTES = 200_000
MAX_VALUE_CHARS = 2000
_DOTENV_FILES = (".env.test", ".env.testing", ".env.ci", ".env", ".env.example", ".env.sample", ".env.template")
_COMPOSE_FILE = re.compile(r"(?:[^/]+/)?(?:docker-)?compose[^/]*\.ya?ml")
_REFERENCE = re.compile(r"\$\{\{\s*env\.(\w+)\s*\}\}|\$\{(\w+)(?::?-([^${}]*)|:?\?[^${}]*)?\}|\$(\w+)")
_RESERVED = re.compile(r"(?:\w*PATH|HOME|TMPDIR|BASH_ENV|ENV|LD_\w+|COMMITARENA_\w+|GITHUB_ENV|(?:OLD)?PWD|SHLVL|_)")
_UNKNOWN = "${{"


@dataclass(frozen=True)
class DeclaredService:
    """A service that one of the project's files names."""

    title: str
    """Its kind's title, or else the name of its image."""
    kind: Kind | None
    source: str
    hosts: tuple[str, ...] = ()
    """The host names by which other containers reach it."""
    ports: tuple[int, ...] = ()
    user: str = ""
    database: str = ""
    password: str = ""


@dataclass
class Declared:
    """The services and variables that a project names, those that are likeliest to be for its tests first."""

    services: list[DeclaredService] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def on_loopback(self, name: str) -> str:
        """Return a variable's value, with `localhost` in place of the host name of a service that we can start."""
        value = self.variables[name]
        hosts = {host for one in self.services if one.kind and one.kind.package for host in one.hosts} - {"127.0.0.1"}
        if value.partition(":")[0] in hosts and "://" not in value and re.search("HOST|SERVER|ADDR", name.upper()):
            return re.sub(r"^[^:]+", "localhost", value)
        url = re.fullmatch(r"([\w+]+://(?:[^/@]*@)?)([\w.-]+)(.*)", value)
        return f"{url[1]}localhost{url[3]}" if url and url[2] in hosts else value


def usable_variables(variables: Mapping[str, str], source: ProjectTree) -> dict[str, str]:
    """Return those of a CI job's variables that a sandbox can be given, with its services on the loopback."""
    usable = {name: value for name, value in variables.items() if _is_plain(name, value)}
    named = Declared(source.cached(read).services, usable)
    return {name: named.on_loopback(name) for name in usable if not _RESERVED.fullmatch(name)}


def read(source: ProjectTree) -> Declared:
    """Return what the project's `.env` files, its CI and its compose files name."""
    found = Declared()
    for folder, name in itertools.product(dict.fromkeys([source.root, ""]), _DOTENV_FILES):
        path = posixpath.join(folder, name)
        pairs = {one.key: one.value for one in parse_stream(io.StringIO(_text(source, path))) if one.key and one.value}
        _add_variables(found, _expanded(pairs, {}), path)
    dotenv = dict(found.variables)

    ci = sorted(filter(splits.is_ci_file, source.tree), key=lambda path: ("test" not in path, path))
    for path in ci[:MAX_FILES]:
        _read_ci(found, _yaml(source, path), path)
    own = [source.path(path) for path in source.paths() if _COMPOSE_FILE.fullmatch(path)]
    compose = dict.fromkeys([*sorted(own), *sorted(filter(_COMPOSE_FILE.fullmatch, source.tree))])
    _read_compose(found, {path: _yaml(source, path) for path in list(compose)[:MAX_FILES]}, dotenv)
    return found


def _read_ci(found: Declared, top: Mapping[str, object], path: str) -> None:
    """Add the services and variables of each job in a file of GitHub Actions or GitLab CI."""
    shared = _expanded(_pairs(top.get("env")) | _pairs(top.get("variables")), {})
    jobs = [top, *map(table, (table(top.get("jobs")) or top).values())]
    for job in sorted(jobs, key=lambda job: "services" not in job):
        variables = shared | _expanded(_pairs(job.get("env")) | _pairs(job.get("variables")), shared)
        for host, entry in table(job.get("services")).items():  # GitHub Actions
            found.services.append(_service(table(entry) or {"image": entry}, [host], variables, path))
        for entry in _items(job.get("services")):  # GitLab CI
            config = table(entry) or {"name": entry}
            image = str(config.get("name"))
            hosts = [image.partition(":")[0].replace("/", "-"), *re.findall(r"[\w.-]+", str(config.get("alias", "")))]
            found.services.append(_service({**config, "image": image}, hosts, variables, path))
        for step in _items(job.get("steps")):
            variables |= _expanded(_pairs(table(step).get("env")), variables)
        _add_variables(found, variables, path)


def _read_compose(found: Declared, files: Mapping[str, Mapping[str, object]], dotenv: Mapping[str, str]) -> None:
    """Add what compose files name. An entry without an image adds to the one of that name in another file."""
    entries = [
        (path, name, table(entry)) for path, top in files.items() for name, entry in table(top.get("services")).items()
    ]
    additions = {name: config for _, name, config in entries if "image" not in config}
    for path, name, config in entries:
        if "image" in config:
            found.services.append(_service({**additions.get(name, {}), **config}, [name], dotenv, path))
        if "build" in config:  # The project itself.
            _add_variables(found, _expanded(_pairs(config.get("environment")), dotenv), path)


def _service(config: Mapping[str, object], hosts: list[str], outer: Mapping[str, str], path: str) -> DeclaredService:
    """Return the service that one container's entry describes. `outer` are the variables around it."""
    image = _expand(str(config.get("image", "")), outer).partition(":" + _UNKNOWN)[0]
    kind = kind_of_image(image)
    own = _pairs(config.get("env")) | _pairs(config.get("environment")) | _pairs(config.get("variables"))
    variables = {**outer, **_expanded(own, outer)}
    ports = []
    for entry in _items(config.get("ports")):
        text = _expand(str(table(entry).get("published", "") if isinstance(entry, dict) else entry), outer)
        ports += re.findall(r"(?:^|:)([0-9]{2,5})(?=$|[:/])", text)[:1]
    user = database = password = ""
    if kind is POSTGRESQL:
        user = variables.get("POSTGRES_USER") or variables.get("POSTGRESQL_USERNAME", "")
        database = variables.get("POSTGRES_DB") or variables.get("POSTGRESQL_DATABASE", "")
    if kind is MYSQL:
        own = {name.replace("MARIADB_", "MYSQL_"): value for name, value in variables.items()}
        user, database = own.get("MYSQL_USER", "root"), own.get("MYSQL_DATABASE", "")
        password = own.get("MYSQL_ROOT_PASSWORD" if user == "root" else "MYSQL_PASSWORD", "")
    title = kind.title if kind else re.split(r"[:@]", image.rpartition("/")[2])[0][:60] or hosts[0][:60]
    return DeclaredService(title, kind, path, tuple(hosts), tuple(map(int, ports)), user, database, password)


def _add_variables(found: Declared, variables: Mapping[str, str], path: str) -> None:
    """Add the variables that are not known yet, and the services to which their URLs lead."""
    for name, value in variables.items():
        if name in found.variables or _RESERVED.fullmatch(name):
            continue
        found.variables[name] = value
        with suppress(ValueError):
            url = urlsplit(value)
            if url.hostname and (kind := kind_of_scheme(url.scheme)):
                parts = (url.username, url.path[1:], url.password) if kind in (POSTGRESQL, MYSQL) else ()
                names = [unquote(part or "") for part in parts]
                ports = (url.port or kind.port,)
                found.services.append(DeclaredService(kind.title, kind, path, (url.hostname,), ports, *names))


def _expanded(pairs: Mapping[str, str], outer: Mapping[str, str]) -> dict[str, str]:
    """Return the variables with their references expanded, less those that need a secret or are no plain text."""
    found: dict[str, str] = {}
    scope = ChainMap(found, dict(outer)) if pairs else found
    for name, raw in pairs.items():
        value = _expand(raw, scope)
        if _is_plain(name, value):
            found[name] = value
    return found


def _is_plain(name: str, value: str) -> bool:
    is_text = 0 < len(value) <= MAX_VALUE_CHARS and value.isprintable() and _UNKNOWN not in value
    return is_text and bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name))


def _expand(text: str, variables: Mapping[str, str]) -> str:
    """Return `text` with `$NAME`, `${NAME:-default}` and `${{ env.NAME }}` replaced, or "" if that is too long."""

    def value(found: re.Match[str]) -> str:
        known = variables.get(found[1] or found[2] or found[4])
        return known or (_UNKNOWN if found[3] is None else found[3])

    expanded = _REFERENCE.sub(value, text) if len(text) <= MAX_VALUE_CHARS else ""
    return expanded if len(expanded) <= MAX_VALUE_CHARS else ""


def _text(source: ProjectTree, path: str) -> str:
    """Return the text of a file of the repository, or "" if there is none or it is too large."""
    text = read_text(source.tree, path)
    return text if len(text) <= MAX_FILE_BYTES else ""


def _yaml(source: ProjectTree, path: str) -> dict[str, object]:
    text = _text(source, path)
    is_of_use = re.search(r"\b(?:services|env|variables)\b", text)  # Parsing is slow.
    return parse_yaml(text, MAX_VALUE_CHARS + 1) if is_of_use else {}


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _pairs(value: object) -> dict[str, str]:
    """Return the variables in a mapping, or in a list of `NAME=value`."""
    listed = dict(item.split("=", 1) for item in _items(value) if isinstance(item, str) and "=" in item)
    return listed | {name: text for name, text in table(value).items() if isinstance(text, str)}
