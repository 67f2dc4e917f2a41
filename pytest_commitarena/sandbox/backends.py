"""FORWARDER"""

from pytest_commitarena.sandbox import NAMES as NAMES
from pytest_commitarena.sandbox import open_backend as open_backend
