"""FORWARDER"""

from pytest_commitarena.mining.prompts.bug_reports.writing import ReportWriting as ReportWriting
