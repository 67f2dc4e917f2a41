"""FORWARDER"""

from pytest_commitarena.environments.services import KINDS as ALL
from pytest_commitarena.environments.services import POSTGRESQL as POSTGRESQL
from pytest_commitarena.environments.services import REDIS as REDIS
from pytest_commitarena.environments.services import Kind as Kind

__all__ = ["ALL", "POSTGRESQL", "REDIS", "Kind"]
