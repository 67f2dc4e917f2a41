"""FORWARDER"""

from pytest_commitarena.scoring.outcomes import TestReport as TestReport
from pytest_commitarena.scoring.outcomes import note_reports as note_reports
from pytest_commitarena.scoring.outcomes import title_of as title_of
