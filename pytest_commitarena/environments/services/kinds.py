"""The kinds of service that tests often need, and the signs by which each is recognised."""

from __future__ import annotations

import re
from dataclasses import dataclass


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
    """The system package that holds it, if we have a script that starts it."""

    @property
    def name(self) -> str:
        """Its name in `services`."""
        return self.schemes[0]


POSTGRESQL = Kind(
    "PostgreSQL",
    5432,
    ("postgresql", "postgres"),
    r"postgres(?:ql)?|postgis|pgvector|timescaledb(?:-ha)?",
    r"psycopg|asyncpg|pg8000|\.s\.PGSQL",
    "postgresql",
)
REDIS = Kind(
    "Redis", 6379, ("redis",), r"redis(?:-stack(?:-server)?)?|valkey", r"redis\.exceptions|ioredis", "redis-server"
)
ALL = (
    POSTGRESQL,
    REDIS,
    Kind("MySQL", 3306, ("mysql", "mariadb"), r"mysql(?:-server)?|mariadb|percona", r"MySQL|pymysql|mysqld\.sock"),
    Kind("MongoDB", 27017, ("mongodb",), r"mongo(?:db.*)?", r"pymongo|Mongo\w+Error"),
    Kind("RabbitMQ", 5672, ("amqp",), r"rabbitmq", r"\bpika\b|\bamqp\b|AMQP"),
    Kind("Memcached", 11211, ("memcached",), r"memcached", r"memcache"),
    Kind("Elasticsearch", 9200, ("elasticsearch",), r"elasticsearch|opensearch", r"elastic_transport|opensearchpy"),
    Kind("Kafka", 9092, ("kafka",), r"(?:cp-)?kafka|redpanda", r"NoBrokersAvailable|KafkaConnectionError"),
    Kind("SQL Server", 1433, ("mssql", "sqlserver"), r"mssql.*|azure-sql-edge", r"pymssql"),
    Kind("Cassandra", 9042, ("cassandra",), r"cassandra|scylla", r"cassandra\.cluster"),
    Kind("ClickHouse", 8123, ("clickhouse",), r"clickhouse.*", r"clickhouse_\w+"),
)


def of_image(image: str) -> Kind | None:
    """Return the kind of server in a container image, such as `bitnami/redis:7`."""
    name = re.split(r"[:@]", image.lower().rpartition("/")[2])[0].strip()
    return next((kind for kind in ALL if re.fullmatch(kind.images, name)), None)


def of_scheme(scheme: str) -> Kind | None:
    """Return the kind of server that a URL's scheme names, with or without a driver as in `postgresql+psycopg`."""
    return next((kind for kind in ALL if scheme.lower().partition("+")[0] in kind.schemes), None)
