"""Every format names the repositories, the dates and each row's settings."""

import dataclasses
import re

import pytest

from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.text import summary
from pytest_commitarena.runs.stored import StoredRun
from tests.support.reports import leaderboard_of, render, report_json, terminal_text
from tests.support.results import make_task, write_run

FINISHED = "2026-03-04T10:00:00+00:00"


def run_of(folder, repo, **more):
    tasks = [dataclasses.replace(make_task(number), repo=repo) for number in range(3)]
    write_run(folder, {"a": "++-", "b": "+--"}, tasks=tasks, finished_at=FINISHED, **more)
    return Leaderboard(StoredRun([folder]), {})


@pytest.mark.parametrize(
    ("repo", "named"),
    [
        ("https://me:hunter2@example.com/team/demo.git?token=hunter2", "demo (example.com/team/demo)"),
        ("hunter2@example.com:team/demo.git", "demo (example.com/team/demo)"),
        ("/home/hunter2/demo", "demo"),
    ],
)
def test_one_repository_is_named_with_no_credentials_or_local_path(tmp_path, repo, named):
    leaderboard = run_of(tmp_path, repo)
    assert summary.subject(leaderboard) == f"3 tasks from {named}, dated 2025-01-01 to 2025-01-15. Run 2026-03-04."
    assert "hunter2" not in str(report_json(leaderboard))


def test_unknown_dates_are_left_out(tmp_path):
    write_run(tmp_path, {"a": "+"}, tasks=[dataclasses.replace(make_task(0), public_date=None)])
    assert summary.subject(leaderboard_of(tmp_path)) == "1 task from demo."


def test_every_format_names_the_repository_the_dates_and_the_parameters(tmp_path):
    leaderboard = run_of(tmp_path, "https://example.com/team/demo", row={"params": {"top_p": 0.25}})
    texts = render(leaderboard)
    del texts["terminal"]
    visible = re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", texts.pop("report.html"))
    for name, text in {**texts, "terminal": terminal_text(leaderboard, width=200), "the page's text": visible}.items():
        for fact in ("example.com/team/demo", "2025-01-01", "2025-01-15", "2026-03-04", "top_p", "0.25"):
            assert fact in text.replace("\\", ""), (name, fact)
    assert all(re.search(r"max.steps\W+30", text) for text in texts.values())
    assert "30 steps" in visible
