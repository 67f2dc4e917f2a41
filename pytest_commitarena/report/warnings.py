"""FORWARDER"""

from pytest_commitarena.report.text.warnings import all_warnings as all_warnings
