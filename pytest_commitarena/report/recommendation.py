"""FORWARDER"""

from pytest_commitarena.report.analysis.recommendation import Outcomes as Outcomes
from pytest_commitarena.report.analysis.recommendation import Recommendation as Recommendation
from pytest_commitarena.report.analysis.recommendation import recommend as recommend
