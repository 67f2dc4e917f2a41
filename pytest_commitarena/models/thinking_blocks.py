"""FORWARDER"""

from pytest_commitarena.models.reasoning import binds_thinking as binds_thinking
from pytest_commitarena.models.reasoning import without_thinking as without_thinking
