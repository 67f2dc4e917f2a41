"""FORWARDER"""

from pytest_commitarena.runs.estimate import PUBLIC as PUBLIC
from pytest_commitarena.runs.estimate import Calibration as Calibration
from pytest_commitarena.runs.estimate import Sample as Sample
from pytest_commitarena.runs.estimate import Workload as Workload
