"""FORWARDER"""

from pytest_commitarena.models.relay.api_formats import ResponsesFormat as ResponsesFormat
