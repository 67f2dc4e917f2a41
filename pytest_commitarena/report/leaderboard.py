"""FORWARDER"""

from pytest_commitarena.report.analysis.leaderboard import Leaderboard as Leaderboard
