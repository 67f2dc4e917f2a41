"""FORWARDER"""

from pytest_commitarena.report.analysis.attempts import DOUBTED as DOUBTED
from pytest_commitarena.report.analysis.attempts import check_status as check_status
from pytest_commitarena.report.analysis.attempts import is_doubted as is_doubted
from pytest_commitarena.report.text.attempt import explain_counterexamples as explain_counterexamples
