"""Rates by the size of the fix and for written tests, and the advice on tasks that are too easy."""

import dataclasses

import pytest

from pytest_commitarena.tasks.model import Issue
from tests.support.reports import csv_records, finding, leaderboard_of, render, report_json
from tests.support.results import make_task, write_run


def tasks_of(sizes, **fields):
    return [dataclasses.replace(make_task(number), size=size, **fields) for number, size in enumerate(sizes)]


def test_every_format_gives_the_rates_by_size_and_for_written_tests(tmp_path):
    tasks = tasks_of([3, 19, 150, 499, 1000])
    tasks[0] = dataclasses.replace(tasks[0], labels=["written_test"], test_writer="openai/other")
    found = leaderboard_of(write_run(tmp_path, {"a": "+++--"}, tasks=tasks))
    rates = {name: rate["rate"] for name, rate in report_json(found)["leaderboard"][0]["groups"].items()}
    assert rates == {
        "under 20 lines": 1,
        "150 to 499 lines": 0.5,
        "500 lines or more": 0,
        "the team's tests": 0.5,
        "written tests": 1,
    }
    shown = render(found)
    for output in ("report.html", "report.md"):
        assert all(text in shown[output] for text in ("150 to 499 lines", "(1/2)", "ritten tests"))
    assert csv_records(shown["report.csv"])[0]["rate[150 to 499 lines]"] == "0.5"


def test_tasks_of_one_size_need_no_table(tmp_path):
    assert leaderboard_of(write_run(tmp_path, {"a": "+-"}, tasks=tasks_of([3, 9]))).groups == []


@pytest.mark.parametrize(
    ("size", "prompt", "ending"),
    [
        (9, "tests", "`min-lines=150` and run with `prompt=issue`."),
        (9, "issue", "`min-lines=150`."),
        (203, "issue", "`min-lines=410`."),
    ],
)
def test_easy_tasks_get_the_command_that_mines_larger_ones(tmp_path, size, prompt, ending):
    tasks = tasks_of([size] * 10, issue=Issue("https://h.test/issues/1", "It fails", ""))
    run = write_run(tmp_path, {"a": "+" * 10, "b": "+" * 10}, tasks=tasks, row={"identity": {"prompt": prompt}})
    assert finding(leaderboard_of(run)).endswith(ending)
