"""The table of columns that feeds every format of the leaderboard."""

import re

import pytest

from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.formats import columns, page
from pytest_commitarena.report.formats.columns import Column, Format
from pytest_commitarena.runs.result import CAUSES, Cause
from pytest_commitarena.runs.stored import StoredRun
from tests.support.reports import csv_records, render, report_json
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


def add_column(monkeypatch, **more):
    column = Column(
        name="misses",
        title="Misses",
        value=lambda row: row.overall.attempts - row.overall.passes,
        text=lambda row: f"{row.overall.attempts - row.overall.passes} missed",
        **more,
    )
    monkeypatch.setattr(columns, "COLUMNS", (*columns.COLUMNS, column))


def test_one_entry_adds_a_column_to_all_four_formats(leaderboard, monkeypatch):
    add_column(monkeypatch)
    shown = render(leaderboard)
    assert re.search(r"steps +misses\na .* 3 missed\n", shown["terminal"])
    assert ">Misses</button></th>" in shown["report.html"]
    assert re.search(r'<td class="number" data-value="3">\s*3 missed\s*</td>', shown["report.html"])
    assert re.search(r"\| Misses \|\n.*\| ---: \|\n\| a .*\| 3 missed \|\n", shown["report.md"])
    assert [row["misses"] for row in csv_records(shown["report.csv"])] == ["3"]


@pytest.mark.parametrize(
    ("only", "name"),
    [
        (Format.TERMINAL, "terminal"),
        (Format.HTML, "report.html"),
        (Format.MARKDOWN, "report.md"),
        (Format.CSV, "report.csv"),
    ],
)
def test_a_column_is_only_in_the_formats_that_it_names(leaderboard, monkeypatch, only, name):
    add_column(monkeypatch, formats=only)
    assert [output for output, text in render(leaderboard).items() if "misses" in text.lower()] == [name]


def test_one_entry_adds_a_cause_of_failure(leaderboard, monkeypatch):
    monkeypatch.setitem(CAUSES, "wrong_fix", Cause("Wrong fix", lambda result: False))
    monkeypatch.setitem(CAUSES, "gave_up", Cause("Gave up", lambda result: True))
    found = Leaderboard(leaderboard.run, {})
    assert report_json(found)["leaderboard"][0]["causes"] == {"gave_up": 3}
    assert re.search(r"(?s)Why attempts failed.*>Gave up</th>.*>\s*3\s*</td>", page.render(found, []))


def test_the_csv_headers_keep_their_names_and_their_order(leaderboard):
    assert render(leaderboard)["report.csv"].splitlines()[0].startswith(f"{RELEASED_CSV_HEADERS},")
