"""FORWARDER"""

from pytest_commitarena.environments.failures import LeftOut as LeftOut
from pytest_commitarena.environments.failures import MissingToolchain as MissingToolchain
from pytest_commitarena.environments.failures import Note as Note
from pytest_commitarena.environments.failures import conflict as conflict
from pytest_commitarena.environments.failures import lacking as lacking
from pytest_commitarena.environments.failures import most_telling as most_telling
