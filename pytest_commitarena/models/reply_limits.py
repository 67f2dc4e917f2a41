"""FORWARDER"""

from pytest_commitarena.models.endpoints import affordable_reply as affordable_reply
from pytest_commitarena.models.endpoints import default_reply as default_reply
