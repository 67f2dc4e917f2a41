"""FORWARDER"""

from pytest_commitarena.mining.rejections import Reason
from pytest_commitarena.mining.rejections import Rejected as Rejected

# TEMPORARY: use `rejections.Reason.NO_ENVIRONMENT` and so on.
globals().update(Reason.__members__)
