"""FORWARDER"""

from pytest_commitarena.util.terminal import log_notice as log_notice
from pytest_commitarena.util.terminal import warn as warn
