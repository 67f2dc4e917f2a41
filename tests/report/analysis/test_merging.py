"""Rates, costs and gates when run folders are resumed, copied, merged and compared."""

import json
import shutil

import pytest

from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.report import gates
from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.text.warnings import all_warnings
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.tasks.comparison import environment_hash
from pytest_commitarena.tasks.recipe import Environment, Recipe
from tests.support.reports import leaderboard_of, render
from tests.support.results import LIMITS, make_row, write_run

LONGER = {"limits": LIMITS | {"max_steps": 150}}
# The first release stored no identity, and its hash covered neither the params nor the endpoint.
FIRST_RELEASE = {"harness_hash": "first", "identity": {}}


def rates(found):
    return [str(row.overall) for row in found.rows]


@pytest.mark.parametrize("release", [{}, FIRST_RELEASE], ids=["current", "first release"])
@pytest.mark.parametrize(
    ("other", "change"),
    [({"params_hash": "low"}, "params"), ({"api_base": "http://localhost:2/v1"}, "api_base from unset to http")],
)
def test_rows_that_differ_in_params_or_endpoint_are_compared_and_not_pooled(tmp_path, other, change, release):
    high = write_run(tmp_path / "high", {"m": "+++"}, row=release, finished_at="1")
    found = leaderboard_of(high, write_run(tmp_path / "low", {"m": "-"}, row=release | other, finished_at="2"))
    assert (rates(found), len(found.comparisons)) == (["3/3", "0/1"], 1)
    assert f"with a change of {change}" in all_warnings(found)[0]


def test_rows_that_differ_only_in_their_hash_are_not_pooled(tmp_path):
    old = write_run(tmp_path / "old", {"m": "++"}, row={"harness_hash": "aaaaaaaa"}, finished_at="1")
    new = write_run(tmp_path / "new", {"m": "+-"}, row={"harness_hash": "bbbbbbbb"}, finished_at="2")
    found = leaderboard_of(old, new)
    assert [(row.contestant, str(row.overall)) for row in found.rows] == [("m+aaaaaa", "2/2"), ("m+bbbbbb", "1/2")]
    assert "with a change of the harness's prompts or settings" in all_warnings(found)[0]


def test_models_that_share_a_hash_are_two_rows(tmp_path):
    assert rates(leaderboard_of(write_run(tmp_path, {"a": "++", "b": "+-"}, row={"harness_hash": "x"}))) == [
        "2/2",
        "1/2",
    ]


def test_each_row_is_reported_with_its_own_hash(tmp_path):
    run = StoredRun([write_run(tmp_path, {"a": "-", "b": "+"})])
    stored = {name: row.harness_hash for name, row in run.contestants.items()}
    assert stored["a"] != stored["b"]
    assert {row.contestant: row.harness_hash for row in Leaderboard(run, {}).rows} == stored


def test_the_baseline_gate_prefers_the_row_with_the_same_hash(tmp_path):
    old = [write_run(tmp_path / "long", {"a": "++"}, row=LONGER), write_run(tmp_path / "short", {"a": "--"})]
    (gate,) = gates.check(leaderboard_of(write_run(tmp_path / "now", {"a": "--"})), None, StoredRun(old))
    assert "did worse on 0" in gate.text
    assert "Changed since" not in gate.text


def test_two_spellings_of_an_address_are_one_row(tmp_path):
    folders = [
        write_run(tmp_path / end, {"m": end}, row={"api_base": url})
        for end, url in zip("+-", ("http://a/v1", "http://A/v1/"), strict=True)
    ]
    assert rates(leaderboard_of(*folders)) == ["1/2"]


def test_params_are_shown_in_every_format(tmp_path):
    found = leaderboard_of(write_run(tmp_path, {"m": "+"}, row={"params": {"effort": "high", "think": False}}))
    written = render(found)
    for name in ("terminal", "report.html", "report.md", "report.csv", "attempts.csv"):
        assert "effort=high, think=false" in written[name]
    assert json.loads(written["report.json"])["leaderboard"][0]["params"] == {"effort": "high", "think": False}


@pytest.mark.parametrize("second", ["capped", "another"])
def test_rows_left_behind_at_the_cap_hide_no_task_and_no_winner(tmp_path, second):
    first = write_run(tmp_path / "capped", {"a": "+sssssssss", "b": "+sssssssss"}, finished_at="1")
    last = write_run(tmp_path / second, {"a": "+++++++++-", "b": "+---------"}, row=LONGER, finished_at="2")
    found = leaderboard_of(last, first)
    assert rates(found) == ["9/10", "1/10", "1/1", "1/1"]
    longer = make_row("a", **LONGER).harness_hash[:6]
    assert found.choice.best == f"a+{longer}"
    assert "max-steps from 30 to 150. The earlier one is unfinished" in all_warnings(found)[0]


