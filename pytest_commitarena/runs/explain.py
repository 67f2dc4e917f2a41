"""FORWARDER"""

from pytest_commitarena.runs.result import headline as headline
