"""The kinds of service that tests need, and how one starts inside a sandbox: on its loopback, fresh for each stage."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from urllib.parse import quote, unquote

from pytest_commitarena.errors import BrokenTask
from pytest_commitarena.sandbox.base import Sandbox
from pytest_commitarena.util.text import printable, shorten

FIND_PROGRAMS = 'for folder in /usr/pgsql-*/bin /usr/lib/postgresql/*/bin /usr/sbin; do PATH="$PATH:$folder"; done'
"""Puts on the path the folders in which system packages keep their servers."""
_START_TIMEOUT_S = 180
_ENTRY = re.compile(
    r"(?P<name>[a-z]+)(?:://(?:(?P<user>[^\s:@/]*)(?::(?P<password>[^\s@/]*))?@)?(?:localhost|127\.0\.0\.1)?"
    r"(?::(?P<port>[0-9]{1,5}))?(?:/(?P<database>[^\s/?]*))?)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Kind:
    """One kind of server, such as PostgreSQL."""

    title: str
    port: int
    schemes: tuple[str, ...]
    """The schemes of its URLs. The first is its name in `services`."""
    images: str
    """A regular expression for the names of its container images."""
    clients: str
    """A regular expression for what the errors of its clients say."""
    package: str = ""
    """Its name on conda-forge, if we have a script that starts it."""
    version: str = ""
    """The version that is downloaded."""
    programs: tuple[str, ...] = ()
    """Those that a download puts on the path. The first shows whether a sandbox has the server already."""

    @property
    def name(self) -> str:
        return self.schemes[0]


POSTGRESQL = Kind(
    "PostgreSQL",
    5432,
    ("postgresql", "postgres"),
    r"postgres(?:ql)?|postgis|pgvector|timescaledb(?:-ha)?",
    r"psycopg|asyncpg|pg8000|\.s\.PGSQL",
    "postgresql",
    "17",
    (
        *("initdb", "postgres", "pg_ctl", "pg_isready", "psql", "pg_dump", "pg_restore"),
        *("createdb", "dropdb", "createuser", "dropuser"),
    ),
)
REDIS = Kind(
    "Redis",
    6379,
    ("redis",),
    r"redis(?:-stack(?:-server)?)?|valkey",
    r"redis\.exceptions|ioredis",
    "redis-server",
    "7",
    ("redis-server", "redis-cli"),
)
MYSQL = Kind(
    "MySQL",
    3306,
    ("mysql", "mariadb"),
    r"mysql(?:-server)?|mariadb|percona",
    r"MySQL|pymysql|mysqld\.sock",
    "mysql",
    "8",
    ("mysqld", "mysql", "mysqladmin", "mysqldump"),
)
MONGODB = Kind("MongoDB", 27017, ("mongodb",), r"mongo(?:db.*)?", r"pymongo|Mongo\w+Error", "mongodb", "7", ("mongod",))
KINDS = (
    POSTGRESQL,
    REDIS,
    MYSQL,
    MONGODB,
    Kind("RabbitMQ", 5672, ("amqp",), r"rabbitmq", r"\bpika\b|\bamqp\b|AMQP"),
    Kind("Memcached", 11211, ("memcached",), r"memcached", r"memcache"),
    Kind("Elasticsearch", 9200, ("elasticsearch",), r"elasticsearch|opensearch", r"elastic_transport|opensearchpy"),
    Kind("Kafka", 9092, ("kafka",), r"(?:cp-)?kafka|redpanda", r"NoBrokersAvailable|KafkaConnectionError"),
    Kind("SQL Server", 1433, ("mssql", "sqlserver"), r"mssql.*|azure-sql-edge", r"pymssql"),
    Kind("Cassandra", 9042, ("cassandra",), r"cassandra|scylla", r"cassandra\.cluster"),
    Kind("ClickHouse", 8123, ("clickhouse",), r"clickhouse.*", r"clickhouse_\w+"),
)


def kind_of_image(image: str) -> Kind | None:
    """Return the kind of server in a container image, such as `bitnami/redis:7`."""
    name = re.split(r"[:@]", image.lower().rpartition("/")[2])[0].strip()
    return next((kind for kind in KINDS if re.fullmatch(kind.images, name)), None)


def kind_of_scheme(scheme: str) -> Kind | None:
    """Return the kind of server that a URL's scheme names, with or without a driver as in `postgresql+psycopg`."""
    return next((kind for kind in KINDS if scheme.lower().partition("+")[0] in kind.schemes), None)


@dataclass(frozen=True)
class Service:
    """A service of a known kind, with what differs from its defaults. As text, it is an entry of `services`."""

    kind: Kind
    port: int | None = None
    user: str = ""
    database: str = ""
    password: str = ""
    """Only MySQL needs it. The others take any, or none."""

    def __str__(self) -> str:
        password = f":{quote(self.password, safe='')}" if self.password and self.kind is MYSQL else ""
        user = f"{quote(self.user, safe='')}{password}@" if self.user else ""
        port = f":{self.port}" if self.port and self.port != self.kind.port else ""
        database = f"/{quote(self.database, safe='')}" if self.database else ""
        return f"{self.kind.name}://{user}localhost{port}{database}" if user or port or database else self.kind.name


def parse(entry: str) -> Service | None:
    """Return the service that an entry of `services` names, by its name or its URL. Return None for a command."""
    found = _ENTRY.fullmatch(entry.strip())
    if not found:
        return None
    name = found["name"].lower()
    kind = next((kind for kind in KINDS if kind.package and name in kind.schemes), None)
    if kind is None:
        return None
    port = int(found["port"]) if found["port"] else None
    return Service(kind, port, *(unquote(found[part] or "") for part in ("user", "database", "password")))


def variables(names: Sequence[str]) -> dict[str, str]:
    """Return the variables by which clients find the known services among `names`."""
    found: dict[str, str] = {}
    for service in map(parse, names):
        if service and service.kind is POSTGRESQL:
            found |= {"PGHOST": "localhost", "PGUSER": service.user or "postgres"}
            if service.database:
                found["PGDATABASE"] = service.database
            if service.port:
                found["PGPORT"] = str(service.port)
        if service and service.kind is MYSQL:  # To its clients, `localhost` means this socket.
            found["MYSQL_UNIX_PORT"] = f"/tmp/mysql-{service.port or MYSQL.port}.sock"
    return found


def script(name: str) -> str:
    """Return the shell script that starts a service. A name that is not known is itself the command."""
    service = parse(name)
    if service is None:
        return name
    text = resources.files(__package__).joinpath(f"{service.kind.name}.sh").read_text("utf-8")
    lines = [FIND_PROGRAMS, f"port={service.port or service.kind.port}"]
    if service.kind is MYSQL:
        lines.append(f"statements={shlex.quote(_mysql_statements(service))}")
    return "\n".join([*lines, text])


def _mysql_statements(service: Service) -> str:
    user, password = (re.sub(r"['\\]", r"\\\g<0>", text) for text in (service.user or "root", service.password))
    account = f"'{user}'@'localhost'"
    statements = [f"CREATE USER IF NOT EXISTS {account}", f"GRANT ALL ON *.* TO {account} WITH GRANT OPTION"]
    if service.database:
        statements.append(f"CREATE DATABASE IF NOT EXISTS `{service.database.replace('`', '``')}`")
    return "; ".join([*statements, f"ALTER USER {account} IDENTIFIED BY '{password}'"])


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
