"""The figures in each row, and the summary of them."""

import datetime

import pytest

from pytest_commitarena.errors import InputError
from pytest_commitarena.models.cutoffs import Cutoff
from pytest_commitarena.report.analysis.leaderboard import Leaderboard
from pytest_commitarena.report.anonymous import Anonymiser
from pytest_commitarena.report.text.warnings import all_warnings
from pytest_commitarena.runs.result import CAUSES
from pytest_commitarena.runs.stored import StoredRun
from tests.support.reports import report_json
from tests.support.results import write_run


@pytest.fixture
def leaderboard(tmp_path):
    def make(*folders, cutoffs=(), **more):
        paths = [write_run(tmp_path / f"{len(list(tmp_path.iterdir()))}", outcomes, **more) for outcomes in folders]
        return Leaderboard(StoredRun(paths), dict(cutoffs))

    return make


def test_a_winner_must_beat_everyone_and_the_controls_do_not_compete(leaderboard):
    rows = {"builtin/gold": "+" * 20, "a": "+" * 18 + "--", "b": "+++" + "-" * 17}
    assert report_json(leaderboard(rows))["winner"] == "a"
    assert report_json(leaderboard(rows | {"c": "+" * 17 + "---"}))["winner"] is None


@pytest.mark.parametrize(
    ("fields", "tasks"),
    [({}, ["demo-00000001"]), ({"still_failing": ["t::b"]}, []), ({"stop_reason": "max_steps"}, [])],
)
def test_a_task_that_every_model_fails_in_the_same_way_is_pointed_out(tmp_path, fields, tasks):
    paths = write_run(tmp_path / "a", {"a": "+----"}), write_run(tmp_path / "b", {"b": "+-+de"}, **fields)
    run = StoredRun(paths)
    assert list(report_json(Leaderboard(run, {}))["failed_alike"]) == tasks
    assert len(report_json(Leaderboard(Anonymiser().copy(run), {}))["failed_alike"]) == len(tasks)
    assert any("in the same way" in text for text in all_warnings(Leaderboard(run, {}))) == bool(tasks)


def test_errors_count_in_no_rate_but_in_the_cost(leaderboard):
    row = leaderboard({"a": "+-pte"}).rows[0]
    assert (str(row.overall), row.cautions) == ("1/4", {"error": 1, "patch_failed": 1, "tampered": 1})
    assert (row.cost_usd, row.cost_per_fix) == pytest.approx((2.0, 1.6))
    assert row.causes == {"wrong_fix": 1, "unusable_diff": 1, "tampered": 1}


FAILURES = [
    ("only_passes", {"verdict": "pass", "passed": True, "confirmed": False, "stop_reason": "max_steps"}),
    ("tampered", {"verdict": "tampered", "stop_reason": "max_steps"}),
    ("limit", {"stop_reason": "max_steps", "repeated_commands": 30, "broken_count": 1}),
    ("limit", {"stop_reason": "max_time", "patch": ""}),
    ("limit", {"stop_reason": "context_overflow"}),
    ("limit", {"verdict": "patch_failed", "cut_off_replies": 1, "steps": 1}),
    ("unusable_diff", {"verdict": "patch_failed", "patch": ""}),
    ("broke_tests", {"broken_count": 3, "still_failing_count": 1}),
    ("agent_failed", {"stop_reason": "agent_failed", "patch": ""}),
    ("edited_tests", {"ignored_test_edits": ["tests/a.py"], "patch": ""}),
    ("no_progress", {"stop_reason": "no_progress"}),
    ("no_change", {"patch": ""}),
    ("wrong_fix", {"ignored_test_edits": ["tests/new.py"]}),
]


@pytest.mark.parametrize(("cause", "fields"), FAILURES)
def test_an_attempt_that_is_no_fix_gets_the_first_cause_that_applies(leaderboard, cause, fields):
    found = leaderboard({"a": "-"}, **fields)
    assert found.rows[0].causes == Leaderboard(Anonymiser().copy(found.run), {}).rows[0].causes == {cause: 1}
    assert {name for name, _ in FAILURES} == CAUSES.keys()


def test_a_verbatim_match_is_a_caution_for_a_model_but_not_for_a_control(leaderboard):
    rows = leaderboard({"a": "+", "builtin/gold": "+"}, verbatim_tokens=60).rows
    assert [row.cautions for row in rows] == [{"verbatim": 1}, {}]


def test_the_mean_median_and_95th_percentile_of_the_time_are_told_apart(tmp_path):
    for letters, seconds in (("+", 10), (" +", 20), ("  +", 120)):
        write_run(tmp_path, {"a": letters}, wall_time_s=seconds)
    (row,) = Leaderboard(StoredRun([tmp_path]), {}).rows
    assert (row.mean_seconds, row.median_seconds, row.p95_seconds) == pytest.approx((50, 20, 110))


def test_repeats_do_not_count_as_more_tasks(leaderboard):
    once, thrice = (leaderboard({"a": ",".join(["++--"] * n)}).rows[0] for n in (1, 3))
    assert (once.overall.low, once.overall.high) == (thrice.overall.low, thrice.overall.high)
    row = leaderboard({"a": "++--,+-+-"}).rows[0]
    assert (row.pass_at, row.solved_every_time) == ({1: 0.5, 2: 0.75}, 0.25)


def test_a_run_cut_short_favours_nobody(leaderboard):
    found = leaderboard({"first": "--+++", "second": "--sss"})
    assert [str(row.overall) for row in found.rows] == ["0/2", "0/2"]
    assert "leave out 3 attempts" in all_warnings(found)[-1]


def test_the_split_is_on_the_public_date(leaderboard):
    row = leaderboard({"a": "+++--", "b": "+---+"}, cutoffs={"a": Cutoff(datetime.date(2025, 1, 15))}).rows[0]
    assert (str(row.before.own), str(row.after.own)) == ("3/3", "0/2")


def test_an_unknown_cutoff_stays_unknown(leaderboard):
    found = leaderboard({"a": "+-"})
    assert found.rows[0].before is None


def test_merged_folders_fill_each_others_gaps_and_add_repeats(leaderboard):
    assert str(leaderboard({"a": "+ e"}, {"a": " -+"}).rows[0].overall) == "2/3"
    assert leaderboard({"a": "++"}, {"a": "--"}).rows[0].pass_at[2] == 1


def test_folders_with_different_tasks_under_one_id_are_not_merged(tmp_path):
    paths = [write_run(tmp_path / name, {"a": "+"}) for name in "xy"]
    (paths[1] / "tasks.json").write_text((paths[1] / "tasks.json").read_text().replace("t::a", "t::b"))
    with pytest.raises(InputError, match="cannot be merged"):
        StoredRun(paths)
