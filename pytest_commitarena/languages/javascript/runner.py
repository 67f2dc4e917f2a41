"""FORWARDER"""

from pytest_commitarena.languages.javascript import RUNNERS as RUNNERS
from pytest_commitarena.languages.javascript import Jest as Jest
