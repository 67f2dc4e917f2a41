"""FORWARDER"""

from pytest_commitarena.languages.python import Script as Script
