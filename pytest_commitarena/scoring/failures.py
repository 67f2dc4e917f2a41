"""FORWARDER"""

from pytest_commitarena.scoring.outcomes import failure_output as failure_output
