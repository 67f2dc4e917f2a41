"""The columns of the page's tables and of report.csv."""

import re

import pytest

from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.formats import page
from pytest_commitarena.runs.result import CAUSES, Cause
from pytest_commitarena.runs.stored import StoredRun
from tests.support.reports import render, report_json
from tests.support.results import write_run

RELEASED_CSV_HEADERS = (
    "contestant,model,harness,harness_hash,passes,attempts,tasks,rate,low,high,cutoff,cutoff_source,before_passes,"
    "before_attempts,after_passes,after_attempts,is_control,cost_usd,cost_per_attempt,cost_per_fix,tokens_in,"
    "tokens_out,tokens_cached,mean_steps,mean_seconds,median_seconds,p95_seconds,solved_every_time,error,skipped,"
    "patch_failed,tampered,cut_off,params,is_left_behind"
)


@pytest.fixture
def leaderboard(tmp_path):
    return Leaderboard(StoredRun([write_run(tmp_path, {"a": "+---"})]), {})


def test_one_entry_adds_a_cause_of_failure(leaderboard, monkeypatch):
    monkeypatch.setitem(CAUSES, "wrong_fix", Cause("Wrong fix", lambda result: False))
    monkeypatch.setitem(CAUSES, "gave_up", Cause("Gave up", lambda result: True))
    found = Leaderboard(leaderboard.run, {})
    assert report_json(found)["leaderboard"][0]["causes"] == {"gave_up": 3}
    assert re.search(r"(?s)Why attempts failed.*>Gave up</th>.*>3</a>", "".join(page.render(found, [])))


def test_the_csv_headers_keep_their_names_and_their_order(leaderboard):
    assert render(leaderboard)["report.csv"].splitlines()[0].startswith(f"{RELEASED_CSV_HEADERS},")
