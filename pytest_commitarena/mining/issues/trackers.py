"""FORWARDER"""

from pytest_commitarena.mining.prompts.trackers import ORIGIN as ORIGIN
from pytest_commitarena.mining.prompts.trackers import open_tracker as open_tracker
