"""FORWARDER"""

from pytest_commitarena.languages.other import RUNNERS as RUNNERS
from pytest_commitarena.languages.other import JUnit as JUnit
