"""FORWARDER"""

from pytest_commitarena.report.analysis.statistics import interval as interval
from pytest_commitarena.report.analysis.statistics import two_sided_p_value as two_sided_p_value
