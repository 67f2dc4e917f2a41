"""FORWARDER"""

from pytest_commitarena.models.relay.api_formats import BY_PATH as BY_PATH
