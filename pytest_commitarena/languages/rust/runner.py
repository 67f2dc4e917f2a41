"""FORWARDER"""

from pytest_commitarena.languages.rust import RUNNERS as RUNNERS
