import pytest

from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.runs.stored import StoredRun
from tests.support.results import write_run


@pytest.fixture
def board(tmp_path):
    """Return a function that writes a new run of these outcomes, and returns its leaderboard."""

    def make(outcomes, **more):
        path = tmp_path / str(len(list(tmp_path.iterdir())))
        return Leaderboard(StoredRun([write_run(path, outcomes, **more)]), {})

    return make
