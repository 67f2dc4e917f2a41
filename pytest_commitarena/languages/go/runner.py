"""FORWARDER"""

from pytest_commitarena.languages.go import RUNNERS as RUNNERS
