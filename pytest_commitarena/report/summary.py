"""FORWARDER"""

from pytest_commitarena.report.text.summary import evidence as evidence
from pytest_commitarena.report.text.summary import notes as notes
