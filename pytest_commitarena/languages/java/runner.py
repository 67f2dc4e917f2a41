"""FORWARDER"""

from pytest_commitarena.languages.java import RUNNERS as RUNNERS
