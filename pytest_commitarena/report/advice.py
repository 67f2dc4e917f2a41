"""FORWARDER"""

from pytest_commitarena.report.text.values import chance_text as chance_text
