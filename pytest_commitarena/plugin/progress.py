"""FORWARDER"""

from pytest_commitarena.plugin.output.progress import open_console as open_console
