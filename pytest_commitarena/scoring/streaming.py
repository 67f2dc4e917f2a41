"""FORWARDER"""

from pytest_commitarena.scoring.supervision import NEVER as NEVER
from pytest_commitarena.scoring.supervision import CommandResult as CommandResult
from pytest_commitarena.scoring.supervision import EventTimeouts as EventTimeouts
from pytest_commitarena.scoring.supervision import SupervisedSuite as SupervisedSuite
