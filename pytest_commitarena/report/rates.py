"""FORWARDER"""

from pytest_commitarena.report.analysis.rates import is_fix as is_fix
from pytest_commitarena.report.analysis.rates import is_pass as is_pass
from pytest_commitarena.report.analysis.rates import pass_rate as pass_rate
from pytest_commitarena.report.analysis.rates import task_scores as task_scores
