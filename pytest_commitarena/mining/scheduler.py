"""FORWARDER"""

from pytest_commitarena.mining.pool import Pool as Scheduler
from pytest_commitarena.mining.pool import ProgressListener as ProgressListener
from pytest_commitarena.mining.stopping import interrupts_delayed as interrupts_delayed

__all__ = ["ProgressListener", "Scheduler", "interrupts_delayed"]
