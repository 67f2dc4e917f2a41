"""FORWARDER"""

from pytest_commitarena.plugin.output.report_writer import ReportWriter as ReportWriter
