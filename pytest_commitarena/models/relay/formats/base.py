"""FORWARDER"""

from pytest_commitarena.models.relay.api_formats import assistant as assistant
from pytest_commitarena.models.relay.api_formats import tool_result as tool_result