def test_a_capped_model_that_left_the_run_hides_no_task(tmp_path):
    write_run(tmp_path, {"a": "+sss", "b": "-sss"})
    assert rates(leaderboard_of(write_run(tmp_path, {"a": " +-+"}))) == ["3/4", "0/1"]


def test_a_copy_adds_only_what_it_did_since(tmp_path):
    first = write_run(tmp_path / "first", {"a": "+e"})
    ledger = Ledger(9, first / "ledger.jsonl")
    ledger.settle(ledger.reserve(2), 0.9)
    repeat = write_run(tmp_path / "repeat", {"a": "-"})
    copies = [shutil.copytree(folder, folder.with_suffix(".copy")) for folder in (first, repeat)]
    write_run(copies[0], {"a": " +"})
    found = leaderboard_of(first, repeat, *copies)
    assert (rates(found), found.rows[0].cost_usd) == (["2/3"], pytest.approx(4 * 0.4))
    assert StoredRun([first, shutil.copytree(first, tmp_path / "again")]).unaccounted_usd == pytest.approx(0.1)


def test_a_change_that_two_copies_each_scored_is_one_attempt(tmp_path):
    first = write_run(tmp_path / "first", {"a": " "})
    folders = [first, shutil.copytree(first, tmp_path / "copy")]
    for second, folder in enumerate(folders):
        write_run(folder, {"a": "+"}, changes_file="c.diff", finished_at=str(second))
    assert [(str(row.overall), row.cost_usd) for row in leaderboard_of(*folders).rows] == [("1/1", 0.4)]


@pytest.mark.parametrize(
    ("baseline", "why"),
    [({"a": "++"}, "baseline lacks b: it has a"), ({"a": "++", "b": "e +"}, "No task has a verdict for b")],
)
def test_the_gate_fails_for_a_model_that_the_baseline_cannot_judge(tmp_path, baseline, why):
    now = leaderboard_of(write_run(tmp_path / "now", {"a": "++", "b": "--"}))
    found = {
        gate.holds: gate.text for gate in gates.check(now, None, StoredRun([write_run(tmp_path / "old", baseline)]))
    }
    assert why in found[False]
    assert "a did worse on 0" in found[True]


def test_a_baseline_under_other_limits_or_another_name_still_works_and_says_what_differs(tmp_path):
    old = StoredRun([write_run(tmp_path / "old", {"a": "++"})])
    (gate,) = gates.check(leaderboard_of(write_run(tmp_path / "now", {"b": "+++"}, row=LONGER)), None, old)
    assert gate.holds
    assert "on 1 more task. Changed since the baseline: max-steps from 30 to 150; model from a to b." in gate.text


def test_gates_pass_over_a_row_that_its_folder_replaced(tmp_path):
    old = StoredRun([write_run(tmp_path / "old", {"a": "++", "b": "++"})])
    write_run(tmp_path / "now", {"a": "--", "b": "--"})
    now = leaderboard_of(write_run(tmp_path / "now", {"a": "++", "b": "++"}, row=LONGER))
    assert [gate.holds for gate in gates.check(now, 0.9, old)] == [True] * 4


def about_environments(found):
    return [warning for warning in all_warnings(found) if "different environments" in warning]


@pytest.mark.parametrize("other", [Environment(Recipe(), ["six==1.0"]), Environment(Recipe(setup="make"))])
def test_a_merge_and_a_gate_name_the_tasks_whose_environment_differs(tmp_path, other):
    first, second = write_run(tmp_path / "a", {"a": "++"}), write_run(tmp_path / "b", {"b": "-"}, environment=other)
    assert "1 task (demo-00000000)" in about_environments(leaderboard_of(first, second))[0]
    gate = gates.check(leaderboard_of(second), None, StoredRun([first]))[0]
    assert "The environment differs in 1 task (demo-00000000)." in gate.text


def test_where_requirements_were_read_is_no_other_environment(tmp_path):
    other = Environment(Recipe(sources=["setup.py"]), platform="linux-aarch64")
    first, second = write_run(tmp_path / "a", {"a": "++"}), write_run(tmp_path / "b", {"b": "-"}, environment=other)
    assert about_environments(leaderboard_of(first, second)) == []


def test_packages_chosen_on_the_scoring_machine_count_as_the_environment(tmp_path):
    folders = [
        write_run(tmp_path / name, {name: "+"}, pins_hash=pins)
        for name, pins in zip("abcd", ["x", "x", "", "y"], strict=True)
    ]
    assert about_environments(leaderboard_of(*folders[:3])) == []
    assert about_environments(leaderboard_of(*folders))


def test_results_with_no_environment_hash_keep_their_environment_after_a_resume(tmp_path):
    other = Environment(Recipe(setup="make"))
    write_run(tmp_path, {"a": "+"})
    write_run(tmp_path, {"b": "+"}, environment=other, environment_hash=environment_hash(other))
    assert about_environments(leaderboard_of(tmp_path))
