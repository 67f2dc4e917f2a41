"""FORWARDER"""

from pytest_commitarena.mining.console.progress import environment_line as environment_line
