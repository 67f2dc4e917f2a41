"""FORWARDER"""

from pytest_commitarena.plugin.options import as_pytest_flags as as_pytest_flags
