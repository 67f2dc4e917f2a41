"""FORWARDER"""

from pytest_commitarena.tasks.repos.repository import SUBMODULE as SUBMODULE
from pytest_commitarena.tasks.repos.repository import Repository as Repository
