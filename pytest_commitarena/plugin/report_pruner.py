"""FORWARDER"""

from pytest_commitarena.plugin.output.report_pruner import ReportPruner as ReportPruner
