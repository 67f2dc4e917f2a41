"""FORWARDER"""

from pytest_commitarena.plugin.options import TypedCommand as TypedCommand
from pytest_commitarena.plugin.options import suggestion as suggestion
