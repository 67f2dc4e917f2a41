"""FORWARDER"""

from pytest_commitarena.mining.prompts.issues import Fix as Fix
from pytest_commitarena.mining.prompts.issues import Tracker as Tracker
