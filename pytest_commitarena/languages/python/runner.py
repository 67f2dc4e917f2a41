"""FORWARDER"""

from pytest_commitarena.languages.python import RUNNERS as RUNNERS
from pytest_commitarena.languages.python import Pytest as Pytest
